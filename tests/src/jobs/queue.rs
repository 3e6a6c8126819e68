//! The job table's promises, with the test as the only worker.

use std::time::Duration;

use trefoil_store::job::{self, Job, Lease};
use trefoil_store::table::JobRecord;
use trefoil_store::value::JobKind;
use trefoil_store::{DbErr, Store, Tx};

use crate::harness::{Federation, eventually};

const LONG: Duration = Duration::from_secs(3600);

struct Queue {
    store: Store,
    job: Job,
    _top: Federation,
}

impl Queue {
    async fn start() -> Self {
        let top = Federation::start_with(1, |config| config.jobs.workers = 0).await;
        let job =
            Job::new(JobKind::Port, uuid::Uuid::new_v4(), top.pod_id("Pod1").parse().unwrap());
        Self { store: top.app().store.clone(), job, _top: top }
    }

    async fn write<T>(&self, work: impl AsyncFn(&Tx) -> Result<T, DbErr>) -> T {
        let work = &work;
        self.store.write(|tx| async move { work(&tx).await }).await.unwrap().value
    }

    async fn enqueue(&self) {
        self.write(async |tx| {
            tx.enqueue(self.job, "project");
            Ok(())
        })
        .await;
    }

    async fn claim(&self, term: Duration) -> Option<Lease> {
        let id = self.job.record(self.store.read()).await.unwrap()?.id;
        self.write(async |tx| Lease::claim_due(tx, &[id], term).await).await.pop()
    }

    async fn succeed(&self, lease: &Lease) {
        self.write(async |tx| lease.succeed(tx, None).await).await;
    }

    async fn times_due(&self) -> usize {
        let (db, busy) = (self.store.read(), &job::Busy::default());
        let mut due = job::due(db, busy, 100).await.unwrap();
        due.extend(job::abandoned(db, busy, 100).await.unwrap());
        due.into_iter().filter(|record| record.job() == self.job).count()
    }

    async fn record(&self) -> JobRecord {
        self.job.record(self.store.read()).await.unwrap().unwrap()
    }
}

#[tokio::test]
async fn requests_merge_and_one_that_comes_during_a_run_gets_another() {
    let queue = Queue::start().await;
    queue.enqueue().await;
    queue.enqueue().await;
    assert_eq!(queue.times_due().await, 1);

    let first = queue.claim(LONG).await.unwrap();
    queue.enqueue().await;
    assert!(queue.claim(LONG).await.is_none(), "one run at a time");
    queue.succeed(&first).await;

    queue.succeed(&queue.claim(LONG).await.unwrap()).await;
    assert_eq!((queue.times_due().await, queue.record().await.completed), (0, 3));
}

#[tokio::test]
async fn of_many_workers_one_gets_the_job() {
    let queue = Queue::start().await;
    queue.enqueue().await;

    let claims = futures::future::join_all((0..10).map(|_| queue.claim(LONG))).await;

    assert_eq!(claims.into_iter().flatten().count(), 1);
}

#[tokio::test]
async fn a_stalled_worker_loses_its_job_and_cannot_end_it() {
    let queue = Queue::start().await;
    queue.enqueue().await;
    let stalled = queue.claim(Duration::ZERO).await.unwrap();
    eventually(async || queue.times_due().await == 1).await;

    let successor = queue.claim(LONG).await.unwrap();
    queue.succeed(&stalled).await;

    assert!(successor.fence > stalled.fence);
    assert!(!queue.write(async |tx| stalled.is_held(tx).await).await);
    assert_eq!(queue.record().await.completed, 0);
}

#[tokio::test]
async fn a_failed_job_rests_with_its_error_until_something_changes() {
    let queue = Queue::start().await;
    queue.enqueue().await;
    let lease = queue.claim(LONG).await.unwrap();
    queue.write(async |tx| lease.fail(tx, "no route", None, LONG).await).await;

    assert_eq!(queue.times_due().await, 0);
    assert_eq!(queue.record().await.error.as_deref(), Some("no route"));
    queue.enqueue().await;
    assert_eq!(queue.claim(LONG).await.unwrap().failures, 1);
}

#[tokio::test]
async fn a_transaction_that_fails_leaves_no_job() {
    let queue = Queue::start().await;
    let job = queue.job;
    let failing = |tx: Tx| async move {
        tx.enqueue(job, "project");
        Err::<(), _>(DbErr::Custom("refused".into()))
    };

    assert!(queue.store.write(failing).await.is_err());
    assert_eq!(queue.times_due().await, 0);
}
