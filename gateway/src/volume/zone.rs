//! Availability zones: the top's in requests and replies, a pod's own in between.

use std::collections::BTreeMap;

use axum::http::Method;
use serde_json::{Value, json};
use trefoil_plugin::pod::scheduling::Destination;
use trefoil_plugin::pod::zone;
use trefoil_pods::Service;
use trefoil_store::table::scheduling::Workload;

use super::placement::Wanted;
use crate::error::Fault;
use crate::relay::{Answer, Call, Outcome};

/// A zone is listed if one of its pods has Cinder, and available while such a pod takes volumes.
pub(super) async fn list(call: &Call) -> Outcome {
    let (cloud, mut zones) = (&call.app.cloud, BTreeMap::<_, bool>::new());
    for pod in call.pods_with_fresh_zones(Workload::Volume).await? {
        if !cloud.region(&pod.region_name).lacks(Service::Volume).await {
            let is_open =
                cloud.region(&pod.region_name).is_healthy(Service::Volume) && !pod.maintenance;
            for zone in zone::offered(&pod, Workload::Volume) {
                *zones.entry(zone.name).or_default() |= zone.is_available && is_open;
            }
        }
    }
    let view = |(name, is_up)| json!({ "zoneName": name, "zoneState": { "available": is_up } });
    Ok(Answer::ok(
        json!({ "availabilityZoneInfo": zones.into_iter().map(view).collect::<Value>() }),
    ))
}

/// The zone to ask the pod's Cinder for. The chosen one may be Nova's, which Cinder need not share.
pub(super) async fn inside<'a>(
    call: &Call,
    wanted: &Wanted,
    Destination { pod, pod_zone }: &'a Destination,
) -> Result<Option<&'a str>, Fault> {
    if pod_zone.is_empty() || follows_source(wanted, pod.own_zones) {
        return Ok(None);
    }
    let answer = call.send(call.request(pod, Method::GET, &["os-availability-zone"])).await?;
    let mut zones = answer.body["availabilityZoneInfo"].as_array().into_iter().flatten();
    Ok(zones.any(|zone| zone["zoneName"] == **pod_zone).then_some(pod_zone))
}

/// The zone that the new volume is to show although Cinder does not have it.
pub(super) fn of_servers(
    wanted: &Wanted,
    Destination { pod, pod_zone }: &Destination,
) -> Option<String> {
    if follows_source(wanted, pod.own_zones) {
        return wanted.source.as_ref()?.record.server_zone.clone();
    }
    let is_cinders = pod.zones_of(Workload::Volume).is_some_and(|it| it.contains_key(pod_zone));
    (pod.own_zones && !pod_zone.is_empty() && !is_cinders).then(|| pod_zone.clone())
}

/// A copy stays in its source's zone. Whether it may name another of the pod's is up to the pod.
fn follows_source(wanted: &Wanted, pod_has_zones: bool) -> bool {
    wanted.source.is_some() && !(pod_has_zones && wanted.demand.zone.is_some())
}
