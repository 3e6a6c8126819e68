//! Taking a move back, after a failure or at somebody's wish.

use serde_json::json;
use trefoil_plugin::Operation;
use trefoil_plugin::moves::{progress, switch};
use trefoil_plugin::pod::zone;
use trefoil_pods::Method;
use trefoil_store::value::{MovePurpose, MoveState, Timestamp};

use super::mover::{Api, Known, Mover, TASK, text};
use crate::error::Result;
use crate::flows::compute::interface;

impl Mover<'_> {
    /// Returns whether the source is as it was before the move.
    pub(super) async fn revert(&mut self) -> Result<bool> {
        if self.row.is_in_target && !self.has_source().await? {
            let why = "the move cannot be reverted, since the source no longer has all of it";
            self.note(|row| row.error = Some(why.into())).await?;
            return self.enter(MoveState::Verifying).await.map(|()| false);
        }
        if !self.silence_target().await? {
            return Ok(false);
        }
        if self.row.lost_pod_id == Some(self.row.source_pod_id) {
            return Ok(true);
        }
        let id = self.row.id;
        let go_back = async |op: Operation| {
            let row = switch::go_back(&op, progress::lock(&op, id).await?).await?;
            op.tx.save(row.clone()).await?;
            Ok(row)
        };
        self.row = self.run.transaction(go_back).await?;
        for at in 0..self.row.cargo.items.len() {
            if !self.item(at).is_server() && !self.restore_volume(at).await? {
                return Ok(false);
            }
        }
        if self.row.server().is_some() { self.restore_server().await } else { Ok(true) }
    }

    async fn has_source(&self) -> Result<bool> {
        let source = self.source().await?;
        for item in &self.row.cargo.items {
            if Api::of(item, &source).show(item.source_id).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns whether the target is sure to run no server. One that has run is only stopped, so
    /// that its data lasts until the source's runs again.
    async fn silence_target(&mut self) -> Result<bool> {
        if self.row.server().is_none() || self.row.lost_pod_id == Some(self.row.target_pod_id) {
            return Ok(true);
        }
        let id = match self.look_for_copy(0).await? {
            Known::Made(id) => id,
            known => return Ok(matches!(known, Known::Absent)),
        };
        let nova = Api::nova(&self.target());
        let Some(moved) = nova.show(id).await? else { return Ok(true) };
        match (text(&moved["status"]), text(&moved[TASK])) {
            ("SHUTOFF" | "SHELVED" | "SHELVED_OFFLOADED", "") => return Ok(true),
            ("ACTIVE", "") => nova.act(id, json!({"os-stop": null})).await?,
            (_, "deleting") => {}
            ("BUILD", _) | (_, "") => nova.act(id, json!({"forceDelete": null})).await?,
            _ => {}
        }
        Ok(false)
    }

    async fn restore_volume(&mut self, at: usize) -> Result<bool> {
        // An upload that starts late would change the status again.
        if matches!(self.look_for_image(at).await?, Known::InDoubt) {
            return Ok(false);
        }
        let (item, cinder) = (self.item(at), Api::cinder(&self.source().await?));
        let Some(volume) = cinder.show(item.source_id).await? else { return Ok(true) };
        // A clone must not pass for a success in a zone that nobody has asked for.
        let wanted =
            if self.row.purpose == MovePurpose::Creation { "error" } else { item.status() };
        // An upload may have died with its service, and the server cannot wait for ever.
        let is_patient = Timestamp::now().since(self.row.updated_at) < self.run.jobs.compute.hold;
        match text(&volume["status"]) {
            "creating" if !self.is_overdue() => return Ok(false),
            "uploading" if is_patient => return Ok(false),
            status @ ("available" | "creating" | "in-use" | "uploading") if status != wanted => {
                cinder.act(item.source_id, json!({"os-reset_status": {"status": wanted}})).await?;
            }
            _ => {}
        }
        Ok(true)
    }

    async fn restore_server(&mut self) -> Result<bool> {
        let (item, nova) = (self.item(0).clone(), Api::nova(&self.source().await?));
        let Some(server) = nova.show(item.source_id).await? else { return Ok(true) };
        if self.row.ends_in_deletion || self.row.is_of_shelved_server() {
            return Ok(true);
        }
        let is_stopping = matches!(self.look_for_stop(&nova).await?, Known::InDoubt);
        // It may have begun to stop since it was read.
        let server = if is_stopping { server } else { nova.require(item.source_id).await? };
        if is_stopping || !server[TASK].is_null() {
            return Ok(false);
        }
        if server["status"] != "SHUTOFF" {
            return Ok(true);
        }
        self.attach_ports(&nova).await?;
        if item.status() != "ACTIVE" {
            return Ok(true);
        }
        nova.act(item.source_id, json!({"os-start": null})).await.map(|()| false)
    }

    /// The source's copies were deleted when the target's server ran, which detached them.
    async fn attach_ports(&self, nova: &Api) -> Result<()> {
        let source = zone::pod(self.run.db(), self.row.source_pod_id).await?;
        let server = self.item(0).source_id;
        for (id, tag) in self.realise_ports(&source).await? {
            let attached = nova.below(server, "os-interface", "interfaceAttachments").await?;
            if attached.iter().all(|it| it["port_id"] != id) {
                let mut body = json!({interface::ENVELOPE: {"port_id": id}});
                if let Some(tag) = tag {
                    body[interface::ENVELOPE]["tag"] = json!(tag);
                }
                let path = ["servers", &server.to_string(), "os-interface"];
                nova.client.request(Method::POST, &path).body(&body).send().await?;
            }
        }
        Ok(())
    }
}
