//! What the top knows of a pod that has only just been registered.

use trefoil_plugin::compute::{flavor, server};
use trefoil_store::job::Job;
use trefoil_store::table::Pod;
use trefoil_store::{DbErr, Tx};

use crate::relay::{Call, Fault};

/// Waits a moment for the flavors of pods that have not been asked for theirs yet.
pub(super) async fn await_flavors(call: &Call) -> Result<(), Fault> {
    let mut unread = Vec::new();
    for job in call.pods().await?.iter().map(|pod| flavor::job(pod.id)) {
        match job.record(call.app.plugin.db()).await? {
            Some(record) if record.completed > 0 || record.failures > 0 => continue,
            Some(_) => {}
            None => enqueue(call, job).await?,
        }
        unread.push(job);
    }
    call.app.jobs.hasten(&unread).await;
    Ok(())
}

/// Whether the top has had the list of every pod's servers, and so can deny a server by itself.
pub(super) async fn knows_servers(call: &Call, pods: &[Pod]) -> Result<bool, Fault> {
    for pod in pods {
        let record = server::survey_job(pod.id).record(call.app.plugin.db()).await?;
        if record.is_none_or(|record| record.completed == 0) {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn enqueue(call: &Call, job: Job) -> Result<(), DbErr> {
    let enqueue = async |tx: Tx| {
        tx.enqueue(job, "");
        Ok(())
    };
    call.app.plugin.store().write(enqueue).await.map(drop)
}
