//! Which items of a large set have changed lately, so that a job need not read all of it again.
//!
//! A *subject* is such a set, like a network's ports. Its entries are written under its lock, so
//! they commit in the order of their positions. A reader takes the position first and the items
//! second, and so may see a change twice but misses none.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::time::Duration;

use sea_orm::sea_query::{Expr, ExprTrait, Func, InsertStatement, Query};
use sea_orm::{
    ColumnTrait, DbErr, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select,
};
use uuid::Uuid;

pub use crate::table::journal::Items;
use crate::table::journal::{Column, Entity};
use crate::value::{Json, Text};
use crate::{Db, Tx};

/// How long a reader may keep a position. Entries stay three times as long, since clocks differ.
pub const MEMORY: Duration = Duration::from_secs(600);
/// With more changes than this, reading the whole set is no slower.
const MOST_ITEMS: usize = 500;

/// Zero is before all entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position(i64);

impl Items {
    pub fn one(item: impl ToString) -> Self {
        Self::Only([item.to_string()].into())
    }

    pub(crate) fn add(&mut self, more: Self) {
        match (&mut *self, more) {
            (Self::Only(own), Self::Only(more)) if own.len() + more.len() <= MOST_ITEMS => {
                own.extend(more);
            }
            _ => *self = Self::All,
        }
    }
}

/// Positions follow the clock, so they keep rising after a subject's entries have been pruned.
pub(crate) fn append(tx: &Tx, subject: Uuid, items: Items) -> Result<InsertStatement, DbErr> {
    let last = Func::coalesce([Column::Position.max(), Expr::val(0i64)]);
    let next = Func::greatest([Expr::from(last).add(1i64), Expr::val(tx.now().millis())]);
    let entry = [Expr::val(Text(subject)), next.into(), Expr::val(Json(items))];
    let entry = of(subject).select_only().exprs(entry).into_query();
    let mut insert = Query::insert();
    insert.into_table(Entity).columns([Column::SubjectId, Column::Position, Column::Items]);
    insert.select_from(entry).map_err(|error| DbErr::Custom(error.to_string()))?;
    Ok(insert)
}

pub async fn position(db: &Db, subject: impl Into<Uuid>) -> Result<Position, DbErr> {
    let last = of(subject.into()).order_by_desc(Column::Position).one(db).await?;
    Ok(last.map_or_else(Position::default, |entry| Position(entry.position)))
}

/// The items that have changed after `position`, and the position that they lead to. `None` if
/// the whole set must be read again.
pub async fn since<T: FromStr>(
    db: &Db,
    subject: impl Into<Uuid>,
    Position(mut position): Position,
) -> Result<Option<(Position, Vec<T>)>, DbErr> {
    let later = of(subject.into()).filter(Column::Position.gt(position));
    let later = later.order_by_asc(Column::Position).limit(MOST_ITEMS as u64).all(db).await?;
    let mut changed = match later.len() {
        MOST_ITEMS => Items::All,
        _ => Items::Only(BTreeSet::new()),
    };
    for entry in later {
        position = entry.position;
        changed.add(entry.items.0);
    }
    let Items::Only(items) = changed else { return Ok(None) };
    let items: Option<_> = items.iter().map(|item| item.parse().ok()).collect();
    Ok(items.map(|items| (Position(position), items)))
}

pub async fn prune(tx: &Tx) -> Result<(), DbErr> {
    let old = Column::Position.lt((tx.now() - MEMORY * 3).millis());
    Entity::delete_many().filter(old).exec(tx.db()).await.map(drop)
}

fn of(subject: Uuid) -> Select<Entity> {
    Entity::find().filter(Column::SubjectId.eq(Text(subject)))
}
