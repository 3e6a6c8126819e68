//! The record of a server, from the moment its pod has it.
//!
//! The pod is the authority. The record says where the server lives, holds its quota and its ports,
//! and goes only when the server has. All changes to it take the project's lock.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sea_orm::{ColumnTrait, EntityTrait, JoinType, QueryFilter, QuerySelect};
use trefoil_store::job::Job;
use trefoil_store::table::compute::{Boot, Change, Flavor, Limited, Pending, boot};
use trefoil_store::table::{Pod, pod};
use trefoil_store::value::{BootId, JobKind, Json, PodId, PortId, Text, Timestamp};
use trefoil_store::{Db, DbErr, Written};
use uuid::Uuid;

use super::ports;
use super::quota::{self, Amounts};
use crate::pod::zone;
use crate::{Caller, Error, Operation, Plugin, Result};

/// The metadata item by which a server is known to belong to a boot.
pub const MARKER_KEY: &str = "trefoil:marker";

/// A server as its pod shows it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub id: Uuid,
    pub project_id: String,
    pub user_id: String,
    pub name: String,
    pub status: String,
    pub host: String,
    /// The pod's name for it. Empty while the server is on no host.
    pub zone: String,
    pub image_id: String,
    pub flavor_name: String,
    pub cores: i64,
    pub ram: i64,
    /// The pod is working on it.
    pub is_busy: bool,
    pub created: DateTime<Utc>,
}

impl Seen {
    /// `boot`, brought up to date.
    pub fn applied_to(&self, boot: &Boot) -> Boot {
        // Until a resize is confirmed or reverted, either size may be the one that stays.
        let is_resizing = self.status.contains("RESIZE") || is_pending(boot, Change::Resize);
        let held = |old: i64, new: i64| if is_resizing { old.max(new) } else { new };
        let zone = if self.zone.is_empty() { &boot.pod_zone } else { &self.zone };
        Boot {
            name: self.name.clone(),
            status: self.status.clone(),
            host: self.host.clone(),
            pod_zone: zone.clone(),
            image_id: self.image_id.clone(),
            flavor_name: self.flavor_name.clone(),
            cores: held(boot.cores, self.cores),
            ram: held(boot.ram, self.ram),
            ..boot.clone()
        }
    }
}

pub async fn get(db: &Db, id: BootId) -> Result<Option<Boot>, DbErr> {
    boot::Entity::find_by_id(id).one(db).await
}

pub async fn find(db: &Db, server_id: Uuid) -> Result<Option<Boot>, DbErr> {
    boot::Entity::find().filter(boot::Column::ServerId.eq(Text(server_id))).one(db).await
}

/// As [`find`], with the server's pod from the same query.
pub async fn locate(db: &Db, server_id: Uuid) -> Result<Option<(Boot, Pod)>, DbErr> {
    let home = boot::Entity::belongs_to(pod::Entity).from(boot::Column::PodId).to(pod::Column::Id);
    let query = boot::Entity::find().filter(boot::Column::ServerId.eq(Text(server_id)));
    let found =
        query.join(JoinType::InnerJoin, home.into()).select_also(pod::Entity).one(db).await?;
    Ok(found.and_then(|(boot, pod)| Some((boot, pod?))))
}

pub async fn in_pod(db: &Db, pod: PodId) -> Result<Vec<Boot>, DbErr> {
    boot::Entity::find().filter(boot::Column::PodId.eq(pod)).all(db).await
}

pub async fn of_project(db: &Db, project_id: &str) -> Result<Vec<Boot>, DbErr> {
    boot::Entity::find().filter(boot::Column::ProjectId.eq(project_id)).all(db).await
}

/// The project's servers that their pods have been asked to delete.
pub async fn being_deleted(db: &Db, project_id: &str) -> Result<Vec<Boot>, DbErr> {
    let own = boot::Entity::find().filter(boot::Column::ProjectId.eq(project_id));
    let changing = own.filter(boot::Column::Pending.ne("[]")).all(db).await?;
    Ok(changing.into_iter().filter(|boot| is_pending(boot, Change::Delete)).collect())
}

pub async fn of_reservation(db: &Db, reservation_id: &str) -> Result<Vec<Boot>, DbErr> {
    boot::Entity::find().filter(boot::Column::ReservationId.eq(reservation_id)).all(db).await
}

pub fn missing(id: impl std::fmt::Display) -> Error {
    Error::not_found("InstanceNotFound", format!("Instance {id} could not be found."))
}

