//! The images that carry disks. They are the service project's, so they cost the tenant no quota.

use serde_json::{Value, json};
use trefoil_pods::{Client, Service};
use trefoil_store::table::moves::Part;
use trefoil_store::value::Timestamp;
use uuid::Uuid;

use super::mover::{Known, Mover, Slot, blocked, id_of};
use crate::error::Result;
use crate::glance::{self, Original};

/// The properties that would give the target more than this disk, fail a signature that was made
/// for other bytes, or have Glance delete a key with the image. A tenant can set any of them.
const UNSAFE: [&str; 9] = [
    "bdm_v2",
    "block_device_mapping",
    "cinder_",
    "img_block_device_mapping",
    "img_mappings",
    "img_signature",
    "kernel_id",
    "mappings",
    "ramdisk_id",
];

pub(super) fn name(mark: Uuid) -> String {
    format!("trefoil-move-{mark}")
}

impl Mover<'_> {
    /// The one that the source uploads to. Where both pods have it, the source need not be there.
    async fn sources_glance(&self) -> Result<Client> {
        let source = self.source().await?;
        let is_shared = !source.is_foreign() && !self.run.pod.is_foreign();
        Ok(if is_shared { self.target() } else { source }.service(Service::Image))
    }

    pub(super) async fn look_for_image(&mut self, at: usize) -> Result<Known> {
        let (glance, cloud) = (self.sources_glance().await?, self.run.jobs.cloud());
        let find = async |mark| {
            let owner = &cloud.service_identity().await?.project_id;
            Ok(glance::list(&glance, owner, &[("name", &name(mark))])
                .await?
                .first()
                .and_then(id_of))
        };
        self.look(Slot::Image(at), find).await
    }

    pub(super) async fn shelved_image(&self, server: Uuid, owner: &str) -> Result<Option<Uuid>> {
        let image = glance::of_shelved(&self.sources_glance().await?, owner, server).await?;
        Ok(image.as_ref().filter(|it| it["status"] == "active").and_then(id_of))
    }

    pub(super) async fn image(&self, id: Uuid) -> Result<Option<Value>> {
        Ok(glance::show(&self.sources_glance().await?, &id.to_string()).await?)
    }

    /// Lets the project use the source's image in the target.
    pub(super) async fn offer_image(
        &mut self,
        at: usize,
        mut id: Uuid,
        mut image: Value,
    ) -> Result<()> {
        if self.run.pod.is_foreign() || self.source().await?.is_foreign() {
            (id, image) = Box::pin(self.relay_image(at, id, &image)).await?;
        }
        let (glance, id) = (self.target().service(Service::Image), &id.to_string());
        let is_unsafe = |key: &&String| UNSAFE.iter().any(|start| key.starts_with(start));
        let keys = image.as_object().into_iter().flat_map(|it| it.keys()).filter(is_unsafe);
        let removals = keys.map(|key| json!({"op": "remove", "path": glance::pointer(key)}));
        glance::change(&glance, id, &Vec::from_iter(removals)).await?;
        glance::share(&glance, id, &image, &self.row.project_id).await
    }

    /// Copies it into the target's Glance, under an id that is not the source's to choose.
    async fn relay_image(&mut self, at: usize, id: Uuid, shown: &Value) -> Result<(Uuid, Value)> {
        let (source, target) =
            (self.sources_glance().await?, self.target().service(Service::Image));
        let original = Original { glance: &source, id: &id.to_string(), shown };
        for earlier in [self.part(Slot::Relay(at)).id, None] {
            let id = earlier.unwrap_or_else(Uuid::new_v4);
            let mut part = self.part(Slot::Relay(at));
            (part.id, part.asked_at) = (Some(id), Timestamp::now().millis());
            self.set(Slot::Relay(at), part).await?;
            if let Some(copy) = original.copy_to(&target, &id.to_string()).await? {
                // The time for the next step starts now.
                part.asked_at = Timestamp::now().millis();
                return self.set(Slot::Relay(at), part).await.map(|()| (id, copy));
            }
        }
        Err(blocked("the target's Glance does not take the disk"))
    }

    /// Returns whether an item's images have gone. One that is in a lost pod has.
    pub(super) async fn delete_images(&mut self, at: usize) -> Result<bool> {
        let is_lost = |pod| self.row.lost_pod_id == Some(pod);
        let is_source_lost = is_lost(self.row.source_pod_id) && self.source().await?.is_foreign();
        let is_target_lost = is_lost(self.row.target_pod_id) && self.run.pod.is_foreign();
        let mut is_clear = true;
        if let Some(id) = self.part(Slot::Relay(at)).id.filter(|_| !is_target_lost) {
            is_clear = self
                .delete_image(&self.target().service(Service::Image), Slot::Relay(at), id)
                .await?;
        }
        if is_source_lost {
            return Ok(is_clear);
        }
        Ok(is_clear
            & match self.look_for_image(at).await? {
                Known::Made(id) => {
                    self.delete_image(&self.sources_glance().await?, Slot::Image(at), id).await?
                }
                known => matches!(known, Known::Absent),
            })
    }

    async fn delete_image(&mut self, glance: &Client, slot: Slot, id: Uuid) -> Result<bool> {
        let is_gone = glance::delete(glance, &id.to_string()).await?;
        if is_gone {
            self.set(slot, Part::default()).await?;
        }
        Ok(is_gone)
    }
}
