//! The volumes of a boot: those that it names, and those that the pod's Nova is going to make.

use axum::http::StatusCode;
use serde_json::Value;
use trefoil_plugin::Operation;
use trefoil_plugin::scheduling::{Constraint, Demand, Workload};
use trefoil_plugin::volume::{catalog, record};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Kind, Record, VolumeType};
use trefoil_store::value::{BootId, Text};
use uuid::Uuid;

use super::locate::locate;
use super::{LARGEST, pod_quota, types, usage};
use crate::relay::{Call, Fault, Fields};

const MAPPINGS: &str = "block_device_mapping_v2";

/// What a boot's block devices mean for the choice of its pod and for the project's quota.
#[derive(Default)]
pub(crate) struct Disks {
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) attaches_volumes: bool,
    new: Vec<NewVolume>,
    /// The types that are named, each with the index of its mapping.
    types: Vec<(usize, VolumeType)>,
}

struct NewVolume {
    size: i64,
    type_id: Option<Text<Uuid>>,
}

impl Disks {
    pub(crate) async fn read(call: &Call, server: Fields<'_>) -> Result<Self, Fault> {
        let mut disks = Self::default();
        disks.add_all(call, server).await.map_err(as_novas)?;
        Ok(disks)
    }

    pub(crate) fn creates_volumes(&self) -> bool {
        !self.new.is_empty()
    }

    /// Takes the quota for the new volumes of `boots`, and puts `server` into the terms of `pod`.
    /// What Nova does not use comes back once a boot is over or called off.
    pub(crate) async fn prepare(
        &self,
        call: &Call,
        pod: &Pod,
        boots: &[BootId],
        server: &mut Value,
    ) -> Result<(), Fault> {
        if !self.creates_volumes() {
            return Ok(());
        }
        call.await_first_runs(catalog::job).await?;
        for (index, wanted) in &self.types {
            server[MAPPINGS][index]["volume_type"] =
                types::realise(call, pod, wanted).await?.into();
        }
        let reserve = |op: Operation| async move {
            let default =
                catalog::default_in(&catalog::all(op.db()).await?, pod.id).map(|it| it.id);
            for &boot in boots {
                for &NewVolume { size, type_id } in &self.new {
                    let blank = record::blank(Kind::Volume, pod.id, call.project_id());
                    let type_id = type_id.or(default);
                    let new = Record { size, type_id, boot_id: Some(boot), ..blank };
                    record::reserve(&op, &call.app.config.volume.terms, new).await?;
                }
            }
            Ok(())
        };
        usage::take(call, call.project_id(), reserve).await.map_err(as_novas)?;
        // Nova asks Cinder only after it has accepted the boot, which is too late for a second try.
        pod_quota::raise(call, pod, call.project_id()).await;
        Ok(())
    }

    async fn add_all(&mut self, call: &Call, server: Fields<'_>) -> Result<(), Fault> {
        for device in server.objects("block_device_mapping")? {
            if let Some(id) = device.text("snapshot_id")? {
                self.add_new(call, device, Some(id), None).await?;
            } else if let Some(id) = device.text("volume_id")? {
                self.add_existing(call, id).await?;
            }
        }
        for (index, device) in server.objects(MAPPINGS)?.into_iter().enumerate() {
            let mut type_id = None;
            if let Some(reference) = device.text("volume_type")?.filter(|it| !it.is_empty()) {
                let wanted = types::requested(call, reference).await?;
                self.constraints.extend(constraints(call, &wanted).await?);
                type_id = Some(wanted.id);
                self.types.push((index, wanted));
            }
            match (device.text("source_type")?, device.text("uuid")?) {
                (Some("volume"), Some(id)) => self.add_existing(call, id).await?,
                (Some("snapshot"), id @ Some(_)) => self.add_new(call, device, id, type_id).await?,
                _ if device.text("destination_type")? == Some("volume") => {
                    self.add_new(call, device, None, type_id).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn add_existing(&mut self, call: &Call, id: &str) -> Result<(), Fault> {
        self.constraints.push(locate(call, Kind::Volume, id).await?.constraint());
        self.attaches_volumes = true;
        Ok(())
    }

    async fn add_new(
        &mut self,
        call: &Call,
        device: Fields<'_>,
        snapshot: Option<&str>,
        mut type_id: Option<Text<Uuid>>,
    ) -> Result<(), Fault> {
        let mut size = match device.get("volume_size") {
            Some(blank) if blank == "" => None,
            _ => device.number("volume_size", 1..=LARGEST)?,
        };
        if let Some(id) = snapshot {
            let source = locate(call, Kind::Snapshot, id).await?;
            self.constraints.push(source.constraint());
            (size, type_id) =
                (size.or(Some(source.record.size)), type_id.or(source.record.type_id));
        }
        self.new
            .push(NewVolume { size: size.ok_or_else(|| Fields::missing("volume_size"))?, type_id });
        Ok(())
    }
}

/// A boot's own affinity tag is its flavor's, so a type's becomes one more constraint.
async fn constraints(call: &Call, wanted: &VolumeType) -> Result<Vec<Constraint>, Fault> {
    let pods = call.pods().await?;
    let mut alone = Demand::new(Workload::Volume, call.project_id(), call.app.pod_health());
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
        StatusCode::PAYLOAD_TOO_LARGE => Fault::forbidden(fault.message),
        _ => fault,
    }
}
