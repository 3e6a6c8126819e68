//! A port's copy, which is in at most one pod once the jobs have caught up.

use std::collections::BTreeSet;
use std::net::IpAddr;

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, FromQueryResult, QueryFilter, QuerySelect, QueryTrait};
use serde_json::{Map, Value};
use trefoil_store::job::Job;
use trefoil_store::table::compute::server;
use trefoil_store::table::{
    FloatingIpRow, PodCopy, PortRow, Segment, SubnetRow, copy, floating_ip, moves, port,
};
use trefoil_store::value::{
    AddressClaim, BootId, JobKind, Json, Mac, PodId, PortId, PortRole, Presence, ResourceType,
    SubnetId, TopId,
};
use trefoil_store::{Db, among_found};

use super::segment;
use crate::ledger::{self, Key};
use crate::network::port_row::UNBOUND;
use crate::network::view::Port;
use crate::network::{ipam, lookup, qos_use, refresh};
use crate::pod::zone;
use crate::resource::assign;
use crate::{Caller, Operation, Plugin, Record, Resource, Result, alias};

pub struct PortIntent {
    pub copy: PodCopy,
    /// `None` if the copy is to go.
    pub wanted: Option<WantedPort>,
    /// Whether the top has the port, and could give it to a server.
    pub is_tenants: bool,
    /// Whether, besides, the top knows of nothing that keeps a server in this pod from having it.
    pub is_free: bool,
}

pub struct WantedPort {
    pub port: Port,
    /// The subnets on which the pod derives the address from the MAC, and takes no other.
    pub automatic_subnets: BTreeSet<SubnetId>,
    /// Whether it is to become a router's interface, which the router's job sees to.
    pub is_routers: bool,
    /// Whether it has addresses, or lacks some, as a pod allows only of a router's port.
    pub needs_routers_addresses: bool,
    /// If so, the pod's id for any part of its router.
    pub router_part: Option<String>,
    /// Whether the pod also gives out addresses on the port's segment.
    pub shares_pools: bool,
    /// One of its subnets with DHCP, if their segment shares its hosts with another.
    pub subnet_beside_another: Option<SubnetId>,
    /// The jobs of the placeholders in the pod that have its addresses.
    pub displaced: Vec<Job>,
}

/// What only the pod can tell about a port.
#[derive(Clone, Debug)]
pub struct PortState {
    pub status: String,
    pub device_id: String,
    pub host: String,
    pub vif_type: Option<String>,
    pub vif_details: Map<String, Value>,
    pub profile: Map<String, Value>,
    pub mac: Mac,
    pub addresses: Vec<IpAddr>,
    pub dns_name: String,
    /// `None` if the pod shows none.
    pub dns_suffix: Option<String>,
}

impl PortState {
    /// Whether the top has nothing to learn from it.
    pub fn is_shown_by(&self, row: &PortRow) -> bool {
        let vif_type = self.vif_type.as_deref().unwrap_or(UNBOUND);
        (&*self.status, vif_type, &self.vif_details, &self.host)
            == (&row.status, &row.vif_type, &row.vif_details, &row.host)
            && (row.is_subport()
                || (&self.device_id, &self.profile) == (&row.device_id, &row.profile))
            && self.dns_name == row.dns_name
            && row.address_claim.is_none()
    }
}

/// A pod's ids for a port's network, subnets and groups.
pub struct BottomIds(Vec<PodCopy>);

impl BottomIds {
    pub async fn around(db: &Db, port: &Port, pod: PodId) -> Result<Self> {
        let mut ids = vec![port.row.network_id.to_string()];
        ids.extend(BTreeSet::from_iter(port.fixed_ips.iter().map(|ip| ip.subnet_id.to_string())));
        ids.extend(port.security_groups.iter().map(ToString::to_string));
        let named = copy::Entity::find().filter(copy::Column::TopId.is_in(ids));
        Ok(Self(named.filter(among_found(copy::Column::PodId, pod)).all(db).await?))
    }

    pub fn get(&self, kind: ResourceType, id: impl Into<TopId>) -> Option<&str> {
        let id = id.into();
        self.0.iter().find(|it| it.resource_type == kind && it.top_id == id)?.bottom_id.as_deref()
    }
}

