//! The requests that bring a volume to another pod, and a volume while it is on its way.

use axum::http::StatusCode;
use serde_json::{Value, json};
use trefoil_plugin::moves::choice::{self, Target};
use trefoil_plugin::pod::zone;
use trefoil_plugin::volume::{catalog, record};
use trefoil_store::table::moves::Item;
use trefoil_store::table::volume::{Kind, Record};
use trefoil_store::table::{Move, Pod};
use trefoil_store::value::MovePurpose;
use trefoil_xjob::flows::health;
use trefoil_xjob::flows::moves::{Order, Subject};
use trefoil_xjob::flows::volume::create::NewVolume;
use uuid::Uuid;

use super::locate::locate;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome};

/// The statuses in which Nova attaches a volume.
const ATTACHING: [&str; 5] = ["ACTIVE", "PAUSED", "SHELVED", "SHELVED_OFFLOADED", "SHUTOFF"];

/// Answers at once, as Nova does. The volume is `attaching` until it has come and is attached.
pub(crate) async fn attach(call: &Call, volume: &str, pod: &Pod, server: &Value) -> Outcome {
    let fields = Fields::open(&call.body, "volumeAttachment")?;
    let known = [("volumeId", 1), ("device", 1), ("tag", 49), ("delete_on_termination", 79)];
    fields.only(&Vec::from_iter(known.iter().filter(|it| call.since(it.1)).map(|it| it.0)))?;
    let (id, status) = (server["id"].as_str().unwrap_or_default(), &server["status"]);
    if !ATTACHING.iter().any(|it| status == it) {
        return Err(Fault::conflict(format!(
            "Cannot attach a volume to {id} while it is {status}."
        )));
    }
    let volume = locate(call, Kind::Volume, volume).await?;
    if server["tenant_id"] != volume.record.project_id {
        return Err(Fault::bad_request("A volume of another project does not follow a server."));
    }
    let mut shown = json!({
        "id": volume.id, "volumeId": volume.id, "serverId": id, "device": fields.text("device")?,
    });
    let tag = json!(fields.short_text("tag")?);
    let is_deleted = json!(fields.boolean("delete_on_termination")?.unwrap_or(false));
    for (name, since, value) in [("tag", 70, tag), ("delete_on_termination", 79, is_deleted)] {
        if call.since(since) {
            shown[name] = value;
        }
    }
    let zone =
        server["OS-EXT-AZ:availability_zone"].as_str().filter(|it| pod.own_zones && !it.is_empty());
    let target =
        Target { zone: zone.map(|own| zone::shown(pod, own).into()), ..Target::pod(Some(pod.id)) };
    let attachment = id.parse().ok().map(|id| (id, call.body.clone()));
    start(call, volume.record, target, attachment).await?;
    Ok(match call.since(101) {
        true => Answer::empty(StatusCode::ACCEPTED),
        false => Answer::ok(json!({ "volumeAttachment": shown })),
    })
}

/// Only its source's pod can make a clone or a restore. If `wanted` names a zone elsewhere, it is
/// made there without one, and the returned target is where it is to go on to.
pub(super) async fn detour(call: &Call, wanted: &mut NewVolume) -> Result<Option<Target>, Fault> {
    let (Some(source), Some(name)) = (&wanted.source, &wanted.demand.zone) else { return Ok(None) };
    let pods = zone::within(call.pods().await?, Some(name));
    if pods.is_empty() || pods.iter().any(|pod| pod.id == source.pod_id) {
        return Ok(None);
    }
    crate::moves::check_possible(&call.app)?;
    let target = Target { zone: wanted.demand.zone.take(), ..Target::default() };
    let type_id = wanted.type_in(&catalog::all(call.app.plugin.db()).await?, source.pod_id);
    let new = Record { type_id, project_id: call.project_id().into(), ..source.clone() };
    choice::of_volume(call.app.plugin.db(), &new, &target, &health(&call.app.jobs)).await?;
    Ok(Some(target))
}

/// Sends a volume that has just been asked for on to its zone.
pub(super) async fn forward(call: &Call, made: &Record, target: Target) -> Result<Move, Fault> {
    let now = record::get(call.app.plugin.db(), *made.id).await?;
    start(call, now.ok_or_else(|| record::missing(made.kind, made.id))?, target, None).await
}

/// A volume that goes with its server stays as it was, whatever the pods make of it meanwhile.
pub(super) fn show_progress(moving: &Move, volume: &mut Value) {
    let is_it = |item: &&Item| {
        [Some(item.source_id), item.copy.id].iter().any(|id| json!(id) == volume["id"])
    };
    volume["status"] = match moving.purpose {
        _ if moving.server().is_some() => {
            moving.cargo.items.iter().find(is_it).map_or("in-use", Item::status)
        }
        MovePurpose::Attachment => "attaching",
        MovePurpose::Creation => "creating",
        _ => "maintenance",
    }
    .into();
}

async fn start(
    call: &Call,
    volume: Record,
    target: Target,
    attachment: Option<(Uuid, Value)>,
) -> Result<Move, Fault> {
    let order = Order {
        subject: Subject::Volume(volume),
        target,
        purpose: if attachment.is_some() { MovePurpose::Attachment } else { MovePurpose::Creation },
        user_id: call.user.identity.user_id.clone(),
        confirms_itself: true,
        attachment,
    };
    Ok(call.app.jobs.start_move(&crate::moves::plan(&call.app, order).await?).await?)
}
