//! The volumes of a boot: those that it or its image names, and those that the pod's Nova is going
//! to make.

use axum::http::StatusCode;
use trefoil_plugin::pod::scheduling::{Constraint, Demand};
use trefoil_plugin::volume::catalog;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::volume::{Kind, VolumeType};
use trefoil_store::value::Text;
use trefoil_xjob::flows;
use trefoil_xjob::flows::volume::disks::{Disks, MAPPINGS, NewDisk};
use uuid::Uuid;

use super::image::{Device, Image};
use super::locate::locate;
use super::{LARGEST, types};
use crate::error::Fault;
use crate::relay::{Call, Fields};

/// What a boot's block devices mean for the choice of its pod and for the project's quota.
#[derive(Default)]
pub(crate) struct Devices {
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) attaches_volumes: bool,
    pub(crate) disks: Disks,
}

impl Devices {
    pub(crate) async fn read(call: &Call, server: Fields<'_>) -> Result<Self, Fault> {
        let mut devices = Self::default();
        devices.add_all(call, server).await.map_err(as_novas)?;
        Ok(devices)
    }

    async fn add_all(&mut self, call: &Call, server: Fields<'_>) -> Result<(), Fault> {
        let (legacy, mappings) =
            (server.objects("block_device_mapping")?, server.objects(MAPPINGS)?);
        let image_id = match server.text("imageRef")?.filter(|id| !id.is_empty()) {
            None => mappings
                .iter()
                .find(|&&it| is_root_image(it))
                .and_then(|it| it.get("uuid")?.as_str()),
            id => id,
        };
        let image = Image::read(call, image_id.unwrap_or_default()).await?;
        let mut inherited = image.devices();
        // Nova lets the image's root device replace the request's, and the request's others the image's.
        let has_root = inherited.iter().any(Device::is_root);
        let is_replaced = |device: Fields<'_>| has_root && is_root_image(device);
        for &device in legacy.iter().chain(&mappings).filter(|&&it| !is_replaced(it)) {
            if let Some(name) = device.text("device_name")?.map(bare) {
                inherited.retain(|it| it.device_name.as_deref().map(bare) != Some(name));
            }
        }

        for device in legacy {
            if let Some(id) = device.text("snapshot_id")? {
                self.add_new(call, size(device)?, Some(id), None).await?;
            } else if let Some(id) = device.text("volume_id")? {
                self.add_existing(call, id).await?;
            }
        }
        for (index, device) in mappings.into_iter().enumerate() {
            if !is_replaced(device) {
                self.add_mapping(call, index, device, image_id.map(|id| (id, &image))).await?;
            }
        }
        for device in &inherited {
            self.add_inherited(call, device).await?;
        }
        Ok(())
    }

    /// `known` is an image that has been read already, with its id.
    async fn add_mapping(
        &mut self,
        call: &Call,
        index: usize,
        device: Fields<'_>,
        known: Option<(&str, &Image)>,
    ) -> Result<(), Fault> {
        let source = (device.text("source_type")?, device.text("uuid")?);
        let is_volume = device.text("destination_type")? == Some("volume");
        let wanted = match (device.text("volume_type")?.filter(|it| !it.is_empty()), source) {
            (Some(reference), _) => {
                let named = types::requested(call, reference).await?;
                self.disks.types.push((index, named.clone()));
                Some(named)
            }
            (None, (Some("image"), Some(id))) if is_volume => match known.filter(|it| it.0 == id) {
                Some((_, image)) => image.volume_type(call).await?,
                None => Image::read(call, id).await?.volume_type(call).await?,
            },
            _ => None,
        };
        if let Some(wanted) = &wanted {
            self.constraints.extend(constraints(call, wanted).await?);
        }
        let type_id = wanted.map(|wanted| wanted.id);
        match source {
            (Some("volume"), Some(id)) => self.add_existing(call, id).await,
            (Some("snapshot"), id @ Some(_)) => {
                self.add_new(call, size(device)?, id, type_id).await
            }
            _ if is_volume => self.add_new(call, size(device)?, None, type_id).await,
            _ => Ok(()),
        }
    }

    async fn add_inherited(&mut self, call: &Call, device: &Device) -> Result<(), Fault> {
        let is_new =
            device.destination_type.as_deref() == Some("volume") && device.size().is_some();
        match (device.snapshot_id.as_deref(), &device.volume_id) {
            (None, Some(id)) => self.add_existing(call, id).await,
            (None, None) if !is_new => Ok(()),
            (snapshot, _) => self.add_new(call, device.size(), snapshot, None).await,
        }
    }

    async fn add_existing(&mut self, call: &Call, id: &str) -> Result<(), Fault> {
        self.constraints.push(locate(call, Kind::Volume, id).await?.constraint());
        self.attaches_volumes = true;
        Ok(())
    }

    async fn add_new(
        &mut self,
        call: &Call,
        mut size: Option<i64>,
        snapshot: Option<&str>,
        mut type_id: Option<Text<Uuid>>,
    ) -> Result<(), Fault> {
        if let Some(id) = snapshot {
            let source = locate(call, Kind::Snapshot, id).await?;
            self.constraints.push(source.constraint());
            (size, type_id) =
                (size.or(Some(source.record.size)), type_id.or(source.record.type_id));
        }
        self.disks
            .new
            .push(NewDisk { size: size.ok_or_else(|| Fields::missing("volume_size"))?, type_id });
        Ok(())
    }
}

fn size(device: Fields<'_>) -> Result<Option<i64>, Fault> {
    match device.get("volume_size") {
        Some(blank) if blank == "" => Ok(None),
        _ => device.number("volume_size", 1..=LARGEST),
    }
}

fn is_root_image(device: Fields<'_>) -> bool {
    matches!(device.text("source_type"), Ok(Some("image")))
        && matches!(device.number("boot_index", 0..=0), Ok(Some(_)))
}

fn bare(device_name: &str) -> &str {
    device_name.trim_start_matches("/dev/")
}

/// A boot's own affinity tag is its flavor's, so a type's becomes one more constraint.
async fn constraints(call: &Call, wanted: &VolumeType) -> Result<Vec<Constraint>, Fault> {
    let pods = call.pods().await?;
    let mut alone = Demand::new(Workload::Volume, call.project_id(), flows::health(&call.app.jobs));
    catalog::narrow(&mut alone, wanted, &pods);
    if let Some(tag) = &alone.affinity_tag {
        let tagged = pods.iter().filter(|pod| pod.resource_affinity_tag == *tag).map(|pod| pod.id);
        let reason = format!("volume type {} needs a pod of another kind", wanted.name);
        alone.constraints.push(Constraint::only(tagged, reason));
    }
    Ok(alone.constraints)
}

/// Nova's statuses for Cinder's refusals.
fn as_novas(fault: Fault) -> Fault {
    match fault.status {
        StatusCode::NOT_FOUND => Fault::bad_request(fault.message),

        _ => fault,
    }
}
