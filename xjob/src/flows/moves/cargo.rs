//! Reading what is to be moved, and refusing what cannot be carried whole.

use serde_json::Value;
use trefoil_plugin::compute::ports::ports_of;
use trefoil_plugin::compute::server;
use trefoil_plugin::pod::zone;
use trefoil_plugin::volume::record;
use trefoil_plugin::{Error, alias};
use trefoil_pods::{Actor, Service};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::Server;
use trefoil_store::table::moves::{Cargo, Item, Part};
use trefoil_store::table::volume::{Kind, Record};
use trefoil_store::value::{MovePurpose, ResourceType};
use uuid::Uuid;

use super::mover::{Api, TASK, text};
use crate::error::Result;
use crate::{Jobs, glance};

/// With the records of its volumes.
pub(super) async fn read_server(jobs: &Jobs, record: &Server) -> Result<(Cargo, Vec<Record>)> {
    let (db, pod) = (jobs.plugin.db(), &zone::pod(jobs.plugin.db(), record.pod_id).await?);
    let (nova, id) = (Api::nova(&jobs.client(pod)), record.server_id.map_or(Uuid::nil(), |id| *id));
    let (shown, interfaces, mut attachments, history) = tokio::try_join!(
        nova.show(id),
        nova.below(id, "os-interface", "interfaceAttachments"),
        nova.below(id, "os-volume_attachments", "volumeAttachments"),
        nova.below(id, "os-instance-actions", "instanceActions"),
    )?;
    let shown = shown.ok_or_else(|| server::missing(id))?;
    let mut server = item(jobs, ResourceType::Server, record.id.into(), id, shown).await?;
    let original = &server.original;
    let mut obstacles = obstacles_of_server(original);
    if has_vtpm(jobs, pod, original).await? {
        obstacles.push("it has a vTPM, whose state cannot be exported".into());
    }

    let mut ports = ports_of(db, record.id).await?;
    if interfaces
        .iter()
        .any(|it| ports.iter().all(|port| it["mac_addr"] != port.mac_address.to_string()))
    {
        obstacles
            .push("it has a port of its pod's own, so its project must be adopted first".into());
    }
    // Only the addresses are in the order of the NICs.
    let addresses = original["addresses"].as_object().into_iter().flat_map(|it| it.values());
    let macs = addresses.filter_map(Value::as_array).flatten();
    let macs = Vec::from_iter(macs.map(|it| text(&it["OS-EXT-IPS-MAC:mac_addr"])));
    ports.sort_by_key(|port| {
        macs.iter().position(|&mac| mac == port.mac_address.to_string()).unwrap_or(usize::MAX)
    });
    let tag = |mac: String| {
        Some(interfaces.iter().find(|it| it["mac_addr"] == mac)?["tag"].as_str()?.to_owned())
    };
    let nics = ports.iter().map(|port| (port.id, tag(port.mac_address.to_string()))).collect();
    let networks = ports.iter().map(|port| port.network_id).collect();

    let root = &original["OS-EXT-SRV-ATTR:root_device_name"];
    attachments.sort_by_key(|it| {
        (it["device"] != *root, text(&it["device"]).len(), it["device"].to_string())
    });
    let (mut items, mut records) = (Vec::new(), Vec::new());
    for attachment in attachments {
        let id = text(&attachment["volumeId"]).parse().unwrap_or_default();
        // Nova may have made it since the last survey.
        jobs.adopt_volume(pod, Kind::Volume, id).await?;
        let record =
            record::find(db, id).await?.ok_or_else(|| record::missing(Kind::Volume, id))?;
        let (volume, mut why) = read_volume(jobs, &record).await?;
        if !matches!(volume.status(), "in-use" | "reserved") {
            why.push(format!("is {}", volume.status()));
        }
        obstacles.extend(why.iter().map(|why| format!("its volume {} {why}", volume.top_id)));
        items.push(Item { attachment, ..volume });
        records.push(record);
    }
    if !obstacles.is_empty() {
        return Err(refusal(&server, &obstacles).into());
    }
    if server.has_disk() {
        server.gigabytes = server.original["flavor"]["disk"].as_i64().unwrap_or(0);
    }
    items.insert(0, server);
    Ok((Cargo { items, nics, networks, history, ..Cargo::default() }, records))
}

fn obstacles_of_server(server: &Value) -> Vec<String> {
    let state = server[TASK].as_str().unwrap_or(text(&server["status"]));
    let is_at_rest = matches!(state, "ACTIVE" | "SHUTOFF" | "SHELVED" | "SHELVED_OFFLOADED");
    let checks = [
        (!is_at_rest, &*format!("it is {state}, and not running, stopped or shelved")),
        (
            server["flavor"]["ephemeral"].as_i64() > Some(0),
            "it has an extra ephemeral disk, which no snapshot holds",
        ),
        (
            !text(&server["OS-EXT-SRV-ATTR:kernel_id"]).is_empty(),
            "its kernel is an image of its own",
        ),
        (server["trusted_image_certificates"].is_array(), "it boots only from signed images"),
    ];
    checks.iter().filter(|(applies, _)| *applies).map(|(_, why)| (*why).to_owned()).collect()
}

