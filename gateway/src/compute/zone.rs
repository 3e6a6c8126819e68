//! Availability zones: the top's in requests and replies, a pod's own in between.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::{Map, Value, json};
use trefoil_pods::Service;
use trefoil_store::table::Pod;

use crate::relay::{Answer, Call, Outcome};

/// A zone is available while one of its pods takes new servers.
pub(super) async fn list(call: &Call, with_hosts: bool) -> Outcome {
    let pods = call.pods().await?;
    let mut zones = BTreeMap::<&str, (bool, Map<String, Value>)>::new();
    for pod in &pods {
        let is_healthy = call.app.cloud.is_healthy(&pod.region_name, Service::Compute);
        zones.entry(&pod.az_name).or_default().0 |= is_healthy && !pod.maintenance;
    }
    if with_hosts {
        call.user.caller().require_admin("see the hosts of zones")?;
        for (pod, hosts) in pods.iter().zip(join_all(pods.iter().map(|pod| hosts(call, pod))).await)
        {
            zones.entry(&pod.az_name).or_default().1.extend(hosts);
        }
    }
    let view = |(name, (available, hosts))| {
        let hosts = with_hosts.then_some(hosts);
        json!({ "zoneName": name, "zoneState": { "available": available }, "hosts": hosts })
    };
    Ok(Answer::ok(
        json!({ "availabilityZoneInfo": zones.into_iter().map(view).collect::<Value>() }),
    ))
}

/// None if the pod is down.
async fn hosts(call: &Call, pod: &Pod) -> Map<String, Value> {
    let body = call.relay(pod).await.map(|answer| answer.body).unwrap_or_default();
    let is_used = |zone: &&Value| match pod.pod_az_name.as_str() {
        "" => zone["zoneName"] != "internal",
        name => zone["zoneName"] == name,
    };
    let zones = body["availabilityZoneInfo"].as_array().into_iter().flatten().filter(is_used);
    zones.filter_map(|zone| zone["hosts"].as_object()).flat_map(Map::clone).collect()
}

/// Replaces the `availability_zone` of a request to `pod`. An admin may have added `:host:node`.
pub(super) fn translate(request: &mut Map<String, Value>, pod: &Pod) {
    let requested = request.remove("availability_zone").unwrap_or_default();
    let host = requested.as_str().and_then(|text| Some(&text[text.find(':')?..]));
    let zone = format!("{}{}", pod.pod_az_name, host.unwrap_or_default());
    if !zone.is_empty() {
        request.insert("availability_zone".into(), zone.into());
    }
}
