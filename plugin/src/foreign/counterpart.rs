//! Finding and recording what stands for projects, users and images.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, Select};
use trefoil_store::table::Counterpart;
use trefoil_store::table::counterpart::{Column, Entity};
use trefoil_store::value::{CounterpartKind as Kind, CounterpartState as State, PodId, Text};
use trefoil_store::{Db, DbErr, Store, Tx};
use uuid::Uuid;

use super::collection;
use crate::query;

/// Names the counterpart that is in use.
#[derive(Clone)]
pub struct Key {
    pod: PodId,
    kind: Kind,
    top_id: String,
    slot: String,
    parent_id: Option<Uuid>,
}

impl Key {
    pub fn project(pod: PodId, id: &str) -> Self {
        Self { pod, kind: Kind::Project, top_id: id.into(), slot: id.into(), parent_id: None }
    }

    pub fn image(pod: PodId, id: Uuid) -> Self {
        Self { kind: Kind::Image, ..Self::project(pod, &id.to_string()) }
    }

    /// `project` is the record of a counterpart.
    pub fn user(pod: PodId, project: Uuid, id: &str, role: &str) -> Self {
        let slot = format!("{project} {role} {id}");
        Self { pod, kind: Kind::User, top_id: id.into(), slot, parent_id: Some(project) }
    }

    pub async fn find(&self, db: &Db) -> Result<Option<Counterpart>, DbErr> {
        of_kind(self.pod, self.kind).filter(Column::Slot.eq(&self.slot)).one(db).await
    }

    /// Finds or records it, and keeps it from being collected for a while.
    pub async fn want(&self, store: &Store) -> Result<Counterpart, DbErr> {
        if let Some(known) = self.find(store.read()).await?.filter(|it| it.state != State::Idle) {
            return Ok(known);
        }
        let want = async |tx: Tx| {
            lock(&tx, self.pod).await?;
            match self.find(tx.db()).await? {
                Some(idle) if idle.state == State::Idle => enter(&tx, idle, State::Present).await,
                Some(known) => Ok(known),
                None => insert(&tx, self.blank(&tx)).await,
            }
        };
        Ok(store.write(want).await?.value)
    }

    pub fn blank(&self, tx: &Tx) -> Counterpart {
        Counterpart {
            id: Text(Uuid::new_v4()),
            pod_id: self.pod,
            kind: self.kind,
            top_id: self.top_id.clone(),
            slot: Some(self.slot.clone()),
            foreign_id: None,
            parent_id: self.parent_id.map(Text),
            state: State::Wanted,
            is_mapped: false,
            rotation: None,
            error: None,
            updated_at: tx.now(),
        }
    }
}

pub async fn get(db: &Db, id: Uuid) -> Result<Option<Counterpart>, DbErr> {
    Entity::find_by_id(Text(id)).one(db).await
}

/// Deleted ones too.
pub async fn by_foreign_ids(
    db: &Db,
    pod: PodId,
    ids: &[String],
) -> Result<Vec<Counterpart>, DbErr> {
    let (own, mut found) = (Entity::find().filter(Column::PodId.eq(pod)), Vec::new());
    for batch in ids.chunks(query::BATCH) {
        found.extend(own.clone().filter(Column::ForeignId.is_in(batch)).all(db).await?);
    }
    Ok(found)
}

/// The pod's projects or images that have not gone.
pub async fn in_pod(db: &Db, pod: PodId, kind: Kind) -> Result<Vec<Counterpart>, DbErr> {
    of_kind(pod, kind).filter(Column::State.ne(State::Gone)).all(db).await
}

pub async fn stand_ins_in(db: &Db, project: &Counterpart) -> Result<Vec<Counterpart>, DbErr> {
    of_kind(project.pod_id, Kind::User).filter(Column::ParentId.eq(project.id)).all(db).await
}

/// The pod's ids for a user, in all projects.
pub async fn stand_ins_of(db: &Db, pod: PodId, user_id: &str) -> Result<Vec<String>, DbErr> {
    let own = of_kind(pod, Kind::User).filter(Column::TopId.eq(user_id));
    let rows = own.filter(Column::State.eq(State::Present)).all(db).await?;
    Ok(rows.into_iter().filter_map(|row| row.foreign_id).collect())
}

pub async fn insert(tx: &Tx, row: Counterpart) -> Result<Counterpart, DbErr> {
    tx.schedule(collection::job(row.pod_id), "", tx.now());
    tx.insert(row.clone()).await.map(|()| row)
}

/// Changes the row as it is now. Returns it, unless it has gone.
pub async fn change(
    tx: &Tx,
    row: &Counterpart,
    edit: impl FnOnce(&mut Counterpart),
) -> Result<Option<Counterpart>, DbErr> {
    lock(tx, row.pod_id).await?;
    let Some(mut row) = get(tx.db(), *row.id).await? else { return Ok(None) };
    let before = row.state;
    edit(&mut row);
    let state = std::mem::replace(&mut row.state, before);
    enter(tx, row, state).await.map(Some)
}

/// Moves it on from the state that it was read in. Returns whether it still had that.
pub async fn advance(tx: &Tx, row: &Counterpart, state: State) -> Result<bool, DbErr> {
    let is_same = |now: &Counterpart| (now.state, now.updated_at) == (row.state, row.updated_at);
    let edit = |now: &mut Counterpart| now.state = if is_same(now) { state } else { now.state };
    Ok(change(tx, row, edit).await?.is_some_and(|now| now.state == state))
}

pub(crate) async fn lock(tx: &Tx, pod: PodId) -> Result<(), DbErr> {
    tx.lock(format!("counterparts {pod}")).await
}

async fn enter(tx: &Tx, mut row: Counterpart, state: State) -> Result<Counterpart, DbErr> {
    if state != row.state {
        (row.state, row.updated_at) = (state, tx.now());
    }
    if state >= State::Leaving {
        row.slot = None;
    }
    tx.save(row.clone()).await.map(|()| row)
}

fn of_kind(pod: PodId, kind: Kind) -> Select<Entity> {
    Entity::find().filter(Column::PodId.eq(pod)).filter(Column::Kind.eq(kind))
}
