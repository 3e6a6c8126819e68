//! Availability zones: the top's in requests and replies, a pod's own in between.

use std::collections::BTreeMap;

use axum::http::Method;
use serde_json::{Value, json};
use trefoil_pods::Service;
use trefoil_store::table::Pod;

use crate::relay::{Answer, Call, Fault, Outcome};

/// A zone is listed if one of its pods has Cinder, and available while such a pod takes volumes.
pub(super) async fn list(call: &Call) -> Outcome {
    let (cloud, mut zones) = (&call.app.cloud, BTreeMap::<_, bool>::new());
    for Pod { region_name, az_name, maintenance, .. } in call.pods().await? {
        if !cloud.lacks(&region_name, Service::Volume).await {
            let is_healthy = cloud.is_healthy(&region_name, Service::Volume);
            *zones.entry(az_name).or_default() |= is_healthy && !maintenance;
        }
    }
    let view = |(name, is_up)| json!({ "zoneName": name, "zoneState": { "available": is_up } });
    Ok(Answer::ok(
        json!({ "availabilityZoneInfo": zones.into_iter().map(view).collect::<Value>() }),
    ))
}

/// The zone to ask `pod` for. Its `pod_az_name` is one of Nova's, which Cinder need not share.
pub(super) async fn inside<'a>(call: &Call, pod: &'a Pod) -> Result<Option<&'a str>, Fault> {
    if pod.pod_az_name.is_empty() {
        return Ok(None);
    }
    let answer = call.send(call.request(pod, Method::GET, &["os-availability-zone"])).await?;
    let mut zones = answer.body["availabilityZoneInfo"].as_array().into_iter().flatten();
    Ok(zones.any(|zone| zone["zoneName"] == pod.pod_az_name).then_some(&pod.pod_az_name))
}
