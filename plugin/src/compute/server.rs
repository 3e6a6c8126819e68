//! The record of a server, from the moment its pod has it.
//!
//! The pod is the authority. The record says where the server lives, holds its quota and its ports,
//! and goes only when the server has. All changes to it take the project's lock.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sea_orm::{ColumnTrait, EntityTrait, JoinType, QueryFilter, QuerySelect};
use trefoil_store::job::Job;
use trefoil_store::table::compute::{Change, Flavor, Limited, Pending, Server, server};
use trefoil_store::table::{Pod, pod};
use trefoil_store::value::{
    BootId, JobKind, Json, PodId, PortId, Presence, ResourceType, Text, Timestamp,
};
use trefoil_store::{Db, DbErr, Written};
use uuid::Uuid;

use super::Allowance;
use super::{ports, waiting};
use crate::ledger::Key;
use crate::pod::zone;
use crate::{Caller, Error, Operation, Plugin, Result, ledger};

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
    pub fn applied_to(&self, server: &Server) -> Server {
        // Until a resize is confirmed or reverted, either size may be the one that stays.
        let is_resizing = self.status.contains("RESIZE") || is_pending(server, Change::Resize);
        let held = |old: i64, new: i64| if is_resizing { old.max(new) } else { new };
        let zone = if self.zone.is_empty() { &server.pod_zone } else { &self.zone };
        Server {
            name: self.name.clone(),
            status: self.status.clone(),
            host: self.host.clone(),
            pod_zone: zone.clone(),
            image_id: self.image_id.clone(),
            flavor_name: self.flavor_name.clone(),
            cores: held(server.cores, self.cores),
            ram: held(server.ram, self.ram),
            ..server.clone()
        }
    }
}

pub async fn get(db: &Db, id: BootId) -> Result<Option<Server>, DbErr> {
    server::Entity::find_by_id(id).one(db).await
}

pub async fn find(db: &Db, server_id: Uuid) -> Result<Option<Server>, DbErr> {
    server::Entity::find().filter(server::Column::ServerId.eq(Text(server_id))).one(db).await
}

/// As [`find`], with the server's pod from the same query.
pub async fn locate(db: &Db, server_id: Uuid) -> Result<Option<(Server, Pod)>, DbErr> {
    let home =
        server::Entity::belongs_to(pod::Entity).from(server::Column::PodId).to(pod::Column::Id);
    let query = server::Entity::find().filter(server::Column::ServerId.eq(Text(server_id)));
    let found =
        query.join(JoinType::InnerJoin, home.into()).select_also(pod::Entity).one(db).await?;
    Ok(found.and_then(|(server, pod)| Some((server, pod?))))
}

pub async fn in_pod(db: &Db, pod: PodId) -> Result<Vec<Server>, DbErr> {
    server::Entity::find().filter(server::Column::PodId.eq(pod)).all(db).await
}

pub async fn of_project(db: &Db, project_id: &str) -> Result<Vec<Server>, DbErr> {
    server::Entity::find().filter(server::Column::ProjectId.eq(project_id)).all(db).await
}

/// The pods in which the project has servers.
pub async fn pods_of(db: &Db, project_id: &str) -> Result<Vec<PodId>, DbErr> {
    let own = server::Entity::find().filter(server::Column::ProjectId.eq(project_id));
    own.select_only().column(server::Column::PodId).distinct().into_tuple().all(db).await
}

/// The project's servers that their pods have been asked to delete.
pub async fn being_deleted(db: &Db, project_id: &str) -> Result<Vec<Server>, DbErr> {
    let own = server::Entity::find().filter(server::Column::ProjectId.eq(project_id));
    let changing = own.filter(server::Column::Pending.ne("[]")).all(db).await?;
    Ok(changing.into_iter().filter(|server| is_pending(server, Change::Delete)).collect())
}

pub async fn of_reservation(db: &Db, reservation_id: &str) -> Result<Vec<Server>, DbErr> {
    server::Entity::find().filter(server::Column::ReservationId.eq(reservation_id)).all(db).await
}

/// The server's entry in the ledger.
pub fn key(server: &Server) -> Key {
    Key::new(ResourceType::Server, server.id, server.pod_id)
}

pub fn missing(id: impl std::fmt::Display) -> Error {
    Error::not_found("InstanceNotFound", format!("Instance {id} could not be found."))
}

pub fn being_moved() -> Error {
    let message = "Cannot change the instance while it is being moved to another zone.";
    Error::conflict("MoveInProgress", message)
}

