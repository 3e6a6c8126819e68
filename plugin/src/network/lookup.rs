//! The rows that belong to a resource, whoever may see them.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use sea_orm::sea_query::{Expr, ExprTrait, UnionType};
use sea_orm::{
    ColumnTrait, EntityTrait, JoinType, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
    RelationDef, Select,
};
use trefoil_store::Db;
use trefoil_store::table::{
    FloatingIpRow, Forwarding, NetworkRow, PortRow, RouterRow, Segment as SegmentRow, SubnetRow,
    floating_ip, ip_allocation, leg, membership, network, port, port_forwarding,
    provisional_change, router, segment, subnet,
};
use trefoil_store::value::{
    AddressPair, FloatingIpId, GroupId, NetworkId, NetworkType, PodId, PortId, PortRole, RouterId,
    Text, TrunkId,
};

use super::view::{self, Network, Port};
use crate::{Caller, Error, Operation, Record, Result, resource};

/// A network that something else has led to, whether or not the caller can see it.
pub(crate) async fn network(db: &Db, id: NetworkId) -> Result<NetworkRow> {
    resource::find::<Network>(db, &Caller::system(), id).await
}

pub async fn any_adopted(db: &Db, networks: Vec<NetworkId>) -> Result<bool> {
    let named = network::Entity::find().filter(network::Column::Id.is_in(networks));
    Ok(named.filter(network::Column::Driver.eq(NetworkType::Adopted)).one(db).await?.is_some())
}

/// A port that something else has led to, whether or not the caller can see it.
pub(crate) async fn port(db: &Db, id: PortId) -> Result<PortRow> {
    resource::find::<Port>(db, &Caller::system(), id).await
}

/// Oldest first.
pub(crate) async fn subnets_of(db: &Db, network: NetworkId) -> Result<Vec<SubnetRow>> {
    let subnets = subnet::Entity::find().filter(subnet::Column::NetworkId.eq(network));
    let subnets = subnets.order_by_asc(subnet::Column::CreatedAt).order_by_asc(subnet::Column::Id);
    Ok(subnets.all(db).await?)
}

/// The ports of a network that are more than reservations.
pub(crate) fn ports_on(network: NetworkId) -> Select<port::Entity> {
    port::Entity::find()
        .filter(port::Column::NetworkId.eq(network))
        .filter(port::Column::Role.ne(PortRole::Reservation))
}

/// Joins ports to the addresses that they have now.
pub(crate) fn held_addresses() -> RelationDef {
    let own = port::Entity::belongs_to(ip_allocation::Entity).from(port::Column::Id);
    let own: RelationDef = own.to(ip_allocation::Column::PortId).into();
    own.on_condition(|_, _| ip_allocation::Column::Released.eq(false).into())
}

/// Oldest first.
pub(crate) async fn declared_segments(db: &Db, network: NetworkId) -> Result<Vec<SegmentRow>> {
    let declared = segment::Entity::find()
        .filter(segment::Column::NetworkId.eq(network))
        .filter(segment::Column::Declared.eq(true));
    Ok(declared
        .order_by_asc(segment::Column::CreatedAt)
        .order_by_asc(segment::Column::Id)
        .all(db)
        .await?)
}

pub(crate) async fn segments_in_pod(
    db: &Db,
    network: &NetworkRow,
    pod: PodId,
) -> Result<Vec<SegmentRow>> {
    if network.driver != NetworkType::Routed {
        return Ok(Vec::new());
    }
    let mut segments = declared_segments(db, network.id).await?;
    segments.retain(|segment| segment.pod_id == pod);
    Ok(segments)
}

/// The physical network as the segment's pod names it.
pub fn physnet(row: &SegmentRow) -> &str {
    row.physical_network.rsplit_once('#').map_or("", |(physnet, _)| physnet)
}

/// The pods whose copies of a network are to be joined.
pub(crate) async fn joined_pods(db: &Db, network: NetworkId) -> Result<Vec<PodId>> {
    Ok(registered_segments(network).all(db).await?.into_iter().map(|row| row.pod_id).collect())
}

