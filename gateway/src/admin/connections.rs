//! `/l2_connections`, `/l2_remote_connections` and `/l2_remote_macs`: what each gateway should have
//! for each network, beside what it says that it has.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use axum::extract::State;
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use serde_json::{Value, json};
use trefoil_l2gw::{Mac, Observed, RemoteMac, Role};
use trefoil_plugin::admin::{ConnectionSearch, connection_id};
use trefoil_xjob::{Inspection, Remote};

use super::answer::Answer;
use super::request::{Operator, Parameters};
use super::search::next_page;
use crate::App;
use crate::relay::Query;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/l2_connections", list("l2_connections", |it| vec![connection(it)]))
        .route("/v1.0/l2_remote_connections", list("l2_remote_connections", remote_connections))
        .route("/v1.0/l2_remote_macs", list("l2_remote_macs", remote_macs))
}

type Rows = fn(&Inspection) -> Vec<Value>;

fn list(collection: &'static str, rows: Rows) -> MethodRouter<App> {
    get(move |app, admin, search, query| page(collection, rows, app, admin, search, query))
}

/// A page is the rows of so many connections, however many rows each has.
async fn page(
    collection: &str,
    rows: Rows,
    State(app): State<App>,
    Operator(admin): Operator,
    Parameters(search): Parameters<ConnectionSearch>,
    Parameters(query): Parameters<Vec<(String, String)>>,
) -> Answer {
    let connections = admin.connections(&search).await?;
    let mut page = json!({});
    let is_full = connections.len() as u64 == search.page_size();
    if let Some(last) = connections.last().filter(|_| is_full) {
        let query = Query(query).with("marker", connection_id(last));
        page[format!("{collection}_links")] = next_page(collection, query);
    }
    let inspections = app.jobs.inspect(connections).await?;
    let rows = inspections.iter().flat_map(|it| rows(it).into_iter().map(|row| placed(it, row)));
    page[collection] = rows.collect();
    Ok(Json(page))
}

/// Adds what every row has.
fn placed(inspection: &Inspection, mut row: Value) -> Value {
    row["network_id"] = json!(inspection.connection.network_id);
    row["gateway_id"] = json!(inspection.connection.gateway_id);
    row["pod_id"] = json!(inspection.connection.pod_id);
    row["error"] = json!(inspection.observed.as_ref().err());
    row
}

fn connection(inspection: &Inspection) -> Value {
    let wanted = inspection.wanted.as_ref().map(|wanted| {
        json!({
            "role": inspection.preferred_role,
            "vni": wanted.vni,
            "mtu": wanted.mtu,
            "udp_port": wanted.udp_port,
            "port_id": Some(wanted.port_id).filter(|id| !id.is_nil()),
            "vlan": inspection.vlan,
            "members": wanted.members,
            "remote_macs": wanted.remote_macs.len(),
        })
    });
    let observed = observed(inspection).map(|observed| {
        let members = inspection.wanted.iter().flat_map(|wanted| &wanted.members);
        let reachable = members.filter_map(|ip| Some((ip, observed.reachable.get(ip)?)));
        json!({
            "role": observed.role,
            "vni": observed.vni,
            "mtu": observed.mtu,
            "udp_port": observed.udp_port,
            "port_id": observed.port_id,
            "ready": observed.ready,
            "claim": observed.claim,
            "members_reachable": BTreeMap::from_iter(reachable),
            "remote_macs": observed.remote_macs.len(),
            "counters": observed.counters,
            "pending": observed.pending,
        })
    });
    let id = connection_id(&inspection.connection);
    json!({"id": id, "wanted": wanted, "observed": observed, "in_sync": is_in_sync(inspection)})
}

