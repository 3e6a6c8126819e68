//! A subnet pool as callers see it.

use sea_orm::Condition;
use trefoil_store::Db;
use trefoil_store::table::SubnetPoolRow;
use trefoil_store::table::subnet_pool::{Column, Entity};
use trefoil_store::value::SubnetPoolId;

use super::{own_or_shared, shared_filter, shared_with};
use crate::tag::Tags;
use crate::{Caller, Resource, Result};

#[derive(Clone, Debug)]
pub struct SubnetPool {
    pub row: SubnetPoolRow,
    pub shared: bool,
    pub tags: Vec<String>,
}

impl Resource for SubnetPool {
    type Id = SubnetPoolId;
    type Entity = Entity;

    const NAME: &str = "Subnet pool";
    const NOT_FOUND: &str = "SubnetPoolNotFound";
    const COLUMNS: &[&str] = &[
        "ip_version",
        "min_prefixlen",
        "max_prefixlen",
        "default_prefixlen",
        "default_quota",
        "is_default",
        "address_scope_id",
    ];

    fn visible_to(db: &Db, caller: &Caller) -> Condition {
        own_or_shared(db, caller, (Column::ProjectId, Column::Id))
    }

    fn filter(caller: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        shared_filter(caller, Column::Id, (name, values))
    }

    async fn load(db: &Db, caller: &Caller, rows: Vec<SubnetPoolRow>) -> Result<Vec<Self>> {
        let ids = Vec::from_iter(rows.iter().map(|row| row.id));
        let shared = shared_with(db, &caller.project_id, &ids).await?;
        let mut tags = Tags::of(db, &rows).await?;
        let view = |row: SubnetPoolRow| Self {
            shared: shared.contains(&row.id),
            tags: tags.take(&row),
            row,
        };
        Ok(rows.into_iter().map(view).collect())
    }
}
