//! `/servers/{id}/os-interface`. A server's interfaces are the top's ports.

use axum::http::Method;
use serde_json::{Map, json};
use trefoil_plugin::compute::{nic, server};
use trefoil_plugin::copy::Key;
use trefoil_plugin::placement::{Nic, ports_of};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::Change;
use trefoil_store::value::{PortId, ResourceType};

use super::Server;
use crate::relay::{Call, Fault, Fields, Outcome};

const ENVELOPE: &str = "interfaceAttachment";

pub(super) async fn serve(server: &Server<'_>, path: &[&str]) -> Outcome {
    let outcome = match (server.call.method.as_str(), path) {
        ("POST", []) => attach(server).await,
        ("GET" | "DELETE", [port]) => show_or_detach(server, port).await,
        _ => server.call.relay(&server.pod).await,
    };
    // Whoever sees that a port has been detached goes on to use or delete it.
    let is_detaching = server.boot.pending.iter().any(|it| matches!(it.change, Change::Detach(_)));
    let outcome = server.translated(outcome).await;
    if is_detaching {
        server.catch_up().await?;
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
    call.app.jobs.finish(nic::job(port, pod.id)).await?;
    let bottom_id = bottom_id(call, pod, port).await?;
    let bottom_id =
        bottom_id.ok_or_else(|| Fault::conflict(format!("Port {port} has just been deleted.")))?;
    nic::check_address(&call.app.plugin, port, nic).await.map_err(super::boot::refusal)?;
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
    app.jobs.hasten(&server::refresh(&app.plugin, boot).await?.jobs).await;
    let port = nic::attach(&app.plugin, &caller, boot, pod, nic, app.config.compute.hold);
    let port = port.await.map_err(|error| match error.reason().map(|reason| reason.code) {
        Some("OverQuota" | "IpAddressGenerationFailure") => super::boot::refusal(error),
        _ => error.into(),
    })?;

    let ready = async {
        let bottom_id = realise(call, pod, port, Some(&nic)).await?;
        nic::renew_attach(&app.plugin, boot, port, app.config.compute.hold).await?;
        Ok::<_, Fault>(bottom_id)
    };
    let outcome = match ready.await {
        Ok(bottom_id) => {
            let mut fields = fields.0.clone();
            fields.retain(|key, _| !["net_id", "fixed_ips"].contains(&key.as_str()));
            fields.insert("port_id".into(), bottom_id.into());
            let request = call.forward(pod).body(&json!({ ENVELOPE: fields }));
            server.translated(call.send(request).await).await
        }
        Err(fault) => Err(fault),
    };
    if !outcome.as_ref().is_err_and(Fault::may_have_acted) {
        app.jobs
            .hasten(&nic::end_attach(&app.plugin, boot, port, outcome.is_ok()).await?.jobs)
            .await;
    }
    outcome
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
