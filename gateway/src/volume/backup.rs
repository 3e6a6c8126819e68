//! Making and restoring backups. One stays in the pod that has made it, since pods need not share a
//! store for them.

use axum::http::StatusCode;
use serde_json::{Value, json};
use trefoil_plugin::pod::zone;
use trefoil_plugin::volume::catalog;
use trefoil_pods::Microversion;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::volume::Kind;
use trefoil_xjob::flows::volume::{backup, change};
use trefoil_xjob::flows::{self, Flow};
use uuid::Uuid;

use super::locate::{Located, locate};
use super::{create, placement, view};
use crate::error::Fault;
use crate::relay::{self, Answer, Call, Fields, Outcome, marker};

const ZONE: &str = "availability_zone";

/// The microversions that have brought a backup's metadata, volumes from backups, and its zone.
const METADATA: u32 = 43;
const AS_SOURCE: u32 = 47;
const OWN_ZONE: u32 = 51;

pub(super) async fn create(call: &Call) -> Outcome {
    let fields = Fields::open(&call.body, "backup")?;
    for (name, since) in [("metadata", METADATA), (ZONE, OWN_ZONE)] {
        if fields.0.contains_key(name) && !call.since(since) {
            return Err(Fields::invalid(name, "it is unknown in this microversion"));
        }
    }
    marker::check(fields.object("metadata")?)?;
    let id = fields.parsed::<Uuid>("volume_id")?.ok_or_else(|| Fields::missing("volume_id"))?;
    let volume = locate(call, Kind::Volume, &id.to_string()).await?;
    call.check_owner(&volume.record.project_id, None)?;
    let mut body = call.body.clone();
    if let Some(name) = fields.text(ZONE)? {
        body["backup"][ZONE] = json!(pod_zone(call, &volume, name).await?);
    }

    let (flow, of) = (at_least(call, METADATA), (&volume.pod, &volume.record));
    let asked = backup::create(&flow, of, create::name(fields)?, &body).await?;
    let mut answer = create::answer(call, asked)?;
    answer.body["backup"] = view::brief(Kind::Backup, &answer.body["backup"]);
    Ok(answer)
}

/// What the volume's pod calls the zone that a backup is asked for. `None` leaves it to the pod.
async fn pod_zone(call: &Call, volume: &Located, name: &str) -> Result<Option<String>, Fault> {
    if name.is_empty() {
        return Ok(None);
    }
    let (pod, pods) = (&volume.pod, call.pods().await?);
    let meant = zone::resolve(&pods, Workload::Volume, name).unwrap_or(name.into());
    let is_its_pods = zone::all_names(pod).contains(&meant);
    if !is_its_pods && pods.iter().any(|other| zone::all_names(other).contains(&meant)) {
        let own = zone::of_volume(pod, &volume.record);
        let why = format!("a backup stays with its volume in {own}, and can be restored anywhere");
        return Err(Fields::invalid(ZONE, why));
    }
    let offered = zone::offered(pod, Workload::Volume).into_iter().find(|it| it.name == meant);
    Ok(match offered {
        Some(zone) => Some(zone.pod_name).filter(|_| pod.own_zones),
        None if is_its_pods => None,
        // A backup service may have a zone to itself.
        None => Some(meant),
    })
}

pub(super) async fn restore(call: &Call, backup: &Located) -> Outcome {
    let fields = Fields::open(&call.body, "restore")?.only(&["name", "volume_id"])?;
    match fields.parsed::<Uuid>("volume_id")? {
        Some(id) => overwrite(call, backup, id).await,
        None => into_new_volume(call, backup, create::name(fields)?).await,
    }
}

async fn overwrite(call: &Call, backup: &Located, id: Uuid) -> Outcome {
    let volume = locate(call, Kind::Volume, &id.to_string()).await?;
    call.check_owner(&volume.record.project_id, None)?;
    if volume.pod.id != backup.pod.id {
        return Err(Fault::bad_request(format!(
            "Volume {id} is in zone {} and the backup in zone {}, in another pod. \
             Create a volume with this backup_id and the zone that you want.",
            zone::label(&volume.pod),
            zone::label(&backup.pod)
        )));
    }
    call.answer(change::in_place(&call.flow, &volume.record, call.forward(&backup.pod)).await)
}

/// The volume that Cinder would make has no marker, so the top asks for one from the backup.
async fn into_new_volume(call: &Call, backup: &Located, name: Option<String>) -> Outcome {
    if !call.user.identity.has_project() {
        return Err(relay::out_of_scope());
    }
    // The restore replaces such a name, and the description, with those in the backup.
    let name = name.unwrap_or_else(|| format!("restore_backup_{}", backup.id));
    let description = "auto-created_from_restore_from_backup";
    let body =
        json!({"volume": {"backup_id": backup.id, "name": name, "description": description}});
    call.app.jobs.await_first_runs(catalog::job).await?;
    let wanted = placement::read(call, Fields::open(&body, "volume")?, Some(name.clone())).await?;
    let asked = flows::volume::create::volume(&at_least(call, AS_SOURCE), wanted, &body).await?;
    let id: Value = create::answer(call, asked)?.body["volume"]["id"].take();
    let restore = json!({ "backup_id": backup.id, "volume_id": id, "volume_name": name });
    Ok(Answer::new(StatusCode::ACCEPTED, json!({ "restore": restore })))
}

fn at_least(call: &Call, minor: u32) -> Flow {
    let Flow { jobs, caller, actor, service, version: Microversion(major, own) } = &call.flow;
    Flow {
        jobs: jobs.clone(),
        caller: caller.clone(),
        actor: actor.clone(),
        service: *service,
        version: Microversion(*major, minor.max(*own)),
    }
}
