//! What all of Neutron's resources have in common: lookup, ownership, revisions, and creating,
//! showing, changing and deleting them.

use std::fmt::Display;
use std::str::FromStr;

use sea_orm::{
    ColumnTrait, Condition, EntityTrait, IntoActiveModel, ModelTrait, QueryFilter, Select,
};
use trefoil_store::table::tag::{self, Entity};
use trefoil_store::table::{
    AddressGroupRow, AddressScopeRow, FloatingIpRow, GroupRow, NetworkRow, Policy, PortRow,
    QosPolicyRow, RouterRow, Rule, Segment, SubnetPoolRow, SubnetRow, TrunkRow,
};
use trefoil_store::value::{Text, Timestamp};
use trefoil_store::{Db, Tx, Written};
use uuid::Uuid;

use crate::{Caller, Error, Operation, Plugin, Reason, Result, Sight, query};

pub type Row<R> = <<R as Resource>::Entity as EntityTrait>::Model;

/// A resource as callers see it: its row, with what belongs to it from other tables.
pub trait Resource: Sized + Send + Sync + 'static {
    type Id: Copy + Display + FromStr + Into<Uuid> + Send + Sync;
    type Entity: EntityTrait<Model: Record>;

    /// As at the start of a sentence.
    const NAME: &'static str;
    /// The code of the error for an unknown id.
    const NOT_FOUND: &'static str;
    /// The columns that lists are filtered and sorted by, beside those that all resources have.
    const COLUMNS: &'static [&'static str];
    const HAS_TAGS: bool = true;

    /// The rows that a project can see.
    fn visible_to(db: &Db, caller: &Caller) -> Condition;

    /// A filter that is not a column. `None` if there is none of that name.
    fn filter(_caller: &Caller, _name: &str, _values: &[String]) -> Result<Option<Condition>> {
        Ok(None)
    }

    /// Completes rows, in their order.
    fn load(
        db: &Db,
        caller: &Caller,
        rows: Vec<Row<Self>>,
    ) -> impl Future<Output = Result<Vec<Self>>> + Send;

    /// The completed rows of `query`.
    fn fetch(
        db: &Db,
        caller: &Caller,
        query: Select<Self::Entity>,
    ) -> impl Future<Output = Result<Vec<Self>>> + Send {
        async { Self::load(db, caller, query.all(db).await?).await }
    }

    /// What to lock before changing `row`.
    fn guard(row: &Row<Self>) -> Uuid {
        row.uuid()
    }

    fn missing(id: impl Display) -> Error {
        Error::missing(Self::NOT_FOUND, &id, format!("{} {id} could not be found.", Self::NAME))
    }
}

/// A resource that callers create and delete.
pub trait Managed: Resource {
    type New: Send + Sync;

    fn insert(op: &Operation, new: &Self::New) -> impl Future<Output = Result<Row<Self>>> + Send;

    /// Completes the rows that have just been inserted for `new`.
    fn load_new(
        op: &Operation,
        _new: &[Self::New],
        rows: Vec<Row<Self>>,
    ) -> impl Future<Output = Result<Vec<Self>>> + Send {
        Self::load(op.db(), &op.caller, rows)
    }

    /// `row` has been read under its guard.
    fn remove(op: &Operation, row: Row<Self>) -> impl Future<Output = Result<()>> + Send;

    /// Deletes it at a caller's request, as opposed to with what it is a part of.
    fn delete(op: &Operation, row: Row<Self>) -> impl Future<Output = Result<()>> + Send {
        op.remove::<Self>(row)
    }

    fn check_removal(op: &Operation, row: &Row<Self>) -> impl Future<Output = Result<()>> + Send {
        async { op.require_owner_of(row, "delete it") }
    }
}

/// A resource that callers update.
pub trait Editable: Resource {
    type Change: Send + Sync;

    /// Changes and saves `row`, which has been read under its guard and given its next revision.
    fn edit(
        op: &Operation,
        row: Row<Self>,
        change: &Self::Change,
    ) -> impl Future<Output = Result<Row<Self>>> + Send;
}

/// The row of a resource.
pub trait Record:
    ModelTrait + IntoActiveModel<<<Self as ModelTrait>::Entity as EntityTrait>::ActiveModel> + Sync
{
    fn uuid(&self) -> Uuid;
    /// `None` if only admins may change it.
    fn owner(&self) -> Option<&str>;
    fn revision(&self) -> Option<i64>;
    /// Starts the next revision.
    fn touch(&mut self, now: Timestamp);
}

macro_rules! records {
    ($($row:ty: |$this:ident| $owner:expr,)*) => {$(
        impl Record for $row {
            fn uuid(&self) -> Uuid {
                self.id.into()
            }

            fn owner(&self) -> Option<&str> {
                let $this = self;
                $owner
            }

            fn revision(&self) -> Option<i64> {
                Some(self.revision)
            }

            fn touch(&mut self, now: Timestamp) {
                self.revision += 1;
                self.updated_at = now;
            }
        }
    )*};
}

records! {
    AddressGroupRow: |row| Some(&row.project_id),
    FloatingIpRow: |row| Some(&row.project_id),
    GroupRow: |row| Some(&row.project_id),
    NetworkRow: |row| Some(&row.project_id),
    PortRow: |row| Some(&row.project_id),
    QosPolicyRow: |row| Some(&row.project_id),
    RouterRow: |row| Some(&row.project_id),
    Rule: |row| Some(&row.project_id),
    Segment: |_row| None,
    SubnetPoolRow: |row| Some(&row.project_id),
    SubnetRow: |row| Some(&row.project_id),
    TrunkRow: |row| Some(&row.project_id),
}

