//! An RBAC policy as callers see it, and the resources that policies show to a project.

use std::collections::HashSet;
use std::hash::Hash;

use sea_orm::sea_query::SelectStatement;
use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::Db;
use trefoil_store::table::Policy;
use trefoil_store::table::policy::{Column, Entity};
use trefoil_store::value::{Grant, PolicyId, Text};
use uuid::Uuid;

use crate::{Caller, Resource, Result, query};

/// The target that stands for every project.
pub const EVERYONE: &str = "*";

#[derive(Clone, Debug)]
pub struct RbacPolicy {
    pub row: Policy,
}

impl Resource for RbacPolicy {
    type Id = PolicyId;
    type Entity = Entity;

    const NAME: &str = "RBAC policy";
    const NOT_FOUND: &str = "RbacPolicyNotFound";
    const HAS_TAGS: bool = false;
    const COLUMNS: &[&str] = &["object_type", "object_id", "action", "target_tenant"];

    fn visible_to(_: &Db, caller: &Caller) -> Condition {
        caller.owns(Column::ProjectId)
    }

    async fn load(_: &Db, _: &Caller, rows: Vec<Policy>) -> Result<Vec<Self>> {
        Ok(rows.into_iter().map(|row| Self { row }).collect())
    }

    fn guard(row: &Policy) -> Uuid {
        *row.object_id
    }
}

/// The ids of the resources on which a project has any of `actions`.
pub(crate) fn granted(project_id: &str, actions: &[Grant]) -> SelectStatement {
    for_project(project_id, actions).select_only().column(Column::ObjectId).into_query()
}

/// Those of `resources` that are shared with a project.
pub(crate) async fn shared_with<Id: Copy + Eq + Hash + From<Uuid> + Into<Uuid>>(
    db: &Db,
    project_id: &str,
    resources: &[Id],
) -> Result<HashSet<Id>> {
    let ids: Vec<_> = resources.iter().map(|&id| Text(id.into())).collect();
    let policies = for_project(project_id, &[Grant::Shared]);
    let mut found =
        query::grouped(db, policies, Column::ObjectId, &ids, |row| row.object_id).await?;
    Ok(ids.into_iter().filter(|&id| found.take(id).len() > 0).map(|id| id.0.into()).collect())
}

/// The rows that the caller's project owns, or that are shared with it.
pub(crate) fn own_or_shared<C: ColumnTrait>(
    db: &Db,
    caller: &Caller,
    (project_id, id): (C, C),
) -> Condition {
    caller.owns(project_id).add(db.is_among(id, granted(&caller.project_id, &[Grant::Shared])))
}

/// The filter `shared`. `None` for any other.
pub(crate) fn shared_filter(
    caller: &Caller,
    id: impl ColumnTrait,
    (name, values): (&str, &[String]),
) -> Result<Option<Condition>> {
    let is_shared = || id.in_subquery(granted(&caller.project_id, &[Grant::Shared]));
    (name == "shared").then(|| query::whether(is_shared(), name, values)).transpose()
}

fn for_project(project_id: &str, actions: &[Grant]) -> Select<Entity> {
    Entity::find()
        .filter(Column::TargetTenant.is_in([project_id, EVERYONE]))
        .filter(Column::Action.is_in(actions.iter().copied()))
}
