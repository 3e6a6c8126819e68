//! A port as callers see it.

use std::collections::HashMap;
use std::net::IpAddr;

use sea_orm::sea_query::{Expr, LikeExpr};
use sea_orm::{
    ColumnTrait, Condition, DbErr, EntityTrait, FromQueryResult, QueryFilter, QueryOrder,
    QueryResult, QuerySelect, QueryTrait, Select,
};
use trefoil_store::Db;
use trefoil_store::table::port::{Column, Entity};
use trefoil_store::table::{PortRow, ip_allocation as ips, membership, subnet};
use trefoil_store::value::{GroupId, Json, Mac, PortId, PortRole, SegmentId, SubnetId, TrunkId};
use uuid::Uuid;

use super::network;
use crate::network::ipam;
use crate::query::{self, BATCH, Groups};
use crate::{Caller, Resource, Result, limits};

#[derive(Clone, Debug)]
pub struct Port {
    pub row: PortRow,
    /// IPv4 first, each version in ascending order.
    pub fixed_ips: Vec<FixedIp>,
    /// On a routed network, the segment that its addresses are on.
    pub segment_id: Option<SegmentId>,
    pub security_groups: Vec<GroupId>,
    /// Those of the trunk whose parent it is.
    pub subports: Vec<Subport>,
    pub tags: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Subport {
    pub port_id: PortId,
    pub vlan: i64,
    pub mac_address: Mac,
}

/// Those of several trunks.
pub(super) struct Subports(Groups<Option<TrunkId>, PortRow>);

impl Subports {
    pub(super) async fn of(db: &Db, trunks: impl Iterator<Item = TrunkId>) -> Result<Self> {
        let ids = Vec::from_iter(trunks.map(Some));
        let all = Entity::find().order_by_asc(Column::TrunkVlan);
        Ok(Self(query::grouped(db, all, Column::TrunkId, &ids, |row| row.trunk_id).await?))
    }

