//! `/networks`: where each network is, and how well.

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use trefoil_plugin::admin::{ConnectionSearch, NetworkDetail, NetworkSummary, SyncState};
use trefoil_plugin::network::subnet::SubnetUsage;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::{Gateway, Pod, Segment};
use trefoil_store::value::NetworkId;
use trefoil_xjob::Inspection;

use super::answer::{Answer, time};
use super::request::{Id, Operator};
use super::search::Listing;
use super::tunnels::{self, TunnelState};
use super::{jobs, pods};
use crate::App;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/v1.0/networks", get(list)).route("/v1.0/networks/{id}", get(show))
}

async fn list(Operator(admin): Operator, listing: Listing) -> Answer {
    let networks = admin.networks(&listing.search).await?;
    Ok(listing.page("networks", networks.iter().map(summary).collect()))
}

/// Asks the gateways.
async fn show(State(app): State<App>, Operator(admin): Operator, Id(id): Id<NetworkId>) -> Answer {
    let mut network = admin.network(id).await?;
    let (mut pods, gateways) = (admin.pods().await?, admin.gateways().await?);
    pods.retain(|pod| network.summary.pods.contains_key(&pod.id));
    let connections = admin.connections(&ConnectionSearch::of_network(id)).await?;
    let mut inspections = app.jobs.inspect(connections).await?;
    inspections.sort_by(|a, b| a.connection.host.cmp(&b.connection.host));
    let tunnels = tunnels::between_pods(&inspections);

    // It compares every remote MAC.
    let judged = Vec::from_iter(inspections.iter().map(|it| (it, it.is_in_sync())));
    let differing =
        judged.iter().filter(|(_, in_sync)| !in_sync).map(|(it, _)| it.connection.pod_id);
    let cut_off = tunnels.iter().filter(|it| it.state == TunnelState::Down);
    for pod in differing.chain(cut_off.flat_map(|tunnel| tunnel.pod_ids)) {
        let state = network.summary.pods.entry(pod).or_default();
        *state = SyncState::Degraded.max(*state);
    }

    let mut view = summary(&network.summary);
    view["pods"] = pods.iter().map(|it| pod(&network, it)).collect();
    view["segments"] = network.segments.iter().map(segment).collect();
    view["subnets"] = network.subnets.iter().map(|it| subnet(&network, it)).collect();
    view["gateways"] =
        judged.iter().map(|&(it, in_sync)| gateway(it, in_sync, &gateways)).collect();
    view["tunnels"] = json!(tunnels);
    view["jobs"] = network.jobs.iter().map(jobs::view).collect();
    Ok(Json(json!({ "network": view })))
}

fn summary(NetworkSummary { row, pods }: &NetworkSummary) -> Value {
    json!({
        "id": row.id,
        "name": row.name,
        "project_id": row.project_id,
        "type": row.driver,
        "physical_network": row.physical_network,
        "segmentation_id": row.segmentation_id,
        "mtu": row.mtu,
        "pod_ids": Vec::from_iter(pods.keys()),
        "sync": pods.values().max().copied().unwrap_or_default(),
    })
}

fn pod(network: &NetworkDetail, pod: &Pod) -> Value {
    let copy = network.copies.iter().find(|copy| copy.pod_id == pod.id);
    json!({
        "pod_id": pod.id,
        "region_name": pod.region_name,
        "az_name": pod.az_name,
        "zones": pods::zone_names(pod, Workload::Server),
        "bottom_id": copy.and_then(|copy| copy.bottom_id.as_ref()),
        "ports": network.ports.get(&pod.id).unwrap_or(&0),
        "expires_at": copy.and_then(|copy| copy.expires_at).map(time),
        "sync": network.summary.pods.get(&pod.id),
    })
}

fn segment(segment: &Segment) -> Value {
    json!({
        "id": segment.id,
        "pod_id": segment.pod_id,
        "name": segment.name,
        "declared": segment.declared,
        "network_type": segment.network_type,
        "physical_network": segment.physical_network,
        "segmentation_id": segment.segmentation_id,
    })
}

fn subnet(network: &NetworkDetail, SubnetUsage { subnet, total, used }: &SubnetUsage) -> Value {
    json!({
        "id": subnet.id,
        "name": subnet.name,
        "cidr": *subnet.cidr,
        "segment_id": subnet.segment_id,
        "total": u64::try_from(*total).unwrap_or(u64::MAX),
        "used": used,
        "used_by_pod": network.addresses.get(&subnet.id).cloned().unwrap_or_default(),
    })
}

fn gateway(inspection: &Inspection, in_sync: bool, gateways: &[Gateway]) -> Value {
    let (connection, observed) = (&inspection.connection, inspection.seen());
    // One that has been deleted keeps its connections until it has been cleared.
    let registered = gateways.iter().find(|gateway| gateway.id == connection.gateway_id);
    json!({
        "gateway_id": connection.gateway_id,
        "pod_id": connection.pod_id,
        "host": connection.host,
        "driver": connection.driver,
        "tunnel_ip": registered.map(|gateway| *gateway.tunnel_ip),
        "drained": registered.is_none_or(|gateway| gateway.drained),
        "role": observed.map(|observed| observed.role),
        "port_status": connection.port_status,
        "in_sync": in_sync,
        "remote_macs": observed.map(|observed| observed.remote_macs.len()),
        "counters": observed.map(|observed| &observed.counters),
        "error": inspection.observed.as_ref().err(),
    })
}