impl Plugin {
    /// `None` if the pod neither has nor needs the port, or is to leave it as it is.
    pub async fn port_intent(&self, id: PortId, pod: PodId) -> Result<Option<PortIntent>> {
        let db = self.db();
        let Some(copy) = Key::new(ResourceType::Port, id, pod).find(db).await? else {
            return Ok(None);
        };
        let port = Port::fetch(db, &Caller::system(), port::Entity::find_by_id(id)).await?.pop();
        let is_tenants = port.as_ref().is_some_and(|port| port.row.is_tenants());
        let is_free = port.as_ref().is_some_and(|Port { row, .. }| {
            row.pod_id.is_none_or(|own| own == pod)
                && row.boot_id.is_none()
                && row.device_id.is_empty()
        });
        let intent = PortIntent { copy, wanted: None, is_tenants, is_free: is_free && is_tenants };
        let Some(port) = port else { return Ok(Some(intent)) };
        if port.row.pod_id != Some(pod) {
            return Ok((!is_kept_for_a_revert(db, &port.row, pod).await?).then_some(intent));
        }
        let subnets = lookup::subnets_of(db, port.row.network_id).await?;
        let shares_pools = subnets.iter().any(|subnet| subnet.segment_id.is_some());
        let is_routers = !is_tenants;
        let automatic = subnets.iter().filter(|subnet| subnet.is_automatic() && !is_routers);
        let displaced = match intent.copy.presence {
            Presence::Present => Vec::new(),
            _ => displaced(db, id, pod).await?,
        };
        let is_anycast = |subnet: &SubnetRow| {
            let mut own = port.fixed_ips.iter().map(|ip| ip.ip_address);
            own.any(|ip| ip.is_ipv6() && ip == subnet.cidr.network())
        };
        let needs_routers_addresses =
            is_routers && subnets.iter().any(|subnet| subnet.is_automatic() || is_anycast(subnet));
        let wanted = WantedPort {
            automatic_subnets: automatic.map(|subnet| subnet.id).collect(),
            router_part: match needs_routers_addresses {
                true => router_part(db, &port.row, pod).await?,
                false => None,
            },
            subnet_beside_another: subnet_beside_another(db, &port, &subnets).await?,
            port,
            is_routers,
            needs_routers_addresses,
            shares_pools,
            displaced,
        };
        Ok(Some(PortIntent { wanted: Some(wanted), ..intent }))
    }
}

async fn displaced(db: &Db, port: PortId, pod: PodId) -> Result<Vec<Job>> {
    let (mut keys, mut jobs) = (Vec::new(), Vec::new());
    let leading = floating_ip::Entity::find().filter(lookup::leading_to(db, port)).all(db).await?;
    keys.extend(leading.iter().map(|row| Key::new(ResourceType::Placeholder, row.id, pod)));
    if leading.iter().any(FloatingIpRow::has_forwardings) {
        let forwardings = lookup::forwardings_to(port).all(db).await?;
        let targets = BTreeSet::from_iter(forwardings.iter().map(|it| it.target_id));
        keys.extend(targets.iter().map(|&id| Key::new(ResourceType::ForwardingTarget, id, pod)));
    }
    for key in keys {
        jobs.extend(key.find(db).await?.as_ref().and_then(ledger::job_of));
    }
    Ok(jobs)
}

/// Whether a move has left the port's copy in `pod`, with its server or that of its trunk.
pub(super) async fn is_kept_for_a_revert(db: &Db, port: &PortRow, pod: PodId) -> Result<bool> {
    let mut boot = port.boot_id;
    if port.is_subport() {
        let parent = port::Entity::find().filter(port::Column::TrunkId.eq(port.trunk_id));
        let parent = parent.filter(port::Column::TrunkVlan.is_null()).one(db).await?;
        boot = parent.and_then(|parent| parent.boot_id);
    }
    let Some(boot) = boot else { return Ok(false) };
    let server = server::Entity::find_by_id(boot).one(db).await?;
    let Some(id) = server.and_then(|server| server.move_id) else { return Ok(false) };
    let moving = moves::Entity::find_by_id(id).one(db).await?;
    Ok(moving.is_some_and(|it| it.keeps_ports_in(pod)))
}

