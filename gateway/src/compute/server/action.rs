//! `POST /servers/{id}/action`.

use serde_json::{Value, json};
use trefoil_plugin::alias;
use trefoil_plugin::compute::{nic, server};
use trefoil_xjob::flows::afterwards;
use trefoil_xjob::flows::compute::boot::set_zone;
use trefoil_xjob::flows::compute::{change, pod_quota, prepare};
use trefoil_xjob::flows::images::{self, Snapshot};

use super::{Addressed, metadata, moving, personality, security_group};
use crate::compute::proxy::{fixed_ip, floating_ip};
use crate::compute::{flavor, key_pair, refusal, zone};
use crate::error::Fault;
use crate::relay::{Fields, Outcome};

pub(super) async fn perform(server: &Addressed<'_>) -> Outcome {
    let action = Fields::action(&server.call.body)?;
    if action == "migrate"
        && let Some(answer) = Box::pin(moving::migrate(server)).await?
    {
        return Ok(answer);
    }
    if let "migrate" | "os-migrateLive" | "evacuate" | "unshelve" = action {
        check_move(server, action).await?;
    }
    let outcome = match action {
        "addSecurityGroup" => return security_group::change(server, action, true).await,
        "removeSecurityGroup" => return security_group::change(server, action, false).await,
        "addFloatingIp" if !server.call.since(44) => {
            return Box::pin(floating_ip::add(server.call, &server.id)).await;
        }
        "removeFloatingIp" if !server.call.since(44) => {
            return Box::pin(floating_ip::remove(server.call, &server.id)).await;
        }
        "addFixedIp" if !server.call.since(44) => {
            return Box::pin(fixed_ip::add(server.call, &server.id)).await;
        }
        "removeFixedIp" if !server.call.since(44) => {
            return Box::pin(fixed_ip::remove(server.call, &server.id)).await;
        }
        "addFixedIp" | "removeFixedIp" | "addFloatingIp" | "removeFloatingIp" => {
            return Err(Fault::bad_request(format!("Use the network API in place of {action}.")));
        }
        "forceDelete" => return server.relay_deletion().await,
        "resize" => return resize(server).await,
        "rebuild" => Box::pin(rebuild(server)).await,
        "rescue" if server.pod.is_foreign() => Box::pin(rescue(server)).await,
        "createImage" | "createBackup" if server.pod.is_foreign() => {
            Box::pin(snapshot(server, action)).await
        }
        "shelve" if server.pod.is_foreign() && !server.record.image_id.is_empty() => {
            Box::pin(shelve(server)).await
        }
        "unshelve" => unshelve(server).await,
        _ => server.relay().await,
    };
    // These only read. Any other action may move the server, and its ports with it.
    let is_read = action.starts_with("os-get") && outcome.is_ok();
    if !is_read {
        afterwards(server::refresh(&server.call.app.plugin, &server.record)).await;
    }
    outcome
}

/// A pod's scheduler keeps a server on its segments, but it can be bypassed, and a move is
/// accepted before it has been asked.
async fn check_move(server: &Addressed<'_>, action: &str) -> Result<(), Fault> {
    let Addressed { call, record, .. } = server;
    let Some(hosts) = nic::possible_hosts(&call.app.plugin, record).await? else { return Ok(()) };
    match call.body[action]["host"].as_str() {
        // The pod refuses them without a word about its hosts.
        _ if !call.user.caller().is_admin() => Ok(()),
        Some(host) if !hosts.contains(host) => Err(Fault::bad_request(format!(
            "The server cannot leave the segment of its addresses, which host {host} does not reach."
        ))),
        None if hosts.len() < 2 && action != "unshelve" => Err(Fault::bad_request(
            "No valid host was found: no other reaches the segment of the server's addresses.",
        )),
        _ => Ok(()),
    }
}

async fn resize(server: &Addressed<'_>) -> Outcome {
    let Addressed { call, pod, record, .. } = server;
    let reference = Fields::open(&call.body, "resize")?.id("flavorRef")?;
    let flavor = flavor::requested(call, &reference.ok_or(Fields::missing("flavorRef"))?).await?;
    let outcome = change::resize(&call.flow, (pod, record), &flavor, &|| call.forward(pod)).await;
    server.translated(outcome.map_err(refusal).and_then(|reply| call.adopt(reply))).await
}

async fn rebuild(server: &Addressed<'_>) -> Outcome {
    let Addressed { call, pod, record, .. } = server;
    let (fields, mut body) = (Fields::open(&call.body, "rebuild")?, call.body.clone());
    personality::check(call, &record.project_id, fields).await?;
    if fields.get("metadata").is_some() {
        metadata::replace_in(call, record, &mut body["rebuild"]).await?;
    }
    // Nova looks for the key pair among the caller's, not the owner's.
    if let Some(name) = fields.text("key_name")?.filter(|_| call.since(54)) {
        prepare::key_pair(&call.flow, pod, &key_pair::requested(call, name).await?).await?;
    }
    images::lend(&call.flow, pod, &mut body).await?;
    let request = || call.forward(pod).body(&body);
    let sending = pod_quota::send(&call.flow, pod, &record.project_id, &request);
    server.present_change(async { call.answer(sending.await) }).await
}

async fn rescue(server: &Addressed<'_>) -> Outcome {
    let (Addressed { call, pod, .. }, mut body) = (server, server.call.body.clone());
    images::lend(&call.flow, pod, &mut body).await?;
    server.translated(call.send(call.forward(pod).body(&body)).await).await
}

async fn snapshot(server: &Addressed<'_>, action: &str) -> Outcome {
    let (Addressed { call, pod, .. }, fields) = (server, Fields::open(&server.call.body, action)?);
    let id = alias::of_device(call.app.plugin.db(), &server.id).await?;
    let name = fields.required_text("name")?.trim();
    let mut image = json!({"name": name, "visibility": "private", "instance_uuid": id});
    let mut rotation = None;
    if action == "createBackup" {
        rotation = fields.number("rotation", 0..=i64::from(i32::MAX))?;
        image["backup_type"] = fields.required_text("backup_type")?.into();
    }
    image["image_type"] = if rotation.is_some() { "backup" } else { "snapshot" }.into();
    // As in Nova, the user's metadata comes last. The rest of it arrives with the data.
    for name in ["image_type", "instance_uuid"] {
        if let Some(own) = call.body[action]["metadata"][name].as_str() {
            image[name] = own.into();
        }
    }
    let outcome =
        images::take(&call.flow, pod, Snapshot { image, rotation }, call.forward(pod)).await;
    server.translated(call.answer(outcome)).await
}

async fn shelve(server: &Addressed<'_>) -> Outcome {
    let Addressed { call, pod, record, .. } = server;
    let Some(id) = record.server_id else { return server.relay().await };
    let outcome = images::shelve(&call.flow, (pod, record), *id, call.forward(pod)).await;
    server.translated(call.answer(outcome)).await
}

async fn unshelve(server: &Addressed<'_>) -> Outcome {
    let Addressed { call, pod, .. } = server;
    let mut body = call.body.clone();
    let Some(zone) = call.body["unshelve"]["availability_zone"].as_str().filter(|_| call.since(77))
    else {
        return server.relay().await;
    };
    let Some(pod_zone) = zone::within(call, pod, zone).await? else {
        return Box::pin(moving::unshelve(server, zone)).await;
    };
    let mut fields = Fields::open(&body, "unshelve")?.0.clone();
    set_zone(&mut fields, &pod_zone);
    body["unshelve"] = if fields.is_empty() { Value::Null } else { fields.into() };
    server.translated(call.send(call.forward(pod).body(&body)).await).await
}
