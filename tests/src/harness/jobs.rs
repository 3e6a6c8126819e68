//! Asking for jobs, and waiting for what they do.

use std::time::Duration;

use sea_orm::EntityTrait;
use serde_json::Value;
use trefoil_store::job::Job;
use trefoil_store::table::{JobRecord, job};
use trefoil_store::value::{JobKind, PodId, Timestamp};
use trefoil_store::{DbErr, Tx};

use super::{Federation, PATIENCE};

impl Federation {
    /// Waits until every change has reached the pods, and no job is running or due.
    pub(crate) async fn settle(&self) {
        let deadline = tokio::time::Instant::now() + PATIENCE;
        loop {
            let mut jobs = job::Entity::find().all(self.app().store.read()).await.unwrap();
            jobs.retain(is_outstanding);
            if jobs.is_empty() {
                return;
            }
            let left: Vec<_> = jobs.iter().map(|job| (job.kind, &job.error)).collect();
            assert!(tokio::time::Instant::now() < deadline, "jobs never finished: {left:?}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// As [`Self::settle`], once the check of the pods that follows a restart has been asked for.
    pub(crate) async fn settle_after_start(&self) {
        // Any change waits for that check.
        self.admin().post("/healthz", Value::Null).await;
        self.settle().await;
    }

    /// Asks now for what the periodic resync would do, and does not wait for it.
    pub(crate) async fn resync(&self, region: &str) {
        self.enqueue_pod_job(JobKind::Resync, region).await;
    }

    pub(crate) async fn resync_and_settle(&self, region: &str) {
        self.resync(region).await;
        self.settle().await;
        // The copies' jobs get their turns 50 ms apart, so some may not have been due yet.
        let jobs = job::Entity::find().all(self.app().store.read()).await.unwrap();
        let last_turn = Timestamp::now() + Duration::from_millis(50 * jobs.len() as u64);
        let turns = jobs.iter().filter_map(|job| job.due_at).filter(|&due| due <= last_turn);
        if let Some(last) = turns.max() {
            tokio::time::sleep(last.since(Timestamp::now())).await;
            self.settle().await;
        }
    }

    pub(crate) async fn enqueue_pod_job(&self, kind: JobKind, region: &str) {
        let pod: PodId = self.pod_id(region).parse().unwrap();
        let enqueue = |tx: Tx| async move {
            tx.enqueue(Job::new(kind, pod, pod), "");
            Ok::<_, DbErr>(())
        };
        self.app().store.write(enqueue).await.unwrap();
    }
}

fn is_outstanding(job: &JobRecord) -> bool {
    job.completed < job.requested
        || job.failures > 0
        || job.leased_until.is_some()
        || job.due_at.is_some_and(|due| due <= Timestamp::now())
}

/// Waits for something that a job does after a pause.
pub(crate) async fn eventually(mut is_done: impl AsyncFnMut() -> bool) {
    for attempt in 1..=900_u64 {
        if is_done().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20 * attempt.min(5))).await;
    }
    panic!("it never happened");
}
