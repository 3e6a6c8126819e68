//! A subnet as callers see it.

use sea_orm::{ColumnTrait, Condition};
use trefoil_store::Db;
use trefoil_store::table::SubnetRow;
use trefoil_store::table::subnet::{Column, Entity};
use trefoil_store::value::{Grant, SubnetId};
use uuid::Uuid;

use super::{network, rbac};
use crate::tag::Tags;
use crate::{Caller, Resource, Result, query};

#[derive(Clone, Debug)]
pub struct Subnet {
    pub row: SubnetRow,
    pub tags: Vec<String>,
}

impl Resource for Subnet {
    type Id = SubnetId;
    type Entity = Entity;

    const NAME: &str = "Subnet";
    const NOT_FOUND: &str = "SubnetNotFound";
    const COLUMNS: &[&str] = &[
        "network_id",
        "ip_version",
        "cidr",
        "gateway_ip",
        "enable_dhcp",
        "ipv6_ra_mode",
        "ipv6_address_mode",
        "subnetpool_id",
    ];

    fn visible_to(db: &Db, caller: &Caller) -> Condition {
        let shared = rbac::granted(&caller.project_id, &[Grant::Shared]);
        (caller.owns(Column::ProjectId))
            .add(db.is_among(Column::NetworkId, network::owned_by(caller)))
            .add(db.is_among(Column::NetworkId, shared))
    }

    fn filter(caller: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        let shared = rbac::granted(&caller.project_id, &[Grant::Shared]);
        Ok(Some(match name {
            "shared" => query::whether(Column::NetworkId.in_subquery(shared), name, values)?,
            "segment_id" if caller.is_admin() => query::any_of(Column::SegmentId, name, values)?,
            "segment_id" => query::nothing(),
            _ => return Ok(None),
        }))
    }

    async fn load(db: &Db, _: &Caller, rows: Vec<SubnetRow>) -> Result<Vec<Self>> {
        let mut tags = Tags::of(db, &rows).await?;
        Ok(rows.into_iter().map(|row| Self { tags: tags.take(&row), row }).collect())
    }

    fn guard(row: &SubnetRow) -> Uuid {
        row.network_id.into()
    }
}
