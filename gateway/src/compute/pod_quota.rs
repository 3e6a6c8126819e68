//! A pod's default limits must not get in the way of the top's. Its operator's caps hold.

use axum::http::StatusCode;
use trefoil_plugin::compute::quota::needed_in_pod;
use trefoil_plugin::pod::zone;
use trefoil_pods::Request;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::Limited;
use trefoil_store::value::QuotaService;

use super::{quota, unified_limits};
use crate::error::Fault;
use crate::relay::{Call, Outcome};

/// How Nova words the refusals that do not use the quota's name.
const PHRASES: [(&str, Limited); 4] = [
    ("too many key pairs", Limited::KeyPairs),
    ("too many server groups", Limited::ServerGroups),
    ("too many servers in group", Limited::ServerGroupMembers),
    ("Maximum number of metadata items", Limited::MetadataItems),
];

/// Sends a request that the top's quotas allow. If the pod's do not, raises them and sends it again.
pub(super) async fn send(
    call: &Call,
    pod: &Pod,
    project_id: &str,
    request: &(dyn Fn() -> Request + Sync),
) -> Outcome {
    // Nova checks its quotas one after another, so one request can meet several refusals.
    let mut raised = Vec::new();
    loop {
        let outcome = call.send(request()).await;
        let Err(refusal) = &outcome else { return outcome };
        let excesses = unified_limits::excesses(refusal);
        if !excesses.is_empty() {
            unified_limits::lift(call, pod, project_id, &excesses).await?;
            let explain = |fault: Fault| {
                unified_limits::excesses(&fault).first().map_or(fault, |it| it.refusal(pod))
            };
            return call.send(request()).await.map_err(explain);
        }
        let exceeded = exceeded(refusal);
        if exceeded.iter().all(|resource| raised.contains(resource)) {
            return outcome;
        }
        match raise(call, pod, project_id, &exceeded).await {
            Ok(None) if call.app.config.jobs.raise_quotas => raised.extend(exceeded),
            Ok(None) => return outcome,
            Ok(Some((resource, cap))) => {
                return Err(Fault::forbidden(format!(
                    "Quota exceeded for {resource} in zone {}: \
                     its operator limits this project to {cap}.",
                    zone::label(pod)
                )));
            }
            Err(fault) => {
                tracing::warn!(pod = pod.region_name, cause = fault.message, "cannot raise quotas");
                return outcome;
            }
        }
    }
}

/// The quotas that a refusal is about. Nova gives these refusals no type of their own.
fn exceeded(fault: &Fault) -> Vec<Limited> {
    if fault.status != StatusCode::FORBIDDEN {
        return Vec::new();
    }
    let listed = fault.message.strip_prefix("Quota exceeded for ").unwrap_or_default();
    let names = listed.split(':').next().unwrap_or_default().split(',');
    let worded = PHRASES.into_iter().filter(|(phrase, _)| fault.message.contains(phrase));
    names.filter_map(|name| name.trim().parse().ok()).chain(worded.map(|(_, it)| it)).collect()
}

/// Lifts the `exceeded` limits to the top's. If one is a cap, returns that and changes nothing.
async fn raise(
    call: &Call,
    pod: &Pod,
    project_id: &str,
    exceeded: &[Limited],
) -> Result<Option<(Limited, i64)>, Fault> {
    let in_pod = call.app.jobs.pod_limits(pod, QuotaService::Compute, project_id).await?;
    let cap = exceeded.iter().find_map(|&it| Some((it, *in_pod.caps.get(it.as_str())?)));
    if cap.is_none() {
        let tops = quota::limits(call, project_id).await?;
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
            assert_eq!(exceeded(&Fault::forbidden(message)), expected, "{message}");
        }
    }
}
