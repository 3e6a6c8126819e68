//! `/servers/{id}/os-interface`. A server's interfaces are the top's ports.

use axum::http::Method;
use serde_json::Map;
use trefoil_plugin::Error;
use trefoil_plugin::compute::ports::ports_of;
use trefoil_plugin::compute::{Nic, nic};
use trefoil_plugin::ledger::Key;
use trefoil_store::table::compute::Change;
use trefoil_store::value::ResourceType;
use trefoil_xjob::flows::afterwards;
use trefoil_xjob::flows::compute::change;
use trefoil_xjob::flows::compute::interface::{self, ENVELOPE};

use super::{Addressed, ids, pods_own};
use crate::compute::refusal;
use crate::error::Fault;
use crate::relay::{Fields, Outcome};

pub(super) async fn serve(server: &Addressed<'_>, path: &[&str]) -> Outcome {
    let outcome = match (server.call.method.as_str(), path) {
        ("POST", []) => attach(server).await,
        ("GET" | "DELETE", [port]) => server.translated(show_or_detach(server, port).await).await,
        _ => server.translated(server.call.relay(&server.pod).await).await,
    };
    // Whoever sees that a port has been detached goes on to use or delete it.
    let is_detaching =
        server.record.pending.iter().any(|it| matches!(it.change, Change::Detach(_)));
    if is_detaching {
        afterwards(server.catch_up()).await;
    }
    outcome
}

async fn attach(server: &Addressed<'_>) -> Outcome {
    let Addressed { call, pod, record, .. } = server;
    let empty = Map::new();
    let body = call.body.as_object().map_or(Fields(&empty), Fields).only(&[ENVELOPE])?;
    let fields = body.object(ENVELOPE)?.unwrap_or(Fields(&empty));
    let nic = requested(server, fields).await?;
    let port = match interface::plug(&call.flow, pod, record, nic).await {
        Err(Error::NotFound(_)) if pods_own::may_attach(server, nic).await? => {
            return call.relay(pod).await;
        }
        port => port.map_err(|error| Fault::from(error).before_sending())?,
    };
    let (outcome, translation) =
        interface::attach(&call.flow, (pod, record), (port, nic), fields.0.clone()).await;
    ids::translate_with(&translation, outcome.map_err(refusal).and_then(|reply| call.adopt(reply)))
}

async fn requested(server: &Addressed<'_>, fields: Fields<'_>) -> Result<Nic, Fault> {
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
            match nic::only_network(server.call.app.plugin.db(), &server.record.project_id).await {
                Ok(Some(id)) => Ok(Nic::Network { id, fixed_ip: None }),
                Ok(None) => Err(Fault::bad_request("The project has no network to attach.")),
                Err(Error::Conflict(reason)) => Err(Fault::bad_request(reason.message)),
                Err(error) => Err(error.into()),
            }
        }
    }
}

async fn show_or_detach(server: &Addressed<'_>, port_id: &str) -> Outcome {
    let Addressed { call, pod, record, id } = server;
    let ports = ports_of(call.app.plugin.db(), record.id).await?;
    let Some(port) = ports.iter().map(|port| port.id).find(|port| port.to_string() == port_id)
    else {
        // A server from before its pod joined has ports of the pod's own.
        return call.relay(pod).await;
    };
    let unattached = || Fault::not_found(format!("Port {port} is not attached."));
    let bottom_id = Key::new(ResourceType::Port, port, pod.id)
        .bottom_id(call.app.plugin.db())
        .await?
        .ok_or_else(unattached)?;
    let path = ["servers", id, "os-interface", &bottom_id];
    let request = call.request(pod, call.method.clone(), &path);
    if call.method != Method::DELETE {
        return call.send(request).await;
    }
    call.answer(change::announced(&call.flow, record, Change::Detach(port), request).await)
}
