//! A router's interfaces. A network's IPv6 subnets share one port, and each IPv4 subnet has its own.

use sea_orm::{EntityTrait, QueryFilter};
use trefoil_store::Written;
use trefoil_store::table::{NetworkRow, PortRow, RouterRow, SubnetRow, floating_ip};
use trefoil_store::value::{Grant, NetworkId, PortId, PortRole, QuotaResource, RouterId, SubnetId};

use super::{
    bad_request, check_no_overlap, is_via, legs, location_mismatch, ports, routes, save, subnets_of,
};
use crate::network::port::addresses::{self, IpRequest};
use crate::network::view::{Port, Router, Subnet};
use crate::network::{
    driver, grants, ipam, lookup, port, port_row, reach, refresh, scoping, security_group,
};
use crate::pod::zone;
use crate::resource::find;
use crate::{Caller, Error, Operation, Plugin, Record, Resource, Result};

#[derive(Clone, Copy, Debug)]
pub struct InterfaceRequest {
    pub port_id: Option<PortId>,
    pub subnet_id: Option<SubnetId>,
}

/// What was attached or detached.
#[derive(Clone, Debug)]
pub struct Interface {
    pub port: PortRow,
    pub subnets: Vec<SubnetRow>,
}

impl Plugin {
    pub async fn add_interface(
        &self,
        caller: &Caller,
        router: RouterId,
        request: InterfaceRequest,
    ) -> Result<Written<Interface>> {
        self.write(caller, async |op| add(&op, router, request).await).await
    }

    pub async fn remove_interface(
        &self,
        caller: &Caller,
        router: RouterId,
        request: InterfaceRequest,
    ) -> Result<Written<Interface>> {
        self.write(caller, async |op| remove(&op, router, request).await).await
    }
}

pub(crate) async fn add(
    op: &Operation,
    router: RouterId,
    request: InterfaceRequest,
) -> Result<Interface> {
    op.lock_project(&find::<Router>(op.db(), &op.caller, router).await?.project_id).await?;
    let router = op.revise::<Router>(router, None).await?;
    let interface = match (request.port_id, request.subnet_id) {
        (Some(port), None) => add_port(op, &router, port).await?,
        (None, Some(subnet)) => add_subnet(op, &router, subnet).await?,
        _ => return Err(bad_request("give either subnet_id or port_id")),
    };
    let network = lookup::network(op.db(), interface.port.network_id).await?;
    check_network(op, &router, &network, &subnets_of(op, &interface.port).await?).await?;
    scoping::check_router(op, &router).await?;
    save(op, &router).await?;
    Ok(interface)
}

/// With a port, removes it whole. With only a subnet, takes just that one off its port.
pub(crate) async fn remove(
    op: &Operation,
    router: RouterId,
    request: InterfaceRequest,
) -> Result<Interface> {
    let router = op.revise::<Router>(router, None).await?;
    let Interface { port, mut subnets } = locate(op, &router, request).await?;
    let had = subnets.len();
    subnets.retain(|subnet| request.port_id.is_some() || request.subnet_id == Some(subnet.id));
    check_unused(op, &router, &subnets).await?;

    legs::remove_legs(op, port.id).await?;
    if subnets.len() == had {
        op.remove::<Port>(port.clone()).await?;
    } else {
        let held = ipam::of_port(op.db(), port.id).await?;
        for ip in held.into_iter().filter(|ip| request.subnet_id == Some(ip.subnet_id)) {
            addresses::withdraw_address(op, lookup::port(op.db(), port.id).await?, ip).await?;
        }
    }
    save(op, &router).await?;
    Ok(Interface { port, subnets })
}

async fn add_subnet(op: &Operation, router: &RouterRow, id: SubnetId) -> Result<Interface> {
    let subnet = op.lock::<Subnet>(id).await?;
    let no_gateway = || bad_request("a subnet needs a gateway IP to be a router's interface");
    let gateway = *subnet.gateway_ip.ok_or_else(no_gateway)?;
    // Sharing a network with everybody does not let everybody be its gateway.
    let invitation = (Grant::Shared, op.caller.project_id.clone());
    if !op.caller.speaks_for(&subnet.project_id)
        && !grants::of(op.db(), subnet.network_id).await?.contains(&invitation)
    {
        return Err(bad_request(format!("subnet {id} is not owned by this project")));
    }
    let subnets = vec![subnet];
    check_subnets(op, router, &subnets, None).await?;

    let network = lookup::network(op.db(), subnets[0].network_id).await?;
    let mut port =
        match ipv6_port(op, router, network.id, None).await?.filter(|_| gateway.is_ipv6()) {
            Some(port) => port,
            None => {
                op.require_room(&router.project_id, QuotaResource::Port, 1).await?;
                let port = PortRow {
                    project_id: router.project_id.clone(),
                    ..port_row::blank(op, &network, None).await?
                };
                let port = as_interface(port, router);
                op.tx.insert(port.clone()).await?;
                port
            }
        };
    addresses::add(op, &port, IpRequest { subnet_id: Some(id), ip_address: Some(gateway) }).await?;
    port.touch(op.tx.now());
    port::save_port(op, &port).await?;
    Ok(Interface { port, subnets })
}