pub(crate) fn registered_segments(network: NetworkId) -> Select<segment::Entity> {
    segment::Entity::find()
        .filter(segment::Column::NetworkId.eq(network))
        .filter(segment::Column::Declared.eq(false))
}

/// Whether the caller may put ports on the network.
pub(super) async fn may_use(db: &Db, caller: &Caller, network: &NetworkRow) -> Result<bool> {
    Ok(caller.speaks_for(&network.project_id)
        || !view::shared_with(db, &caller.project_id, &[network.id]).await?.is_empty())
}

/// Of any router.
pub(crate) async fn interfaces_on(db: &Db, network: NetworkId) -> Result<Vec<PortRow>> {
    let ports = port::Entity::find()
        .filter(port::Column::NetworkId.eq(network))
        .filter(port::Column::Role.eq(PortRole::Interface));
    Ok(ports.all(db).await?)
}

pub(crate) async fn routers_on(db: &Db, network: NetworkId) -> Result<BTreeSet<RouterId>> {
    let interfaces = interfaces_on(db, network).await?;
    Ok(interfaces.iter().filter_map(|port| port.device_id.parse().ok()).collect())
}

/// The router that an interface or a leg belongs to.
pub(crate) async fn router_of(db: &Db, port: &PortRow) -> Result<Option<RouterRow>> {
    let leg = leg::Entity::find_by_id(port.id).one(db).await?;
    match leg.map(|leg| leg.router_id).or(port.device_id.parse().ok()) {
        Some(id) => Ok(router::Entity::find_by_id(id).one(db).await?),
        None => Ok(None),
    }
}

/// In the order in which their networks are locked.
pub(crate) async fn interfaces_of(db: &Db, router: RouterId) -> Result<Vec<PortRow>> {
    let ports = port::Entity::find()
        .filter(port::Column::DeviceId.eq(router))
        .filter(port::Column::Role.eq(PortRole::Interface));
    Ok(ports.order_by_asc(port::Column::NetworkId).order_by_asc(port::Column::Id).all(db).await?)
}

/// Those of a router's interfaces.
pub(super) async fn subnets_routed_by(db: &Db, router: RouterId) -> Result<Vec<SubnetRow>> {
    let held = port::Entity::find()
        .join(JoinType::InnerJoin, held_addresses())
        .filter(port::Column::DeviceId.eq(router))
        .filter(port::Column::Role.eq(PortRole::Interface));
    let ids = held.select_only().column(ip_allocation::Column::SubnetId).into_query();
    Ok(subnet::Entity::find().filter(db.is_among(subnet::Column::Id, ids)).all(db).await?)
}

pub(crate) async fn hub(db: &Db, router: &RouterRow) -> Result<Option<PodId>> {
    let Some(id) = router.gateway_port_id else { return Ok(None) };
    let Some(port) = port::Entity::find_by_id(id).one(db).await? else { return Ok(None) };
    let network = network::Entity::find_by_id(port.network_id).one(db).await?;
    Ok(network.and_then(|network| network.home_pod_id))
}

pub(crate) async fn pods_using(db: &Db, network: NetworkId) -> Result<BTreeSet<PodId>> {
    let placed = port::Entity::find()
        .filter(port::Column::NetworkId.eq(network))
        .filter(port::Column::PodId.is_not_null())
        .filter(port::Column::Role.is_in(PortRole::TENANTS));
    let pods = placed.select_only().column(port::Column::PodId).distinct().into_tuple::<PodId>();
    Ok(pods.all(db).await?.into_iter().collect())
}

/// The routers that have their gateway on a network.
pub(super) fn with_gateway_on(network: NetworkId) -> Select<router::Entity> {
    let ports = port::Entity::find()
        .filter(port::Column::NetworkId.eq(network))
        .filter(port::Column::Role.eq(PortRole::External));
    let ports = ports.select_only().column(port::Column::Id).into_query();
    router::Entity::find().filter(router::Column::GatewayPortId.in_subquery(ports))
}

pub(super) async fn projects_routing_to(db: &Db, network: NetworkId) -> Result<Vec<String>> {
    let projects = with_gateway_on(network).select_only().column(router::Column::ProjectId);
    Ok(projects.distinct().into_tuple().all(db).await?)
}