    pub(super) fn take(&mut self, trunk: TrunkId) -> Vec<Subport> {
        let subport = |row: PortRow| {
            Some(Subport { port_id: row.id, vlan: row.trunk_vlan?, mac_address: row.mac_address })
        };
        self.0.take(Some(trunk)).filter_map(subport).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct FixedIp {
    pub subnet_id: SubnetId,
    pub ip_address: IpAddr,
}

impl Port {
    /// The project that callers see. A router's leg shows none, like the SNAT port of Neutron's
    /// distributed routers: a tool that empties a project spares a network with such a port of its own.
    pub fn project_id(&self) -> &str {
        if self.row.role == PortRole::Leg { "" } else { &self.row.project_id }
    }

    /// A pod may have given away an address just as the top promised it. Then the port has got
    /// another, which will not do if it was asked for by name, or none.
    pub fn check_got(&self, named: impl IntoIterator<Item = IpAddr>) -> Result<()> {
        let has = |ip: &IpAddr| self.fixed_ips.iter().any(|own| own.ip_address == *ip);
        match named.into_iter().find(|ip| !has(ip)) {
            Some(ip) => {
                let message = format!("IP address {ip} has just been given to another port.");
                Err(crate::Error::address_taken("IpAddressAlreadyAllocated", message))
            }
            None => Ok(()),
        }
    }

    /// For a port that has been given an address, and may have lost it as in [`Self::check_got`].
    pub fn check_has_address(&self) -> Result<()> {
        if self.fixed_ips.is_empty() {
            return Err(ipam::exhausted(self.row.network_id));
        }
        Ok(())
    }
}

impl Resource for Port {
    type Id = PortId;
    type Entity = Entity;

    const NAME: &str = "Port";
    const NOT_FOUND: &str = "PortNotFound";
    const COLUMNS: &[&str] = &[
        "network_id",
        "mac_address",
        "admin_state_up",
        "status",
        "device_id",
        "device_owner",
        "dns_name",
        "ip_allocation",
        "port_security_enabled",
        "qos_policy_id",
    ];

    fn visible_to(db: &Db, caller: &Caller) -> Condition {
        caller
            .owns(Column::ProjectId)
            .add(db.is_among(Column::NetworkId, network::owned_by(caller)))
    }

    fn filter(caller: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        let wants_empty = values.iter().any(String::is_empty);
        Ok(Some(match name {
            "project_id" | "tenant_id" => {
                let owned = query::any_of(Column::ProjectId, name, values)?
                    .add(Column::Role.ne(PortRole::Leg));
                let legs = wants_empty.then(|| Column::Role.eq(PortRole::Leg));
                Condition::any().add(owned).add_option(legs)
            }
            "fixed_ips" => has_address(values)?,
            "mac_address" => {
                let macs = values.iter().filter_map(|text| text.parse::<Mac>().ok());
                Condition::all().add(Column::MacAddress.is_in(macs))
            }
            "security_groups" => {
                let members = membership::Entity::find()
                    .filter(membership::Column::SecurityGroupId.is_in(values))
                    .select_only()
                    .column(membership::Column::PortId);
                Condition::all().add(Column::Id.in_subquery(members.into_query()))
            }
            "binding:vnic_type" => query::any_of(Column::VnicType, name, values)?,
            "binding:host_id" | "binding:vif_type" | "segment_id" if !caller.sees_all() => {
                query::nothing()
            }
            "segment_id" => {
                let named = on_segments(values.iter().filter_map(|text| text.parse().ok()));
                let on_any = || with_address_where(subnet::Column::SegmentId.is_not_null());
                Condition::any().add(named).add_option(wants_empty.then(|| on_any().not()))
            }
            "binding:host_id" => query::any_of(Column::Host, name, values)?,
            "binding:vif_type" => query::any_of(Column::VifType, name, values)?,
            _ => return Ok(None),
        }))
    }

    async fn load(db: &Db, _: &Caller, rows: Vec<PortRow>) -> Result<Vec<Self>> {
        load(db, rows).await
    }

    async fn fetch(db: &Db, _: &Caller, query: Select<Entity>) -> Result<Vec<Self>> {
        fetch(db, query).await
    }

    fn guard(row: &PortRow) -> Uuid {
        row.network_id.into()
    }
}

/// The ports that have an address on one of `segments`.
pub(crate) fn on_segments(segments: impl IntoIterator<Item = SegmentId>) -> Condition {
    with_address_where(subnet::Column::SegmentId.is_in(segments))
}

/// The ports that have an address on a subnet that meets `condition`.
fn with_address_where(condition: Expr) -> Condition {
    let subnets = subnet::Entity::find().filter(condition);
    let subnets = subnets.select_only().column(subnet::Column::Id).into_query();
    let ports = ipam::held().filter(ips::Column::SubnetId.in_subquery(subnets));
    let ports = ports.select_only().column(ips::Column::PortId).into_query();
    Condition::all().add(Column::Id.in_subquery(ports))
}

/// Each term is `ip_address=…`, `ip_address_substr=…` or `subnet_id=…`. For every key that is
/// given, the port needs an address that matches one of its values.
fn has_address(terms: &[String]) -> Result<Condition> {
    let values = |key: &str| {
        Vec::from_iter(terms.iter().filter_map(|term| term.strip_prefix(key)?.strip_prefix('=')))
    };
    let [subnets, addresses, parts] = ["subnet_id", "ip_address", "ip_address_substr"].map(values);
    limits::check_count("ip_address_substr filters", parts.len(), query::MAX_TERMS, 0)?;
    let canonical =
        addresses.iter().filter_map(|text| Some(text.parse::<IpAddr>().ok()?.to_string()));
    let like = |part: &&str| {
        // No address has a `?`, so it stands in for what LIKE would take as special.
        let part = part.to_ascii_lowercase().replace(['%', '_', '\\'], "?");
        // Nor has any so many characters, and SQLite refuses a long pattern.
        ips::Column::Address.like(LikeExpr::new(format!("%{part:.64}%")))
    };
    let conditions = [
        (&subnets, Condition::all().add(ips::Column::SubnetId.is_in(subnets.clone()))),
        (&addresses, Condition::all().add(ips::Column::Address.is_in(canonical))),
        (&parts, parts.iter().map(like).fold(Condition::any(), Condition::add)),
    ];
    let given = conditions.into_iter().filter(|(values, _)| !values.is_empty());
    Ok(given.fold(Condition::all(), |all, (_, condition)| {
        let ports = ipam::held().filter(condition).select_only().column(ips::Column::PortId);
        all.add(Column::Id.in_subquery(ports.into_query()))
    }))
}

type Rows<T> = Option<Json<Vec<T>>>;

/// What belongs to a port in other tables. Ports are read more than anything else, so these come
/// as further columns of the one query.
#[derive(Clone, Default, FromQueryResult)]
struct Parts {
    part_addresses: Rows<(IpAddr, SubnetId, Option<SegmentId>)>,
    part_groups: Rows<(GroupId,)>,
    part_tags: Rows<(String,)>,
}

/// A row of the query with the parts in it.
struct With<T>(T, Parts);

#[derive(FromQueryResult)]
struct Key {
    id: PortId,
}

async fn fetch(db: &Db, query: Select<Entity>) -> Result<Vec<Port>> {
    let found = select(db, query).await?.into_iter();
    with_subports(db, found.map(|With(row, parts)| parts.complete(row)).collect()).await
}

async fn load(db: &Db, rows: Vec<PortRow>) -> Result<Vec<Port>> {
    let mut parts = HashMap::new();
    for batch in rows.chunks(BATCH) {
        let wanted = Entity::find().filter(Column::Id.is_in(batch.iter().map(|row| row.id)));
        let found = select(db, wanted.select_only().column(Column::Id)).await?;
        parts.extend(found.into_iter().map(|With(Key { id }, parts)| (id, parts)));
    }
    let complete = |row: PortRow| parts.get(&row.id).cloned().unwrap_or_default().complete(row);
    with_subports(db, rows.into_iter().map(complete).collect()).await
}

async fn with_subports(db: &Db, mut ports: Vec<Port>) -> Result<Vec<Port>> {
    let trunks = Vec::from_iter(ports.iter().filter_map(|port| port.row.own_trunk()));
    let mut subports = Subports::of(db, trunks.into_iter()).await?;
    for port in &mut ports {
        port.subports.extend(port.row.own_trunk().into_iter().flat_map(|id| subports.take(id)));
    }
    Ok(ports)
}

async fn select<T: FromQueryResult>(db: &Db, query: Select<Entity>) -> Result<Vec<With<T>>> {
    let addresses = db.rows_as_json(
        "a.address, a.subnet_id, s.segment_id",
        "ip_allocations a LEFT JOIN subnets s ON s.id = a.subnet_id \
         WHERE a.port_id = ports.id AND NOT a.released",
    );
    let groups = db.rows_as_json("m.security_group_id", "memberships m WHERE m.port_id = ports.id");
    let tags = db.rows_as_json("t.tag", "tags t WHERE t.resource_id = ports.id");
    let query = query.expr_as(addresses, "part_addresses").expr_as(groups, "part_groups");
    Ok(query.expr_as(tags, "part_tags").into_model().all(db).await?)
}

impl<T: FromQueryResult> FromQueryResult for With<T> {
    fn from_query_result(found: &QueryResult, prefix: &str) -> Result<Self, DbErr> {
        Ok(Self(T::from_query_result(found, prefix)?, Parts::from_query_result(found, prefix)?))
    }
}

impl Parts {
    fn complete(self, row: PortRow) -> Port {
        let addresses = sorted(self.part_addresses);
        Port {
            row,
            segment_id: addresses.as_slice().first().and_then(|&(_, _, segment)| segment),
            fixed_ips: addresses
                .map(|(ip_address, subnet_id, _)| FixedIp { subnet_id, ip_address })
                .collect(),
            security_groups: sorted(self.part_groups).map(|(id,)| id).collect(),
            subports: Vec::new(),
            tags: sorted(self.part_tags).map(|(tag,)| tag).collect(),
        }
    }
}

fn sorted<T: Ord>(rows: Rows<T>) -> std::vec::IntoIter<T> {
    let mut rows = rows.unwrap_or_default().0;
    rows.sort();
    rows.into_iter()
}
