//! The top's quotas are the real ones, so a pod's must not get in their way.

use axum::http::StatusCode;
use serde_json::{Map, Value, json};
use trefoil_pods::{Request, Service};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::Limited;

use super::{quota, unified_limits};
use crate::relay::{Call, Fault, Outcome};

/// Sends a request that the top's quotas allow. If the pod's do not, raises them and sends it again.
pub(super) async fn send(
    call: &Call,
    pod: &Pod,
    project_id: &str,
    request: &(dyn Fn() -> Request + Sync),
) -> Outcome {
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
    if !call.app.config.jobs.raise_quotas || !is_over_quota(refusal) {
        return outcome;
    }
    match raise(call, pod, project_id).await {
        Ok(()) => call.send(request()).await,
        Err(fault) => {
            tracing::warn!(pod = pod.region_name, cause = fault.message, "cannot raise quotas");
            outcome
        }
    }
}

/// Nova gives these refusals no type of their own.
fn is_over_quota(fault: &Fault) -> bool {
    let message = fault.message.to_lowercase();
    fault.status == StatusCode::FORBIDDEN
        && (message.contains("quota") || message.contains("exceed"))
}

async fn raise(call: &Call, pod: &Pod, project_id: &str) -> Result<(), Fault> {
    let nova = call.app.cloud.as_service(&pod.region_name, Service::Compute);
    let path = ["os-quota-sets", project_id];
    let theirs: Value = nova.get(&path).send().await?.open("quota_set")?;
    let mut raised = Map::new();
    for (resource, ours) in quota::limits(call, project_id).await?.0 {
        // The marker takes a metadata item, and a scratch copy a key pair or group.
        let is_exact = matches!(resource, Limited::Instances | Limited::Cores | Limited::Ram);
        let needed = if ours < 0 || is_exact { ours } else { (ours + 1).min(i32::MAX.into()) };
        let limit = theirs[resource.as_str()].as_i64().unwrap_or(-1);
        if limit >= 0 && (needed < 0 || needed > limit) {
            raised.insert(resource.to_string(), needed.into());
        }
    }
    if !raised.is_empty() {
        raised.insert("force".into(), true.into());
        nova.put(&path).body(&json!({ "quota_set": raised })).send().await?;
    }
    Ok(())
}
