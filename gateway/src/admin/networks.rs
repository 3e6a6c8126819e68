//! `/networks`: where each network is, and how well.

use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use serde::Deserialize;
use trefoil_admin as wire;
use trefoil_admin::{SyncState, TunnelState};
use trefoil_plugin::admin::{ConnectionSearch, NetworkDetail, NetworkSummary, time};
use trefoil_plugin::network::subnet::SubnetUsage;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::{Gateway, Pod, Segment};
use trefoil_store::value::NetworkId;
use trefoil_xjob::Inspection;

use super::answer::Answer;
use super::request::{Id, Operator, Parameters};
use super::search::Listing;
use super::{answer, jobs, pods, tunnels};
use crate::App;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/v1.0/networks", get(list)).route("/v1.0/networks/{id}", get(show))
}

async fn list(Operator(admin): Operator, mut listing: Listing) -> Answer {
    let count = match listing.take_offset()? {
        true => Some(admin.count_networks(&listing.search).await?),
        false => None,
    };
    let networks = admin.networks(&listing.search).await?;
    listing.page(networks.iter().map(summary).collect(), |it| it.id.to_string(), count)
}

#[derive(Deserialize)]
struct Patience {
    /// For each gateway.
    wait_seconds: Option<u8>,
}

/// Asks the gateways.
async fn show(
    State(app): State<App>,
    Operator(admin): Operator,
    Id(id): Id<NetworkId>,
    Parameters(Patience { wait_seconds }): Parameters<Patience>,
) -> Answer {
    let hasty = wait_seconds.map(|it| app.inspector.within(Duration::from_secs(it.into())));
    let mut network = admin.network(id).await?;
    let (mut pods, gateways) = (admin.pods().await?, admin.gateways().await?);
    pods.retain(|pod| network.summary.pods.contains_key(&pod.id));
    let connections = admin.connections(&ConnectionSearch::of_network(id)).await?;
    let mut inspections = hasty.as_ref().unwrap_or(&app.inspector).inspect(connections).await?;
    inspections.sort_by(|a, b| a.connection.host.cmp(&b.connection.host));
    let tunnels = tunnels::between_pods(&inspections);

    // It compares every remote MAC.
    let judged = Vec::from_iter(inspections.iter().map(|it| (it, it.is_in_sync())));
    let differing =
        judged.iter().filter(|(_, in_sync)| !in_sync).map(|(it, _)| it.connection.pod_id);
    let cut_off = tunnels.iter().filter(|it| it.state == TunnelState::Down);
    for pod in differing.chain(cut_off.flat_map(|tunnel| tunnel.pod_ids.map(Into::into))) {
        let state = network.summary.pods.entry(pod).or_default();
        *state = SyncState::Degraded.max(*state);
    }

    answer::one(wire::Network {
        summary: summary(&network.summary),
        pods: pods.iter().map(|it| pod(&network, it)).collect(),
        segments: network.segments.iter().map(segment).collect(),
        subnets: network.subnets.iter().map(|it| subnet(&network, it)).collect(),
        gateways: judged.iter().map(|&(it, in_sync)| gateway(it, in_sync, &gateways)).collect(),
        tunnels,
        jobs: network.jobs.iter().map(jobs::view).collect(),
    })
}

fn summary(NetworkSummary { row, pods }: &NetworkSummary) -> wire::NetworkSummary {
    wire::NetworkSummary {
        id: row.id.into(),
        name: row.name.clone(),
        project_id: row.project_id.clone(),
        r#type: row.driver.to_string(),
        physical_network: row.physical_network.clone(),
        segmentation_id: row.segmentation_id,
        mtu: row.mtu,
        pod_ids: pods.keys().map(|&id| id.into()).collect(),
        sync: pods.values().max().copied().unwrap_or_default(),
    }
}

fn pod(network: &NetworkDetail, pod: &Pod) -> wire::NetworkInPod {
    let copy = network.copies.iter().find(|copy| copy.pod_id == pod.id);
    wire::NetworkInPod {
        pod_id: pod.id.into(),
        region_name: pod.region_name.clone(),
        az_name: pod.az_name.clone(),
        zones: pods::zone_names(pod, Workload::Server),
        bottom_id: copy.and_then(|copy| copy.bottom_id.as_ref()).cloned(),
        ports: *network.ports.get(&pod.id).unwrap_or(&0),
        expires_at: copy.and_then(|copy| copy.expires_at).map(time),
        sync: network.summary.pods.get(&pod.id).copied(),
    }
}

fn segment(segment: &Segment) -> wire::Segment {
    wire::Segment {
        id: segment.id.into(),
        pod_id: segment.pod_id.into(),
        name: segment.name.clone(),
        declared: segment.declared,
        network_type: segment.network_type.clone(),
        physical_network: segment.physical_network.clone(),
        segmentation_id: segment.segmentation_id,
    }
}

fn subnet(
    network: &NetworkDetail,
    SubnetUsage { subnet, total, used }: &SubnetUsage,
) -> wire::Subnet {
    let by_pod = network.addresses.get(&subnet.id).into_iter().flatten();
    wire::Subnet {
        id: subnet.id.into(),
        name: subnet.name.clone(),
        cidr: subnet.cidr.to_string(),
        segment_id: subnet.segment_id.map(Into::into),
        total: u64::try_from(*total).unwrap_or(u64::MAX),
        used: *used,
        used_by_pod: by_pod.map(|(&pod, &count)| (pod.into(), count)).collect(),
    }
}

fn gateway(inspection: &Inspection, in_sync: bool, gateways: &[Gateway]) -> wire::NetworkAtGateway {
    let (connection, observed) = (&inspection.connection, inspection.seen());
    // One that has been deleted keeps its connections until it has been cleared.
    let registered = gateways.iter().find(|gateway| gateway.id == connection.gateway_id);
    wire::NetworkAtGateway {
        gateway_id: connection.gateway_id.into(),
        pod_id: connection.pod_id.into(),
        host: connection.host.clone(),
        driver: connection.driver.clone(),
        tunnel_ip: registered.map(|gateway| *gateway.tunnel_ip),
        drained: registered.is_none_or(|gateway| gateway.drained),
        role: observed.map(|observed| observed.role),
        port_status: connection.port_status.map(|it| it.to_string()),
        in_sync,
        remote_macs: observed.map(|observed| observed.remote_macs.len()),
        counters: observed.map(|observed| observed.counters),
        error: inspection.observed.as_ref().err().cloned(),
    }
}
