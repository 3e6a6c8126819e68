//! The records of volumes, snapshots, backups and groups.
//!
//! The pod is the authority. A record says where a volume lives and holds its quota, from before
//! the pod is asked for it until it is gone there. All changes to it take the project's lock.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::table::volume::{Kind, Record, record};
use trefoil_store::value::{Json, PodId, Presence, Text, Timestamp};
use trefoil_store::{Db, DbErr};
use uuid::Uuid;

use crate::ledger::Key;
use crate::{Error, Operation, Result};

pub async fn get(db: &Db, id: Uuid) -> Result<Option<Record>, DbErr> {
    record::Entity::find_by_id(Text(id)).one(db).await
}

pub async fn find(db: &Db, bottom_id: Uuid) -> Result<Option<Record>, DbErr> {
    record::Entity::find().filter(record::Column::BottomId.eq(Text(bottom_id))).one(db).await
}

/// `None` stands for every pod or project.
pub async fn list(
    db: &Db,
    pod: Option<PodId>,
    project_id: Option<&str>,
) -> Result<Vec<Record>, DbErr> {
    record::Entity::find()
        .apply_if(pod, |query, id| query.filter(record::Column::PodId.eq(id)))
        .apply_if(project_id, |query, id| query.filter(record::Column::ProjectId.eq(id)))
        .all(db)
        .await
}

/// The pods in which the project has any.
pub async fn pods_of(db: &Db, project_id: &str) -> Result<Vec<PodId>, DbErr> {
    let own = record::Entity::find().filter(record::Column::ProjectId.eq(project_id));
    own.select_only().column(record::Column::PodId).distinct().into_tuple().all(db).await
}

/// What the project has asked of the pod, without a known outcome.
pub(super) async fn reserved(db: &Db, pod: PodId, project_id: &str) -> Result<Vec<Record>, DbErr> {
    record::Entity::find()
        .filter(record::Column::ProjectId.eq(project_id))
        .filter(record::Column::PodId.eq(pod))
        .filter(record::Column::BottomId.is_null())
        .all(db)
        .await
}

pub async fn snapshots_of(db: &Db, volume: &Record) -> Result<Vec<Record>, DbErr> {
    let Some(id) = volume.bottom_id else { return Ok(Vec::new()) };
    let snapshots = record::Entity::find().filter(record::Column::Kind.eq(Kind::Snapshot));
    snapshots.filter(record::Column::VolumeId.eq(id)).all(db).await
}

pub fn require_at_rest(volume: &Record) -> Result<()> {
    let Some(id) = volume.move_id.and(volume.bottom_id) else { return Ok(()) };
    Err(Error::conflict("MoveInProgress", format!("Volume {id} is being moved to another zone.")))
}

/// The record's entry in the ledger.
pub fn key(record: &Record) -> Key {
    Key::new(record.kind.in_ledger(), *record.id, record.pod_id)
}

pub fn missing(kind: Kind, id: impl std::fmt::Display) -> Error {
    let name = match kind {
        Kind::Volume => "Volume",
        Kind::Snapshot => "Snapshot",
        Kind::Backup => "Backup",
        Kind::Group => "Group",
    };
    Error::not_found("NotFound", format!("{name} {id} could not be found."))
}

pub fn blank(kind: Kind, pod: PodId, project_id: &str) -> Record {
    Record {
        id: Text(Uuid::new_v4()),
        kind,
        pod_id: pod,
        bottom_id: None,
        project_id: project_id.into(),
        name: None,
        size: 0,
        type_id: None,
        pod_zone: String::new(),
        server_zone: None,
        volume_id: None,
        boot_id: None,
        claims: Json::default(),
        move_id: None,
        created_at: Timestamp::now(),
    }
}

/// Gives the quota back, because the pod does not have the thing. A volume takes its snapshots along.
pub async fn forget(op: &Operation, gone: &Record) -> Result<()> {
    op.lock_project(&gone.project_id).await?;
    for record in snapshots_of(op.db(), gone).await?.into_iter().chain([gone.clone()]) {
        key(&record).forget(&op.tx).await?;
        op.tx.delete(record).await?;
    }
    Ok(())
}

/// Saves a record whose volume or snapshot has turned up as `bottom_id`.
pub(super) async fn save_found(op: &Operation, record: Record, bottom_id: Uuid) -> Result<()> {
    key(&record).record(&op.tx, Presence::Present, Some(&bottom_id.to_string())).await?;
    let (bottom_id, claims) = (Some(Text(bottom_id)), Json::default());
    Ok(op.tx.save(Record { bottom_id, claims, ..record }).await?)
}

/// The record as it is now.
pub(super) async fn lock(op: &Operation, record: &Record) -> Result<Option<Record>> {
    op.lock_project(&record.project_id).await?;
    Ok(get(op.db(), *record.id).await?)
}
