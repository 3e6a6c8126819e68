//! What the top needs to know of a new volume to choose its pod. The pod checks all the rest.

use serde_json::Value;
use trefoil_plugin::pod::scheduling::{Constraint, Demand};
use trefoil_plugin::volume::catalog;
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::volume::{Kind, VolumeType};
use trefoil_xjob::flows;
use trefoil_xjob::flows::volume::backup;
use trefoil_xjob::flows::volume::create::NewVolume;
use uuid::Uuid;

use super::image::Image;
use super::locate::{Located, locate};
use super::{LARGEST, attachment, types};
use crate::error::Fault;
use crate::relay::{Call, Fields, one_or_many};

const SOURCES: [(&str, Kind); 3] =
    [("source_volid", Kind::Volume), ("snapshot_id", Kind::Snapshot), ("backup_id", Kind::Backup)];

pub(super) async fn read(
    call: &Call,
    volume: Fields<'_>,
    name: Option<String>,
) -> Result<NewVolume, Fault> {
    let mut size = volume.number("size", 1..=LARGEST)?;
    let mut demand =
        Demand::new(Workload::Volume, call.project_id(), flows::health(&call.app.jobs));
    demand.zone = volume.text("availability_zone")?.filter(|it| !it.is_empty()).map(String::from);
    call.app.jobs.look_for_zones(demand.zone.as_slice()).await?;
    if let Some(id) = group(volume)? {
        demand.constraints.push(locate(call, Kind::Group, id).await?.constraint());
    }
    let mut source = source(call, volume).await?;
    let image = volume.text("image_id")?.or(volume.text("imageRef")?);
    let image = Image::read(call, image.unwrap_or_default()).await?;
    let root = image.devices().into_iter().find(|device| device.is_root());
    if let Some(id) = root.and_then(|root| root.snapshot_id) {
        // Cinder always looks for the snapshot, but restores it only from 3.46 on.
        let snapshot = locate(call, Kind::Snapshot, &id).await?;
        match call.since(46) {
            true => source = Some(snapshot),
            false => demand.constraints.push(snapshot.constraint()),
        }
    }

    let volume_type = match volume.text("volume_type")?.filter(|it| !it.is_empty()) {
        Some(reference) => Some(types::requested(call, reference).await?),
        None if source.is_none() => image.volume_type(call).await?,
        None => None,
    };
    if let Some(wanted) = &volume_type {
        require_type(&mut demand, wanted, &call.pods().await?);
    }
    if let Some(source) = &source {
        demand.constraints.push(source.constraint());
        size = size.or(Some(source.record.size));
    }
    let hints = Fields::of(&call.body, "body")?.object("OS-SCH-HNT:scheduler_hints")?;
    if let Some(hints) = hints.or(volume.object("scheduler_hints")?) {
        demand.constraints.extend(neighbours(call, hints).await?);
    }
    let size = size.ok_or_else(|| Fields::missing("size"))?;
    Ok(NewVolume { demand, name, size, volume_type, source: source.map(|it| it.record) })
}

/// The id of the group that a new volume is for. Cinder takes either field for that.
pub(super) fn group(volume: Fields<'_>) -> Result<Option<&str>, Fault> {
    let named = [volume.text("group_id")?, volume.text("consistencygroup_id")?];
    Ok(named.into_iter().flatten().find(|id| !id.is_empty()))
}

pub(super) fn require_type(demand: &mut Demand, wanted: &VolumeType, pods: &[Pod]) {
    catalog::narrow(demand, wanted, pods);
    if let Some((zones, reason)) = catalog::zone_limit(wanted) {
        let within = |pod: &Pod| Constraint::within(pod.id, zones.clone(), &reason);
        demand.constraints.extend(pods.iter().map(within));
    }
}

async fn source(call: &Call, volume: Fields<'_>) -> Result<Option<Located>, Fault> {
    let mut named = Vec::new();
    for (field, kind) in SOURCES {
        // Cinder takes an empty `backup_id` for none.
        let id = volume.text(field)?.filter(|id| kind != Kind::Backup || !id.is_empty());
        named.extend(id.map(|id| (field, kind, id)));
    }
    let source = match named[..] {
        [] => return Ok(None),
        [(_, kind, id)] => locate(call, kind, id).await?,
        [(first, ..), (second, ..), ..] => {
            return Err(Fields::invalid(second, format!("it cannot be given with {first}")));
        }
    };
    if source.record.kind == Kind::Backup {
        backup::require_service(&call.flow, &source.pod, None).await?;
    }
    Ok(Some(source))
}

/// To be on the same host as a volume or server is to be in its pod.
async fn neighbours(call: &Call, hints: Fields<'_>) -> Result<Vec<Constraint>, Fault> {
    let mut constraints = Vec::new();
    let named = hints.get("same_host").map(one_or_many).unwrap_or_default();
    Fields::check_length("same_host", named.len())?;
    let named = named.iter();
    let mut pods = Vec::new();
    for id in named.filter_map(Value::as_str) {
        pods.push(locate(call, Kind::Volume, id).await?.pod.id);
    }
    // The host of any one of them will do.
    if !pods.is_empty() {
        constraints
            .push(Constraint::only(pods, "the volumes of the same_host hint are in another pod"));
    }
    if let Some(id) = hints.parsed::<Uuid>("local_to_instance")? {
        let missing = || Fields::invalid("local_to_instance", format!("there is no server {id}"));
        let pod = attachment::pod_of_server(call, id).await?.ok_or_else(missing)?;
        constraints.push(Constraint::only([pod.id], format!("server {id} is in another pod")));
    }
    Ok(constraints)
}
