//! Moves of servers and volumes between pods: their rows, and what they do to the records.
//!
//! From its start until it is confirmed or reverted, a move holds the records of all that it
//! carries. They then take no other change, and their own jobs leave them alone. What the move
//! has in the other pod has no record, so it takes no quota, and users do not see it.

pub mod choice;
pub mod progress;
pub mod roles;
pub mod switch;

use std::collections::HashSet;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select};
use trefoil_store::table::moves::{Column, Entity};
use trefoil_store::table::{self, Alias, Move};
use trefoil_store::value::{MoveId, PodId, Text};
use trefoil_store::{Db, DbErr};
use uuid::Uuid;

use crate::alias;

pub async fn get(db: &Db, id: MoveId) -> Result<Option<Move>, DbErr> {
    Entity::find_by_id(id).one(db).await
}

/// The move that a record names, if any.
pub async fn holding(db: &Db, id: Option<MoveId>) -> Result<Option<Move>, DbErr> {
    let Some(id) = id else { return Ok(None) };
    Ok(get(db, id).await?.filter(Move::holds_records))
}

/// All that a server or volume has had, oldest first.
pub async fn of_resource(db: &Db, top_id: Uuid) -> Result<Vec<Move>, DbErr> {
    let own = Entity::find().filter(Column::TopId.eq(Text(top_id)));
    own.order_by_asc(Column::CreatedAt).all(db).await
}

/// Those of the servers and lone volumes that have moved. `None` stands for all projects.
pub async fn aliases(db: &Db, project_id: Option<&str>) -> Result<Vec<Alias>, DbErr> {
    let own = Entity::find().apply_if(project_id, |all, id| all.filter(Column::ProjectId.eq(id)));
    let moved = own.select_only().column(Column::TopId).into_query();
    table::alias::Entity::find()
        .filter(db.is_among(table::alias::Column::TopId, moved))
        .all(db)
        .await
}

/// Each id that a pod has had for what is now `id`.
pub async fn all_ids(db: &Db, id: Uuid) -> Result<Vec<Uuid>, DbErr> {
    let Some(Alias { top_id, .. }) = alias::get(db, id).await? else { return Ok(vec![id]) };
    let all = table::alias::Entity::find().filter(table::alias::Column::TopId.eq(top_id));
    Ok(all.all(db).await?.iter().map(|alias| *alias.id).collect())
}

fn unended() -> Select<Entity> {
    Entity::find().filter(Column::EndedAt.is_null())
}

/// Those that have not ended, and that lead into or out of the pod.
pub(crate) fn touching(pod: PodId) -> Select<Entity> {
    let either = sea_orm::sea_query::any![Column::SourcePodId.eq(pod), Column::TargetPodId.eq(pod)];
    unended().filter(either)
}

/// The moves that have not ended, for whoever reads what the pods have.
#[derive(Default)]
pub struct UnderWay {
    moves: Vec<Move>,
    /// The ids and the marks of all that they have in the pod where the records are not.
    concealed: HashSet<Uuid>,
}

impl UnderWay {
    /// `None` stands for all projects.
    pub async fn read(db: &Db, project_id: Option<&str>) -> Result<Self, DbErr> {
        let moves = unended().apply_if(project_id, |all, id| all.filter(Column::ProjectId.eq(id)));
        let (moves, mut concealed) = (moves.all(db).await?, HashSet::new());
        for row in &moves {
            for item in &row.cargo.items {
                concealed.extend(match row.is_in_target {
                    true => [Some(item.source_id), None].into_iter().flatten(),
                    false => [item.copy.id, item.copy.mark].into_iter().flatten(),
                });
            }
        }
        Ok(Self { moves, concealed })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Move> {
        self.moves.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.moves.is_empty()
    }

    pub fn touch(&self, pod: PodId) -> bool {
        self.moves.iter().any(|row| row.source_pod_id == pod || row.target_pod_id == pod)
    }

    /// `mark` is what the marker of the server or volume names.
    pub fn conceals(&self, id: Uuid, mark: Option<Uuid>) -> bool {
        self.concealed.contains(&id) || mark.is_some_and(|mark| self.concealed.contains(&mark))
    }

    /// The move that holds what a pod calls `id`.
    pub fn holding(&self, id: Uuid) -> Option<&Move> {
        let has = |row: &&Move| {
            row.cargo.items.iter().any(|item| item.source_id == id || item.copy.id == Some(id))
        };
        self.moves.iter().filter(|row| row.holds_records()).find(has)
    }

    /// Where the records were at this reading. They may have switched by the next.
    pub fn pods(&self) -> impl Iterator<Item = PodId> {
        let holding = self.moves.iter().filter(|row| row.holds_records());
        holding.map(|row| if row.is_in_target { row.target_pod_id } else { row.source_pod_id })
    }
}

/// Whether what a pod has without a record is a move's, and so must get none.
pub async fn is_spare(
    db: &Db,
    project_id: &str,
    id: Uuid,
    mark: Option<Uuid>,
) -> Result<bool, DbErr> {
    Ok(alias::current_id(db, id).await? != id
        || UnderWay::read(db, Some(project_id)).await?.conceals(id, mark))
}
