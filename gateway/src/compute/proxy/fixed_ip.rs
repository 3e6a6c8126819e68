//! A server's actions that add and remove a fixed IP.

use std::net::IpAddr;

use axum::http::{Method, StatusCode};
use serde_json::{Value, json};
use trefoil_plugin::listing::Listing;
use trefoil_plugin::network::view::{Port, Subnet};
use trefoil_store::value::NetworkId;

use super::{find, neutron, ports_of};
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome};

/// `addFixedIp`. The address is of the first subnet that can give one.
pub(in crate::compute) async fn add(call: &Call, server: &str) -> Outcome {
    let fields = Fields::open(&call.body, "addFixedIp")?.only(&["networkId"])?;
    let network: NetworkId = fields.parsed("networkId")?.ok_or(Fields::missing("networkId"))?;
    let ports = ports_of(call, server).await?;
    let port =
        ports.iter().filter(|it| it.row.network_id == network).min_by_key(|it| it.row.placed_at);
    let port = port.ok_or_else(|| {
        Fault::bad_request(format!("The server has no port on network {network}."))
    })?;
    let mut outcome = Err(Fault::bad_request(format!("Network {network} has no subnet.")));
    for subnet in find::<Subnet>(call, Listing::by("network_id", [network])).await? {
        let wanted = addresses(port, None).chain([json!({ "subnet_id": subnet.row.id })]);
        outcome = assign(call, port, wanted.collect()).await;
        if !outcome.as_ref().is_err_and(|fault| fault.status == StatusCode::BAD_REQUEST) {
            break;
        }
    }
    outcome
}

/// `removeFixedIp`.
pub(in crate::compute) async fn remove(call: &Call, server: &str) -> Outcome {
    let fields = Fields::open(&call.body, "removeFixedIp")?.only(&["address"])?;
    let address: IpAddr = fields.parsed("address")?.ok_or(Fields::missing("address"))?;
    let ports = ports_of(call, server).await?;
    let port = ports.iter().find(|port| port.fixed_ips.iter().any(|ip| ip.ip_address == address));
    let port =
        port.ok_or_else(|| Fault::bad_request(format!("The server has no fixed IP {address}.")))?;
    assign(call, port, addresses(port, Some(address)).collect()).await
}

fn addresses(port: &Port, except: Option<IpAddr>) -> impl Iterator<Item = Value> {
    let kept = port.fixed_ips.iter().filter(move |ip| Some(ip.ip_address) != except);
    kept.map(|ip| json!({"subnet_id": ip.subnet_id, "ip_address": ip.ip_address}))
}

async fn assign(call: &Call, port: &Port, fixed_ips: Value) -> Outcome {
    let (path, change) = (format!("ports/{}", port.row.id), json!({ "fixed_ips": fixed_ips }));
    match neutron(call, Method::PUT, &path, json!({ "port": change })).await {
        Ok(_) => Ok(Answer::empty(StatusCode::ACCEPTED)),
        // The subnet has run out.
        Err(fault) if fault.status == StatusCode::NOT_FOUND => {
            Err(Fault::bad_request(fault.message))
        }
        Err(fault) => Err(fault),
    }
}
