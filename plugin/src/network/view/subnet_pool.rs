//! A subnet pool as callers see it.

use sea_orm::{ColumnTrait, Condition};
use trefoil_store::Db;
use trefoil_store::table::SubnetPoolRow;
use trefoil_store::table::subnet_pool::{Column, Entity};
use trefoil_store::value::SubnetPoolId;

use crate::tag::Tags;
use crate::{Caller, Resource, Result};

#[derive(Clone, Debug)]
pub struct SubnetPool {
    pub row: SubnetPoolRow,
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
        "shared",
        "is_default",
    ];

    fn visible_to(_: &Db, caller: &Caller) -> Condition {
        caller.owns(Column::ProjectId).add(Column::Shared.eq(true))
    }

    async fn load(db: &Db, _: &Caller, rows: Vec<SubnetPoolRow>) -> Result<Vec<Self>> {
        let mut tags = Tags::of(db, &rows).await?;
        Ok(rows.into_iter().map(|row| Self { tags: tags.take(&row), row }).collect())
    }
}
