//! `/l2_connections`, `/l2_remote_connections` and `/l2_remote_macs`: what each gateway should have
//! for each network, beside what it says that it has.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::State;
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use serde_json::{Value, json};
use trefoil_l2gw_protocol::{Mac, RemoteMac};
use trefoil_plugin::admin::{ConnectionSearch, connection_id};
use trefoil_xjob::{Inspection, MacEntry};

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
    let observed = inspection.seen().map(|observed| {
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
    json!({
        "id": id,
        "wanted": wanted,
        "observed": observed,
        "port_status": inspection.connection.port_status,
        "in_sync": inspection.is_in_sync(),
    })
}

fn remote_connections(inspection: &Inspection) -> Vec<Value> {
    let observed = inspection.seen();
    let mut addresses: BTreeSet<_> = inspection.remotes.iter().map(|it| it.tunnel_ip).collect();
    addresses.extend(observed.iter().flat_map(|observed| &observed.peers));
    let row = |address| {
        let remote = inspection.remote_at(address);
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
    let pod = |entry: &RemoteMac| inspection.pod_at(entry.peer);
    let row = |(mac, entry @ (wanted, observed)): (Mac, MacEntry)| {
        json!({
            "mac": mac,
            "wanted": wanted.map(|it| json!({"ips": it.ips, "pod_id": pod(it)})),
            "observed": observed.map(|it| json!({"ips": it.ips, "pod_id": pod(it), "tunnel_ip": it.peer})),
            "in_sync": inspection.agrees(entry),
        })
    };
    inspection.mac_entries().into_iter().map(row).collect()
}
