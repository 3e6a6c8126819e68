//! The volumes that a pod's Nova is going to make for a boot.

use serde_json::Value;
use trefoil_plugin::Operation;
use trefoil_plugin::volume::{catalog, record, reservation};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Kind, Record, VolumeType};
use trefoil_store::value::{BootId, Text};
use uuid::Uuid;

use super::{pod_quota, prepare, usage};
use crate::Failure;
use crate::flows::Flow;

pub const MAPPINGS: &str = "block_device_mapping_v2";

#[derive(Default)]
pub struct Disks {
    pub new: Vec<NewDisk>,
    /// The types that are named, each with the index of its mapping.
    pub types: Vec<(usize, VolumeType)>,
}

pub struct NewDisk {
    pub size: i64,
    pub type_id: Option<Text<Uuid>>,
}

impl Disks {
    /// Takes the quota for the new volumes of `boots`, and puts `server` into the terms of `pod`.
    /// What Nova does not use comes back once a boot is over or called off.
    pub(crate) async fn prepare(
        &self,
        flow: &Flow,
        pod: &Pod,
        boots: &[BootId],
        server: &mut Value,
    ) -> Result<(), Failure> {
        if self.new.is_empty() {
            return Ok(());
        }
        flow.jobs.await_first_runs(catalog::job).await?;
        for (index, wanted) in &self.types {
            let id = prepare::volume_type(flow, pod, wanted).await?;
            server[MAPPINGS][index]["volume_type"] = id.into();
        }
        let reserve = |op: Operation| async move {
            let default =
                catalog::default_in(&catalog::all(op.db()).await?, pod.id).map(|it| it.id);
            for &boot in boots {
                for &NewDisk { size, type_id } in &self.new {
                    let blank = record::blank(Kind::Volume, pod.id, flow.project_id());
                    let type_id = type_id.or(default);
                    let new = Record { size, type_id, boot_id: Some(boot), ..blank };
                    reservation::reserve(&op, &flow.jobs.volume.terms, new).await?;
                }
            }
            Ok(())
        };
        usage::take(flow, flow.project_id(), reserve).await?;
        pod_quota::make_room(flow, pod, boots).await
    }
}
