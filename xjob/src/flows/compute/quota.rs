//! The top's quotas, which count the caps that pods' operators have set.

use trefoil_plugin::compute::quota::{self, Amounts};
use trefoil_plugin::{Error, Result};

use crate::flows::Flow;

/// With the pods' caps as they were last read.
pub async fn limits(flow: &Flow, project_id: &str) -> Result<Amounts> {
    quota::limits(flow.db(), &flow.jobs.compute.quotas, project_id).await
}

/// Runs `work` under the project's limits. A pod's operator may have given the project more, so
/// no refusal stands before the pods have been asked.
pub async fn admit<T, F>(flow: &Flow, project_id: &str, work: impl Fn(Amounts) -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    match work(limits(flow, project_id).await?).await {
        Err(Error::OverQuota(service, _)) => flow.jobs.read_caps(service, project_id).await?,
        outcome => return outcome,
    }
    work(limits(flow, project_id).await?).await
}
