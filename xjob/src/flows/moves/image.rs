//! The images that carry disks. They are the service project's, so they cost the tenant no quota.

use serde_json::{Value, json};
use trefoil_pods::{Client, Method, Service, StatusCode};
use uuid::Uuid;

use super::mover::{Known, Mover, Slot, id_of};
use crate::error::Result;

/// The properties that would give the target more than this disk, fail a signature that was made
/// for other bytes, or have Glance delete a key with the image. A tenant can set any of them.
const FOREIGN: [&str; 9] = [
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
    fn glance(&self) -> Client {
        self.target().service(Service::Image)
    }

    pub(super) async fn look_for_image(&mut self, at: usize) -> Result<Known> {
        let (glance, cloud) = (self.glance(), &self.run.jobs.cloud);
        let find = async |mark| {
            let owner = &cloud.service_identity().await?.project_id;
            Ok(list(&glance, owner, &[("name", &name(mark))]).await?.first().and_then(id_of))
        };
        self.look(Slot::Image(at), find).await
    }

    /// The latest snapshot that `owner` has of a shelved server.
    pub(super) async fn shelved_image(&self, server: Uuid, owner: &str) -> Result<Option<Uuid>> {
        let filters = [("instance_uuid", &*server.to_string()), ("status", "active")];
        let mut images = list(&self.glance(), owner, &filters).await?;
        images.retain(|it| it["name"].as_str().is_some_and(|name| name.ends_with("-shelved")));
        Ok(images.iter().max_by_key(|it| it["created_at"].as_str()).and_then(id_of))
    }

    pub(super) async fn image(&self, id: Uuid) -> Result<Option<Value>> {
        match self.glance().get(&["images", &id.to_string()]).json().await {
            Err(error) if error.is_not_found() => Ok(None),
            shown => Ok(shown?),
        }
    }

    /// Lets the project use the image. Nobody accepts the share, so it is in none of their lists.
    pub(super) async fn offer_image(&self, id: Uuid, image: &Value) -> Result<()> {
        let (glance, id) = (self.glance(), &id.to_string());
        let is_foreign = |key: &&String| FOREIGN.iter().any(|start| key.starts_with(start));
        let keys = image.as_object().into_iter().flat_map(|it| it.keys()).filter(is_foreign);
        let pointer = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        let mut patch =
            Vec::from_iter(keys.map(|key| json!({"op": "remove", "path": pointer(key)})));
        let is_shared = image["owner"] != *self.row.project_id;
        if is_shared && image["visibility"] != "shared" {
            patch.push(json!({"op": "replace", "path": "/visibility", "value": "shared"}));
        }
        if !patch.is_empty() {
            let request = glance.request(Method::PATCH, &["images", id]).body(&patch);
            request
                .header("Content-Type", "application/openstack-images-v2.1-json-patch")
                .send()
                .await?;
        }
        if !is_shared {
            return Ok(());
        }
        let member = json!({"member": self.row.project_id});
        match glance.post(&["images", id, "members"]).body(&member).send().await {
            Err(error) if error.status() != Some(StatusCode::CONFLICT) => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// False while a disk in Ceph is a clone of it.
    pub(super) async fn delete_image(&self, id: Uuid) -> Result<bool> {
        match self.glance().delete(&["images", &id.to_string()]).send().await {
            Err(error) if error.status() == Some(StatusCode::CONFLICT) => Ok(false),
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(true),
        }
    }
}

/// Anybody can give an image any name or property, so its owner must be known.
async fn list(glance: &Client, owner: &str, filters: &[(&str, &str)]) -> Result<Vec<Value>> {
    let request = glance.get(&["images"]).query(&[("owner", owner), ("limit", "1000")]);
    Ok(request.query(filters).send().await?.open("images")?)
}
