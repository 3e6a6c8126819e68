//! What the top knows of a pod that has only just been registered.

use trefoil_store::job::Job;
use trefoil_store::value::PodId;
use trefoil_store::{DbErr, Tx};

use super::call::Call;
use crate::error::Fault;

impl Call {
    /// Waits a moment for the pods whose `job` is not known to have had a first try.
    pub(crate) async fn await_first_runs(&self, job: fn(PodId) -> Job) -> Result<(), Fault> {
        let mut awaited = Vec::new();
        for job in self.pods().await?.iter().map(|pod| job(pod.id)) {
            match job.record(self.app.plugin.db()).await? {
                Some(record) if record.completed > 0 || record.failures > 0 => continue,
                Some(record) if record.requested > 0 => {}
                _ => self.enqueue(job, "").await?,
            }
            awaited.push(job);
        }
        self.app.jobs.run_now(&awaited).await;
        Ok(())
    }

    pub(crate) async fn enqueue(&self, job: Job, project_id: &str) -> Result<(), DbErr> {
        let enqueue = async |tx: Tx| {
            tx.enqueue(job, project_id);
            Ok(())
        };
        self.app.plugin.store().write(enqueue).await.map(drop)
    }
}
