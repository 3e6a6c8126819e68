//! A server's ports. Neutron's `device_id` is the only record of which server has which.

use serde_json::{Value, json};

use super::servers::{HOST, require};
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::neutron::{Kind, Neutron};
use crate::pod::State;
use crate::schema::{self, Field, invalid, optional_text, text};
use crate::table::Row;

const NIC: &[Field] =
    &[("uuid", 1, text), ("port", 1, optional_text), ("fixed_ip", 1, text), ("tag", 42, text)];

const ATTACHMENT: &[Field] = &[
    ("net_id", 1, text),
    ("port_id", 1, text),
    ("fixed_ips", 1, Value::is_array),
    ("tag", 49, text),
];

/// The checked `networks` of a boot of `count` servers.
pub(super) fn requested(
    pod: &State,
    request: &Request,
    body: &Value,
    count: i64,
) -> Result<Vec<Value>> {
    let nics = match (&body["networks"], request.version >= 37) {
        (Value::Array(nics), _) if !nics.is_empty() => nics.clone(),
        (word, true) if word == "none" => Vec::new(),
        (word, true) if word == "auto" => only_network(&pod.neutron, &request.caller)?,
        (Value::Array(_), _) | (Value::Null, false) => only_network(&pod.neutron, &request.caller)?,
        (other, _) => return Err(invalid("networks", &format!("Value: {other}"))),
    };
    for nic in &nics {
        schema::check(request, nic, NIC, &[])?;
        if count > 1 && (nic["port"].is_string() || nic["fixed_ip"].is_string()) {
            return Err(Error::bad_request("A port or fixed IP serves only one server."));
        }
        let as_bad_request = |error: Error| match error.status {
            404 => Error::bad_request(error.message),
            _ => error,
        };
        check(&pod.neutron, nic, &request.caller).map_err(as_bad_request)?;
    }
    Ok(nics)
}

fn only_network(neutron: &Neutron, caller: &Caller) -> Result<Vec<Value>> {
    let project = &caller.project_id;
    let is_usable =
        |it: &&Value| it["project_id"] == *project || neutron.is_shared(it.id(), project);
    let networks = neutron[Kind::Network].iter().filter(is_usable);
    let nics: Vec<_> = networks.map(|network| json!({"uuid": network.id()})).collect();
    if nics.len() > 1 {
        return Err(Error::conflict("Multiple possible networks found, use a Network ID."));
    }
    Ok(nics)
}

/// What Nova's API checks. Whose port it is comes up only on the host.
fn check(neutron: &Neutron, nic: &Value, caller: &Caller) -> Result<()> {
    let Some(id) = nic["port"].as_str() else {
        let id = neutron.visible(Kind::Network, nic.text("uuid"), caller)?.id();
        if neutron[Kind::Subnet].with("network_id", id).next().is_none() {
            return Err(Error::bad_request(format!("Network {id} requires a subnet.")));
        }
        let mut held =
            neutron[Kind::Port].with("network_id", id).flat_map(|it| it.items("fixed_ips"));
        if held.any(|fixed_ip| fixed_ip["ip_address"] == nic["fixed_ip"]) {
            return Err(Error::bad_request(format!(
                "Fixed IP {} is already in use.",
                nic["fixed_ip"]
            )));
        }
        return Ok(());
    };
    let port = neutron.visible(Kind::Port, id, caller)?;
    if port["device_id"] != "" {
        Err(Error::conflict(format!("Port {id} is still in use.")))
    } else if port.items("fixed_ips").is_empty() && port["ip_allocation"] == "immediate" {
        Err(Error::bad_request(format!("Port {id} requires a FixedIP in order to be used.")))
    } else {
        Ok(())
    }
}

/// Binds the port that `nic` names, or a new one, and returns its id.
pub(super) fn plug(pod: &mut State, server: &mut Value, nic: &Value) -> Result<String> {
    let owner = Caller::member_of(server.text("tenant_id"));
    check(&pod.neutron, nic, &owner)?;
    let hostname =
        server.text("OS-EXT-SRV-ATTR:hostname").to_lowercase().replace([' ', '_', '.'], "-");
    let named = nic["port"].as_str().and_then(|id| pod.neutron[Kind::Port].get(id));
    if named.is_some_and(|port| !["", &hostname].contains(&port.text("dns_name"))) {
        return Err(Error::bad_request(
            "The port's dns_name does not match the server's hostname.",
        ));
    }
    let id = match nic["port"].as_str() {
        Some(id) if pod.neutron.find(Kind::Port, id)?["project_id"] != owner.project_id => {
            return Err(Error::bad_request(format!("Port {id} not usable for instance.")));
        }
        Some(id) => id.into(),
        None => {
            let mut port = json!({"network_id": nic["uuid"]});
            if nic["fixed_ip"].is_string() {
                port["fixed_ips"] = json!([{"ip_address": nic["fixed_ip"]}]);
            }
            if !server.items("_security_groups").is_empty() {
                port["security_groups"] = server["_security_groups"].clone();
            }
            let id = pod.neutron.create(Kind::Port, &port, &owner)?["id"].take();
            server.append("_own_ports", id.clone());
            id.as_str().unwrap_or_default().to_owned()
        }
    };
    let fixed_ips =
        pod.neutron.addresses_on(pod.neutron.find(Kind::Port, &id)?, server.text(HOST))?;
    pod.neutron.amend(Kind::Port, &id, &json!({"fixed_ips": fixed_ips}));
    pod.neutron.name_after(&id, &hostname);
    bind(pod, server, &id);
    Ok(id)
}

