//! A pod's `health`: how this process's latest calls to it went, and how its gateways and jobs stand.

use std::collections::BTreeMap;

use futures::future::join_all;
use trefoil_admin::{Health, HealthStatus};
use trefoil_plugin::admin::Backlog;
use trefoil_pods::{Service, Standing};
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::{Capacity, Workload};
use trefoil_xjob::Clients;

use crate::gateway_health::GatewayHealth;

const SERVICES: [Service; 3] = [Service::Network, Service::Compute, Service::Volume];

/// Brings what is known of the services up to date. A silent one costs the probe's deadline.
pub(super) async fn probe(clients: &Clients, pods: &[Pod], capacities: &[Capacity]) {
    let mut probes = Vec::new();
    for pod in pods.iter().filter(|pod| !pod.is_top()) {
        // Looking for a Cinder that is not there would read the whole catalog each time.
        let is_lack = |it: &Capacity| it.workload == Workload::Volume && !it.offered;
        let lacks_cinder = capacities.iter().any(|it| it.pod_id == pod.id && is_lack(it));
        for service in SERVICES {
            if !(service == Service::Volume && lacks_cinder) {
                probes.push(clients.of(pod).is_answering(service));
            }
        }
    }
    join_all(probes).await;
}

pub(super) fn view(
    clients: &Clients,
    pod: &Pod,
    gateways: &GatewayHealth,
    Backlog { waiting, failing, .. }: Backlog,
) -> Health {
    use HealthStatus::{Degraded, Down, Unknown, Up};
    let heard = |service: Service| {
        let is_up = clients.of(pod).standing(service)? == Standing::Answering;
        Some((service.as_str().to_owned(), if is_up { Up } else { Down }))
    };
    let services: BTreeMap<_, _> = SERVICES.into_iter().filter_map(heard).collect();
    let status = match services.values().filter(|&&state| state == Down).count() {
        0 if failing > 0 || gateways.is_impaired(pod.id) => Degraded,
        0 if services.is_empty() => Unknown,
        0 => Up,
        down if down == services.len() => Down,
        _ => Degraded,
    };
    Health {
        status,
        services,
        gateways: gateways.of(pod.id).map(|(it, status)| (it.id.into(), status)).collect(),
        unreachable_pods: gateways.unreachable_from(pod.id).into_iter().map(Into::into).collect(),
        jobs: trefoil_admin::Backlog { waiting, failing },
    }
}
