//! `/servers/{id}/os-interface`. A server's interfaces are the top's ports.

use axum::http::Method;
use serde_json::{Map, json};
use trefoil_plugin::compute::ports::ports_of;
use trefoil_plugin::compute::{Nic, nic, server};
use trefoil_plugin::ledger::{self, Key};
use trefoil_store::table::compute::Change;
use trefoil_store::table::{Pod, Routing};
use trefoil_store::value::{PortId, ResourceType};

use super::{Server, ids, pods_own};
use crate::compute;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, afterwards, renewing};

const ENVELOPE: &str = "interfaceAttachment";

pub(super) async fn serve(server: &Server<'_>, path: &[&str]) -> Outcome {
    let outcome = match (server.call.method.as_str(), path) {
        ("POST", []) => attach(server).await,
        ("GET" | "DELETE", [port]) => server.translated(show_or_detach(server, port).await).await,
        _ => server.translated(server.call.relay(&server.pod).await).await,
    };
    // Whoever sees that a port has been detached goes on to use or delete it.
    let is_detaching = server.boot.pending.iter().any(|it| matches!(it.change, Change::Detach(_)));
    if is_detaching {
        afterwards(server.catch_up()).await;
    }
    outcome
}

/// Makes a placed port's copy, with all that it needs, and returns its id.
pub(super) async fn realise(
    call: &Call,
    pod: &Pod,
    port: PortId,
    nic: Option<&Nic>,
) -> Result<String, Fault> {
    call.app.jobs.finish(server::port_job(port, pod.id)).await?;
    let bottom_id = bottom_id(call, pod, port).await?;
    let bottom_id =
        bottom_id.ok_or_else(|| Fault::conflict(format!("Port {port} has just been deleted.")))?;
    nic::check_address(&call.app.plugin, port, nic).await.map_err(compute::network_refusal)?;
    Ok(bottom_id)
}

async fn bottom_id(call: &Call, pod: &Pod, port: PortId) -> Result<Option<String>, Fault> {
    Ok(Key::new(ResourceType::Port, port, pod.id).bottom_id(call.app.plugin.db()).await?)
}

async fn attach(server: &Server<'_>) -> Outcome {
    let Server { call, pod, boot, .. } = server;
    let (app, caller, empty) = (&call.app, call.user.caller(), Map::new());
    let body = call.body.as_object().map_or(Fields(&empty), Fields).only(&[ENVELOPE])?;
    let fields = body.object(ENVELOPE)?.unwrap_or(Fields(&empty));
    let nic = requested(server, fields).await?;
    // Which segments the server reaches depends on the host that it has now.
    let refreshed = server::refresh(&app.plugin, boot).await;
    app.jobs.run_now(&refreshed.map_err(|error| Fault::from(error).before_sending())?.jobs).await;
    let port = nic::attach(&app.plugin, &caller, boot, pod, nic, app.config.compute.hold);
    let port = port.await;
    if matches!(port, Err(trefoil_plugin::Error::NotFound(_)))
        && pods_own::may_attach(server, nic).await?
    {
        return call.relay(pod).await;
    }
    let port = port.map_err(|error| match error.reason().map(|reason| reason.code) {
        Some("OverQuota" | "IpAddressGenerationFailure") => compute::network_refusal(error),
        _ => error.into(),
    })?;

    let (term, boots) = (app.config.compute.hold, [boot]);
    let renew = || server::renew(&app.plugin, &boots, Change::Attach(port), term);
    let ready = renewing(term, renew, prepare(server, port, &nic)).await;
    let outcome = match &ready {
        Ok((bottom_id, _)) => {
            let mut fields = fields.0.clone();
            fields.retain(|key, _| !["net_id", "fixed_ips"].contains(&key.as_str()));
            fields.insert("port_id".into(), json!(bottom_id));
            let request = call.forward(pod).body(&json!({ ENVELOPE: fields }));
            match renewing(term, renew, call.send(request)).await {
                Err(fault) if fault.may_have_acted() => {
                    recover(server, bottom_id).await.ok_or(fault)
                }
                outcome => outcome,
            }
        }
        Err(fault) => Err(fault.clone().before_sending()),
    };
    if !outcome.as_ref().is_err_and(Fault::may_have_acted)
        && let Some(ended) =
            afterwards(nic::end_attach(&app.plugin, boot, port, outcome.is_ok())).await
    {
        app.jobs.run_now(&ended.jobs).await;
    }
    ids::translate_with(&ready.map(|(_, copies)| copies).unwrap_or_default(), outcome)
}