/// The role plays no part: a standby that has taken over is doing as it should.
fn is_in_sync(inspection: &Inspection) -> bool {
    let Some((wanted, observed)) = inspection.wanted.as_ref().zip(observed(inspection)) else {
        return false;
    };
    let pods = |peers: &BTreeSet<IpAddr>| -> BTreeSet<_> {
        peers.iter().map(|&peer| remote_at(inspection, peer).map(|it| it.pod_id)).collect()
    };
    // Standbys with nothing pending may still be waiting for their ports, or for each other.
    let is_served = observed.ready && (observed.role == Role::Active || observed.claim.is_some());
    observed.pending.is_empty()
        && (wanted.members.is_empty() || is_served)
        && observed.vni == wanted.vni
        && observed.mtu.is_none_or(|mtu| mtu == wanted.mtu)
        && observed.port_id.unwrap_or_default() == wanted.port_id
        && wanted.udp_port.is_none_or(|port| observed.udp_port == Some(port))
        && pods(&observed.peers) == pods(&wanted.peers)
        && entries(inspection).values().all(|&entry| agrees(inspection, entry))
}

fn remote_connections(inspection: &Inspection) -> Vec<Value> {
    let observed = observed(inspection);
    let mut addresses: BTreeSet<_> = inspection.remotes.iter().map(|it| it.tunnel_ip).collect();
    addresses.extend(observed.iter().flat_map(|observed| &observed.peers));
    let row = |address| {
        let remote = remote_at(inspection, address);
        let observed = observed.map(|observed| {
            let is_mute = remote.is_some_and(|remote| remote.is_switch);
            let reachable = observed.reachable.get(&address).filter(|_| !is_mute);
            json!({"in_use": observed.peers.contains(&address), "reachable": reachable})
        });
        let wanted = remote.map(|it| json!({"gateway_id": it.id, "pod_id": it.pod_id}));
        json!({"tunnel_ip": address, "wanted": wanted, "observed": observed})
    };
    addresses.into_iter().map(row).collect()
}

fn remote_macs(inspection: &Inspection) -> Vec<Value> {
    let pod = |entry: &RemoteMac| remote_at(inspection, entry.peer).map(|remote| remote.pod_id);
    let row = |(mac, entry @ (wanted, observed)): (Mac, Entry)| {
        json!({
            "mac": mac,
            "wanted": wanted.map(|it| json!({"ips": it.ips, "pod_id": pod(it)})),
            "observed": observed.map(|it| json!({"ips": it.ips, "pod_id": pod(it), "tunnel_ip": it.peer})),
            "in_sync": agrees(inspection, entry),
        })
    };
    entries(inspection).into_iter().map(row).collect()
}

/// A remote MAC as it is wanted and as it is observed.
type Entry<'a> = (Option<&'a RemoteMac>, Option<&'a RemoteMac>);

fn entries(inspection: &Inspection) -> BTreeMap<Mac, Entry<'_>> {
    let mut entries = BTreeMap::<_, Entry>::new();
    for wanted in inspection.wanted.iter().flat_map(|wanted| &wanted.remote_macs) {
        entries.entry(wanted.mac).or_default().0 = Some(wanted);
    }
    for observed in observed(inspection).into_iter().flat_map(|observed| &observed.remote_macs) {
        entries.entry(observed.mac).or_default().1 = Some(observed);
    }
    entries
}

/// Any gateway of the right pod will do, since the gateways settle that among themselves.
fn agrees(inspection: &Inspection, (wanted, observed): Entry) -> bool {
    let pod = |entry: &RemoteMac| remote_at(inspection, entry.peer).map(|remote| remote.pod_id);
    wanted.zip(observed).is_some_and(|(a, b)| a.ips == b.ips && pod(a) == pod(b))
}

fn observed(inspection: &Inspection) -> Option<&Observed> {
    inspection.observed.as_ref().ok()?.as_ref()
}

fn remote_at(inspection: &Inspection, address: IpAddr) -> Option<&Remote> {
    inspection.remotes.iter().find(|remote| remote.tunnel_ip == address)
}
