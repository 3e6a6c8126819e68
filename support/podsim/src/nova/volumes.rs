//! A server's volumes.

use serde_json::{Value, json};

use super::scheduler::choose_host;
use super::servers::require;
use crate::glance;
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::pod::State;
use crate::schema::{self, Field, any, optional_text, text};
use crate::table::Row;

const ATTACHMENT: &[Field] = &[
    ("volumeId", 1, text),
    ("device", 1, optional_text),
    ("tag", 49, text),
    ("delete_on_termination", 79, any),
];

/// The checked mappings of a boot that lead to volumes.
pub(super) fn requested(pod: &State, request: &Request, body: &Value) -> Result<Vec<Value>> {
    let mut mappings = with_those_of_the_image(pod, body)?;
    let has_root = mappings.iter().any(|it| it.number("boot_index") == Some(0));
    // With any mapping, the request must have one for its image too.
    let needs_root = !body.items("block_device_mapping_v2").is_empty();
    mappings.retain(|it| it["destination_type"] == "volume" || it["source_type"] == "volume");
    if body.text("imageRef").is_empty()
        && !mappings.iter().any(|it| it.number("boot_index") == Some(0))
    {
        return Err(Error::bad_request("Missing imageRef attribute"));
    }
    for mapping in &mappings {
        let invalid = |why| Error::bad_request(format!("Block Device Mapping is Invalid: {why}"));
        match mapping.text("source_type") {
            "volume" => {
                let checked = pod.cinder.check_attachable(mapping.text("uuid"), &request.caller);
                checked.map_err(|error| invalid(error.message))?;
            }
            "image" | "blank" if mapping.number("volume_size").is_none() => {
                return Err(invalid("a new volume needs a size.".into()));
            }
            "image" => _ = pod.glance.requested(mapping.text("uuid"))?,
            "snapshot" => {
                let found = pod.cinder.snapshot(mapping.text("uuid"), &request.caller);
                found.map_err(|error| invalid(error.message))?;
            }
            "blank" => {}
            other => return Err(invalid(format!("unknown source type {other}."))),
        }
    }
    if needs_root && !has_root {
        return Err(Error::bad_request(
            "Block Device Mapping is Invalid: no device is booted from.",
        ));
    }
    Ok(mappings)
}

/// The image's root device replaces the request's. For any other device, the request wins.
fn with_those_of_the_image(pod: &State, body: &Value) -> Result<Vec<Value>> {
    let mut mappings = body.items("block_device_mapping_v2").to_vec();
    let is_root = |it: &Value| it.number("boot_index") == Some(0);
    let is_root_image = |it: &Value| is_root(it) && it["source_type"] == "image";
    let image = match body.text("imageRef") {
        "" => mappings.iter().find(|it| is_root_image(it)).map_or("", |it| it.text("uuid")),
        image => image,
    };
    let inherited = glance::mappings(&pod.glance.requested(image)?);
    if inherited.iter().any(is_root) {
        mappings.retain(|it| !is_root_image(it));
    }
    for mut mapping in inherited {
        let name = mapping.text("device_name").trim_start_matches("/dev/");
        let is_same = |it: &Value| it.text("device_name").trim_start_matches("/dev/") == name;
        if name.is_empty() || !mappings.iter().any(is_same) {
            mapping["uuid"] = mapping["snapshot_id"].clone();
            mappings.push(mapping);
        }
    }
    Ok(mappings)
}

pub(super) fn map(pod: &mut State, server: &mut Value, mappings: &[Value], caller: &Caller) {
    for mapping in mappings {
        let volume = match mapping.text("source_type") {
            "volume" => mapping.text("uuid").into(),
            // It is the server's host that makes its volumes.
            _ if choose_host(pod, server, "").is_err() => continue,
            _ => pod.cinder.create_for_server(mapping, caller),
        };
        attach(pod, server, &volume, mapping);
    }
}

fn attach(pod: &mut State, server: &mut Value, volume: &str, options: &Value) -> Value {
    let attached = server.items("_volumes");
    let first = if options.number("boot_index") == Some(0) { 'a' } else { 'b' };
    let mut devices = (first..='z').map(|letter| format!("/dev/vd{letter}"));
    let device = devices.find(|device| attached.iter().all(|other| other["device"] != *device));
    let attachment = json!({
        "id": volume,
        "volumeId": volume,
        "serverId": server.id(),
        "device": device,
        "tag": options["tag"],
        "delete_on_termination": options["delete_on_termination"] == true,
    });
    pod.cinder.attach(volume, server.id(), attachment.text("device"));
    server.append("_volumes", attachment.clone());
    attachment
}

pub(super) fn release_all(pod: &mut State, server: &Value) {
    for attachment in server.items("_volumes") {
        pod.cinder.detach(attachment.id(), attachment["delete_on_termination"] == true);
    }
}

pub(super) fn summary(server: &Value) -> Value {
    let summary =
        |it: &Value| json!({"id": it["id"], "delete_on_termination": it["delete_on_termination"]});
    server.items("_volumes").iter().map(summary).collect()
}

pub(super) fn handle(
    pod: &mut State,
    request: &Request,
    server: &mut Value,
    rest: &[&str],
) -> Result {
    const STATUSES: &[&str] =
        &["ACTIVE", "PAUSED", "SHUTOFF", "VERIFY_RESIZE", "SHELVED_OFFLOADED"];
    let view =
        |it: &Value| schema::trim(it, request, &[("tag", 70), ("delete_on_termination", 79)]);
    let mut attached = server.items("_volumes").to_vec();
    let position = |id: &str| {
        let missing = || Error::not_found(format!("Volume {id} is not attached to the instance."));
        attached.iter().position(|attachment| attachment.id() == id).ok_or_else(missing)
    };
    let body = match (&*request.method, rest) {
        ("GET", []) => json!({"volumeAttachments": attached.iter().map(view).collect::<Value>()}),
        ("GET", [id]) => json!({"volumeAttachment": view(&attached[position(id)?])}),
        ("POST", []) => {
            let body = request.open("volumeAttachment")?;
            schema::check(request, body, ATTACHMENT, &["volumeId"])?;
            require(request, server, "attach_volume", STATUSES)?;
            pod.cinder.check_attachable(body.text("volumeId"), &request.caller)?;
            json!({"volumeAttachment": view(&attach(pod, server, body.text("volumeId"), body))})
        }
        ("DELETE", [id]) => {
            require(request, server, "detach_volume", STATUSES)?;
            if attached.remove(position(id)?)["device"] == "/dev/vda" {
                return Err(Error::bad_request("Cannot detach a root device volume"));
            }
            pod.cinder.detach(id, false);
            server["_volumes"] = attached.into();
            return Ok(Response::empty(202));
        }
        _ => return Err(request.not_simulated()),
    };
    Ok(Response::ok(body))
}
