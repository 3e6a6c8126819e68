//! What an image's properties say about the volumes that are made from it.

use serde::Deserialize;
use serde_json::Value;
use trefoil_pods::{Client, Error};
use trefoil_store::table::volume::VolumeType;
use uuid::Uuid;

use super::types;
use crate::error::Fault;
use crate::relay::Call;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Image {
    /// A JSON list, as text.
    block_device_mapping: String,
    cinder_img_volume_type: String,
}

/// One of the block devices of the server that an image was taken of.
#[derive(Deserialize)]
pub(super) struct Device {
    pub(super) device_name: Option<String>,
    pub(super) snapshot_id: Option<String>,
    pub(super) volume_id: Option<String>,
    pub(super) destination_type: Option<String>,
    volume_size: Option<Value>,
    boot_index: Option<Value>,
}

impl Image {
    /// `reference` is an id, a URL that ends in one, or a name. An image that cannot be read counts
    /// as a plain one: the pod reads it too, and has the last word.
    pub(super) async fn read(call: &Call, reference: &str) -> Result<Self, Fault> {
        if reference.is_empty() {
            return Ok(Self::default());
        }
        let glance = call.app.jobs.glance(call.user.actor.clone()).await?;
        Ok(Self::fetch(call, &glance, reference).await.unwrap_or_else(|error| {
            if !matches!(error, Error::Refused(_) | Error::NoEndpoint { .. }) {
                tracing::warn!(cause = error.detail(), "cannot read an image");
            }
            Self::default()
        }))
    }

    async fn fetch(call: &Call, glance: &Client, reference: &str) -> Result<Self, Error> {
        let get = |path: &[&str]| glance.get(path).deadline(call.read_deadline());
        if let Some(id) = reference.rsplit('/').next().filter(|id| id.parse::<Uuid>().is_ok()) {
            return get(&["images", id]).json().await;
        }
        let reply = get(&["images"]).query(&[("name", reference)]).send().await?;
        Ok(reply.open::<Vec<Self>>("images")?.pop().unwrap_or_default())
    }

    pub(super) fn devices(&self) -> Vec<Device> {
        serde_json::from_str(&self.block_device_mapping).unwrap_or_default()
    }

    /// The type of a volume that is made from the image and names none. One that the top does not
    /// know may still be known to the pod, by its id there.
    pub(super) async fn volume_type(&self, call: &Call) -> Result<Option<VolumeType>, Fault> {
        if self.cinder_img_volume_type.is_empty() {
            return Ok(None);
        }
        match types::requested(call, &self.cinder_img_volume_type).await {
            Err(fault) if fault.status.is_client_error() => Ok(None),
            found => found.map(Some),
        }
    }
}

impl Device {
    pub(super) fn is_root(&self) -> bool {
        self.boot_index.as_ref().and_then(number) == Some(0)
    }

    /// `None` leaves it to the snapshot.
    pub(super) fn size(&self) -> Option<i64> {
        self.volume_size
            .as_ref()
            .and_then(number)
            .filter(|size| (1..=super::LARGEST).contains(size))
    }
}

fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}
