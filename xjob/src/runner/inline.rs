//! Running jobs for a request that waits for them.

use futures::{StreamExt, stream};
use trefoil_plugin::pod::zone;
use trefoil_store::job::{self, Job, Lease};
use trefoil_store::table::JobRecord;
use trefoil_store::value::{JobKind, PodId, Timestamp};
use trefoil_store::{DbErr, Tx};
use uuid::Uuid;

use super::run::Run;
use crate::error::Result;
use crate::{JobError, Jobs};

/// A second try turns a lost reply into a success. More would only keep the request waiting.
const TRIES: i64 = 2;
/// How long a request waits for pods that it can do without.
const RUN_NOW_TICKS: u32 = 40;
const RUN_NOW_AT_ONCE: usize = 8;

impl Jobs {
    /// Returns once the job has dealt with everything that was asked of it before this call. It is
    /// run now unless somebody else is running it. After an error, the queue goes on trying.
    pub async fn finish(&self, job: Job) -> Result<()> {
        let store = self.plugin.store();
        if self.is_dry_run() {
            return Ok(());
        }
        let (mut at_first, mut own_error) = (None, None::<JobError>);
        loop {
            let mut ends = self.run_ended.subscribe();
            let Some(record) = job.record(store.read()).await? else { return Ok(()) };
            let (requested, failures) =
                *at_first.get_or_insert((record.requested, record.failures));
            if record.completed >= requested {
                return Ok(());
            }
            if record.failures >= failures + TRIES {
                let says_more = |own: &JobError| {
                    record.obstacle.is_none() || record.error == Some(own.detail())
                };
                return Err(own_error.filter(says_more).unwrap_or(JobError::recorded(record)));
            }

            let is_free = record.leased_until.is_none_or(|end| end < Timestamp::now());
            if is_free && let Some(lease) = self.claim_early(record).await? {
                match self.start(lease).await {
                    Ok(Ok(())) => return Ok(()),
                    Ok(Err(JobError::Waiting)) => return Err(JobError::Waiting),
                    Ok(Err(JobError::Yielded)) => {}
                    Ok(Err(error)) => own_error = Some(error),
                    Err(crash) => return Err(JobError::Failed(crash.to_string())),
                }
            } else {
                let run_ended = async {
                    loop {
                        match ends.recv().await {
                            Ok((ended, _)) if ended != job => {}
                            end => break end.ok().and_then(|(_, completed)| completed),
                        }
                    }
                };
                // Another process's run gives no signal.
                let end = tokio::time::timeout(self.settings.tick * 2 / 5, run_ended).await;
                if end.is_ok_and(|completed| completed >= Some(requested)) {
                    return Ok(());
                }
            }
        }
    }

    async fn claim_early(&self, record: JobRecord) -> Result<Option<Lease>> {
        let (store, job) = (self.plugin.store(), record.job());
        let Some(_claiming) = self.claims.begin(job) else { return Ok(None) };
        if let Some(lease) = Lease::claim_as_read(store, record, self.settings.lease).await? {
            return Ok(Some(lease));
        }
        let claim = async |tx| Lease::claim_early(&tx, job, self.settings.lease).await;
        Ok(store.write(claim).await?.value)
    }

    /// Gives jobs a short while to finish, so that a change is usually in effect when its request
    /// is answered. What fails, takes longer or is gathering changes is left to the queue.
    pub async fn run_now(&self, jobs: &[Job]) {
        let jobs = jobs.iter().filter(|job| !self.crowded.has(job));
        // A port that is leaving holds up the deletion of its network and groups.
        let (ports, others): (Vec<_>, _) = jobs.partition(|job| job.kind == JobKind::Port);
        let finish_all = |jobs: Vec<Job>| {
            stream::iter(jobs).for_each_concurrent(RUN_NOW_AT_ONCE, |job| async move {
                _ = self.finish(job).await;
            })
        };
        let both = async {
            finish_all(ports).await;
            finish_all(others).await;
        };
        _ = tokio::time::timeout(self.settings.tick * RUN_NOW_TICKS, both).await;
    }

    /// Says that something has changed for `job`.
    pub async fn enqueue(&self, job: Job, project_id: &str) -> Result<(), DbErr> {
        let enqueue = async |tx: Tx| {
            tx.enqueue(job, project_id);
            Ok(())
        };
        self.plugin.store().write(enqueue).await.map(drop)
    }

    /// Waits a moment for the pods whose `job` has not had a first try, since they are new.
    pub async fn await_first_runs(&self, job: fn(PodId) -> Job) -> Result<()> {
        let mut awaited = Vec::new();
        for job in zone::hosting_pods(self.plugin.db()).await?.iter().map(|pod| job(pod.id)) {
            match job.record(self.plugin.db()).await? {
                Some(record) if record.completed > 0 || record.failures > 0 => continue,
                Some(record) if record.requested > 0 => {}
                _ => self.enqueue(job, "").await?,
            }
            awaited.push(job);
        }
        self.run_now(&awaited).await;
        Ok(())
    }
}

impl Run {
    /// Waits until another job has brought this pod up to date.
    pub(crate) async fn require(&self, kind: JobKind, resource: impl Into<Uuid>) -> Result<()> {
        self.jobs.finish(Job::new(kind, resource, self.pod.id)).await
    }

    /// The jobs about `resources` that this pod is waiting for. One read tells of all.
    pub(crate) async fn outstanding(&self, resources: Vec<Uuid>) -> Result<Vec<Job>> {
        let records = job::of_resources(self.db(), self.pod.id, resources).await?;
        Ok(records.iter().filter(|it| it.is_outstanding()).map(JobRecord::job).collect())
    }
}