/// Makes the server's ports follow it to its present host.
pub(super) fn rebind_all(pod: &mut State, server: &Value) {
    for port in port_ids(pod, server) {
        bind(pod, server, &port);
    }
}

fn bind(pod: &mut State, server: &Value, port: &str) {
    let owner = format!("compute:{}", pod.nova.zone_of(server));
    pod.neutron.bind(port, server.id(), &owner, server.text(HOST));
}

pub(super) fn release_all(pod: &mut State, server: &Value) {
    for port in port_ids(pod, server) {
        release(pod, server, &port);
    }
}

/// Nova deletes only the ports that it made.
fn release(pod: &mut State, server: &Value, port: &str) {
    if server.items("_own_ports").contains(&port.into()) {
        pod.neutron.disassociate_port(port);
        pod.neutron[Kind::Port].remove(port);
    } else {
        pod.neutron.bind(port, "", "", "");
        pod.neutron.name_after(port, "");
    }
}

fn port_ids(pod: &State, server: &Value) -> Vec<String> {
    pod.neutron[Kind::Port].with("device_id", server.id()).map(|port| port.id().into()).collect()
}

pub(super) fn handle(
    pod: &mut State,
    request: &Request,
    server: &mut Value,
    rest: &[&str],
) -> Result {
    const STATUSES: &[&str] = &["ACTIVE", "PAUSED", "SHUTOFF"];
    let ports = port_ids(pod, server);
    let id = match (&*request.method, rest) {
        ("GET", []) => {
            let ports = pod.neutron[Kind::Port].with("device_id", server.id());
            return Ok(Response::ok(
                json!({"interfaceAttachments": ports.map(view).collect::<Value>()}),
            ));
        }
        ("POST", []) => {
            let body = request.open("interfaceAttachment")?;
            schema::check(request, body, ATTACHMENT, &[])?;
            require(request, server, "attach_interface", STATUSES)?;
            let address = &body["fixed_ips"][0]["ip_address"];
            plug(
                pod,
                server,
                &json!({"port": body["port_id"], "uuid": body["net_id"], "fixed_ip": address}),
            )?
        }
        (_, [id]) if !ports.iter().any(|own| own == id) => {
            return Err(Error::not_found(format!("Port {id} is not attached")));
        }
        ("GET", [id]) => (*id).into(),
        ("DELETE", [id]) => {
            require(request, server, "detach_interface", STATUSES)?;
            release(pod, server, id);
            return Ok(Response::empty(202));
        }
        _ => return Err(request.not_simulated()),
    };
    Ok(Response::ok(json!({"interfaceAttachment": view(pod.neutron.find(Kind::Port, &id)?)})))
}

fn view(port: &Value) -> Value {
    json!({
        "port_id": port["id"],
        "net_id": port["network_id"],
        "mac_addr": port["mac_address"],
        "port_state": port["status"],
        "fixed_ips": port["fixed_ips"],
    })
}

/// By the name of the network.
pub(super) fn addresses(neutron: &Neutron, server: &str, extended: bool) -> Value {
    let mut addresses = json!({});
    for port in neutron[Kind::Port].with("device_id", server) {
        let network = neutron[Kind::Network].get(port.text("network_id"));
        let name = network.map_or("", |network| network.text("name"));
        for address in port.items("fixed_ips").iter().map(|it| it.text("ip_address")) {
            let mut entry =
                json!({"addr": address, "version": if address.contains(':') { 6 } else { 4 }});
            if extended {
                entry["OS-EXT-IPS:type"] = "fixed".into();
                entry["OS-EXT-IPS-MAC:mac_addr"] = port["mac_address"].clone();
            }
            addresses.append(name, entry);
        }
    }
    addresses
}
