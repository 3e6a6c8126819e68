//! `/os-floating-ips`, their pools, and a server's actions that add and remove one.

use std::collections::HashMap;
use std::net::IpAddr;

use axum::http::{Method, StatusCode};
use serde_json::{Value, json};
use trefoil_plugin::listing::Listing;
use trefoil_plugin::network::view::{FloatingIp, Network, Port};
use trefoil_store::table::{FloatingIpRow, NetworkRow};

use super::{created, find, neutron, parse, ports_of};
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome};

/// Nova's own default for `default_floating_pool`.
const DEFAULT_POOL: &str = "nova";

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    let show = async |id| {
        let found = call.app.plugin.show::<FloatingIp>(&call.user.caller, id).await?;
        Ok(Answer::ok(json!({ "floating_ip": views(call, &[found]).await?.pop() })))
    };
    match (call.method.as_str(), path) {
        ("GET", []) => {
            let own = find(call, Listing::by("project_id", [call.project_id()])).await?;
            Ok(Answer::ok(json!({ "floating_ips": views(call, &own).await? })))
        }
        ("GET", [id]) => show(parse::<FloatingIp>(id)?).await,
        ("POST", []) => {
            let new =
                json!({"floatingip": {"floating_network_id": requested_pool(call).await?.id}});
            let made = neutron(call, Method::POST, "floatingips", new).await?;
            show(created::<FloatingIp>(&made["floatingip"])?).await.map_err(Fault::after_sending)
        }
        ("DELETE", [id]) => {
            let path = format!("floatingips/{}", parse::<FloatingIp>(id)?);
            neutron(call, Method::DELETE, &path, Value::Null).await?;
            Ok(Answer::empty(StatusCode::ACCEPTED))
        }
        _ => Err(Fault::no_such_resource()),
    }
}

pub(super) async fn pools(call: &Call) -> Outcome {
    let all = external_networks(call).await?;
    let names: Value = all.iter().map(|it| json!({ "name": pool_name(it) })).collect();
    Ok(Answer::ok(json!({ "floating_ip_pools": names })))
}

/// `addFloatingIp`, for a server that the caller may change.
pub(in crate::compute) async fn add(call: &Call, server: &str) -> Outcome {
    let fields = Fields::open(&call.body, "addFloatingIp")?.only(&["address", "fixed_address"])?;
    let (floating, wanted) = (addressed(call, fields).await?, fields.parsed("fixed_address")?);
    let ports = ports_of(call, server).await?;
    let fixed =
        ports.iter().flat_map(|port| port.fixed_ips.iter().map(|ip| (&port.row, ip.ip_address)));
    let fits = |ip: IpAddr| wanted.map_or(ip.is_ipv4(), |wanted: IpAddr| wanted == ip);
    let first = fixed.filter(|&(_, ip)| fits(ip)).min_by_key(|(port, _)| port.placed_at);
    let (port, address) =
        first.ok_or_else(|| Fault::bad_request("The server has no such fixed IPv4 address."))?;
    match associate(call, &floating, json!({"port_id": port.id, "fixed_ip_address": address})).await
    {
        // No router leads there.
        Err(fault) if fault.status == StatusCode::NOT_FOUND => {
            Err(Fault::bad_request(fault.message))
        }
        outcome => outcome,
    }
}

/// `removeFloatingIp`.
pub(in crate::compute) async fn remove(call: &Call, server: &str) -> Outcome {
    let fields = Fields::open(&call.body, "removeFloatingIp")?.only(&["address"])?;
    let floating = addressed(call, fields).await?;
    let ports = ports_of(call, server).await?;
    if ports.iter().all(|port| floating.port_id != Some(port.row.id)) {
        return Err(Fault::conflict(format!("The floating IP does not lead to server {server}.")));
    }
    associate(call, &floating, json!({"port_id": null})).await
}

async fn associate(call: &Call, floating: &FloatingIpRow, change: Value) -> Outcome {
    let path = format!("floatingips/{}", floating.id);
    neutron(call, Method::PUT, &path, json!({ "floatingip": change })).await?;
    Ok(Answer::empty(StatusCode::ACCEPTED))
}

async fn addressed(call: &Call, fields: Fields<'_>) -> Result<FloatingIpRow, Fault> {
    let address: IpAddr = fields.parsed("address")?.ok_or_else(|| Fields::missing("address"))?;
    match &find::<FloatingIp>(call, Listing::by("floating_ip_address", [address])).await?[..] {
        [] => Err(Fault::not_found(format!("Floating IP {address} could not be found."))),
        [only] => Ok(only.row.clone()),
        _ => Err(Fault::conflict(format!("Several floating IPs have the address {address}."))),
    }
}

/// A request that names none gets the default external network, or else the only one.
async fn requested_pool(call: &Call) -> Result<NetworkRow, Fault> {
    let named = match call.body.as_object() {
        Some(body) => Fields(body).text("pool")?.filter(|it| !it.is_empty()),
        None => None,
    };
    let mut all = external_networks(call).await?;
    let is_default = |it: &NetworkRow| it.is_default || it.name == DEFAULT_POOL;
    match named {
        Some(name) => all.retain(|it| it.name == name || it.id.to_string() == name),
        None if all.iter().any(is_default) => all.retain(is_default),
        None => {}
    }
    match all.len() {
        0 => Err(Fault::not_found("Floating IP pool not found.")),
        1 => Ok(all.remove(0)),
        _ => Err(Fault::bad_request("Several floating IP pools fit. Give one's id as pool.")),
    }
}

async fn external_networks(call: &Call) -> Result<Vec<NetworkRow>, Fault> {
    let found = find::<Network>(call, Listing::by("router:external", [true])).await?;
    Ok(found.into_iter().map(|it| it.row).collect())
}

fn pool_name(network: &NetworkRow) -> String {
    if network.name.is_empty() { network.id.to_string() } else { network.name.clone() }
}

async fn views(call: &Call, all: &[FloatingIp]) -> Result<Vec<Value>, Fault> {
    let (pools, mut servers) = (external_networks(call).await?, HashMap::new());
    for batch in Vec::from_iter(all.iter().filter_map(|it| it.row.port_id)).chunks(100) {
        let ports = find::<Port>(call, Listing::by("id", batch)).await?.into_iter();
        servers.extend(ports.map(|port| (port.row.id, port.row.device_id)));
    }
    let view = |FloatingIp { row, .. }: &FloatingIp| {
        let pool = pools.iter().find(|it| it.id == row.floating_network_id);
        json!({
            "id": row.id,
            "ip": row.floating_ip_address.as_deref(),
            "fixed_ip": row.fixed_ip_address.as_deref(),
            "instance_id": row.port_id.and_then(|id| servers.get(&id)).filter(|it| !it.is_empty()),
            "pool": pool.map_or(row.floating_network_id.to_string(), pool_name),
        })
    };
    Ok(all.iter().map(view).collect())
}