pub(super) async fn floating_ips_through(db: &Db, router: RouterId) -> Result<Vec<FloatingIpRow>> {
    Ok(floating_ip::Entity::find().filter(floating_ip::Column::RouterId.eq(router)).all(db).await?)
}

pub(crate) async fn floating_ips_of(db: &Db, port: PortId) -> Result<Vec<FloatingIpRow>> {
    Ok(floating_ip::Entity::find().filter(floating_ip::Column::PortId.eq(port)).all(db).await?)
}

/// Selects the floating IPs that are associated with a port, or forward to it.
pub(crate) fn leading_to(db: &Db, port: PortId) -> Expr {
    let associated = floating_ip::Entity::find().filter(floating_ip::Column::PortId.eq(port));
    let mut ids = associated.select_only().column(floating_ip::Column::Id).into_query();
    let forwarding = forwardings_to(port).select_only();
    ids.union(
        UnionType::All,
        forwarding.column(port_forwarding::Column::FloatingIpId).into_query(),
    );
    db.is_among(floating_ip::Column::Id, ids)
}

pub(crate) fn forwardings_to(port: PortId) -> Select<port_forwarding::Entity> {
    port_forwarding::Entity::find().filter(port_forwarding::Column::PortId.eq(port))
}

pub(crate) async fn forwardings_of(db: &Db, id: FloatingIpId) -> Result<Vec<Forwarding>> {
    let own = port_forwarding::Entity::find().filter(port_forwarding::Column::FloatingIpId.eq(id));
    Ok(own.order_by_asc(port_forwarding::Column::Id).all(db).await?)
}

/// In the order in which their networks are locked.
pub(crate) async fn subports_of(db: &Db, trunk: TrunkId) -> Result<Vec<PortRow>> {
    let own = port::Entity::find().filter(port::Column::TrunkId.eq(trunk));
    let own = own.filter(port::Column::TrunkVlan.is_not_null());
    Ok(own.order_by_asc(port::Column::NetworkId).order_by_asc(port::Column::Id).all(db).await?)
}

pub(crate) async fn groups_of(db: &Db, port: PortId) -> Result<BTreeSet<GroupId>> {
    let rows =
        membership::Entity::find().filter(membership::Column::PortId.eq(port)).all(db).await?;
    Ok(rows.into_iter().map(|row| row.security_group_id).collect())
}

pub(crate) fn memberships(group: GroupId) -> Select<membership::Entity> {
    membership::Entity::find().filter(membership::Column::SecurityGroupId.eq(group))
}

/// The memberships of a group's ports in one pod.
pub(crate) fn members_in(group: GroupId, pod: PodId) -> Select<membership::Entity> {
    let own = Expr::col((port::Entity, port::Column::Id)).equals(membership::Column::PortId);
    let in_pod = port::Entity::find().filter(own).filter(port::Column::PodId.eq(pod));
    let in_pod = in_pod.select_only().column(port::Column::Id).into_query();
    memberships(group).filter(Expr::exists(in_pod))
}

/// A wider prefix is a licence to forward, not a claim to its addresses.
pub(crate) fn single_address(AddressPair { ip_address: text, .. }: &AddressPair) -> Option<IpAddr> {
    let host = text.parse::<IpNet>().ok().filter(|net| net.prefix_len() == net.max_prefix_len());
    host.map(|net| net.addr()).or_else(|| text.parse().ok())
}

pub(crate) async fn default_external(db: &Db) -> Result<Option<NetworkRow>> {
    Ok(network::Entity::find().filter(network::Column::IsDefault.eq(true)).one(db).await?)
}

/// Refuses an update while an earlier one may yet be undone.
pub(super) async fn refuse_if_provisional(op: &Operation, resource: &impl Record) -> Result<()> {
    let id = resource.uuid();
    let own = provisional_change::Column::ResourceId.eq(Text(id));
    match provisional_change::Entity::find().filter(own).one(op.db()).await? {
        Some(_) => Err(Error::conflict(
            "UpdateInProgress",
            format!("An earlier update of {id} is waiting for its pod. Try again shortly."),
        )),
        None => Ok(()),
    }
}
