//! Removing what a move has made or left in the pods, once nothing needs it.

use serde_json::{Value, json};
use trefoil_plugin::Operation;
use trefoil_plugin::compute::server;
use trefoil_plugin::moves::{progress, switch};
use trefoil_store::table::Move;
use trefoil_store::table::moves::Part;
use uuid::Uuid;

use super::image;
use super::mover::{Api, Known, Mover, Slot, TASK, text};
use crate::error::Result;
use crate::kinds::compute::delete_key_pair;

const AT_WORK: [&str; 4] = ["creating", "detaching", "downloading", "uploading"];

impl Mover<'_> {
    /// Returns whether nothing is left. Each step is tried although another's pod is down.
    pub(super) async fn clear(&mut self) -> Result<bool> {
        if self.row.ended_at.is_some() {
            return self.clear_scaffolding().await;
        }
        let steps = [
            self.delete_at_owners_wish().await,
            self.clear_other_pod().await,
            self.clear_scaffolding().await,
        ];
        let [is_deleted, is_clear, has_no_scaffolding] = steps;
        let (is_clear, has_no_scaffolding) = (is_deleted? & is_clear?, has_no_scaffolding?);
        if !is_clear {
            return Ok(false);
        }
        let id = self.row.id;
        let end = async |op: Operation| {
            let mut row = Move { ended_at: Some(op.tx.now()), ..progress::lock(&op, id).await? };
            switch::cleared(&op, &row).await?;
            row.cargo.0.items.iter_mut().for_each(|item| item.original = Value::Null);
            Ok(op.tx.save(row).await?)
        };
        self.run.write(end).await.map(|()| has_no_scaffolding)
    }

    /// The role, the key pair and the images. Returns whether all have gone.
    pub(super) async fn clear_scaffolding(&mut self) -> Result<bool> {
        self.return_roles().await?;
        let mut is_clear = true;
        for at in 0..self.row.cargo.items.len() {
            is_clear &= self.delete_images(at).await?;
        }
        if let Some(mark) = self.row.cargo.key_pair.mark {
            if self.row.lost_pod_id != Some(self.row.target_pod_id) {
                let user_id = &self.run.jobs.cloud().service_identity().await?.user_id;
                delete_key_pair(self.run, user_id, &image::name(mark)).await?;
            }
            self.set(Slot::KeyPair, Part::default()).await?;
        }
        Ok(is_clear)
    }

    /// Deletes the items in the pod that does not keep them. The server goes first, and so lets
    /// go of its volumes.
    async fn clear_other_pod(&mut self) -> Result<bool> {
        let Move { is_in_target, source_pod_id, target_pod_id, .. } = self.row;
        let other = if is_in_target { source_pod_id } else { target_pod_id };
        if self.row.lost_pod_id == Some(other) {
            return Ok(true);
        }
        let (pod, mut is_clear) = (self.pod(other).await?, true);
        if is_in_target && !self.detach_latecomers(&Api::nova(&pod)).await? {
            return Ok(false);
        }
        // A boot that died in Nova's API has reserved the target's volumes for no server.
        let mut stuck = if is_in_target { vec![] } else { vec!["attaching", "reserved"] };
        stuck.extend(AT_WORK.iter().filter(|_| self.is_overdue()));
        for at in 0..self.row.cargo.items.len() {
            let known = match is_in_target {
                true => Known::Made(self.item(at).source_id),
                false => self.look_for_copy(at).await?,
            };
            is_clear &= match known {
                Known::Made(id) => delete(&Api::of(self.item(at), &pod), id, &stuck).await?,
                known => matches!(known, Known::Absent),
            };
            if !is_clear && self.item(at).is_server() {
                break;
            }
        }
        Ok(is_clear)
    }

    /// An attachment that was under way when the move began may have reached the source late. That
    /// volume has not been copied, and must not be deleted with the server. Returns whether none is left.
    async fn detach_latecomers(&self, nova: &Api) -> Result<bool> {
        let Some(server) = self.row.server().map(|it| it.source_id) else { return Ok(true) };
        let mut late = nova.below(server, "os-volume_attachments", "volumeAttachments").await?;
        let items = &self.row.cargo.items;
        late.retain(|it| items.iter().all(|item| it["volumeId"] != item.source_id.to_string()));
        for volume in late.iter().map(|it| text(&it["volumeId"])) {
            let path = ["servers", &server.to_string(), "os-volume_attachments", volume];
            nova.client.delete(&path, &[]).await?;
        }
        Ok(late.is_empty())
    }

    async fn delete_at_owners_wish(&self) -> Result<bool> {
        let wished = self.row.server().filter(|_| self.row.ends_in_deletion);
        let Some(item) = wished else { return Ok(true) };
        let record = server::get(self.run.db(), item.record_id.into()).await?;
        let Some((id, record)) = record.and_then(|it| Some((*it.server_id?, it))) else {
            return Ok(true);
        };
        let is_gone = delete(&Api::nova(&self.pod(record.pod_id).await?), id, &[]).await?;
        self.run.jobs.enqueue(record.job(), &record.project_id).await?;
        Ok(is_gone)
    }
}

/// Returns whether it has gone. A volume leaves the `stuck` statuses only by force.
async fn delete(api: &Api, id: Uuid, stuck: &[&str]) -> Result<bool> {
    let Some(shown) = api.show(id).await? else { return Ok(true) };
    match (api.collection, text(&shown["status"])) {
        ("servers", _) if shown[TASK] == "deleting" => {}
        // A plain deletion may only be a soft one.
        ("servers", _) => match api.action(id, &json!({"forceDelete": null})).send().await {
            Err(error) if !error.is_not_found() => return Err(error.into()),
            _ => {}
        },
        (_, status) if stuck.contains(&status) => {
            let reset = json!({"status": "error", "attach_status": "detached"});
            api.act(id, json!({"os-reset_status": reset})).await?;
        }
        (_, status) if status == "deleting" || AT_WORK.contains(&status) => {}
        _ => api.client.delete(&["volumes", &id.to_string()], &[]).await?,
    }
    Ok(false)
}
