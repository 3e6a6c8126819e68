//! `/servers`. Whatever is below a server goes to its pod, unless the top has a part in it.

mod action;
mod boot;
mod ids;
mod interface;
mod list;
mod metadata;
mod request;
mod security_group;
mod view;

use axum::http::{Method, StatusCode};
use serde_json::json;
use trefoil_plugin::compute::{nic, server};
use trefoil_plugin::placement::ports_of;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Boot, Change};
use trefoil_store::value::AddressClaim;
use uuid::Uuid;

use crate::relay::{Answer, Call, Fault, Fields, Outcome};
use crate::volume;
pub(super) use boot::demand;

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    let (id, below) = match (call.method.as_str(), path) {
        ("GET", []) => return list::list(call, false).await,
        ("GET", ["detail"]) => return list::list(call, true).await,
        ("POST", []) => return Box::pin(boot::boot(call)).await,
        (_, []) => return Err(Fault::method_not_allowed()),
        (_, [id, below @ ..]) => (*id, below),
    };
    let Some(server) = Server::locate(call, id).await? else {
        return history_of_deleted(call, below).await?.ok_or_else(|| server::missing(id).into());
    };
    // A pod with Nova's legacy policy lets any role through, and the top would follow its change.
    if !call.method.is_safe() {
        call.user.caller().require_member()?;
    }
    match (call.method.as_str(), below) {
        ("GET", []) => server.show().await,
        ("PUT", []) => server.present(server.relay().await?).await,
        ("DELETE", []) => server.relay_deletion().await,
        ("POST", ["action"]) => Box::pin(action::perform(&server)).await,
        ("GET", ["ips", network @ ..]) => server.addresses(network).await,
        (_, ["metadata", key @ ..]) => metadata::serve(&server, key).await,
        (_, ["os-interface", port @ ..]) => Box::pin(interface::serve(&server, port)).await,
        ("GET", ["os-security-groups"]) => security_group::list(&server).await,
        ("POST" | "PUT", ["os-volume_attachments", ..]) => server.attach_volume().await,
        ("GET", ["os-instance-actions", ..]) => server.translated(server.relay().await).await,
        // A format suffix must not get a request past the arms above.
        (_, [name, ..]) if name.contains('.') => Err(Fault::no_such_resource()),
        _ => server.relay().await,
    }
}

/// A deleted server's actions can still be read, and only its pod knows of them.
async fn history_of_deleted(call: &Call, below: &[&str]) -> Result<Option<Answer>, Fault> {
    if call.method != "GET" || below.first() != Some(&"os-instance-actions") {
        return Ok(None);
    }
    match call.find(&call.pods().await?, &call.path()).await? {
        Some((pod, _)) => call.relay(&pod).await.map(Some),
        None => Ok(None),
    }
}

/// A server that the caller may see, during a request about it.
struct Server<'a> {
    call: &'a Call,
    id: String,
    boot: Boot,
    pod: Pod,
}

impl<'a> Server<'a> {
    async fn locate(call: &'a Call, id: &str) -> Result<Option<Self>, Fault> {
        let Ok(uuid) = id.parse::<Uuid>() else { return Ok(None) };
        let (db, pods) = (call.app.plugin.db(), call.pods().await?);
        let mut boot = server::find(db, uuid).await?;
        if boot.is_none() {
            // It may have been made in its pod since the last survey. A pod that is down must not
            // keep other pods' deleted servers from being 404, so its records speak for it.
            let Ok(Some((pod, _))) = call.find(&pods, &["servers", id]).await else {
                return Ok(None);
            };
            call.app.jobs.adopt_server(&pod, uuid).await?;
            boot = server::find(db, uuid).await?;
        }
        let boot = boot.filter(|boot| call.user.caller().speaks_for(&boot.project_id));
        Ok(boot.and_then(|boot| {
            let pod = pods.into_iter().find(|pod| pod.id == boot.pod_id)?;
            Some(Self { call, id: uuid.to_string(), boot, pod })
        }))
    }

