//! One pod's parts of a router.

use std::collections::BTreeSet;
use std::net::IpAddr;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{PodCopy, copy, floating_ip, router};
use trefoil_store::value::{
    HostRoute, LegPurpose, NetworkId, PodId, PortId, ResourceType, RouterId, SubnetId, TopId,
};
use uuid::Uuid;

use super::topology::plan::{Leg, Via, everywhere};
use super::topology::{Attachment, Survey};
use super::{external, port};
use crate::ledger::{self, Key};
use crate::network::{ipam, lookup, refresh};
use crate::{Operation, Result};

#[derive(Default)]
pub struct RouterIntent {
    /// The pod's share of the router, if it has one, and its relays.
    pub parts: Vec<RouterPart>,
    /// The ledger entries of parts that are to go.
    pub stale: Vec<PodCopy>,
    /// The ports of former gateways, whose addresses are free once the parts are as wanted.
    pub former_gateways: Vec<PodCopy>,
    /// Interfaces in use that can be in no pod.
    pub homeless: Vec<PortId>,
}

/// One router in the pod.
pub struct RouterPart {
    pub copy: PodCopy,
    pub name: String,
    pub admin_state_up: bool,
    pub ports: Vec<PortId>,
    pub routes: BTreeSet<HostRoute>,
    pub gateway: Option<WantedGateway>,
    /// Those of `routes` that lead outside through the hub.
    pub way_out: BTreeSet<HostRoute>,
    /// Those of `ports` for whose subnets the hub does not translate yet. With a way out, their
    /// private addresses would leak.
    pub untranslated: Vec<PortId>,
    /// At the hub: the pods that may be sending from subnets which it is about to detach.
    pub spokes: BTreeSet<PodId>,
}

#[derive(PartialEq)]
pub struct WantedGateway {
    pub port: PortId,
    pub network: NetworkId,
    pub enable_snat: bool,
    /// An address is `None` where the pod chooses it. With no entry, it chooses the subnet too.
    pub addresses: Vec<(SubnetId, Option<IpAddr>)>,
}

/// Plans the router anew, and enters its parts in the ledger. `service` is the service project.
pub async fn prepare_router(
    op: &Operation,
    id: RouterId,
    pod: PodId,
    service: &str,
) -> Result<RouterIntent> {
    op.tx.lock(id).await?;
    for interface in lookup::interfaces_of(op.db(), id).await? {
        op.tx.lock(interface.network_id).await?;
    }
    let Some(survey) = survey(op.db(), id).await? else {
        return describe(op.db(), id, None, pod).await;
    };
    let survey = replan(op, survey, service).await?;
    let mut parts = Vec::from_iter(relays(&survey, pod).map(|(_, own)| Uuid::from(own.port.id)));
    parts.extend(has_main_part(&survey, pod).then_some(Uuid::from(id)));
    for part in parts {
        let key = Key::new(ResourceType::Router, part, pod).of(id);
        ledger::ensure(&op.tx, key, &survey.router.project_id, None).await?;
    }
    if let Some(gateway) = survey.router.gateway_port_id {
        free_if_unrealised(op, id, gateway).await?;
    }
    describe(op.db(), id, Some(survey), pod).await
}

/// One pod's share of the router, as it was last planned.
pub async fn router_intent(db: &Db, id: RouterId, pod: PodId) -> Result<RouterIntent> {
    describe(db, id, survey(db, id).await?, pod).await
}

async fn survey(db: &Db, id: RouterId) -> Result<Option<Survey>> {
    let Some(router) = router::Entity::find_by_id(id).one(db).await? else { return Ok(None) };
    Survey::take(db, router).await.map(Some)
}

async fn describe(
    db: &Db,
    id: RouterId,
    survey: Option<Survey>,
    pod: PodId,
) -> Result<RouterIntent> {
    let mut intent = RouterIntent::default();
    let mut gateway = None;
    if let Some(survey) = survey {
        intent.parts = parts(db, &survey, pod).await?;
        let homes = &survey.situation.current.homes;
        let active = survey.situation.active().map(|interface| interface.id);
        intent.homeless = active.filter(|id| !homes.contains_key(id)).collect();
        gateway = survey.router.gateway_port_id;
    }
    for child in ledger::children(db, id).await? {
        let is_wanted = intent.parts.iter().any(|part| part.copy.id == child.id)
            || gateway.is_some_and(|port| child.top_id == port.into());
        match child.resource_type {
            _ if is_wanted || child.pod_id != pod => {}
            ResourceType::Router => intent.stale.push(child),
            ResourceType::ExternalPort => intent.former_gateways.push(child),
            _ => {}
        }
    }
    Ok(intent)
}

