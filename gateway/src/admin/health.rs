//! A pod's `health`: how this process's latest calls to it went, and how its jobs stand.

use futures::future::join_all;
use serde_json::{Map, Value, json};
use trefoil_plugin::admin::Backlog;
use trefoil_pods::{Cloud, Service, Standing};
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::{Capacity, Workload};

const SERVICES: [Service; 3] = [Service::Network, Service::Compute, Service::Volume];

/// Brings what is known of the services up to date. A silent one costs the probe's deadline.
pub(super) async fn probe(cloud: &Cloud, pods: &[Pod], capacities: &[Capacity]) {
    let mut probes = Vec::new();
    for pod in pods.iter().filter(|pod| !pod.is_top()) {
        // Looking for a Cinder that is not there would read the whole catalog each time.
        let is_lack = |it: &Capacity| it.workload == Workload::Volume && !it.offered;
        let lacks_cinder = capacities.iter().any(|it| it.pod_id == pod.id && is_lack(it));
        for service in SERVICES {
            if !(service == Service::Volume && lacks_cinder) {
                probes.push(cloud.region(&pod.region_name).is_answering(service));
            }
        }
    }
    join_all(probes).await;
}

pub(super) fn view(cloud: &Cloud, pod: &Pod, backlog: Backlog) -> Value {
    let heard = |service: Service| {
        let is_up = cloud.region(&pod.region_name).standing(service)? == Standing::Answering;
        Some((service.as_str().into(), json!(if is_up { "up" } else { "down" })))
    };
    let services: Map<_, _> = SERVICES.into_iter().filter_map(heard).collect();
    let status = match services.values().filter(|state| *state == "down").count() {
        0 if backlog.failing > 0 => "degraded",
        0 if services.is_empty() => "unknown",
        0 => "up",
        down if down == services.len() => "down",
        _ => "degraded",
    };
    let jobs = json!({"waiting": backlog.waiting, "failing": backlog.failing});
    json!({"status": status, "services": services, "jobs": jobs})
}
