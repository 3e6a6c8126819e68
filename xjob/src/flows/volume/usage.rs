//! What a project uses of its quota: taking more, and counting it again in the pods.

use futures::future::join_all;
use trefoil_plugin::pod::zone;
use trefoil_plugin::{Error, Operation, volume};
use trefoil_store::table::Pod;
use trefoil_store::value::QuotaService;

use crate::Failure;
use crate::flows::Flow;

/// Runs `work`, which takes quota. Nova deletes volumes unseen and pods' operators set limits, so
/// no refusal stands before the pods have been asked.
pub(super) async fn take<T, F>(
    flow: &Flow,
    project_id: &str,
    work: impl Fn(Operation) -> F,
) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Error>>,
{
    flow.jobs.await_first_runs(volume::survey_job).await?;
    match flow.plugin().write(&flow.caller, &work).await {
        Err(Error::OverQuota(..)) => refresh(flow, project_id).await?,
        written => return Ok(written?.value),
    }
    Ok(flow.plugin().write(&flow.caller, &work).await?.value)
}

/// Reads a project's usage and caps in the pods.
pub async fn refresh(flow: &Flow, project_id: &str) -> Result<(), Failure> {
    let caps = flow.jobs.read_caps(QuotaService::Volume, project_id);
    let (counted, caps) = tokio::join!(recount(flow, Some(project_id)), caps);
    caps?;
    counted
}

/// Brings the records of a project, or of all, up to date with the pods.
pub async fn recount(flow: &Flow, project_id: Option<&str>) -> Result<(), Failure> {
    join_all(
        zone::hosting_pods(flow.db()).await?.iter().map(|pod| recount_in(flow, pod, project_id)),
    )
    .await;
    Ok(())
}

/// A pod that does not answer counts with what it last had.
pub(super) async fn recount_in(flow: &Flow, pod: &Pod, project_id: Option<&str>) {
    let survey = Box::pin(flow.jobs.survey_volumes(pod, project_id));
    if let Ok(Err(error)) = tokio::time::timeout(flow.jobs.volume.read_deadline, survey).await {
        tracing::warn!(pod = pod.region_name, cause = error.detail(), "cannot count volumes");
    }
}