pub fn is_pending(server: &Server, change: Change) -> bool {
    let now = Timestamp::now().millis();
    server.pending.iter().any(|pending| pending.change == change && now < pending.until)
}

/// Notes that the pod is being asked for `change`. If nobody [`end`]s it, the job does after `term`.
pub async fn hold(plugin: &Plugin, server: &Server, change: Change, term: Duration) -> Result<()> {
    let hold = async |op: Operation| {
        let mut server = lock_existing(&op, server).await?;
        add_pending(&op, &mut server, change, term);
        if change == Change::Create && server.server_id.is_none() {
            key(&server).record(&op.tx, Presence::Uncertain, None).await?;
        }
        save(&op, server).await
    };
    plugin.write(&Caller::system(), hold).await.map(drop)
}

/// Starts anew the `term` of `change`, for those of `boots` that are still waiting for it.
pub async fn renew(
    plugin: &Plugin,
    servers: &[&Server],
    change: Change,
    term: Duration,
) -> Result<()> {
    let renew = async |op: Operation| {
        for server in servers {
            let Some(mut server) = lock(&op, server).await? else { continue };
            if let Some(pending) = server.pending.0.iter_mut().find(|it| it.change == change) {
                pending.until = (Timestamp::now() + term).millis();
                save(&op, server).await?;
            }
        }
        Ok(())
    };
    plugin.write(&Caller::system(), renew).await.map(drop)
}

/// Sets aside the quota for a resize to `flavor`.
pub async fn hold_resize(
    plugin: &Plugin,
    server: &Server,
    flavor: &Flavor,
    limits: &Allowance,
    term: Duration,
) -> Result<()> {
    let hold = async |op: Operation| {
        let mut server = lock_existing(&op, server).await?;
        let (cores, ram) = (server.cores.max(flavor.size.vcpus), server.ram.max(flavor.size.ram));
        let more = [(Limited::Cores, cores - server.cores), (Limited::Ram, ram - server.ram)];
        limits.room(op.db()).await?.check(&more)?;
        add_pending(&op, &mut server, Change::Resize, term);
        save(&op, Server { cores, ram, ..server }).await
    };
    plugin.write(&Caller::system(), hold).await.map(drop)
}

/// The pod has answered the request for `change`, so what it shows from now on is true.
pub async fn end(plugin: &Plugin, server: &Server, change: Change) -> Result<Written<()>> {
    plugin.write(&Caller::system(), async |op| end_pending(&op, server, change).await).await
}

/// Has the job look at the server.
pub async fn refresh(plugin: &Plugin, server: &Server) -> Result<Written<()>> {
    let refresh = async |op: Operation| {
        op.tx.enqueue(server.job(), &server.project_id);
        Ok(())
    };
    plugin.write(&Caller::system(), refresh).await
}

/// The pod has made the server.
pub async fn created(op: &Operation, server: &Server, pod: &Pod, server_id: Uuid) -> Result<()> {
    let Some(server) = lock(op, server).await? else {
        // Its record has expired, so the survey must adopt it.
        op.tx.enqueue(Job::new(JobKind::Server, pod.id, pod.id), "");
        return Ok(());
    };
    if server.server_id.is_some() {
        return Ok(());
    }
    if pod.is_foreign() {
        waiting::end(op, &server, server_id).await?;
    }
    key(&server).record(&op.tx, Presence::Present, Some(&server_id.to_string())).await?;
    ports::attach(op, server.id, &server_id.to_string(), &zone::of_server(pod, &server)).await?;
    op.tx.enqueue(server.job(), &server.project_id);
    save(op, Server { server_id: Some(Text(server_id)), pending: Json::default(), ..server }).await
}

/// Gives the ports and the quota back, because the server is gone or never came to be.
pub async fn release(op: &Operation, server: &Server) -> Result<()> {
    // A boot that has got its server since it was read stays, as does one that has begun to move.
    let is_same = |now: &Server| (now.server_id, now.move_id) == (server.server_id, server.move_id);
    let Some(server) = lock(op, server).await?.filter(is_same) else { return Ok(()) };
    // A boot that came to nothing leaves nothing behind.
    let grace = if server.server_id.is_some() { op.settings.copy_grace } else { Duration::ZERO };
    ports::unplug_all(op, server.id, grace).await?;
    key(&server).forget(&op.tx).await?;
    Ok(op.tx.delete(server).await?)
}