/// Records that a part has these ports. Other pods and floating IPs may be waiting for that.
pub async fn ports_attached(
    op: &Operation,
    id: RouterId,
    pod: PodId,
    ports: &[PortId],
) -> Result<()> {
    op.tx.lock(id).await?;
    let newly_attached = copy::Entity::update_many()
        .col_expr(copy::Column::ParentId, id.to_string().into())
        .filter(copy::Column::TopId.is_in(ports.to_vec()))
        .filter(copy::Column::PodId.eq(pod))
        .filter(copy::Column::ParentId.is_null());
    if newly_attached.exec(op.db()).await?.rows_affected > 0
        && let Some(router) = router::Entity::find_by_id(id).one(op.db()).await?
        && router.gateway_port_id.is_some()
    {
        refresh::replan_in(op, &router, BTreeSet::new()).await?;
        refresh::floating_ips(op, floating_ip::Column::RouterId.eq(id)).await?;
    }
    Ok(())
}

/// Takes over the addresses that the pod has chosen for a gateway, unless the gateway has been
/// changed meanwhile.
pub async fn gateway_realised(
    op: &Operation,
    id: RouterId,
    wanted: &WantedGateway,
    seen: &[IpAddr],
) -> Result<()> {
    op.tx.lock(id).await?;
    op.tx.lock(wanted.network).await?;
    let router = router::Entity::find_by_id(id).one(op.db()).await?;
    let Some(mut router) = router.filter(|r| r.gateway_port_id == Some(wanted.port)) else {
        return Ok(());
    };
    let gateway = Attachment::read(op.db(), wanted.port).await?;
    if wanted_gateway(&router, &gateway, wanted.enable_snat) == *wanted {
        external::mirror_addresses(op, &gateway, seen).await?;
        if !std::mem::take(&mut router.pending_subnets.0).is_empty() {
            op.tx.save(router).await?;
        }
    }
    Ok(())
}

/// Frees the addresses that a gateway has given up, if its pod has no part that could have them.
async fn free_if_unrealised(op: &Operation, router: RouterId, gateway: PortId) -> Result<()> {
    let network =
        lookup::network(op.db(), lookup::port(op.db(), gateway).await?.network_id).await?;
    let Some(hub) = network.home_pod_id else { return Ok(()) };
    if Key::new(ResourceType::Router, router, hub).find(op.db()).await?.is_none() {
        ipam::free_released(&op.tx, gateway, (None, &[])).await?;
    }
    Ok(())
}

/// Records that a part has gone. If it is wanted again by now, the next plan says so.
pub async fn router_part_removed(op: &Operation, id: RouterId, part: &PodCopy) -> Result<()> {
    op.tx.lock(id).await?;
    super::record_removal(op, part, false).await
}

async fn replan(op: &Operation, survey: Survey, service: &str) -> Result<Survey> {
    let plan = survey.situation.plan();
    let steps = survey.steps_to(&plan);
    if steps.is_empty() {
        return Ok(survey);
    }
    survey.apply(op, steps, service).await?;
    let pods = plan.homes.values().copied().chain(plan.legs.iter().map(|leg| leg.pod));
    refresh::replan_in(op, &survey.router, pods.collect()).await?;
    refresh::floating_ips(op, floating_ip::Column::RouterId.eq(survey.router.id)).await?;
    Survey::take(op.db(), survey.router).await
}

async fn parts(db: &Db, survey: &Survey, pod: PodId) -> Result<Vec<RouterPart>> {
    let mut parts = Vec::new();
    if has_main_part(survey, pod)
        && let Some(part) = part(db, survey, survey.router.id, pod).await?
    {
        parts.push(main_part(db, survey, part, pod).await?);
    }
    for (leg, own) in relays(survey, pod) {
        // All that a relay gets goes back out of its port, to the interface.
        let interface = leg.interface.and_then(|id| survey.interfaces.get(&id));
        let onward = own.addresses.iter().filter_map(|(_, address)| {
            let nexthop = interface?.address_like(*address)?;
            Some(HostRoute { destination: everywhere(nexthop), nexthop })
        });
        let (ports, routes) = (vec![own.port.id], onward.collect());
        let part = part(db, survey, own.port.id, pod).await?;
        parts.extend(part.map(|part| RouterPart { ports, routes, ..part }));
    }
    Ok(parts)
}

