//! Availability zones: the top's in requests and replies, a pod's own in between.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde_json::{Map, Value, json};
use trefoil_plugin::pod::zone;
use trefoil_pods::Service;
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload;

use crate::error::Fault;
use crate::relay::{Answer, Call, Outcome};

/// A zone is available while one of its pods takes new servers there.
pub(super) async fn list(call: &Call, with_hosts: bool) -> Outcome {
    let pods = call.pods_with_fresh_zones(Workload::Server).await?;
    let mut zones = BTreeMap::<String, (bool, Map<String, Value>)>::new();
    for pod in &pods {
        let is_healthy = call.app.jobs.client(pod).is_healthy(Service::Compute);
        for zone in zone::offered(pod, Workload::Server) {
            zones.entry(zone.name).or_default().0 |=
                zone.is_available && is_healthy && !pod.maintenance;
        }
    }
    if with_hosts {
        call.user.caller().require_admin("see the hosts of zones")?;
        let answers = try_join_all(pods.iter().map(|pod| hosts(call, pod))).await?;
        for (name, hosts) in answers.into_iter().flatten() {
            zones.entry(name).or_default().1.extend(hosts);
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

/// With the top's name for their zone.
async fn hosts(call: &Call, pod: &Pod) -> Result<Vec<(String, Map<String, Value>)>, Fault> {
    let body = call.part(call.forward(pod)).await?;
    let is_whole = pod.own_zones || pod.pod_az_name.is_empty();
    let is_used = |own: &&str| if is_whole { *own != "internal" } else { *own == pod.pod_az_name };
    let entry = |listed: &Value| {
        let own = listed["zoneName"].as_str().filter(is_used)?;
        Some((zone::shown(pod, own).to_owned(), listed["hosts"].as_object()?.clone()))
    };
    Ok(body["availabilityZoneInfo"].as_array().into_iter().flatten().filter_map(entry).collect())
}

/// The pod's name for a zone, if it has a part in that. Empty leaves it to the pod.
pub(super) async fn within(call: &Call, pod: &Pod, name: &str) -> Result<Option<String>, Fault> {
    call.app.jobs.look_for_zones(&[name.to_owned()]).await?;
    let pods = call.pods().await?;
    let pod = pods.iter().find(|now| now.id == pod.id).unwrap_or(pod);
    // Of the zones that guests call so, only this pod's can be meant.
    let meant = zone::resolve(&pods, Workload::Server, name).map_or_else(|all| all, |it| vec![it]);
    let mut offered = zone::offered(pod, Workload::Server).into_iter();
    Ok(offered.find(|zone| meant.contains(&zone.name)).map(|zone| {
        let is_guests_name = zone.name != name;
        if is_guests_name { name.into() } else { zone.pod_name }
    }))
}