async fn add_port(op: &Operation, router: &RouterRow, id: PortId) -> Result<Interface> {
    let port = op.revise::<Port>(id, None).await?;
    check_may_choose_address(op, &port).await?;
    let is_free = port.role == PortRole::Tenant
        && port.device_id.is_empty()
        && port.pod_id.is_none()
        && port.trunk_id.is_none();
    let leading = floating_ip::Entity::find().filter(lookup::leading_to(op.db(), id));
    if !is_free || leading.one(op.db()).await?.is_some() {
        let message = format!("Port {id} already has a device, a host, a trunk or a floating IP.");
        return Err(Error::conflict("PortInUse", message));
    }
    let subnets = check_port(op, router, &port).await?;
    for ip in ipam::of_port(op.db(), id).await? {
        let may_have = |subnet: &SubnetRow| {
            op.caller.speaks_for(&subnet.project_id)
                || subnet.allocation_pools.iter().any(|pool| pool.contains(*ip.address))
        };
        if !subnets.iter().filter(|subnet| subnet.id == ip.subnet_id).all(may_have) {
            let cause = format!("{} is outside the pools of another project's subnet", ip.address);
            return Err(bad_request(cause));
        }
    }
    security_group::set_memberships(op, &port, &[]).await?;
    let port = as_interface(port, router);
    port::save_port(op, &port).await?;
    Ok(Interface { port, subnets })
}

/// A pod hands out a segment's addresses too, and would take that of an interface which is idle.
async fn check_may_choose_address(op: &Operation, port: &PortRow) -> Result<()> {
    let network = lookup::network(op.db(), port.network_id).await?;
    driver::refuse_if_routed(&network, "have a router's interface but on a subnet's gateway IP")
}

fn as_interface(port: PortRow, router: &RouterRow) -> PortRow {
    PortRow {
        role: PortRole::Interface,
        device_id: router.id.to_string(),
        device_owner: "network:router_interface".into(),
        status: "ACTIVE".into(),
        port_security_enabled: false,
        allowed_address_pairs: Default::default(),
        qos_policy_id: None,
        ..port
    }
}

/// Gives an interface other addresses, for an update of its port.
pub(crate) async fn readdress(
    op: &Operation,
    port: &PortRow,
    requests: &[IpRequest],
) -> Result<()> {
    let id = port.device_id.parse().map_err(|_| Router::missing(&port.device_id))?;
    let router = find::<Router>(op.db(), &Caller::system(), id).await?;
    check_may_choose_address(op, port).await?;
    let mut left = subnets_of(op, port).await?;
    legs::remove_legs(op, port.id).await?;
    addresses::reassign(op, port, Some(requests)).await?;
    let kept = check_port(op, &router, port).await?;
    left.retain(|old| !kept.iter().any(|subnet| subnet.id == old.id));
    check_unused(op, &router, &left).await?;
    scoping::check_router(op, &router).await?;
    routes::check(op, &router).await?;
    refresh::router_changed(op, &router).await
}

/// Returns the port's subnets, if it can be one of the router's interfaces.
async fn check_port(op: &Operation, router: &RouterRow, port: &PortRow) -> Result<Vec<SubnetRow>> {
    let (subnets, held) = (subnets_of(op, port).await?, ipam::of_port(op.db(), port.id).await?);
    let ipv4 = held.iter().filter(|ip| ip.address.is_ipv4()).count();
    if held.is_empty() || ipv4 > 1 {
        return Err(bad_request("a router's port needs a fixed IP, and at most one of IPv4"));
    }
    if held.len() > ipv4
        && let Some(other) = ipv6_port(op, router, port.network_id, Some(port.id)).await?
    {
        return Err(bad_request(format!(
            "port {} already has this network's IPv6 subnets",
            other.id
        )));
    }
    check_subnets(op, router, &subnets, Some(port.id)).await?;
    Ok(subnets)
}

