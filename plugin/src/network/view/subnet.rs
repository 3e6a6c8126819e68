//! A subnet as callers see it.

use std::collections::HashSet;

use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::Db;
use trefoil_store::table::subnet::{Column, Entity};
use trefoil_store::table::{SubnetRow, network as networks};
use trefoil_store::value::{Grant, NetworkId, SubnetId};
use uuid::Uuid;

use super::{network, rbac};
use crate::tag::Tags;
use crate::{Caller, Resource, Result, query};

#[derive(Clone, Debug)]
pub struct Subnet {
    pub row: SubnetRow,
    /// Whether its network is.
    pub is_external: bool,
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
        let granted = rbac::granted(&caller.project_id, Grant::ALL);
        (caller.owns(Column::ProjectId))
            .add(db.is_among(Column::NetworkId, network::owned_by(caller)))
            .add(db.is_among(Column::NetworkId, granted))
    }

    fn filter(caller: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        let shared = rbac::granted(&caller.project_id, &[Grant::Shared]);
        Ok(Some(match name {
            "shared" => query::whether(Column::NetworkId.in_subquery(shared), name, values)?,
            "router:external" => query::whether(
                Column::NetworkId.in_subquery(external().into_query()),
                name,
                values,
            )?,
            "segment_id" if caller.sees_all() => query::any_of(Column::SegmentId, name, values)?,
            "segment_id" => query::nothing(),
            _ => return Ok(None),
        }))
    }

    async fn load(db: &Db, _: &Caller, rows: Vec<SubnetRow>) -> Result<Vec<Self>> {
        let mut tags = Tags::of(db, &rows).await?;
        let mut externals = HashSet::<NetworkId>::new();
        for batch in rows.chunks(query::BATCH) {
            let own = networks::Column::Id.is_in(batch.iter().map(|row| row.network_id));
            externals.extend(external().filter(own).into_tuple::<NetworkId>().all(db).await?);
        }
        let complete = |row: SubnetRow| Self {
            is_external: externals.contains(&row.network_id),
            tags: tags.take(&row),
            row,
        };
        Ok(rows.into_iter().map(complete).collect())
    }

    fn guard(row: &SubnetRow) -> Uuid {
        row.network_id.into()
    }
}

/// The ids of the external networks.
fn external() -> Select<networks::Entity> {
    let external = networks::Entity::find().filter(networks::Column::External.eq(true));
    external.select_only().column(networks::Column::Id)
}
