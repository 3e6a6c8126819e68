//! Bringing the records in line with what a pod shows.
//!
//! Looks at a pod overlap with each other and with requests. So a record is read before the look,
//! and is changed only if it is still the same afterwards.

use trefoil_store::table::volume::{Claim, Kind, Record};
use trefoil_store::value::{Json, PodId, Text, Timestamp};
use trefoil_store::{Db, DbErr};
use uuid::Uuid;

use super::{record, transfer};
use crate::compute::server;
use crate::{Operation, Result, ledger};

/// A volume, snapshot, backup or group as its pod shows it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub kind: Kind,
    pub id: Uuid,
    pub project_id: String,
    pub name: Option<String>,
    pub size: i64,
    pub type_id: Option<Uuid>,
    /// The pod's name for it. Empty for a snapshot.
    pub zone: String,
    pub volume_id: Option<Uuid>,
    /// The record that its marker names.
    pub marked: Option<Uuid>,
    /// The backup that a volume was last restored from.
    pub restored_from: Option<Uuid>,
    /// The volume or snapshot that it was made from, or the type of a group.
    pub made_from: Option<Uuid>,
    /// The pod is changing its size or type, or deleting it.
    pub is_changing: bool,
    pub created_at: Timestamp,
    /// When the pod was asked.
    pub at: Timestamp,
}

impl Seen {
    /// `record`, brought up to date.
    pub fn applied_to(&self, record: &Record) -> Record {
        let mut claims = record.claims.0.clone();
        claims.retain(|claim| self.is_changing || self.at.millis() < claim.until);
        Record {
            bottom_id: Some(Text(self.id)),
            project_id: self.project_id.clone(),
            name: self.name.clone(),
            size: self.size,
            type_id: self.type_id.map(Text),
            volume_id: self.volume_id.map(Text),
            pod_zone: self.zone.clone(),
            boot_id: None,
            claims: Json(claims),
            created_at: self.created_at,
            ..record.clone()
        }
    }

    /// Nova marks nothing, so any unmarked volume of the right size may stand for a boot's.
    fn fulfils(&self, reserved: &Record) -> bool {
        let is_for_a_boot = reserved.boot_id.is_some() && reserved.size == self.size;
        let is_named = self.marked.map_or(is_for_a_boot, |id| id == *reserved.id);
        reserved.kind == self.kind && (is_named || self.has_source_of(reserved))
    }

    /// A restore replaces a volume's metadata, and so its marker, with the backup's. A group and
    /// the copies of its members never have one.
    fn has_source_of(&self, reserved: &Record) -> bool {
        let own = [self.restored_from, self.made_from.filter(|_| self.marked.is_none())];
        let is_own = |claim: &Claim| claim.source.is_some() && own.contains(&claim.source);
        reserved.size == self.size && reserved.claims.iter().any(is_own)
    }
}

/// Replaces `record` with what was `seen` after it had been read, or drops it if nothing was.
pub async fn update(op: &Operation, record: &Record, seen: Option<&Seen>) -> Result<()> {
    if record.move_id.is_some() {
        return Ok(());
    }
    if record::lock(op, record).await?.as_ref() != Some(record) {
        op.tx.enqueue(record.job(), &record.project_id);
        return Ok(());
    }
    match seen {
        Some(seen) if seen.project_id != record.project_id => {
            transfer::hand_over(op, seen.applied_to(record)).await
        }
        Some(seen) => Ok(op.tx.save(seen.applied_to(record)).await?),
        None => record::forget(op, record).await,
    }
}

/// Records what had no record under its id. It may be something that quota was reserved for.
pub async fn adopt(op: &Operation, pod: PodId, seen: &Seen) -> Result<()> {
    op.lock_project(&seen.project_id).await?;
    if record::find(op.db(), seen.id).await?.is_some() {
        return Ok(());
    }
    let reservations = record::reserved(op.db(), pod, &seen.project_id).await?;
    match reservations.into_iter().find(|reserved| seen.fulfils(reserved)) {
        Some(reserved) => record::save_found(op, seen.applied_to(&reserved), seen.id).await,
        None => {
            let new = seen.applied_to(&record::blank(seen.kind, pod, &seen.project_id));
            ledger::adopt(&op.tx, record::key(&new), &new.project_id, seen.id).await?;
            Ok(op.tx.insert(new).await?)
        }
    }
}

/// Whether the pod may yet make what was `reserved`. Only a look that starts after that proves
/// that it has not.
pub async fn is_awaited(db: &Db, reserved: &Record) -> Result<bool, DbErr> {
    Ok(match reserved.boot_id {
        Some(id) => server::get(db, id).await?.is_some_and(|server| server.status == "BUILD"),
        None => reserved.claims.iter().any(|claim| Timestamp::now().millis() < claim.until),
    })
}
