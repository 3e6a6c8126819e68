//! What the ledger says of a project's originals, read before the pod is.
//!
//! A job may change an original while the pod is being listed. Its entry then has another time, and
//! what was listed is left for the next look.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use sea_orm::sea_query::ExprTrait;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::PodCopy;
use trefoil_store::table::copy::{Column, Entity};
use trefoil_store::value::{PodId, ResourceType, Timestamp};
use trefoil_store::{Db, Tx};
use uuid::Uuid;

use super::estate::Part;
use crate::Result;

const PAGE: u64 = 2000;

#[derive(Default)]
pub struct Known {
    /// By the pod's ids, whatever their origin.
    entries: HashMap<Uuid, Entry>,
    hasher: RandomState,
}

struct Entry {
    kind: ResourceType,
    is_original: bool,
    digest: Option<u64>,
    updated_at: Timestamp,
}

impl Known {
    pub async fn read(db: &Db, pod: PodId, project_id: &str) -> Result<Self> {
        let (mut known, mut after) = (Self::default(), 0);
        let own =
            Entity::find().filter(Column::ProjectId.eq(project_id).and(Column::PodId.eq(pod)));
        loop {
            let page = own.clone().cursor_by(Column::Id).after(after).first(PAGE).all(db).await?;
            let Some(last) = page.last() else { return Ok(known) };
            after = last.id;
            page.iter().for_each(|copy| known.note(copy));
        }
    }

    pub(super) fn note(&mut self, copy: &PodCopy) {
        let Some(id) = copy.bottom_id.as_ref().and_then(|id| id.parse().ok()) else { return };
        let entry = Entry {
            kind: copy.resource_type,
            is_original: copy.is_original(),
            digest: copy.baseline.as_ref().map(|text| self.hasher.hash_one(text)),
            updated_at: copy.updated_at,
        };
        self.entries.insert(id, entry);
    }

    pub fn has(&self, id: Uuid) -> bool {
        self.entries.contains_key(&id)
    }

    pub fn is_original(&self, id: Uuid) -> bool {
        self.entries.get(&id).is_some_and(|entry| entry.is_original)
    }

    /// Whether it is new, or an original that has been changed in the pod.
    pub fn has_news_of(&self, part: &impl Part) -> bool {
        self.entries.get(&part.id()).is_none_or(|entry| {
            entry.digest.is_some_and(|digest| digest != self.hasher.hash_one(part.baseline()))
        })
    }

    pub fn originals(&self, kind: ResourceType) -> impl Iterator<Item = Uuid> {
        let own = self.entries.iter().filter(move |(_, it)| it.is_original && it.kind == kind);
        own.map(|(&id, _)| id)
    }

    /// Whether nothing has happened to the entry since it was read.
    pub(super) fn is_current(&self, copy: &PodCopy) -> bool {
        let entry = copy.top_id.parse().ok().and_then(|id: Uuid| self.entries.get(&id));
        copy.is_original() && entry.is_some_and(|entry| entry.updated_at == copy.updated_at)
    }
}

/// False if the entry has changed since `copy` was read. Its time always moves on.
pub async fn set_baseline(tx: &Tx, copy: &mut PodCopy, baseline: Option<String>) -> Result<bool> {
    let updated_at = Ord::max(tx.now(), copy.updated_at + Duration::from_millis(1));
    let update = Entity::update_many()
        .col_expr(Column::Baseline, baseline.clone().into())
        .col_expr(Column::UpdatedAt, updated_at.into())
        .filter(Column::Id.eq(copy.id).and(Column::UpdatedAt.eq(copy.updated_at)));
    (copy.baseline, copy.updated_at) = (baseline, updated_at);
    Ok(update.exec(tx.db()).await?.rows_affected == 1)
}