async fn subnet_beside_another(
    db: &Db,
    port: &Port,
    subnets: &[SubnetRow],
) -> Result<Option<SubnetId>> {
    let is_own = |subnet: &&SubnetRow| port.fixed_ips.iter().any(|ip| ip.subnet_id == subnet.id);
    let subnet = subnets.iter().filter(is_own).find(|subnet| subnet.enable_dhcp);
    let Some(&SubnetRow { id, segment_id: Some(own), .. }) = subnet else { return Ok(None) };
    let segments = lookup::declared_segments(db, port.row.network_id).await?;
    let (own, others): (Vec<_>, Vec<_>) = segments.iter().partition(|it| it.id == own);
    let place = |it: &Segment| (it.pod_id, it.physical_network.clone());
    let is_beside = |other: &&Segment| own.iter().any(|own| place(own) == place(other));
    Ok(others.iter().any(is_beside).then_some(id))
}

/// Shows the copy's state at the top, and frees the addresses that the copy has given up.
pub async fn port_realised(
    op: &Operation,
    wanted: &PortRow,
    pod: PodId,
    seen: &PortState,
) -> Result<()> {
    if wanted.is_tenants() && wanted.address_claim.is_none() {
        // It changes nothing but its own port, so new ports need not wait for it.
        op.tx.share(wanted.network_id).await?;
    } else {
        op.tx.lock(wanted.network_id).await?;
    }
    let Some(standing) = Standing::of(op.db(), wanted.id).await? else { return Ok(()) };
    if standing.has_released
        && ledger::all(op.db(), ResourceType::Port, wanted.id).await?.len() == 1
    {
        ipam::free_released(&op.tx, wanted.id, (Some(seen.mac), &seen.addresses)).await?;
    }
    if standing.is_awaited {
        refresh::floating_ips(op, waiting_for(op.db(), wanted.id)).await?;
    }
    if wanted.role == PortRole::Interface {
        return interface_realised(op, wanted.id, pod, &seen.status).await;
    }
    if !wanted.is_tenants() {
        return Ok(());
    }
    // What was seen for an earlier server or binding says nothing about the present one.
    let known = standing.row;
    if (known.pod_id, known.placed_at) != (Some(pod), wanted.placed_at) {
        return Ok(());
    }
    let mut row = PortRow {
        status: seen.status.clone(),
        vif_type: seen.vif_type.clone().unwrap_or_else(|| UNBOUND.into()),
        vif_details: Json(seen.vif_details.clone()),
        ..known.clone()
    };
    if !row.has_own_dns_name {
        row.dns_name.clone_from(&seen.dns_name);
    }
    assign(&mut row.dns_suffix, &seen.dns_suffix);
    if row.is_subport() {
        row.host.clone_from(&seen.host);
    } else if row.boot_id.is_some() {
        (row.host, row.profile) = (seen.host.clone(), Json(seen.profile.clone()));
        if row.device_id.is_empty() && !seen.device_id.is_empty() {
            row.device_id = alias::of_device(op.db(), &seen.device_id).await?;
            row.device_owner = format!("compute:{}", zone_of(op, row.boot_id, pod).await?);
        }
    }
    // The pod of an adopted network chooses addresses without waiting for a host.
    if row.address_claim.is_some_and(|it| it == AddressClaim::Open || !seen.host.is_empty()) {
        op.tx.lock(row.network_id).await?;
        segment::claim_bound(op, &mut row, &seen.addresses).await?;
    }
    if row != known {
        row.touch(op.tx.now());
        op.tx.save(row).await?;
    }
    Ok(())
}

/// All that [`port_realised`] reads of most ports, in one query.
#[derive(FromQueryResult)]
struct Standing {
    #[sea_orm(nested)]
    row: PortRow,
    has_released: bool,
    /// By a floating IP.
    is_awaited: bool,
}

impl Standing {
    async fn of(db: &Db, id: PortId) -> Result<Option<Self>> {
        let waiting = floating_ip::Entity::find().filter(waiting_for(db, id)).into_query();
        let found = port::Entity::find_by_id(id)
            .expr_as(ipam::has_released(id), "has_released")
            .expr_as(Expr::exists(waiting), "is_awaited");
        Ok(found.into_model().one(db).await?)
    }
}

fn waiting_for(db: &Db, port: PortId) -> Expr {
    lookup::leading_to(db, port).and(floating_ip::Column::Status.ne("ACTIVE"))
}