/// Releases a boot whose server was not found, unless its request may still be under way.
pub async fn expire(op: &Operation, server: &Server) -> Result<bool> {
    match lock(op, server).await? {
        Some(now) if now != *server || is_pending(&now, Change::Create) => Ok(false),
        _ => release(op, server).await.map(|()| true),
    }
}

/// Records a server that the top did not boot.
pub async fn adopt(op: &Operation, pod: PodId, seen: &Seen) -> Result<()> {
    op.lock_project(&seen.project_id).await?;
    if find(op.db(), seen.id).await?.is_some() {
        return Ok(());
    }
    let blank = blank(pod, &seen.project_id, &seen.user_id, seen.created.into());
    let server = Server { server_id: Some(Text(seen.id)), ..seen.applied_to(&blank) };
    // The server may have gone since it was seen.
    op.tx.enqueue(server.job(), &server.project_id);
    ledger::adopt(&op.tx, key(&server), &server.project_id, seen.id).await?;
    Ok(op.tx.insert(server).await?)
}

/// Records what the pod showed after `boot` was read, and gives back the `loose` ports, which the
/// server does not have. Returns the record as it is now.
pub async fn observe(
    op: &Operation,
    server: &Server,
    seen: &Seen,
    loose: &[PortId],
) -> Result<Option<Server>> {
    let current = lock(op, server).await?;
    if current.as_ref() != Some(server) {
        op.tx.enqueue(server.job(), &server.project_id);
        return Ok(current);
    }
    let mut updated = seen.applied_to(server);
    let mut kept = Vec::new();
    for port in ports::ports_of(op.db(), server.id).await? {
        if loose.contains(&port.id) && !is_pending(server, Change::Attach(port.id)) {
            ports::unplug(op, &port, op.settings.copy_grace).await?;
            continue;
        }
        // If the pod's answer was lost, nobody else has the port's new binding read.
        let is_attaching = server.pending.iter().any(|it| it.change == Change::Attach(port.id));
        if is_attaching || (&updated.status, &updated.host) != (&server.status, &server.host) {
            op.tx.enqueue(port_job(port.id, server.pod_id), &port.project_id);
        }
        kept.push(port.id);
    }
    if updated.pod_zone != server.pod_zone {
        let pod = zone::pod(op.db(), server.pod_id).await?;
        ports::follow_into_zone(op, server.id, &zone::of_server(&pod, &updated)).await?;
    }
    updated.pending.0.retain(|pending| match pending.change {
        _ if pending.until <= op.tx.now().millis() => false,
        Change::Detach(port) => kept.contains(&port),
        _ => true,
    });
    if updated != *server {
        save(op, updated).await?;
    }
    Ok(get(op.db(), server.id).await?)
}

pub(super) fn blank(pod: PodId, project_id: &str, user_id: &str, created_at: Timestamp) -> Server {
    Server {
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
        move_id: None,
        created_at,
        updated_at: Timestamp::now(),
    }
}

pub(super) fn add_pending(op: &Operation, server: &mut Server, change: Change, term: Duration) {
    let until = op.tx.now() + term;
    server.pending.0.push(Pending { change, until: until.millis() });
    op.tx.schedule(server.job(), &server.project_id, until);
}

pub(super) async fn end_pending(op: &Operation, server: &Server, change: Change) -> Result<()> {
    let Some(mut server) = lock(op, server).await? else { return Ok(()) };
    if let Some(at) = server.pending.iter().position(|pending| pending.change == change) {
        server.pending.0.remove(at);
    }
    op.tx.enqueue(server.job(), &server.project_id);
    save(op, server).await
}

async fn lock(op: &Operation, server: &Server) -> Result<Option<Server>> {
    op.lock_project(&server.project_id).await?;
    Ok(get(op.db(), server.id).await?)
}

pub(super) async fn lock_existing(op: &Operation, server: &Server) -> Result<Server> {
    let gone = || match server.server_id {
        Some(id) => missing(id),
        None => Error::expired("boot"),
    };
    match lock(op, server).await?.ok_or_else(gone)? {
        now if now.move_id.is_some() || now.pod_id != server.pod_id => Err(being_moved()),
        now => Ok(now),
    }
}

/// The time always moves on, so that a job can tell that the row has changed.
pub(crate) async fn save(op: &Operation, server: Server) -> Result<()> {
    let updated_at = op.tx.now().max(server.updated_at + Duration::from_millis(1));
    Ok(op.tx.save(Server { updated_at, ..server }).await?)
}

/// The job that keeps a port's copy, and mirrors its state.
pub fn port_job(port: PortId, pod: PodId) -> Job {
    Job::new(JobKind::Port, port, pod)
}