fn has_main_part(survey: &Survey, pod: PodId) -> bool {
    survey.anchor == Some(pod) || survey.situation.current.pods(survey.situation.hub).contains(&pod)
}

fn relays(survey: &Survey, pod: PodId) -> impl Iterator<Item = (&Leg, &Attachment)> {
    survey.legs.iter().filter(move |(leg, _)| (leg.purpose, leg.pod) == (LegPurpose::Relay, pod))
}

async fn main_part(
    db: &Db,
    survey: &Survey,
    mut part: RouterPart,
    pod: PodId,
) -> Result<RouterPart> {
    let (situation, plan) = (&survey.situation, &survey.situation.current);

    let bridge = |pod| survey.legs.get(&Leg { purpose: LegPurpose::Bridge, interface: None, pod });
    part.ports.extend(bridge(pod).map(|leg| leg.port.id));
    let remote_hub = situation.hub.filter(|&hub| hub != pod && survey.translates);

    for interface in situation.active() {
        let Some(port) = survey.port_in(pod, interface.id) else { continue };
        part.ports.push(port);
        if let Some(hub) = remote_hub.filter(|_| interface.ipv4().is_some())
            && !is_attached(db, survey.port_in(hub, interface.id), hub).await?
        {
            part.untranslated.push(port);
        }
    }
    for (destination, via) in situation.routes(plan, pod) {
        let nexthop = match via {
            Via::Address(address) => Some(address),
            Via::Pod(pod) => bridge(pod).and_then(|leg| leg.address_like(destination.addr())),
        };
        let route = nexthop.map(|nexthop| HostRoute { destination, nexthop });
        part.routes.extend(route);
        let mut own = situation.interfaces.iter().flat_map(|interface| &interface.prefixes);
        let is_known = own.any(|prefix| prefix.contains(&destination));
        if remote_hub.map(Via::Pod) == Some(via) && !is_known {
            part.way_out.extend(route);
        }
    }
    if situation.hub == Some(pod) {
        part.gateway = survey
            .gateway
            .as_ref()
            .map(|port| wanted_gateway(&survey.router, port, survey.translates));
        if survey.translates {
            part.spokes = pods_detaching(db, survey.router.id).await?;
            part.spokes.retain(|other| *other != pod && !situation.avoided.contains(other));
        }
    }
    Ok(part)
}

/// The pods in which the router still has a port that it no longer wants there.
async fn pods_detaching(db: &Db, router: RouterId) -> Result<BTreeSet<PodId>> {
    let mut pods = BTreeSet::new();
    for child in ledger::children(db, router).await? {
        if let (ResourceType::Port, Ok(port)) = (child.resource_type, child.top_id.parse())
            && port::placed(db, port, child.pod_id).await?.is_none()
        {
            pods.insert(child.pod_id);
        }
    }
    Ok(pods)
}

/// A part that has nothing yet, if the ledger has it.
async fn part(
    db: &Db,
    survey: &Survey,
    top_id: impl Into<TopId>,
    pod: PodId,
) -> Result<Option<RouterPart>> {
    let (router, key) = (&survey.router, Key::new(ResourceType::Router, top_id, pod));
    Ok(key.find(db).await?.map(|copy| RouterPart {
        copy,
        name: router.name.clone(),
        admin_state_up: router.admin_state_up,
        ports: Vec::new(),
        routes: BTreeSet::new(),
        gateway: None,
        way_out: BTreeSet::new(),
        untranslated: Vec::new(),
        spokes: BTreeSet::new(),
    }))
}

async fn is_attached(db: &Db, port: Option<PortId>, pod: PodId) -> Result<bool> {
    let Some(port) = port else { return Ok(false) };
    let copy = Key::new(ResourceType::Port, port, pod).find(db).await?;
    Ok(copy.is_some_and(|copy| copy.parent_id.is_some()))
}

fn wanted_gateway(
    router: &router::Model,
    gateway: &Attachment,
    enable_snat: bool,
) -> WantedGateway {
    // The pod gives the port its MAC, and with that any address that is derived from it.
    let held = gateway.addresses.iter();
    let held = held.map(|(subnet, ip)| (subnet.id, Some(*ip).filter(|_| !subnet.is_automatic())));
    WantedGateway {
        port: gateway.port.id,
        network: gateway.network.id,
        enable_snat,
        addresses: held.chain(router.pending_subnets.iter().map(|&id| (id, None))).collect(),
    }
}