    async fn relay(&self) -> Outcome {
        match self.call.relay(&self.pod).await {
            Err(fault) => self.translated(Err(fault)).await,
            answer => answer,
        }
    }

    /// Puts the top's ids in place of the pod's, in an answer or a refusal.
    async fn translated(&self, outcome: Outcome) -> Outcome {
        ids::translate_outcome(self.call, &self.pod, outcome).await
    }

    /// Also swaps one volume for another.
    async fn attach_volume(&self) -> Outcome {
        let id = Fields::open(&self.call.body, "volumeAttachment")?.required_text("volumeId")?;
        volume::require_same_pod(self.call, id, &self.pod).await?;
        self.relay().await
    }

    /// The server as its pod shows it.
    async fn fetch(&self) -> Outcome {
        let path = ["servers", &self.id];
        self.call.send(self.call.request(&self.pod, Method::GET, &path)).await
    }

    /// Clients act on what this shows, so the server's ports are brought in line with it first.
    async fn show(&self) -> Outcome {
        match self.fetch().await {
            Ok(answer) => {
                let status = &answer.body["server"]["status"];
                if *status != self.boot.status
                    || status == "ACTIVE" && self.awaits_address().await?
                {
                    self.catch_up().await?;
                }
                self.present(answer).await
            }
            Err(fault) if fault.is_outage() => {
                Ok(Answer::ok(json!({ "server": view::stub(self.call, &self.pod, &self.boot) })))
            }
            Err(fault) => {
                if fault.status == StatusCode::NOT_FOUND {
                    self.catch_up().await?;
                }
                Err(fault)
            }
        }
    }

    /// Whether the top has yet to learn an address that the pod was left to choose.
    async fn awaits_address(&self) -> Result<bool, Fault> {
        let ports = ports_of(self.call.app.plugin.db(), self.boot.id).await?;
        Ok(ports.iter().any(|port| port.address_claim == Some(AddressClaim::Open)))
    }

    async fn catch_up(&self) -> Result<(), Fault> {
        let app = &self.call.app;
        app.jobs.hasten(&server::refresh(&app.plugin, &self.boot).await?.jobs).await;
        let ports = ports_of(app.plugin.db(), self.boot.id).await?;
        let mirroring: Vec<_> = ports.iter().map(|port| nic::job(port.id, self.pod.id)).collect();
        app.jobs.hasten(&mirroring).await;
        Ok(())
    }

    /// Puts an answer that holds the server into the top's terms.
    async fn present(&self, mut answer: Answer) -> Outcome {
        if let Some(server) = answer.body.get_mut("server").filter(|server| server.is_object()) {
            view::adapt(&self.pod, server);
            view::complete(self.call, vec![(&self.pod, server)]).await?;
        }
        Ok(answer)
    }

    /// Only a whole server shows the MAC addresses by which its networks are told apart.
    async fn addresses(&self, network: &[&str]) -> Outcome {
        let mut answer = self.present(self.fetch().await?).await?;
        let addresses = view::bare_addresses(&answer.body["server"]);
        answer.body = match network {
            [] => json!({ "addresses": addresses }),
            [name] if addresses.contains_key(*name) => json!({ *name: addresses[*name] }),
            _ => return Err(Fault::not_found("Instance is not a member of specified network")),
        };
        Ok(answer)
    }

    /// The pod deletes in the background. The job gives ports and quota back when it is done.
    async fn relay_deletion(&self) -> Outcome {
        let (plugin, term) = (&self.call.app.plugin, self.call.app.config.compute.hold);
        self.call.user.caller().require_member()?;
        server::hold(plugin, &self.boot, Change::Delete, term).await?;
        let outcome = self.relay().await;
        match &outcome {
            Err(fault) if !fault.may_have_acted() => {
                server::end(plugin, &self.boot, Change::Delete).await?
            }
            _ => server::refresh(plugin, &self.boot).await?,
        };
        outcome
    }
}
