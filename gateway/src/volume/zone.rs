//! Availability zones: the top's in requests and replies, a pod's own in between.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trefoil_plugin::pod::zone;
use trefoil_pods::Service;
use trefoil_store::table::scheduling::Workload;

use crate::relay::{Answer, Call, Outcome};

/// A zone is listed if one of its pods has Cinder, and available while such a pod takes volumes.
pub(super) async fn list(call: &Call) -> Outcome {
    let mut zones = BTreeMap::<_, bool>::new();
    for pod in call.pods_with_fresh_zones(Workload::Volume).await? {
        let client = call.app.jobs.client(&pod);
        if !client.lacks(Service::Volume).await {
            let is_open = client.is_healthy(Service::Volume) && !pod.maintenance;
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
