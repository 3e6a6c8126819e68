//! `POST /servers/{id}/action`.

use serde_json::Value;
use trefoil_plugin::compute::{nic, server};
use trefoil_plugin::pod::zone::label;
use trefoil_store::table::compute::Change;

use super::{Server, metadata, security_group};
use crate::compute::{flavor, key_pair, pod_quota, quota, zone};
use crate::error::Fault;
use crate::relay::{Fields, Outcome, afterwards};

pub(super) async fn perform(server: &Server<'_>) -> Outcome {
    let action = Fields::action(&server.call.body)?;
    if let "migrate" | "os-migrateLive" | "evacuate" | "unshelve" = action {
        check_move(server, action).await?;
    }
    let outcome = match action {
        "addSecurityGroup" => return security_group::change(server, action, true).await,
        "removeSecurityGroup" => return security_group::change(server, action, false).await,
        "addFixedIp" | "removeFixedIp" | "addFloatingIp" | "removeFloatingIp" => {
            return Err(Fault::bad_request(format!("Use the network API in place of {action}.")));
        }
        "forceDelete" => return server.relay_deletion().await,
        "resize" => return resize(server).await,
        "rebuild" => rebuild(server).await,
        "unshelve" => unshelve(server).await,
        _ => server.relay().await,
    };
    // These only read. Any other action may move the server, and its ports with it.
    let is_read = action.starts_with("os-get") && outcome.is_ok();
    if !is_read {
        afterwards(server::refresh(&server.call.app.plugin, &server.boot)).await;
    }
    outcome
}

/// A pod's scheduler keeps a server on its segments, but it can be bypassed, and a move is
/// accepted before it has been asked.
async fn check_move(server: &Server<'_>, action: &str) -> Result<(), Fault> {
    let Server { call, boot, .. } = server;
    let Some(hosts) = nic::possible_hosts(&call.app.plugin, boot).await? else { return Ok(()) };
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

async fn resize(server: &Server<'_>) -> Outcome {
    let Server { call, pod, boot, .. } = server;
    let reference = Fields::open(&call.body, "resize")?.id("flavorRef")?;
    let flavor = flavor::requested(call, &reference.ok_or(Fields::missing("flavorRef"))?).await?;
    flavor::realise(call, pod, &flavor).await?;

    let (plugin, flavor, term) = (&call.app.plugin, &flavor, call.app.config.compute.hold);
    let hold =
        |limits| async move { server::hold_resize(plugin, boot, flavor, &limits, term).await };
    quota::admit(call, &boot.project_id, hold).await?;
    let outcome = pod_quota::send(call, pod, &boot.project_id, &|| call.forward(pod)).await;
    if !outcome.as_ref().is_err_and(Fault::may_have_acted)
        && let Some(ended) = afterwards(server::end(plugin, boot, Change::Resize)).await
    {
        call.app.jobs.run_now(&ended.jobs).await;
    }
    server.translated(outcome).await
}

async fn rebuild(server: &Server<'_>) -> Outcome {
    let Server { call, pod, boot, .. } = server;
    let (fields, mut body) = (Fields::open(&call.body, "rebuild")?, call.body.clone());
    if fields.get("metadata").is_some() {
        metadata::replace_in(call, boot, &mut body["rebuild"]).await?;
    }
    // Nova looks for the key pair among the caller's, not the owner's.
    if let Some(name) = fields.text("key_name")?.filter(|_| call.since(54)) {
        key_pair::realise(call, pod, &key_pair::requested(call, name).await?).await?;
    }
    let request = || call.forward(pod).body(&body);
    server.present_change(pod_quota::send(call, pod, &boot.project_id, &request)).await
}

async fn unshelve(server: &Server<'_>) -> Outcome {
    let Server { call, pod, .. } = server;
    let mut body = call.body.clone();
    let Some(zone) = call.body["unshelve"]["availability_zone"].as_str().filter(|_| call.since(77))
    else {
        return server.relay().await;
    };
    let pod_zone = zone::within(call, pod, zone).await?.ok_or_else(|| {
        Fault::bad_request(format!("A server cannot leave its zone, {}, for {zone}.", label(pod)))
    })?;
    let mut fields = Fields::open(&body, "unshelve")?.0.clone();
    zone::translate(&mut fields, &pod_zone);
    body["unshelve"] = if fields.is_empty() { Value::Null } else { fields.into() };
    server.translated(call.send(call.forward(pod).body(&body)).await).await
}
