//! What a project uses of its quota: taking more, and counting it again in the pods.

use axum::http::StatusCode;
use futures::future::join_all;
use trefoil_plugin::quota::OVER_QUOTA;
use trefoil_plugin::{Error, Operation, volume};
use trefoil_store::table::Pod;
use trefoil_store::value::QuotaService;

use crate::error::Fault;
use crate::relay::Call;

/// Runs `work`, which takes quota. Nova deletes volumes unseen and pods' operators set limits, so
/// no refusal stands before the pods have been asked.
pub(super) async fn take<T, F>(
    call: &Call,
    project_id: &str,
    work: impl Fn(Operation) -> F,
) -> Result<T, Fault>
where
    F: Future<Output = Result<T, Error>>,
{
    let is_over = |error: &Error| error.reason().is_some_and(|reason| reason.code == OVER_QUOTA);
    let (plugin, caller) = (&call.app.plugin, call.user.caller());
    call.await_first_runs(volume::survey_job).await?;
    match plugin.write(&caller, &work).await {
        Err(error) if is_over(&error) => refresh(call, project_id).await?,
        written => return Ok(written?.value),
    }
    match plugin.write(&caller, &work).await {
        Err(error) if is_over(&error) => {
            Err(Fault::new(StatusCode::PAYLOAD_TOO_LARGE, error.to_string()))
        }
        written => Ok(written?.value),
    }
}

/// Reads a project's usage and caps in the pods.
pub(super) async fn refresh(call: &Call, project_id: &str) -> Result<(), Fault> {
    let caps = call.app.jobs.read_caps(QuotaService::Volume, project_id);
    let (counted, caps) = tokio::join!(recount(call, Some(project_id)), caps);
    caps?;
    counted
}

/// Brings the records of a project, or of all, up to date with the pods.
pub(super) async fn recount(call: &Call, project_id: Option<&str>) -> Result<(), Fault> {
    join_all(call.pods().await?.iter().map(|pod| recount_in(call, pod, project_id))).await;
    Ok(())
}

/// A pod that does not answer counts with what it last had.
pub(super) async fn recount_in(call: &Call, pod: &Pod, project_id: Option<&str>) {
    let survey = Box::pin(call.app.jobs.survey_volumes(pod, project_id));
    if let Ok(Err(error)) = tokio::time::timeout(call.app.config.volume.read_deadline, survey).await
    {
        tracing::warn!(pod = pod.region_name, cause = error.detail(), "cannot count volumes");
    }
}
