//! The records of volumes and snapshots, as requests change them.
//!
//! The pod is the authority. A record says where a volume lives and holds its quota, from before
//! the pod is asked for it until it is gone there. All changes to it take the project's lock.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait};
use trefoil_store::job::Job;
use trefoil_store::table::volume::{Claim, Kind, Record, record};
use trefoil_store::value::{JobKind, Json, PodId, Text, Timestamp};
use trefoil_store::{Db, DbErr};
use uuid::Uuid;

use super::quota::{self, Amounts};
use crate::{Error, Operation, Result};

/// What a request that takes quota is checked against.
#[derive(Clone, Debug)]
pub struct Terms {
    /// The limits of a project that has none of its own.
    pub quotas: Amounts,
    /// How long quota is held for a request whose outcome is unknown.
    pub hold: Duration,
}

/// The job that compares all of a pod's volumes and snapshots with the records.
pub fn survey_job(pod: PodId) -> Job {
    Job::new(JobKind::Volume, pod, pod)
}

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

pub fn missing(kind: Kind, id: impl std::fmt::Display) -> Error {
    let name = match kind {
        Kind::Volume => "Volume",
        Kind::Snapshot => "Snapshot",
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
        created_at: Timestamp::now(),
    }
}

/// Takes the quota for what a pod is about to be asked for. Unless that is then found there, the
/// record's job gives it back.
pub async fn reserve(op: &Operation, terms: &Terms, mut new: Record) -> Result<Record> {
    op.lock_project(&new.project_id).await?;
    let claim = claim_for(op, terms, &new, new.size, new.type_id.as_deref().copied());
    new.claims.0.push(claim);
    quota::admit(op.db(), &terms.quotas, None, &new).await?;
    if new.boot_id.is_some() {
        // Nobody is going to report the volume that Nova makes.
        op.tx.schedule(new.job(), &new.project_id, op.tx.now());
    }
    op.tx.insert(new.clone()).await?;
    Ok(new)
}

/// Starts anew the time for which quota is `reserved`, unless the pod has been seen to act.
pub async fn renew(op: &Operation, terms: &Terms, reserved: &Record) -> Result<()> {
    let Some(mut record) = lock(op, reserved).await?.filter(|it| it.bottom_id.is_none()) else {
        return Ok(());
    };
    let until = (Timestamp::now() + terms.hold).millis();
    record.claims.0.iter_mut().for_each(|claim| claim.until = until);
    Ok(op.tx.save(record).await?)
}

/// The pod has made what was `reserved`. A survey may have been quicker to say so.
pub async fn created(op: &Operation, reserved: &Record, bottom_id: Uuid) -> Result<()> {
    let is_known = |record: &Record| record.bottom_id.is_some();
    match lock(op, reserved).await? {
        Some(record) if is_known(&record) => Ok(()),
        Some(record) if find(op.db(), bottom_id).await?.is_some() => forget(op, &record).await,
        Some(record) => {
            let bottom_id = Some(Text(bottom_id));
            Ok(op.tx.save(Record { bottom_id, claims: Json::default(), ..record }).await?)
        }
        None => {
            op.tx.enqueue(survey_job(reserved.pod_id), "");
            Ok(())
        }
    }
}

/// Takes the quota for a volume to grow to `size`, or to get another type.
pub async fn claim(
    op: &Operation,
    terms: &Terms,
    volume: &Record,
    size: Option<i64>,
    type_id: Option<Uuid>,
) -> Result<Claim> {
    let gone = || missing(volume.kind, volume.bottom_id.unwrap_or(volume.id));
    let old = lock(op, volume).await?.ok_or_else(gone)?;
    let claim = claim_for(op, terms, &old, size.unwrap_or(old.size), type_id);
    let mut new = old.clone();
    new.claims.0.push(claim);
    quota::admit(op.db(), &terms.quotas, Some(&old), &new).await?;
    op.tx.save(new).await?;
    Ok(claim)
}

/// The pod has answered the request behind `claim`, so what it shows from now on is true.
pub async fn end_claim(op: &Operation, volume: &Record, claim: Claim) -> Result<()> {
    let Some(mut volume) = lock(op, volume).await? else { return Ok(()) };
    if let Some(own) = volume.claims.0.iter_mut().find(|own| **own == claim) {
        own.until = 0;
    }
    op.tx.enqueue(volume.job(), &volume.project_id);
    Ok(op.tx.save(volume).await?)
}

/// Gives the quota back, because the pod does not have the thing. A volume takes its snapshots along.
pub async fn forget(op: &Operation, gone: &Record) -> Result<()> {
    op.lock_project(&gone.project_id).await?;
    if let Some(id) = gone.bottom_id {
        record::Entity::delete_many().filter(record::Column::VolumeId.eq(id)).exec(op.db()).await?;
    }
    Ok(op.tx.delete(gone.clone()).await?)
}

/// The record as it is now.
pub(super) async fn lock(op: &Operation, record: &Record) -> Result<Option<Record>> {
    op.lock_project(&record.project_id).await?;
    Ok(get(op.db(), *record.id).await?)
}

fn claim_for(
    op: &Operation,
    terms: &Terms,
    record: &Record,
    size: i64,
    type_id: Option<Uuid>,
) -> Claim {
    let until = op.tx.now() + terms.hold;
    op.tx.schedule(record.job(), &record.project_id, until);
    Claim { size, type_id, until: until.millis() }
}
