//! The top's quotas are the real ones, so a pod's must not get in their way.

use axum::http::{Method, StatusCode};
use serde_json::{Map, Value, json};
use trefoil_plugin::volume::{catalog, quota};
use trefoil_pods::Service;
use trefoil_store::table::Pod;
use trefoil_store::table::volume::VolumeType;

use crate::relay::{Call, Fault, Outcome};

/// Sends the request with `body`. If only the pod's quotas forbid it, raises them and sends it again.
pub(super) async fn send(call: &Call, pod: &Pod, project_id: &str, body: &Value) -> Outcome {
    let outcome = call.send(call.forward(pod).body(body)).await;
    let is_over = outcome.as_ref().is_err_and(|it| it.status == StatusCode::PAYLOAD_TOO_LARGE);
    if is_over && raise(call, pod, project_id).await {
        return call.send(call.forward(pod).body(body)).await;
    }
    outcome
}

/// Lifts the pod's limits to the top's, if the operator allows that. Returns whether it went well.
pub(super) async fn raise(call: &Call, pod: &Pod, project_id: &str) -> bool {
    let complain = |fault: &Fault| {
        tracing::warn!(pod = pod.region_name, cause = fault.message, "cannot raise volume quotas");
    };
    call.app.config.jobs.raise_quotas
        && lift(call, pod, project_id).await.inspect_err(complain).is_ok()
}

async fn lift(call: &Call, pod: &Pod, project_id: &str) -> Result<(), Fault> {
    let (db, path) = (call.app.plugin.db(), ["os-quota-sets", project_id]);
    let cinder = call.app.cloud.as_service(&pod.region_name, Service::Volume);
    let theirs: Value = cinder.get(&path).send().await?.open("quota_set")?;
    let ours = quota::limits(db, &call.app.config.volume.terms.quotas, project_id).await?;
    let as_in_pod =
        |it: VolumeType| Some(VolumeType { name: it.copies.get(&pod.id)?.name.clone(), ..it });
    let types: Vec<_> = catalog::all(db).await?.into_iter().filter_map(as_in_pod).collect();

    let mut raised = Map::new();
    for measure in quota::measures(&types) {
        let (name, needed) = (quota::name(measure, &types), ours.limit(measure));
        let limit = theirs[&name].as_i64().unwrap_or(-1);
        if limit >= 0 && (needed < 0 || needed > limit) {
            raised.insert(name, needed.into());
        }
    }
    if !raised.is_empty() {
        cinder.request(Method::PUT, &path).body(&json!({ "quota_set": raised })).send().await?;
    }
    Ok(())
}
