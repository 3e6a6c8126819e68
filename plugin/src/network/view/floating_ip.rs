//! A floating IP as callers see it.

use sea_orm::Condition;
use trefoil_store::Db;
use trefoil_store::table::FloatingIpRow;
use trefoil_store::table::floating_ip::{Column, Entity};
use trefoil_store::value::FloatingIpId;
use uuid::Uuid;

use crate::tag::Tags;
use crate::{Caller, Resource, Result};

#[derive(Clone, Debug)]
pub struct FloatingIp {
    pub row: FloatingIpRow,
    pub tags: Vec<String>,
}

impl Resource for FloatingIp {
    type Id = FloatingIpId;
    type Entity = Entity;

    const NAME: &str = "Floating IP";
    const NOT_FOUND: &str = "FloatingIPNotFound";
    const COLUMNS: &[&str] = &[
        "floating_network_id",
        "floating_ip_address",
        "status",
        "port_id",
        "fixed_ip_address",
        "router_id",
    ];

    fn visible_to(_: &Db, caller: &Caller) -> Condition {
        caller.owns(Column::ProjectId)
    }

    async fn load(db: &Db, _: &Caller, rows: Vec<FloatingIpRow>) -> Result<Vec<Self>> {
        let mut tags = Tags::of(db, &rows).await?;
        Ok(rows.into_iter().map(|row| Self { tags: tags.take(&row), row }).collect())
    }

    fn guard(row: &FloatingIpRow) -> Uuid {
        row.floating_network_id.into()
    }
}
