//! A pod's default limits must not get in the way of the top's. Its operator's caps hold.

use trefoil_plugin::compute::quota::needed_in_pod;
use trefoil_plugin::pod::zone;
use trefoil_pods::{Reply, Request, StatusCode};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::Limited;
use trefoil_store::value::QuotaService;

use super::unified_limits::forbidden;
use super::{quota, unified_limits};
use crate::flows::{Flow, flow};
use crate::{Failure, JobError};

/// How Nova words the refusals that do not use the quota's name.
const PHRASES: [(&str, Limited); 7] = [
    ("too many key pairs", Limited::KeyPairs),
    ("too many server groups", Limited::ServerGroups),
    ("too many servers in group", Limited::ServerGroupMembers),
    ("Maximum number of metadata items", Limited::MetadataItems),
    ("Personality file limit", Limited::InjectedFiles),
    ("Personality file path", Limited::InjectedFilePathBytes),
    ("Personality file content", Limited::InjectedFileContentBytes),
];

/// Sends a request that the top's quotas allow. If the pod's do not, raises them and sends it again.
pub async fn send(
    flow: &Flow,
    pod: &Pod,
    project_id: &str,
    request: &(dyn Fn() -> Request + Sync),
) -> Result<Reply, Failure> {
    // Nova checks its quotas one after another, so one request can meet several refusals.
    let mut raised = Vec::new();
    loop {
        let refusal = match flow::send(request()).await {
            Err(Failure::Refused(it)) if it.status == StatusCode::FORBIDDEN => it,
            outcome => return outcome,
        };
        let excesses = unified_limits::excesses(&refusal.message);
        if !excesses.is_empty() {
            unified_limits::lift(flow, pod, project_id, &excesses).await?;
            let explain = |failure: Failure| {
                let excesses = unified_limits::excesses(&failure.to_string());
                excesses.first().map_or(failure, |it| forbidden(it.refusal(pod)))
            };
            return flow::send(request()).await.map_err(explain);
        }
        let exceeded = exceeded(&refusal.message);
        if exceeded.is_empty() {
            return Err(Failure::Refused(refusal));
        } else if exceeded.iter().all(|resource| raised.contains(resource)) {
            return Err(forbidden(refusal.message));
        }
        match raise(flow, pod, project_id, &exceeded).await {
            Ok(None) if flow.jobs.settings.raise_quotas => raised.extend(exceeded),
            Ok(None) => return Err(forbidden(refusal.message)),
            Ok(Some((resource, cap))) => {
                return Err(forbidden(format!(
                    "Quota exceeded for {resource} in zone {}: \
                     its operator limits this project to {cap}.",
                    zone::label(pod)
                )));
            }
            Err(error) => {
                let cause = error.detail();
                tracing::warn!(pod = pod.region_name, cause, "cannot raise quotas");
                return Err(forbidden(refusal.message));
            }
        }
    }
}

/// The quotas that a refusal is about. Nova gives these refusals no type of their own.
fn exceeded(message: &str) -> Vec<Limited> {
    let listed = message.strip_prefix("Quota exceeded for ").unwrap_or_default();
    let names = listed.split(':').next().unwrap_or_default().split(',');
    let worded = PHRASES.into_iter().filter(|(phrase, _)| message.contains(phrase));
    names.filter_map(|name| name.trim().parse().ok()).chain(worded.map(|(_, it)| it)).collect()
}

/// Lifts the `exceeded` limits to the top's. If one is a cap, returns that and changes nothing.
async fn raise(
    flow: &Flow,
    pod: &Pod,
    project_id: &str,
    exceeded: &[Limited],
) -> Result<Option<(Limited, i64)>, JobError> {
    let in_pod = flow.jobs.pod_limits(pod, QuotaService::Compute, project_id).await?;
    let cap = exceeded.iter().find_map(|&it| Some((it, *in_pod.caps.get(it.as_str())?)));
    if cap.is_none() {
        let tops = quota::limits(flow, project_id).await?;
        let wanted = exceeded.iter().map(|&it| (it.to_string(), needed_in_pod(it, tops.get(it))));
        in_pod.raise(wanted.collect()).await?;
    }
    Ok(cap)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_quota_of_a_refusal_is_read() {
        let cases: [(_, &[_]); 4] = [
            ("Quota exceeded for cores, ram: Requested 2, 64", &[Limited::Cores, Limited::Ram]),
            ("Quota exceeded, too many servers in group", &[Limited::ServerGroupMembers]),
            ("Maximum number of metadata items exceeds 128", &[Limited::MetadataItems]),
            ("Policy doesn't allow instances to be created.", &[]),
        ];
        for (message, expected) in cases {
            assert_eq!(exceeded(message), expected, "{message}");
        }
    }
}
