//! The RBAC policies of one resource, of whatever kind.

use std::collections::BTreeSet;

use sea_orm::sea_query::SelectStatement;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::table::policy::{Column, Entity};
use trefoil_store::value::{Grant, SharedObject, Text};
use trefoil_store::{Db, Tx};
use uuid::Uuid;

use crate::Result;

/// Each action on the resource, with its target.
pub async fn of(db: &Db, id: impl Into<Uuid>) -> Result<BTreeSet<(Grant, String)>> {
    let policies = policies(id).all(db).await?;
    Ok(policies.into_iter().map(|policy| (policy.action, policy.target_tenant)).collect())
}

pub(crate) fn policies(id: impl Into<Uuid>) -> Select<Entity> {
    Entity::find().filter(Column::ObjectId.eq(Text(id.into())))
}

/// The ids of the resources of one kind that have any.
pub(crate) fn objects(kind: SharedObject) -> SelectStatement {
    let all = Entity::find().filter(Column::ObjectType.eq(kind));
    all.select_only().column(Column::ObjectId).into_query()
}

/// For a resource that is being deleted.
pub(super) async fn clear(tx: &Tx, id: impl Into<Uuid>) -> Result<()> {
    Entity::delete_many().filter(Column::ObjectId.eq(Text(id.into()))).exec(tx.db()).await?;
    Ok(())
}
