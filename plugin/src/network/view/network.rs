//! A network as callers see it.

use std::collections::BTreeSet;

use sea_orm::sea_query::SelectStatement;
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
};
use trefoil_store::Db;
use trefoil_store::table::network::{Column, Entity};
use trefoil_store::table::{NetworkRow, Segment, copy, segment, subnet};
use trefoil_store::value::{AddressScopeId, Grant, NetworkId, NetworkType, ResourceType, SubnetId};

use super::rbac;
use crate::network::scoping::Scopes;
use crate::pod::zone;
use crate::tag::Tags;
use crate::{Caller, Resource, Result, query};

#[derive(Clone, Debug)]
pub struct Network {
    pub row: NetworkRow,
    /// With every project, or with the caller's.
    pub shared: bool,
    pub subnets: Vec<SubnetId>,
    /// False if its subnets are on segments.
    pub l2_adjacency: bool,
    pub ipv4_address_scope: Option<AddressScopeId>,
    pub ipv6_address_scope: Option<AddressScopeId>,
    /// Where it has copies.
    pub availability_zones: BTreeSet<String>,
    /// Empty unless the caller is an admin.
    pub segments: Vec<Segment>,
    pub tags: Vec<String>,
}

impl Network {
    /// One that no other table has heard of.
    pub(crate) fn bare(row: NetworkRow) -> Self {
        Self {
            row,
            shared: false,
            subnets: Vec::new(),
            l2_adjacency: true,
            ipv4_address_scope: None,
            ipv6_address_scope: None,
            availability_zones: BTreeSet::new(),
            segments: Vec::new(),
            tags: Vec::new(),
        }
    }
}

/// The ids of the networks of the caller's project.
pub(super) fn owned_by(caller: &Caller) -> SelectStatement {
    let own = Entity::find().filter(caller.owns(Column::ProjectId));
    own.select_only().column(Column::Id).into_query()
}

impl Resource for Network {
    type Id = NetworkId;
    type Entity = Entity;

    const NAME: &str = "Network";
    const NOT_FOUND: &str = "NetworkNotFound";
    const COLUMNS: &[&str] = &[
        "admin_state_up",
        "dns_domain",
        "is_default",
        "mtu",
        "port_security_enabled",
        "qos_policy_id",
    ];

    fn visible_to(db: &Db, caller: &Caller) -> Condition {
        let granted = rbac::granted(&caller.project_id, Grant::ALL);
        caller.owns(Column::ProjectId).add(db.is_among(Column::Id, granted))
    }

    fn filter(caller: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        let provider = |column, of_segment| -> Result<Condition> {
            if !caller.sees_all() {
                return Ok(query::nothing());
            }
            let segments = segment::Entity::find()
                .filter(segment::Column::Declared.eq(true))
                .filter(query::any_of(of_segment, name, values)?)
                .select_only()
                .column(segment::Column::NetworkId);
            let by_segment = Column::Id.in_subquery(segments.into_query());
            let own =
                query::any_of(column, name, values)?.add(Column::Driver.ne(NetworkType::Routed));
            Ok(Condition::any().add(own).add(by_segment))
        };
        Ok(Some(match name {
            "status" => query::constant("ACTIVE", values),
            "router:external" => query::any_of(Column::External, name, values)?,
            "provider:network_type" => provider(Column::NetworkType, segment::Column::NetworkType)?,
            "provider:physical_network" => {
                provider(Column::PhysicalNetwork, segment::Column::PhysicalNetwork)?
            }
            "provider:segmentation_id" => {
                provider(Column::SegmentationId, segment::Column::SegmentationId)?
            }
            _ => return rbac::shared_filter(caller, Column::Id, (name, values)),
        }))
    }

    async fn load(db: &Db, caller: &Caller, rows: Vec<NetworkRow>) -> Result<Vec<Self>> {
        let ids: Vec<_> = rows.iter().map(|row| row.id).collect();
        let mut tags = Tags::of(db, &rows).await?;
        let shared = rbac::shared_with(db, &caller.project_id, &ids).await?;

        let subnets = subnet::Entity::find().order_by_asc(subnet::Column::CreatedAt);
        let mut subnets =
            query::grouped(db, subnets, subnet::Column::NetworkId, &ids, |row| row.network_id)
                .await?;
        let scopes = Scopes::of(db, subnets.all().collect()).await?;

        let copies = copy::Entity::find()
            .filter(copy::Column::ResourceType.eq(ResourceType::Network))
            .filter(copy::Column::BottomId.is_not_null());
        let keys: Vec<_> = ids.iter().copied().map(Some).collect();
        let mut copies =
            query::grouped(db, copies, copy::Column::NetworkId, &keys, |row| row.network_id)
                .await?;
        let pods = zone::pods_by_id(db, copies.all().map(|copy| copy.pod_id).collect()).await?;

        let segments = segment::Entity::find().order_by_asc(segment::Column::CreatedAt);
        let keys = if caller.sees_details() { &ids[..] } else { &[] };
        let mut segments =
            query::grouped(db, segments, segment::Column::NetworkId, keys, |row| row.network_id)
                .await?;

        let complete = |row: NetworkRow| {
            let subnets = subnets.take(row.id);
            let scope = |version| {
                scopes.get(subnets.as_slice().iter().find(|it| it.ip_version == version)?)
            };
            Self {
                ipv4_address_scope: scope(4),
                ipv6_address_scope: scope(6),
                l2_adjacency: subnets.as_slice().iter().all(|subnet| subnet.segment_id.is_none()),
                shared: shared.contains(&row.id),
                subnets: subnets.map(|subnet| subnet.id).collect(),
                availability_zones: (copies.take(Some(row.id)))
                    .filter_map(|copy| pods.get(&copy.pod_id))
                    .flat_map(|pod| zone::reached(&row.availability_zone_hints, pod))
                    .collect(),
                segments: segments.take(row.id).collect(),
                tags: tags.take(&row),
                row,
            }
        };
        Ok(rows.into_iter().map(complete).collect())
    }
}
