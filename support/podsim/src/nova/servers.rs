//! One server: its routes, and how it is shown.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{actions, bookmark, flavors, interfaces, labels, links, volumes};
use crate::http::{Error, Microversion, Request, Response, Result};
use crate::neutron::Kind;
use crate::pod::State;
use crate::schema::{self, Field, name, optional_text, text};
use crate::table::{Row, now};

pub(super) const HOST: &str = "OS-EXT-SRV-ATTR:host";

const CHANGES: &[Field] = &[
    ("name", 1, name),
    ("accessIPv4", 1, text),
    ("accessIPv6", 1, text),
    ("OS-DCF:diskConfig", 1, text),
    ("description", 19, optional_text),
    ("pinned_availability_zone", 104, optional_text),
];

const ARRIVALS: &[(&str, Microversion)] = &[
    ("OS-EXT-SRV-ATTR:hostname", 3),
    ("OS-EXT-SRV-ATTR:launch_index", 3),
    ("OS-EXT-SRV-ATTR:reservation_id", 3),
    ("OS-EXT-SRV-ATTR:user_data", 3),
    ("locked", 9),
    ("description", 19),
    ("tags", 26),
    ("trusted_image_certificates", 63),
    ("server_groups", 71),
    ("locked_reason", 73),
    ("pinned_availability_zone", 96),
];

/// Handlers work on a copy of the server, which is stored only if they succeed.
pub(super) fn handle(pod: &mut State, request: &Request, id: &str, rest: &[&str]) -> Result {
    let found = pod.nova.servers.get(id).filter(|it| request.caller.controls(it.text("tenant_id")));
    let missing = || Error::not_found(format!("Instance {id} could not be found."));
    let mut server = found.ok_or_else(missing)?.clone();
    let response = match (&*request.method, rest) {
        ("GET", []) => show(pod, request, &server),
        ("PUT", []) => {
            let changes = request.open("server")?;
            schema::check(request, changes, CHANGES, &[])?;
            if let Some(zone) = changes.get("pinned_availability_zone") {
                if !zone.is_null() && *zone != pod.nova.zone_of(&server) {
                    return Err(Error::conflict("Server can only be pinned to its current zone."));
                }
                server["_zone"] = zone.clone();
            }
            server.merge(changes);
            show(pod, request, &server)
        }
        ("DELETE", []) => return delete(pod, request, &server).map(|()| Response::empty(204)),
        ("POST", ["action"]) if request.body.get("forceDelete").is_some() => {
            return delete(pod, request, &server).map(|()| Response::empty(202));
        }
        ("POST", ["action"]) => actions::perform(pod, request, &mut server)?,
        ("GET", ["os-instance-actions"]) => actions::history(&server),
        ("GET", ["ips"]) => {
            Response::ok(json!({"addresses": interfaces::addresses(&pod.neutron, id, false)}))
        }
        ("GET", ["os-security-groups"]) => {
            Response::ok(json!({"security_groups": security_groups(pod, id, &["id", "name"])}))
        }
        (_, ["metadata", key @ ..]) => {
            labels::metadata(&pod.nova, request, &mut server, key.first().copied())?
        }
        (_, ["tags", tag @ ..]) if request.version >= 26 => {
            labels::tags(request, &mut server, tag.first().copied())?
        }
        (_, ["os-interface", rest @ ..]) => interfaces::handle(pod, request, &mut server, rest)?,
        (_, ["os-volume_attachments", rest @ ..]) => {
            volumes::handle(pod, request, &mut server, rest)?
        }
        _ => return Err(request.not_simulated()),
    };
    if request.method != "GET" {
        server["updated"] = now().into();
        pod.nova.servers.put(server);
    }
    Ok(response)
}

fn delete(pod: &mut State, request: &Request, server: &Value) -> Result<()> {
    require_unlocked(request, server)?;
    interfaces::release_all(pod, server);
    volumes::release_all(pod, server);
    pod.glance.remove(server.text("_shelved_image"));
    pod.nova.servers.remove(server.id());
    Ok(())
}

