//! Room for copies. A pod's limits are raised as needed, unless they are its operator's caps.

use std::collections::BTreeMap;

use serde::Deserialize;
use trefoil_pods::{Error, RefusalKind};
use trefoil_store::value::QuotaService;

use super::registry::KINDS;
use crate::Failure;
use crate::error::Result;
use crate::runner::run::Run;

/// Room for what a pod adds by itself, such as a new group's first rules.
const MARGIN: i64 = 8;
/// Concurrent jobs can use up each other's new room.
const RAISES: usize = 3;

#[derive(Deserialize)]
struct Details {
    quota: BTreeMap<String, Usage>,
}

#[derive(Deserialize)]
struct Usage {
    used: i64,
    reserved: i64,
}

/// Makes a call that creates `count` resources, again if it fails only for lack of quota.
pub(super) async fn with_quota<T, F>(
    run: &Run,
    project_id: &str,
    count: usize,
    create: impl Fn() -> F,
) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Error>>,
{
    for _ in 0..if run.jobs.settings.raise_quotas { RAISES } else { 0 } {
        match create().await {
            Err(error) if error.is_kind(RefusalKind::OverQuota) => {
                if !raise_quotas(run, project_id, count as i64, &error.to_string()).await? {
                    return Err(error.into());
                }
            }
            outcome => return Ok(outcome?),
        }
    }
    Ok(create().await?)
}

/// Raises the limits that `refusal` names, with room to grow. False if one of them is a cap.
async fn raise_quotas(run: &Run, project_id: &str, count: i64, refusal: &str) -> Result<bool> {
    let words = refusal.split(|c: char| !c.is_alphabetic() && c != '_');
    let named: Vec<_> =
        words.filter(|word| KINDS.iter().any(|kind| kind.quotas.contains(word))).collect();
    let limits = run.jobs.pod_limits(&run.pod, QuotaService::Network, project_id).await?;
    if named.iter().any(|&name| limits.caps.contains_key(name)) {
        return Ok(false);
    }
    let neutron = run.neutron();
    let details = neutron.client().get(&["quotas", project_id, "details"]);
    let Details { quota } = details.json().await?;
    let usages = quota.into_iter().filter(|(name, _)| named.contains(&name.as_str()));
    let wanted = usages.map(|(name, it)| (name, (it.used + it.reserved + count) * 3 / 2 + MARGIN));
    limits.raise(wanted.collect()).await?;
    Ok(true)
}
