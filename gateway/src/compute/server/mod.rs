//! `/servers`. Whatever is below a server goes to its pod, unless the top has a part in it.

mod action;
mod boot;
mod filters;
mod history;
mod host;
mod ids;
mod interface;
mod list;
mod metadata;
mod moving;
mod personality;
mod pods_own;
mod request;
mod security_group;
mod stubs;
mod view;
mod waiting;

use axum::http::{Method, StatusCode};
pub(crate) use boot::demand;
use serde_json::json;
use trefoil_plugin::compute::{self, server};
use trefoil_plugin::moves;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Change, Server};
use trefoil_xjob::flows::afterwards;
use trefoil_xjob::flows::compute::change;
use uuid::Uuid;

use super::zone;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome};
use crate::volume;

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    let (id, below) = match (call.method.as_str(), path) {
        ("GET", []) => return list::list(call, false).await,
        ("GET", ["detail"]) => return list::list(call, true).await,
        ("POST", []) => return Box::pin(boot::boot(call)).await,
        (_, []) => return Err(Fault::method_not_allowed()),
        (_, [id, below @ ..]) => (*id, below),
    };
    let Some(server) = Addressed::locate(call, id).await? else {
        if let Some(answer) = Box::pin(waiting::serve(call, id, below)).await? {
            return Ok(answer);
        }
        return history_of_deleted(call, below).await?.ok_or_else(|| server::missing(id).into());
    };
    call.check_owner(&server.record.project_id, Some(&server.record.user_id))?;
    // A pod with Nova's legacy policy lets any role through, and the top would follow its change.
    if !call.method.is_safe() {
        call.user.caller().require_member()?;
        if let Some(row) = moves::holding(call.app.plugin.db(), server.record.move_id).await?
            && let Some(answer) = Box::pin(moving::intercept(&server, &row, below)).await?
        {
            return Ok(answer);
        }
    }
    match (call.method.as_str(), below) {
        ("GET", []) => server.show().await,
        ("PUT", []) => server.update().await,
        ("DELETE", []) => server.relay_deletion().await,
        ("POST", ["action"]) => Box::pin(action::perform(&server)).await,
        ("GET", ["ips", network @ ..]) => server.addresses(network).await,
        (_, ["metadata", key @ ..]) => metadata::serve(&server, key).await,
        (_, ["os-interface", port @ ..]) => Box::pin(interface::serve(&server, port)).await,
        ("GET", ["os-security-groups"]) => security_group::list(&server).await,
        ("POST" | "PUT", ["os-volume_attachments", ..]) => server.attach_volume().await,
        ("GET", ["os-instance-actions", id @ ..]) => Box::pin(history::serve(&server, id)).await,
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
struct Addressed<'a> {
    call: &'a Call,
    id: String,
    record: Server,
    pod: Pod,
}

