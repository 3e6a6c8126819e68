//! A security group as callers see it.

use sea_orm::{Condition, EntityTrait, QueryOrder};
use trefoil_store::Db;
use trefoil_store::table::security_group::{Column, Entity};
use trefoil_store::table::{GroupRow, Rule, rule as rules};
use trefoil_store::value::GroupId;

use super::rbac;
use crate::tag::Tags;
use crate::{Caller, Resource, Result, query};

#[derive(Clone, Debug)]
pub struct SecurityGroup {
    pub row: GroupRow,
    /// With every project, or with the caller's.
    pub shared: bool,
    pub rules: Vec<Rule>,
    pub tags: Vec<String>,
}

impl Resource for SecurityGroup {
    type Id = GroupId;
    type Entity = Entity;

    const NAME: &str = "Security group";
    const NOT_FOUND: &str = "SecurityGroupNotFound";
    const COLUMNS: &[&str] = &["stateful"];

    fn visible_to(db: &Db, caller: &Caller) -> Condition {
        rbac::own_or_shared(db, caller, (Column::ProjectId, Column::Id))
    }

    fn filter(caller: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        rbac::shared_filter(caller, Column::Id, (name, values))
    }

    async fn load(db: &Db, caller: &Caller, rows: Vec<GroupRow>) -> Result<Vec<Self>> {
        let ids: Vec<_> = rows.iter().map(|row| row.id).collect();
        let shared = rbac::shared_with(db, &caller.project_id, &ids).await?;
        let mut tags = Tags::of(db, &rows).await?;
        let (all, group) = (rules::Entity::find(), rules::Column::SecurityGroupId);
        let all = all.order_by_asc(rules::Column::Id);
        let mut rules = query::grouped(db, all, group, &ids, |rule| rule.security_group_id).await?;
        let complete = |row: GroupRow| Self {
            shared: shared.contains(&row.id),
            rules: rules.take(row.id).collect(),
            tags: tags.take(&row),
            row,
        };
        Ok(rows.into_iter().map(complete).collect())
    }
}
