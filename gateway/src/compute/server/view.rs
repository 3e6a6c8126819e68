//! A server in the top's terms.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use trefoil_plugin::compute::{self, Wiring};
use trefoil_plugin::pod::zone;
use trefoil_plugin::{intent, moves};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::Server;
use uuid::Uuid;

use super::{ids, moving};
use crate::error::Fault;
use crate::relay::{Call, marker};

pub(super) const ZONE: &str = "OS-EXT-AZ:availability_zone";

pub(super) const PINNED: &str = "pinned_availability_zone";

const KIND: &str = "OS-EXT-IPS:type";
const MAC: &str = "OS-EXT-IPS-MAC:mac_addr";

/// The changes that need no records, which lists make before they sort.
pub(super) fn adapt(pod: &Pod, server: &mut Value) {
    if !pod.own_zones {
        replace(server, ZONE, pod.az_name.as_str());
    }
    for field in [ZONE, PINNED] {
        if let Some(name) = server[field].as_str().map(|own| zone::shown(pod, own).to_owned()) {
            replace(server, field, name);
        }
    }
    marker::hide(server);
}

/// The changes that take the top's records.
pub(super) async fn complete(call: &Call, servers: Vec<(&Pod, &mut Value)>) -> Result<(), Fault> {
    let known = servers.iter().filter_map(|(_, server)| id(server)).collect();
    complete_from(&compute::wiring(call.app.plugin.db(), known).await?, call, servers).await
}

/// As [`complete`], with records that have been read already.
pub(super) async fn complete_from(
    records: &HashMap<Uuid, Wiring>,
    call: &Call,
    servers: Vec<(&Pod, &mut Value)>,
) -> Result<(), Fault> {
    for (pod, server) in servers {
        if let Some(fault) = server.get_mut("fault") {
            ids::translate(call, pod, fault).await?;
            if let Some(message) =
                fault["message"].as_str().filter(|_| !call.user.caller().is_admin())
            {
                fault["message"] = trefoil_pods::redact(message).into();
            }
        }
        let is_callers = |it: &&Wiring| call.user.caller.sees(&it.server.project_id);
        if let Some(wiring) = id(server).and_then(|id| records.get(&id)).filter(is_callers) {
            apply(wiring, server);
            if let Some(row) = moves::holding(call.app.plugin.db(), wiring.server.move_id).await? {
                moving::show_progress(&row, server);
            }
        }
    }
    Ok(())
}

fn id(server: &Value) -> Option<Uuid> {
    server["id"].as_str()?.parse().ok()
}

fn apply(wiring: &Wiring, server: &mut Value) {
    if let Some(reservation_id) = &wiring.server.reservation_id {
        replace(server, "OS-EXT-SRV-ATTR:reservation_id", reservation_id.as_str());
        let group = wiring.server.group_id.map(|id| id.to_string());
        replace(server, "server_groups", Vec::from_iter(group.clone()));
        if let Some(hints) = server.get_mut("scheduler_hints") {
            replace(hints, "group", Vec::from_iter(group));
        }
    }
    if wiring.is_adopted && !wiring.server.pod_zone.is_empty() {
        // Terraform would replace a server whose zone has changed.
        replace(server, ZONE, wiring.server.pod_zone.as_str());
        if server[PINNED].is_string() {
            replace(server, PINNED, wiring.server.pod_zone.as_str());
        }
    }
    if wiring.networks.is_empty() {
        return;
    }
    replace(server, "security_groups", security_groups(wiring, server));

    // Nova remembers a network's name from when it last looked.
    let mut addresses = Map::new();
    for (label, entries) in server["addresses"].as_object().into_iter().flatten() {
        for entry in entries.as_array().into_iter().flatten() {
            let network = entry[MAC].as_str().and_then(|mac| wiring.networks.get(mac));
            let listed = addresses.entry(network.unwrap_or(label)).or_insert(json!([]));
            let listed = listed.as_array_mut().expect("it was inserted as a list");
            listed.extend(with_floating_ips(wiring, entry));
        }
    }
    replace(server, "addresses", addresses);
}

/// The top's groups, and any others that apply in the pod, as those of the pod's own ports do.
fn security_groups(wiring: &Wiring, server: &Value) -> Vec<Value> {
    // Nova names a group once for each port, and a pod's own group may have the name of one of ours.
    let mut others = server["security_groups"].as_array().cloned().unwrap_or_default();
    for name in &wiring.memberships {
        let named = |name: &str| others.iter().position(|it| it["name"] == name);
        if let Some(at) = named(intent::group_name(name)).or_else(|| named(name)) {
            others.remove(at);
        }
    }
    wiring.security_groups.values().map(|name| json!({ "name": name })).chain(others).collect()
}

/// A pod knows only of the floating IPs that are in it, so the top's take the place of its own.
fn with_floating_ips(wiring: &Wiring, entry: &Value) -> Vec<Value> {
    let Some(floating_ips) = entry[MAC].as_str().and_then(|mac| wiring.floating_ips.get(mac))
    else {
        return vec![entry.clone()];
    };
    if entry[KIND] == "floating" {
        return Vec::new();
    }
    let leading_here =
        floating_ips.iter().filter(|row| json!(row.fixed_ip_address.as_deref()) == entry["addr"]);
    let floating = leading_here.filter_map(|row| row.floating_ip_address).map(
        |address| json!({ "version": 4, "addr": *address, KIND: "floating", MAC: entry[MAC] }),
    );
    [entry.clone()].into_iter().chain(floating).collect()
}

/// The microversion and the user's rights decide which fields there are, so none is added.
pub(super) fn replace(object: &mut Value, field: &str, value: impl Into<Value>) {
    if let Some(old) = object.get_mut(field) {
        *old = value.into();
    }
}

/// A server's addresses as `/ips` shows them.
pub(super) fn bare_addresses(server: &Value) -> Map<String, Value> {
    let bare = |entry: &Value| json!({ "addr": entry["addr"], "version": entry["version"] });
    let networks = server["addresses"].as_object().into_iter().flatten();
    let each = |entries: &Value| entries.as_array().into_iter().flatten().map(bare).collect();
    networks.map(|(name, entries)| (name.clone(), each(entries))).collect()
}

/// What the top can say of a server whose pod is down.
pub(super) fn stub(call: &Call, pod: &Pod, record: &Server) -> Value {
    let id = record.server_id.map(|id| id.to_string()).unwrap_or_default();
    let image = match record.image_id.as_str() {
        "" => json!(""),
        image_id => json!({ "id": image_id, "links": [] }),
    };
    let mut stub = json!({
        "id": id,
        "name": record.name,
        "status": "UNKNOWN",
        "tenant_id": record.project_id,
        "user_id": record.user_id,
        "created": record.created_at.utc().format("%Y-%m-%dT%H:%M:%SZ").to_string(),
        "image": image,
        ZONE: zone::of_server(pod, record),
        "OS-EXT-STS:power_state": 0,
        "links": call.links(&format!("servers/{id}")),
    });
    if call.since(47) {
        stub["flavor"] = json!({ "original_name": record.flavor_name, "vcpus": record.cores, "ram": record.ram });
    }
    stub
}
