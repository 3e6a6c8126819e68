//! Turning each disk in the source into an image, and each volume's image into a volume.

use serde_json::{Value, json};
use trefoil_store::table::moves::{Item, Part};
use uuid::Uuid;

use super::image;
use super::mover::{Api, Known, Mover, Slot, TASK, blocked, text};
use crate::Failure;
use crate::error::Result;

const UPLOAD: &str = "os-volume_upload_image";

impl Mover<'_> {
    /// All at once, since the pods do the work. Returns whether all that are `chosen` are done.
    pub(super) async fn copy_disks(&mut self, chosen: fn(&Item) -> bool) -> Result<bool> {
        let mut are_done = true;
        for at in 0..self.row.cargo.items.len() {
            let item = self.item(at);
            if item.has_disk() && !item.is_copied && chosen(item) {
                are_done &= self.copy_disk(at).await?;
            }
        }
        Ok(are_done)
    }

    async fn copy_disk(&mut self, at: usize) -> Result<bool> {
        let is_server = self.item(at).is_server();
        if is_server || self.item(at).copy.mark.is_none() {
            let Some((id, shown)) = self.export(at).await? else { return Ok(false) };
            // Once a server's image is deleted or changed, only its snapshot tells.
            if is_server && shown["hw_tpm_version"].is_string() {
                return Err(blocked("the server has a vTPM, whose state cannot be exported"));
            }
            self.offer_image(at, id, shown).await?;
        }
        if !is_server && !self.import_volume(at).await? {
            return Ok(false);
        }
        self.note(|row| row.cargo.0.items[at].is_copied = true).await.map(|()| true)
    }

    /// The item's image, once that has all its data.
    async fn export(&mut self, at: usize) -> Result<Option<(Uuid, Value)>> {
        let (item, source) = (self.item(at).clone(), self.source().await?);
        let api = Api::of(&item, &source);
        let id = match self.look_for_image(at).await? {
            Known::Made(id) => id,
            Known::InDoubt => return Ok(None),
            Known::Absent if item.is_server() && self.row.is_of_shelved_server() => {
                let id = self.find_shelved_disk().await?;
                // Without a mark it is not the move's to delete.
                self.set(Slot::Image(at), Part { id: Some(id), ..Part::default() }).await?;
                id
            }
            Known::Absent if item.is_server() => return self.snapshot(&api).await.map(|()| None),
            Known::Absent => return self.upload(at, &api).await.map(|()| None),
        };
        // The pod first: once that has finished, the image is as it will stay.
        let exporter = api.require(item.source_id).await?;
        if !exporter[TASK].is_null() || exporter["status"] == "uploading" {
            return Ok(None);
        }
        match self.image(id).await? {
            Some(shown) if shown["status"] == "active" => Ok(Some((id, shown))),
            // Glance may still be converting it.
            Some(shown) if matches!(text(&shown["status"]), "uploading" | "importing") => Ok(None),
            _ => Err(blocked(format!(
                "the source has failed to upload {} {}",
                item.kind, item.top_id
            ))),
        }
    }

    /// No API names it, and it belongs to whoever has shelved the server.
    async fn find_shelved_disk(&self) -> Result<Uuid> {
        let shelving = self.row.cargo.history.iter().find(|it| it["action"] == "shelve");
        let owner =
            shelving.and_then(|it| it["project_id"].as_str()).unwrap_or(&self.row.project_id);
        let found = self.shelved_image(self.item(0).source_id, owner).await?;
        found.ok_or_else(|| blocked("the image of the shelved server cannot be found"))
    }

    async fn snapshot(&mut self, nova: &Api) -> Result<()> {
        let server = self.item(0).source_id;
        let send = async |mark| {
            let request = nova.action(server, &json!({"createImage": {"name": image::name(mark)}}));
            Ok::<_, Failure>(request.send().await?.open("image_id")?)
        };
        self.ask(Slot::Image(0), send).await
    }

    /// By default Cinder uploads no attached volume, and its NFS driver clones none. So the volume
    /// is called available while nothing writes to it. The upload's end sets the true status again.
    async fn upload(&mut self, at: usize, cinder: &Api) -> Result<()> {
        let volume = self.item(at).source_id;
        if self.item(at).status() != "available" {
            cinder.act(volume, json!({"os-reset_status": {"status": "available"}})).await?;
        }
        let send = async |mark| {
            let wanted = json!({"image_name": image::name(mark), "disk_format": "qcow2"});
            let reply = cinder.action(volume, &json!({ UPLOAD: wanted })).send().await?;
            Ok::<_, Failure>(reply.open::<Upload>(UPLOAD)?.image_id)
        };
        self.ask(Slot::Image(at), send).await
    }
}

#[derive(serde::Deserialize)]
struct Upload {
    image_id: Uuid,
}
