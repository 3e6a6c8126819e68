//! The top's quotas, which count the caps that pods' operators have set.

use trefoil_plugin::compute::Allowance;
use trefoil_plugin::compute::quota::{self, Amounts};
use trefoil_plugin::{Error, Result};

use crate::flows::Flow;

/// With the pods' caps as they were last read.
pub async fn limits(flow: &Flow, project_id: &str) -> Result<Amounts> {
    quota::limits(flow.db(), &flow.jobs.compute.quotas, project_id).await
}

/// Runs `work` under the limits of the project and the user. A pod's operator may have given the
/// project more, so no refusal stands before the pods have been asked.
pub async fn admit<T, F>(
    flow: &Flow,
    (project_id, user_id): (&str, &str),
    work: impl Fn(Allowance) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let allowance = || Allowance::read(flow.db(), &flow.jobs.compute.quotas, project_id, user_id);
    match work(allowance().await?).await {
        Err(Error::OverQuota(service, _)) => flow.jobs.read_caps(service, project_id).await?,
        outcome => return outcome,
    }
    work(allowance().await?).await
}