pub fn is_pending(boot: &Boot, change: Change) -> bool {
    let now = Timestamp::now().millis();
    boot.pending.iter().any(|pending| pending.change == change && now < pending.until)
}

/// Notes that the pod is being asked for `change`. If nobody [`end`]s it, the job does after `term`.
pub async fn hold(plugin: &Plugin, boot: &Boot, change: Change, term: Duration) -> Result<()> {
    let hold = async |op: Operation| {
        let mut boot = lock_existing(&op, boot).await?;
        add_pending(&op, &mut boot, change, term);
        save(&op, boot).await
    };
    plugin.write(&Caller::system(), hold).await.map(drop)
}

/// Starts anew the `term` of `change`, for those of `boots` that are still waiting for it.
pub async fn renew(plugin: &Plugin, boots: &[&Boot], change: Change, term: Duration) -> Result<()> {
    let renew = async |op: Operation| {
        for boot in boots {
            let Some(mut boot) = lock(&op, boot).await? else { continue };
            if let Some(pending) = boot.pending.0.iter_mut().find(|it| it.change == change) {
                pending.until = (Timestamp::now() + term).millis();
                save(&op, boot).await?;
            }
        }
        Ok(())
    };
    plugin.write(&Caller::system(), renew).await.map(drop)
}

/// Sets aside the quota for a resize to `flavor`.
pub async fn hold_resize(
    plugin: &Plugin,
    boot: &Boot,
    flavor: &Flavor,
    limits: &Amounts,
    term: Duration,
) -> Result<()> {
    let hold = async |op: Operation| {
        let mut boot = lock_existing(&op, boot).await?;
        let (cores, ram) = (boot.cores.max(flavor.size.vcpus), boot.ram.max(flavor.size.ram));
        let more = [(Limited::Cores, cores - boot.cores), (Limited::Ram, ram - boot.ram)];
        quota::check(limits, &quota::usage(op.db(), &boot.project_id).await?, &more)?;
        add_pending(&op, &mut boot, Change::Resize, term);
        save(&op, Boot { cores, ram, ..boot }).await
    };
    plugin.write(&Caller::system(), hold).await.map(drop)
}

/// The pod has answered the request for `change`, so what it shows from now on is true.
pub async fn end(plugin: &Plugin, boot: &Boot, change: Change) -> Result<Written<()>> {
    plugin.write(&Caller::system(), async |op| end_pending(&op, boot, change).await).await
}

/// Has the job look at the server.
pub async fn refresh(plugin: &Plugin, boot: &Boot) -> Result<Written<()>> {
    let refresh = async |op: Operation| {
        op.tx.enqueue(boot.job(), &boot.project_id);
        Ok(())
    };
    plugin.write(&Caller::system(), refresh).await
}

/// The pod has made the server.
pub async fn created(op: &Operation, boot: &Boot, pod: &Pod, server_id: Uuid) -> Result<()> {
    let Some(boot) = lock(op, boot).await? else {
        // Its record has expired, so the survey must adopt it.
        op.tx.enqueue(Job::new(JobKind::Server, pod.id, pod.id), "");
        return Ok(());
    };
    if boot.server_id.is_some() {
        return Ok(());
    }
    ports::attach(op, boot.id, &server_id.to_string(), &zone::of_server(pod, &boot)).await?;
    op.tx.enqueue(boot.job(), &boot.project_id);
    save(op, Boot { server_id: Some(Text(server_id)), pending: Json::default(), ..boot }).await
}

/// Gives the ports and the quota back, because the server is gone or never came to be.
pub async fn release(op: &Operation, boot: &Boot) -> Result<()> {
    // A boot that has got its server since it was read stays.
    let Some(boot) = lock(op, boot).await?.filter(|now| now.server_id == boot.server_id) else {
        return Ok(());
    };
    // A boot that came to nothing leaves nothing behind.
    let grace = if boot.server_id.is_some() { op.settings.copy_grace } else { Duration::ZERO };
    ports::unplug_all(op, boot.id, grace).await?;
    Ok(op.tx.delete(boot).await?)
}

/// Releases a boot whose server was not found, unless its request may still be under way.
pub async fn expire(op: &Operation, boot: &Boot) -> Result<bool> {
    match lock(op, boot).await? {
        Some(now) if now != *boot || is_pending(&now, Change::Create) => Ok(false),
        _ => release(op, boot).await.map(|()| true),
    }
}