/// Fails unless the server is in one of `statuses`, and the caller may change it.
pub(super) fn require(
    request: &Request,
    server: &Value,
    action: &str,
    statuses: &[&str],
) -> Result<()> {
    require_unlocked(request, server)?;
    if statuses.contains(&server.text("status")) {
        return Ok(());
    }
    let (id, state) = (server.id(), vm_state(server).0);
    Err(Error::conflict(format!("Cannot '{action}' instance {id} while it is in vm_state {state}")))
}

fn require_unlocked(request: &Request, server: &Value) -> Result<()> {
    if server["locked"] == true && !request.caller.is_admin() {
        return Err(Error::conflict(format!("Instance {} is locked", server.id())));
    }
    Ok(())
}

pub(super) fn show(pod: &State, request: &Request, server: &Value) -> Response {
    Response::ok(json!({"server": view(pod, request, server)}))
}

pub(super) fn view(pod: &State, request: &Request, server: &Value) -> Value {
    let mut view = schema::trim(&complete(pod, server), request, ARRIVALS);
    view.keep(|field| {
        request.caller.is_admin()
            || !field.starts_with("OS-EXT-SRV-ATTR:")
            || field == "OS-EXT-SRV-ATTR:hostname" && request.version >= 90
    });
    view["links"] = links(request, "servers", server.id());
    if !server.text("_image").is_empty() {
        view["image"] = bookmark(request, "images", server.text("_image"));
    }
    if request.version < 47 {
        view["flavor"] = bookmark(request, "flavors", server["_flavor"].id());
    }
    view
}

/// The server with every field that any microversion shows to an admin.
pub(crate) fn complete(pod: &State, server: &Value) -> Value {
    let (state, power) = vm_state(server);
    let image = server.text("_image");
    let mut view = server.clone();
    view.keep(|field| !field.starts_with('_'));
    view.merge(&json!({
        "hostId": host_id(server),
        "pinned_availability_zone": server["_zone"],
        "image": if image.is_empty() { json!("") } else { json!({"id": image}) },
        "flavor": flavors::embedded(&server["_flavor"]),
        "addresses": interfaces::addresses(&pod.neutron, server.id(), true),
        "server_groups": Vec::from_iter(server["_group"].as_str()),
        "OS-EXT-STS:vm_state": state,
        "OS-EXT-STS:power_state": power,
        "OS-EXT-SRV-ATTR:hypervisor_hostname": server[HOST],
        "os-extended-volumes:volumes_attached": volumes::summary(server),
    }));
    let groups = security_groups(pod, server.id(), &["name"]);
    if !groups.is_empty() {
        view["security_groups"] = groups.into();
    }
    view
}

fn security_groups(pod: &State, server: &str, shown: &[&str]) -> Vec<Value> {
    let ports = pod.neutron[Kind::Port].with("device_id", server);
    let ids = ports.flat_map(|port| port.items("security_groups")).filter_map(Value::as_str);
    let mut groups: Vec<_> =
        ids.filter_map(|id| pod.neutron[Kind::Group].get(id)).cloned().collect();
    groups.iter_mut().for_each(|group| group.keep(|field| shown.contains(&field)));
    groups
}

/// Tells a project's hosts apart without naming them.
fn host_id(server: &Value) -> String {
    let digest = |host| {
        let mut hasher = DefaultHasher::new();
        (server.text("tenant_id"), host).hash(&mut hasher);
        format!("{:056x}", hasher.finish())
    };
    server[HOST].as_str().map(digest).unwrap_or_default()
}

/// With the power state.
pub(super) fn vm_state(server: &Value) -> (String, u8) {
    let (state, power) = match server.text("status") {
        "BUILD" => ("building", 0),
        "ERROR" => ("error", 0),
        "SHUTOFF" => ("stopped", 4),
        "VERIFY_RESIZE" => ("resized", 1),
        "RESCUE" => ("rescued", 1),
        status @ "SHELVED_OFFLOADED" => (status, 4),
        status => (status, 1),
    };
    (state.to_lowercase(), power)
}
