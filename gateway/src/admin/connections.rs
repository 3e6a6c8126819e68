//! `/l2_connections`, `/l2_remote_connections` and `/l2_remote_macs`: what each gateway should have
//! for each network, beside what it says that it has.

use std::collections::BTreeSet;

use axum::Router;
use axum::extract::State;
use axum::routing::{MethodRouter, get};
use serde::{Deserialize, Serialize};
use trefoil_admin as wire;
use trefoil_admin::Enveloped;
use trefoil_l2gw_protocol::{Mac, RemoteMac};
use trefoil_plugin::admin::{ConnectionSearch, connection_id};
use trefoil_store::value::{GatewayId, NetworkId, PodId};
use trefoil_xjob::{Inspection, MacEntry};

use super::answer;
use super::answer::Answer;
use super::request::{Operator, Parameters};
use crate::App;
use crate::relay::Query;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/l2_connections", list(|it| vec![connection(it)]))
        .route("/v1.0/l2_remote_connections", list(remote_connections))
        .route("/v1.0/l2_remote_macs", list(remote_macs))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, remote = "ConnectionSearch")]
struct Filters {
    gateway_id: Option<GatewayId>,
    pod_id: Option<PodId>,
    network_id: Option<NetworkId>,
    limit: Option<u64>,
    marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Search(#[serde(with = "Filters")] ConnectionSearch);

fn list<T: Enveloped + Serialize + 'static>(rows: fn(&Inspection) -> Vec<T>) -> MethodRouter<App> {
    get(move |app, admin, search, query| page(rows, app, admin, search, query))
}

/// A page is the rows of so many connections, however many rows each has.
async fn page<T: Enveloped + Serialize>(
    rows: fn(&Inspection) -> Vec<T>,
    State(app): State<App>,
    Operator(admin): Operator,
    Parameters(Search(search)): Parameters<Search>,
    Parameters(query): Parameters<Vec<(String, String)>>,
) -> Answer {
    let connections = admin.connections(&search).await?;
    let last = connections.last().filter(|_| connections.len() as u64 == search.page_size());
    let next = last.map(|last| Query(query).with("marker", connection_id(last)));
    answer::list(app.inspector.inspect(connections).await?.iter().flat_map(rows), next)
}

fn place(Inspection { connection, observed, .. }: &Inspection) -> wire::Place {
    wire::Place {
        network_id: connection.network_id.into(),
        gateway_id: connection.gateway_id.into(),
        pod_id: connection.pod_id.into(),
        error: observed.as_ref().err().cloned(),
    }
}

fn connection(inspection: &Inspection) -> wire::Connection {
    let wanted = inspection.wanted.as_ref().map(|wanted| wire::WantedConnection {
        role: inspection.preferred_role,
        vni: wanted.vni,
        mtu: wanted.mtu,
        udp_port: wanted.udp_port,
        port_id: Some(wanted.port_id).filter(|id| !id.is_nil()),
        vlan: inspection.vlan,
        members: wanted.members.clone(),
        remote_macs: wanted.remote_macs.len(),
    });
    let members = wanted.iter().flat_map(|wanted| &wanted.members);
    let observed = inspection.seen().map(|seen| wire::ObservedConnection {
        role: seen.role,
        vni: seen.vni,
        mtu: seen.mtu,
        udp_port: seen.udp_port,
        port_id: seen.port_id,
        ready: seen.ready,
        claim: seen.claim,
        members_reachable: members.filter_map(|ip| Some((*ip, *seen.reachable.get(ip)?))).collect(),
        remote_macs: seen.remote_macs.len(),
        counters: seen.counters,
        pending: seen.pending.clone(),
    });
    wire::Connection {
        id: connection_id(&inspection.connection),
        wanted,
        observed,
        port_status: inspection.connection.port_status.map(|it| it.to_string()),
        in_sync: inspection.is_in_sync(),
        place: place(inspection),
    }
}

fn remote_connections(inspection: &Inspection) -> Vec<wire::RemoteConnection> {
    let mut addresses: BTreeSet<_> = inspection.remotes.iter().map(|it| it.tunnel_ip).collect();
    addresses.extend(inspection.seen().iter().flat_map(|seen| &seen.peers));
    let row = |tunnel_ip| {
        let remote = inspection.remote_at(tunnel_ip);
        let is_mute = remote.is_some_and(|remote| remote.is_switch);
        let observed = inspection.seen().map(|seen| wire::ObservedPeer {
            in_use: seen.peers.contains(&tunnel_ip),
            reachable: seen.reachable.get(&tunnel_ip).copied().filter(|_| !is_mute),
        });
        let wanted = remote
            .map(|it| wire::WantedPeer { gateway_id: it.id.into(), pod_id: it.pod_id.into() });
        wire::RemoteConnection { tunnel_ip, wanted, observed, place: place(inspection) }
    };
    addresses.into_iter().map(row).collect()
}

fn remote_macs(inspection: &Inspection) -> Vec<wire::RemoteMac> {
    let shown = |entry: &RemoteMac, tunnel_ip| {
        let pod_id = inspection.pod_at(entry.peer).map(Into::into);
        wire::MacEntry { ips: entry.ips.clone(), pod_id, tunnel_ip }
    };
    let row = |(mac, entry @ (wanted, observed)): (Mac, MacEntry)| wire::RemoteMac {
        mac: mac.to_string(),
        wanted: wanted.map(|it| shown(it, None)),
        observed: observed.map(|it| shown(it, Some(it.peer))),
        in_sync: inspection.agrees(entry),
        place: place(inspection),
    };
    inspection.mac_entries().into_iter().map(row).collect()
}