/// A root volume's properties are checked with the volume.
async fn has_vtpm(jobs: &Jobs, pod: &Pod, server: &Value) -> Result<bool> {
    let Some(image) = server["image"]["id"].as_str() else { return Ok(asks_for_vtpm(server)) };
    // A foreign pod has the top's images under other ids, and some of its own.
    let mut shown = glance::show(&jobs.glance(Actor::Service).await?, image).await?;
    if shown.is_none() {
        shown = glance::show(&jobs.client(pod).service(Service::Image), image).await?;
    }
    Ok(asks_for_vtpm(server) || shown.is_some_and(|it| !it["hw_tpm_version"].is_null()))
}

fn asks_for_vtpm(server: &Value) -> bool {
    !server["flavor"]["extra_specs"]["hw:tpm_version"].is_null()
}

pub(super) async fn read_lone_volume(
    jobs: &Jobs,
    record: &Record,
    purpose: MovePurpose,
) -> Result<Cargo> {
    let (volume, mut why) = read_volume(jobs, record).await?;
    match volume.status() {
        _ if record.move_id.is_some() => why.push("is being moved".into()),
        "available" => {}
        _ if purpose == MovePurpose::Creation => {}
        _ if is_attached(&volume.original) => {
            why.push("is attached, and moves with its server".into())
        }
        other => why.push(format!("is {other}")),
    }
    match Vec::from_iter(why.iter().map(|why| format!("it {why}"))) {
        obstacles if obstacles.is_empty() => Ok(Cargo { items: vec![volume], ..Cargo::default() }),
        obstacles => Err(refusal(&volume, &obstacles).into()),
    }
}

/// With what stands against its move, each completing "The volume ...".
async fn read_volume(jobs: &Jobs, record: &Record) -> Result<(Item, Vec<String>)> {
    let pod = zone::pod(jobs.plugin.db(), record.pod_id).await?;
    let (cinder, id) = (Api::cinder(&jobs.client(&pod)), *record.bottom_id.unwrap_or(record.id));
    let shown = cinder.show(id).await?.ok_or_else(|| record::missing(Kind::Volume, id))?;
    let filters = [("all_tenants", "1"), ("volume_id", &id.to_string())];
    let snapshots = cinder.client.list::<Value>("snapshots", &filters).await?;
    let stranded = Vec::from_iter(snapshots.iter().take(5).map(|it| text(&it["id"]))).join(", ");
    let is_root = shown["attachments"][0].is_object() && shown["bootable"] == "true";
    let checks = [
        (!snapshots.is_empty(), &*format!("has snapshots that would be stranded ({stranded})")),
        (shown["encrypted"] == true, "is encrypted"),
        (shown["attachments"][1].is_object(), "is attached to several servers"),
        (shown["group_id"].is_string(), "is in a group"),
        (
            is_root && shown["volume_image_metadata"]["hw_tpm_version"].is_string(),
            "asks for a vTPM",
        ),
    ];
    let why =
        checks.iter().filter(|(applies, _)| *applies).map(|(_, why)| (*why).to_owned()).collect();
    let (gigabytes, kind) = (shown["size"].as_i64().unwrap_or(0), ResourceType::Volume);
    Ok((Item { gigabytes, ..item(jobs, kind, *record.id, id, shown).await? }, why))
}

async fn item(
    jobs: &Jobs,
    kind: ResourceType,
    record_id: Uuid,
    source_id: Uuid,
    mut original: Value,
) -> Result<Item> {
    let alias = alias::get(jobs.plugin.db(), source_id).await?;
    alias.iter().for_each(|alias| alias::restore(alias, &mut original));
    Ok(Item {
        kind,
        record_id,
        top_id: alias.map_or(source_id, |alias| *alias.top_id),
        source_id,
        original,
        attachment: Value::Null,
        gigabytes: 0,
        server_zone: None,
        image: Part::default(),
        relay: Part::default(),
        copy: Part::default(),
        is_copied: false,
    })
}

/// A shelved server's volume shows no attachment.
pub(super) fn is_attached(volume: &Value) -> bool {
    matches!(text(&volume["status"]), "in-use" | "reserved") || volume["attachments"][0].is_object()
}

pub(super) fn refusal(item: &Item, obstacles: &[String]) -> Error {
    let (kind, id, why) = (item.kind, item.top_id, obstacles.join("; "));
    Error::invalid("NotMovable", format!("The {kind} {id} cannot be moved to another pod: {why}."))
}