async fn check_subnets(
    op: &Operation,
    router: &RouterRow,
    subnets: &[SubnetRow],
    except: Option<PortId>,
) -> Result<()> {
    let awaits_another =
        |it: &&SubnetRow| it.ipv6_ra_mode.is_none() && it.ipv6_address_mode.is_some();
    if let Some(subnet) = subnets.iter().find(awaits_another) {
        return Err(bad_request(format!(
            "subnet {} expects RAs from an external router",
            subnet.id
        )));
    }
    check_no_overlap(op, router, subnets, except).await
}

/// `subnets` are those of one port on it.
async fn check_network(
    op: &Operation,
    router: &RouterRow,
    network: &NetworkRow,
    subnets: &[SubnetRow],
) -> Result<()> {
    driver::refuse_if_adopted(network, "router interfaces")?;
    if subnets.iter().any(|it| it.segment_id != subnets[0].segment_id) {
        let message = "A router can have a network's IPv6 subnets from only one segment.";
        return Err(Error::invalid("FixedIpsSubnetsNotOnSameSegment", message));
    }
    let (hints, pods) = (&router.availability_zone_hints, zone::pods(op.db()).await?);
    let allowed = reach::of_subnet(op.db(), network, subnets.first(), &pods).await?;
    if hints.is_empty() || allowed.iter().any(|pod| zone::covers(hints, pod)) {
        return Ok(());
    }
    Err(location_mismatch(network.id))
}

async fn check_unused(op: &Operation, router: &RouterRow, subnets: &[SubnetRow]) -> Result<()> {
    let mut targets = Vec::new();
    for row in lookup::floating_ips_through(op.db(), router.id).await? {
        targets.extend(row.fixed_ip_address);
        if row.has_forwardings() {
            let forwardings = lookup::forwardings_of(op.db(), row.id).await?;
            targets.extend(forwardings.iter().map(|it| it.address));
        }
    }
    for subnet in subnets {
        let in_use = |code, user| {
            let message =
                format!("The router's interface on subnet {} is in use by {user}.", subnet.id);
            Err(Error::conflict(code, message))
        };
        if targets.iter().any(|ip| subnet.cidr.contains(&**ip)) {
            return in_use("RouterInterfaceInUseByFloatingIP", "a floating IP");
        }
        if router.routes.iter().any(|route| is_via(route, subnet)) {
            return in_use("RouterInterfaceInUseByRoute", "a route");
        }
    }
    Ok(())
}

/// The interface that a removal is about, read under its network's lock.
async fn locate(
    op: &Operation,
    router: &RouterRow,
    request: InterfaceRequest,
) -> Result<Interface> {
    let InterfaceRequest { port_id, subnet_id } = request;
    let has_subnet =
        |subnets: &[SubnetRow]| subnet_id.is_none_or(|id| subnets.iter().any(|it| it.id == id));
    if port_id.is_none() && subnet_id.is_none() {
        return Err(bad_request("give subnet_id or port_id"));
    }
    for port in ports(op, router).await?.iter().filter(|port| port.role == PortRole::Interface) {
        if port_id == Some(port.id) || port_id.is_none() && has_subnet(&subnets_of(op, port).await?)
        {
            op.tx.lock(port.network_id).await?;
            let subnets = subnets_of(op, port).await?;
            if !has_subnet(&subnets) {
                let message = format!("Port {} is not on that subnet.", port.id);
                return Err(Error::invalid("SubnetMismatchForPort", message));
            }
            return Ok(Interface { port: lookup::port(op.db(), port.id).await?, subnets });
        }
    }
    let code = match subnet_id.filter(|_| port_id.is_none()) {
        Some(subnet) => {
            find::<Subnet>(op.db(), &op.caller, subnet).await?;
            "RouterInterfaceNotFoundForSubnet"
        }
        None => "RouterInterfaceNotFound",
    };
    Err(Error::not_found(code, format!("Router {} has no such interface.", router.id)))
}

async fn ipv6_port(
    op: &Operation,
    router: &RouterRow,
    network: NetworkId,
    except: Option<PortId>,
) -> Result<Option<PortRow>> {
    for port in lookup::interfaces_on(op.db(), network).await? {
        if port.device_id == router.id.to_string()
            && Some(port.id) != except
            && ipam::of_port(op.db(), port.id).await?.iter().any(|ip| ip.address.is_ipv6())
        {
            return Ok(Some(port));
        }
    }
    Ok(None)
}
