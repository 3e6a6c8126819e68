//! A trunk as callers see it.

use sea_orm::Condition;
use trefoil_store::Db;
use trefoil_store::table::TrunkRow;
use trefoil_store::table::trunk::{Column, Entity};
use trefoil_store::value::TrunkId;

use super::port::{Subport, Subports};
use crate::tag::Tags;
use crate::{Caller, Resource, Result};

#[derive(Clone, Debug)]
pub struct Trunk {
    pub row: TrunkRow,
    pub subports: Vec<Subport>,
    pub tags: Vec<String>,
}

impl Resource for Trunk {
    type Id = TrunkId;
    type Entity = Entity;

    const NAME: &str = "Trunk";
    const NOT_FOUND: &str = "TrunkNotFound";
    const COLUMNS: &[&str] = &["port_id", "admin_state_up", "status"];

    fn visible_to(_: &Db, caller: &Caller) -> Condition {
        caller.owns(Column::ProjectId)
    }

    async fn load(db: &Db, _: &Caller, rows: Vec<TrunkRow>) -> Result<Vec<Self>> {
        let mut subports = Subports::of(db, rows.iter().map(|row| row.id)).await?;
        let mut tags = Tags::of(db, &rows).await?;
        let complete =
            |row: TrunkRow| Self { subports: subports.take(row.id), tags: tags.take(&row), row };
        Ok(rows.into_iter().map(complete).collect())
    }
}