impl<'a> Addressed<'a> {
    async fn locate(call: &'a Call, id: &str) -> Result<Option<Self>, Fault> {
        let Ok(uuid) = id.parse::<Uuid>() else { return Ok(None) };
        let db = call.app.plugin.db();
        let mut found = server::locate(db, uuid).await?;
        // No pod has heard of a server that goes by its record's id.
        if found.is_none() && server::get(db, uuid.into()).await?.is_none() {
            // It may have been made in its pod since the last survey. A pod that is down must not
            // keep other pods' deleted servers from being 404, so its records speak for it.
            let Ok(Some((pod, _))) = call.find(&call.pods().await?, &["servers", id]).await else {
                return Ok(None);
            };
            call.app.jobs.adopt_server(&pod, uuid).await?;
            found = server::locate(db, uuid).await?;
        }
        let found = found.filter(|(record, _)| call.user.caller().sees(&record.project_id));
        Ok(found.map(|(record, pod)| Self { call, id: uuid.to_string(), record, pod }))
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

    async fn update(&self) -> Outcome {
        let (call, mut body) = (self.call, self.call.body.clone());
        if let Some(name) = call.body["server"][view::PINNED].as_str().filter(|_| call.since(104)) {
            let own = zone::within(call, &self.pod, name).await?.ok_or_else(|| {
                Fault::conflict(format!(
                    "A server can only be pinned to the zone that it is in, not to {name}."
                ))
            })?;
            body["server"][view::PINNED] = match own.is_empty() {
                true => self.fetch().await?.body["server"][view::ZONE].take(),
                false => own.into(),
            };
        }
        let request = call.forward(&self.pod);
        let request = if body.is_null() { request } else { request.body(&body) };
        let outcome = self.present_change(call.send(request)).await;
        // While the pod is down, lists are filtered by the name in the record.
        if body["server"]["name"].is_string() {
            afterwards(server::refresh(&call.app.plugin, &self.record)).await;
        }
        outcome
    }

    /// Sends a change whose answer holds the server. The records are read first, since a failure
    /// to read them afterwards would hide a success.
    async fn present_change(&self, sending: impl Future<Output = Outcome>) -> Outcome {
        let known = Vec::from_iter(self.record.server_id.map(|id| *id));
        let records = compute::wiring(self.call.app.plugin.db(), known).await?;
        let mut answer = match sending.await {
            Ok(answer) => answer,
            refusal => return self.translated(refusal).await,
        };
        if let Some(server) = answer.body.get_mut("server").filter(|server| server.is_object()) {
            view::adapt(&self.pod, server);
            let completed =
                view::complete_from(&records, self.call, vec![(&self.pod, server)]).await;
            completed.map_err(Fault::after_sending)?;
        }
        Ok(answer)
    }

    /// Also swaps one volume for another.
    async fn attach_volume(&self) -> Outcome {
        let id = Fields::open(&self.call.body, "volumeAttachment")?.required_text("volumeId")?;
        if self.call.method != Method::POST {
            volume::require_same_pod(self.call, id, &self.pod).await?;
        } else if volume::is_elsewhere(self.call, id, &self.pod).await? {
            let request =
                self.call.flow.request_at(9, &self.pod, Method::GET, &["servers", &self.id]);
            let shown = self.call.send(request).await?.body["server"].take();
            moving::require_unlocked(self, &shown)?;
            return Box::pin(volume::moving::attach(self.call, id, &self.pod, &shown)).await;
        }
        match self.relay().await {
            // The reply was lost, and Nova shows an attachment in the same form.
            Err(fault) if fault.may_have_acted() && self.call.method == Method::POST => {
                let path = ["servers", &self.id, "os-volume_attachments", id];
                let request = self.call.request(&self.pod, Method::GET, &path);
                self.call.send(request).await.or(Err(fault))
            }
            outcome => outcome,
        }
    }

    /// The server as its pod shows it.
    async fn fetch(&self) -> Outcome {
        let path = ["servers", &self.id];
        self.call.send(self.call.request(&self.pod, Method::GET, &path)).await
    }

    /// Clients act on what this shows, so the server's ports are brought in line with it first.
    async fn show(&self) -> Outcome {
        // The records are read while the pod works on its answer.
        let known = Vec::from_iter(self.record.server_id.map(|id| *id));
        let reading = compute::wiring(self.call.app.plugin.db(), known);
        let (shown, records) = tokio::join!(biased; self.fetch(), reading);
        match shown {
            Ok(mut answer) => {
                let (records, status) = (records?, &answer.body["server"]["status"]);
                let awaits_address = records.values().any(|wiring| wiring.awaits_address);
                let is_news = *status != self.record.status || status == "ACTIVE" && awaits_address;
                if is_news && self.record.move_id.is_none() {
                    self.catch_up().await?;
                    return self.present(answer).await;
                }
                if let Some(server) = answer.body.get_mut("server") {
                    view::adapt(&self.pod, server);
                    view::complete_from(&records, self.call, vec![(&self.pod, server)]).await?;
                }
                Ok(answer)
            }
            Err(fault) if fault.is_outage() => {
                Ok(Answer::ok(json!({ "server": view::stub(self.call, &self.pod, &self.record) })))
            }
            Err(fault) => {
                if fault.status == StatusCode::NOT_FOUND {
                    self.catch_up().await?;
                }
                Err(fault)
            }
        }
    }

    async fn catch_up(&self) -> trefoil_plugin::Result<()> {
        change::catch_up(&self.call.flow, &self.record).await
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
        let (call, request) = (self.call, self.call.forward(&self.pod));
        match call
            .answer(change::announced(&call.flow, &self.record, Change::Delete, request).await)
        {
            Err(fault) => self.translated(Err(fault)).await,
            answer => answer,
        }
    }
}