macro_rules! records_without_revisions {
    ($($row:ty),*) => {$(
        impl Record for $row {
            fn uuid(&self) -> Uuid {
                self.id.into()
            }

            fn owner(&self) -> Option<&str> {
                Some(&self.project_id)
            }

            fn revision(&self) -> Option<i64> {
                None
            }

            fn touch(&mut self, _: Timestamp) {}
        }
    )*};
}

records_without_revisions!(AddressScopeRow, Policy);

impl Plugin {
    /// Creates all of `new`, or none.
    pub async fn create<R: Managed>(
        &self,
        caller: &Caller,
        new: &[R::New],
    ) -> Result<Written<Vec<R>>> {
        caller.require_member()?;
        self.write(caller, |op| async move {
            let mut rows = Vec::with_capacity(new.len());
            for new in new {
                rows.push(R::insert(&op, new).await?);
            }
            R::load_new(&op, new, rows).await
        })
        .await
    }

    pub async fn show<R: Resource>(&self, caller: &Caller, id: R::Id) -> Result<R> {
        let query = with_id::<R>(self.db(), caller, id)?;
        R::fetch(self.db(), caller, query).await?.pop().ok_or_else(|| R::missing(id))
    }

    /// With `revision`, fails unless the resource is at that revision.
    pub async fn update<R: Editable>(
        &self,
        caller: &Caller,
        id: R::Id,
        change: &R::Change,
        revision: Option<i64>,
    ) -> Result<Written<R>> {
        self.write(caller, |op| async move {
            let row = op.revise::<R>(id, revision).await?;
            complete(op.db(), caller, R::edit(&op, row, change).await?).await
        })
        .await
    }

    pub async fn delete<R: Managed>(
        &self,
        caller: &Caller,
        id: R::Id,
        revision: Option<i64>,
    ) -> Result<Written<()>> {
        self.write(caller, |op| async move {
            let row = op.lock::<R>(id).await?;
            R::check_removal(&op, &row).await?;
            check_revision(&row, revision)?;
            R::delete(&op, row).await
        })
        .await
    }
}

impl Operation {
    /// Reads a row that the caller can see, under its guard.
    pub async fn lock<R: Resource>(&self, id: R::Id) -> Result<Row<R>> {
        let row = find::<R>(self.db(), &self.caller, id).await?;
        if self.tx.holds(R::guard(&row)) {
            return Ok(row);
        }
        self.tx.lock(R::guard(&row)).await?;
        find::<R>(self.db(), &self.caller, id).await
    }

    /// Reads a row that the caller may change, and starts its next revision.
    pub(crate) async fn revise<R: Resource>(
        &self,
        id: R::Id,
        revision: Option<i64>,
    ) -> Result<Row<R>> {
        let mut row = self.lock::<R>(id).await?;
        self.require_owner_of(&row, "change it")?;
        check_revision(&row, revision)?;
        row.touch(self.tx.now());
        Ok(row)
    }

    /// Deletes a resource with its tags, whoever owns it.
    pub(crate) async fn remove<R: Managed>(&self, row: Row<R>) -> Result<()> {
        clear_tags(&self.tx, row.uuid()).await?;
        R::remove(self, row).await
    }

    pub(crate) fn require_owner_of(&self, row: &impl Record, what: &str) -> Result<()> {
        match row.owner() {
            Some(project_id) => self.caller.require_owner(project_id, what),
            None => self.caller.require_admin(what),
        }
    }
}

fn check_revision(row: &impl Record, wanted: Option<i64>) -> Result<()> {
    match (row.revision(), wanted) {
        (Some(current), Some(wanted)) if current != wanted => Err(Error::Stale(Reason::new(
            "RevisionNumberConstraintFailed",
            format!("The request is for revision {wanted}, but the current one is {current}."),
        ))),
        _ => Ok(()),
    }
}

/// All rows that the caller can see.
pub(crate) fn visible<R: Resource>(db: &Db, caller: &Caller) -> Result<Select<R::Entity>> {
    caller.require_reader()?;
    let all = R::Entity::find();
    Ok(match caller.sight() {
        Sight::Nothing => all.filter(query::nothing()),
        Sight::Project => all.filter(R::visible_to(db, caller)),
        Sight::Everything => all,
    })
}

fn with_id<R: Resource>(db: &Db, caller: &Caller, id: R::Id) -> Result<Select<R::Entity>> {
    Ok(visible::<R>(db, caller)?.filter(id_column::<R>().eq(Text(id.into()))))
}

pub(crate) async fn find<R: Resource>(db: &Db, caller: &Caller, id: R::Id) -> Result<Row<R>> {
    with_id::<R>(db, caller, id)?.one(db).await?.ok_or_else(|| R::missing(id))
}

pub(crate) async fn complete<R: Resource>(db: &Db, caller: &Caller, row: Row<R>) -> Result<R> {
    let id = row.uuid();
    R::load(db, caller, vec![row]).await?.pop().ok_or_else(|| R::missing(id))
}

/// Sets `field` if the caller has sent a value for it.
pub(crate) fn assign<T: Clone>(field: &mut T, sent: &Option<T>) {
    if let Some(value) = sent {
        field.clone_from(value);
    }
}

pub(crate) type Column<R> = <<R as Resource>::Entity as EntityTrait>::Column;

pub(crate) fn id_column<R: Resource>() -> Column<R> {
    named::<R>("id").expect("every resource's table has an id")
}

pub(crate) fn named<R: Resource>(column: &str) -> Option<Column<R>> {
    column.parse().ok()
}

pub(crate) async fn clear_tags(tx: &Tx, resource: Uuid) -> Result<()> {
    Entity::delete_many().filter(tag::Column::ResourceId.eq(Text(resource))).exec(tx.db()).await?;
    Ok(())
}