async fn interface_realised(op: &Operation, id: PortId, pod: PodId, status: &str) -> Result<()> {
    let Some(mut row) = placed(op.db(), id, pod).await?.filter(|row| row.status != status) else {
        return Ok(());
    };
    row.status = status.into();
    row.touch(op.tx.now());
    Ok(op.tx.save(row).await?)
}

/// A router in `pod` has taken the port. If that is an interface, its job watches it come up.
pub async fn router_took_port(op: &Operation, id: PortId, pod: PodId) -> Result<()> {
    let row = placed(op.db(), id, pod).await?;
    let Some(row) = row.filter(|row| row.role == PortRole::Interface) else { return Ok(()) };
    op.tx.lock(row.network_id).await?;
    op.tx.enqueue(Job::new(JobKind::Port, id, pod), &row.project_id);
    port::Entity::update_many()
        .col_expr(port::Column::PlacedAt, Expr::value(op.tx.now()))
        .filter(port::Column::Id.eq(id).and(port::Column::PodId.eq(pod)))
        .exec(op.db())
        .await?;
    Ok(())
}

/// Gives up on the copy of a router's port. Floating IPs let go of it, the router detaches it,
/// and both take up its successor.
pub async fn replace_routers_port(
    op: &Operation,
    port: &PortRow,
    pod: PodId,
    bottom_id: &str,
) -> Result<()> {
    op.tx.lock(port.network_id).await?;
    if let Some(copy) = Key::new(ResourceType::Port, port.id, pod).find(op.db()).await? {
        Key::from(&copy).record(&op.tx, Presence::Doomed, Some(bottom_id)).await?;
        ledger::enqueue(&op.tx, &copy);
    }
    if let Some(router) = lookup::router_of(op.db(), port).await? {
        op.tx.enqueue(Job::new(JobKind::Router, router.id, pod), &router.project_id);
        refresh::floating_ips(op, floating_ip::Column::RouterId.eq(router.id)).await?;
    }
    Ok(())
}

pub async fn port_removed(op: &Operation, id: PortId, copy: &PodCopy) -> Result<()> {
    if let Some(network) = copy.network_id {
        op.tx.lock(network).await?;
    }
    let row = port::Entity::find_by_id(id).one(op.db()).await?;
    let is_wanted = row.as_ref().is_some_and(|row| row.pod_id == Some(copy.pod_id));
    super::record_removal(op, copy, is_wanted).await?;
    if let Some(row) = row {
        qos_use::release(op, row.qos_policy_id).await?;
        if let Some(trunk) = row.trunk_id {
            ledger::refresh_in(&op.tx, ResourceType::Trunk, trunk, copy.pod_id).await?;
        }
    }
    if is_wanted {
        // No router has the next copy yet.
        copy::Entity::update_many()
            .col_expr(copy::Column::ParentId, None::<String>.into())
            .filter(copy::Column::Id.eq(copy.id))
            .exec(op.db())
            .await?;
    }
    ipam::free_unless_copied(op, id).await?;
    refresh::floating_ips(op, lookup::leading_to(op.db(), id)).await?;
    // If the port has moved, its new copy is now the only one, and may free what is left.
    ledger::refresh(&op.tx, ResourceType::Port, id).await
}

async fn router_part(db: &trefoil_store::Db, port: &PortRow, pod: PodId) -> Result<Option<String>> {
    let Some(router) = lookup::router_of(db, port).await? else { return Ok(None) };
    let mut parts = ledger::children(db, router.id).await?;
    parts.retain(|part| part.resource_type == ResourceType::Router && part.pod_id == pod);
    Ok(parts.into_iter().find_map(|part| part.bottom_id))
}

pub(super) async fn placed(
    db: &trefoil_store::Db,
    id: PortId,
    pod: PodId,
) -> Result<Option<PortRow>> {
    Ok(port::Entity::find_by_id(id).one(db).await?.filter(|row| row.pod_id == Some(pod)))
}

/// The zone of a server in `pod`, for its ports' `device_owner`.
async fn zone_of(op: &Operation, boot: Option<BootId>, pod: PodId) -> Result<String> {
    let pod = zone::pod(op.db(), pod).await?;
    let Some(id) = boot.filter(|_| pod.own_zones) else { return Ok(pod.az_name) };
    let boot = server::Entity::find_by_id(id).one(op.db()).await?;
    Ok(boot.map(|boot| zone::of_server(&pod, &boot)).unwrap_or_default())
}