/// Records a server that the top did not boot.
pub async fn adopt(op: &Operation, pod: PodId, seen: &Seen) -> Result<()> {
    op.lock_project(&seen.project_id).await?;
    if find(op.db(), seen.id).await?.is_some() {
        return Ok(());
    }
    let blank = blank(pod, &seen.project_id, &seen.user_id, seen.created.into());
    let boot = Boot { server_id: Some(Text(seen.id)), ..seen.applied_to(&blank) };
    // The server may have gone since it was seen.
    op.tx.enqueue(boot.job(), &boot.project_id);
    Ok(op.tx.insert(boot).await?)
}

/// Records what the pod showed after `boot` was read, and gives back the `loose` ports, which the
/// server does not have. Returns the record as it is now.
pub async fn observe(
    op: &Operation,
    boot: &Boot,
    seen: &Seen,
    loose: &[PortId],
) -> Result<Option<Boot>> {
    let current = lock(op, boot).await?;
    if current.as_ref() != Some(boot) {
        op.tx.enqueue(boot.job(), &boot.project_id);
        return Ok(current);
    }
    let mut updated = seen.applied_to(boot);
    let mut kept = Vec::new();
    for port in ports::ports_of(op.db(), boot.id).await? {
        if loose.contains(&port.id) && !is_pending(boot, Change::Attach(port.id)) {
            ports::unplug(op, &port, op.settings.copy_grace).await?;
            continue;
        }
        // If the pod's answer was lost, nobody else has the port's new binding read.
        let is_attaching = boot.pending.iter().any(|it| it.change == Change::Attach(port.id));
        if is_attaching || (&updated.status, &updated.host) != (&boot.status, &boot.host) {
            op.tx.enqueue(port_job(port.id, boot.pod_id), &port.project_id);
        }
        kept.push(port.id);
    }
    if updated.pod_zone != boot.pod_zone {
        let pod = zone::pod(op.db(), boot.pod_id).await?;
        ports::follow_into_zone(op, boot.id, &zone::of_server(&pod, &updated)).await?;
    }
    updated.pending.0.retain(|pending| match pending.change {
        _ if pending.until <= op.tx.now().millis() => false,
        Change::Detach(port) => kept.contains(&port),
        _ => true,
    });
    if updated != *boot {
        save(op, updated).await?;
    }
    Ok(get(op.db(), boot.id).await?)
}

pub(super) fn blank(pod: PodId, project_id: &str, user_id: &str, created_at: Timestamp) -> Boot {
    Boot {
        id: BootId::random(),
        pod_id: pod,
        server_id: None,
        project_id: project_id.into(),
        user_id: user_id.into(),
        reservation_id: None,
        group_id: None,
        name: String::new(),
        status: "BUILD".into(),
        host: String::new(),
        pod_zone: String::new(),
        image_id: String::new(),
        flavor_name: String::new(),
        cores: 0,
        ram: 0,
        pending: Json::default(),
        created_at,
        updated_at: Timestamp::now(),
    }
}

pub(super) fn add_pending(op: &Operation, boot: &mut Boot, change: Change, term: Duration) {
    let until = op.tx.now() + term;
    boot.pending.0.push(Pending { change, until: until.millis() });
    op.tx.schedule(boot.job(), &boot.project_id, until);
}

pub(super) async fn end_pending(op: &Operation, boot: &Boot, change: Change) -> Result<()> {
    let Some(mut boot) = lock(op, boot).await? else { return Ok(()) };
    if let Some(at) = boot.pending.iter().position(|pending| pending.change == change) {
        boot.pending.0.remove(at);
    }
    op.tx.enqueue(boot.job(), &boot.project_id);
    save(op, boot).await
}

async fn lock(op: &Operation, boot: &Boot) -> Result<Option<Boot>> {
    op.lock_project(&boot.project_id).await?;
    Ok(get(op.db(), boot.id).await?)
}

pub(super) async fn lock_existing(op: &Operation, boot: &Boot) -> Result<Boot> {
    let gone = || match boot.server_id {
        Some(id) => missing(id),
        None => Error::expired("boot"),
    };
    lock(op, boot).await?.ok_or_else(gone)
}

/// The time always moves on, so that a job can tell that the row has changed.
pub(super) async fn save(op: &Operation, boot: Boot) -> Result<()> {
    let updated_at = op.tx.now().max(boot.updated_at + Duration::from_millis(1));
    Ok(op.tx.save(Boot { updated_at, ..boot }).await?)
}

/// The job that keeps a port's copy, and mirrors its state.
pub fn port_job(port: PortId, pod: PodId) -> Job {
    Job::new(JobKind::Port, port, pod)
}