/// Returns the id of the port's copy, and all that it takes to translate the pod's answer.
async fn prepare(
    Server { call, pod, boot, .. }: &Server<'_>,
    port: PortId,
    nic: &Nic,
) -> Result<(String, Vec<Routing>), Fault> {
    let (app, bottom_id) = (&call.app, realise(call, pod, port, Some(nic)).await);
    // If the attachment has been called off, that is also why its port is missing.
    nic::renew_attach(&app.plugin, boot, port, app.config.compute.hold).await?;
    Ok((bottom_id?, ledger::around_port(app.plugin.db(), pod.id, port).await?))
}

/// Looks for an interface whose reply was lost. Nova may yet give up on one that is not active.
async fn recover(Server { call, pod, id, .. }: &Server<'_>, bottom_id: &str) -> Option<Answer> {
    let request = call.request(pod, Method::GET, &["servers", id, "os-interface", bottom_id]);
    call.send(request).await.ok().filter(|shown| shown.body[ENVELOPE]["port_state"] == "ACTIVE")
}

async fn requested(server: &Server<'_>, fields: Fields<'_>) -> Result<Nic, Fault> {
    let fixed_ip = match fields.objects("fixed_ips")?[..] {
        [] => None,
        [entry] => entry.only(&["ip_address"])?.parsed("ip_address")?,
        _ => return Err(Fields::invalid("fixed_ips", "only one can be given")),
    };
    match (fields.parsed("net_id")?, fields.parsed("port_id")?, fixed_ip) {
        (Some(id), None, fixed_ip) => Ok(Nic::Network { id, fixed_ip }),
        (None, Some(port), None) => Ok(Nic::Port(port)),
        (Some(_), Some(_), _) => Err(Fault::bad_request("Give a net_id or a port_id, not both.")),
        (None, _, Some(_)) => Err(Fault::bad_request("A fixed IP needs a net_id.")),
        (None, None, None) => {
            match nic::only_network(server.call.app.plugin.db(), &server.boot.project_id).await {
                Ok(Some(id)) => Ok(Nic::Network { id, fixed_ip: None }),
                Ok(None) => Err(Fault::bad_request("The project has no network to attach.")),
                Err(trefoil_plugin::Error::Conflict(reason)) => {
                    Err(Fault::bad_request(reason.message))
                }
                Err(error) => Err(error.into()),
            }
        }
    }
}

async fn show_or_detach(server: &Server<'_>, port_id: &str) -> Outcome {
    let Server { call, pod, boot, id } = server;
    let ports = ports_of(call.app.plugin.db(), boot.id).await?;
    let Some(port) = ports.iter().map(|port| port.id).find(|port| port.to_string() == port_id)
    else {
        // A server from before its pod joined has ports of the pod's own.
        return call.relay(pod).await;
    };
    let unattached = || Fault::not_found(format!("Port {port} is not attached."));
    let bottom_id = bottom_id(call, pod, port).await?.ok_or_else(unattached)?;
    let path = ["servers", id, "os-interface", &bottom_id];
    let request = call.request(pod, call.method.clone(), &path);
    if call.method != Method::DELETE {
        return call.send(request).await;
    }
    server.announced(Change::Detach(port), call.send(request)).await
}
