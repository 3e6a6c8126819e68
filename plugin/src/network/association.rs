//! Which fixed IP a floating IP leads to, and through which router.

use std::net::IpAddr;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::{
    AllocatedIp, FloatingIpRow, Forwarding, PortRow, floating_ip, router as routers,
};
use trefoil_store::value::{PortId, ResourceType, RouterId};

use super::view::Port;
use super::{ipam, lookup, refresh};
use crate::{Error, Operation, Record, Result, ledger};

pub(super) const DOWN: &str = "DOWN";

pub(super) async fn begin(
    op: &Operation,
    row: &mut FloatingIpRow,
    port: PortId,
    address: Option<IpAddr>,
) -> Result<()> {
    if row.has_forwardings() {
        let message = format!("Floating IP {} has port forwardings.", row.id);
        return Err(Error::conflict("FipInUseByPortForwarding", message));
    }
    let (port, target, router) = resolve(op, row, port, address).await?;
    if lookup::forwardings_to(port.id).one(op.db()).await?.is_some() {
        let message = format!("Port {} has port forwardings, and so no floating IP.", port.id);
        return Err(Error::invalid("PortHasPortForwarding", message));
    }
    // Neutron allows one per external network, but a pod has room for only one placeholder.
    let hub = lookup::network(op.db(), row.floating_network_id).await?.home_pod_id;
    for rival in lookup::floating_ips_of(op.db(), port.id).await? {
        if rival.id == row.id
            || rival.fixed_ip_address != Some(target.address)
            || lookup::network(op.db(), rival.floating_network_id).await?.home_pod_id != hub
        {
            continue;
        }
        let message =
            format!("{} of port {} already has floating IP {}.", target.address, port.id, rival.id);
        return Err(Error::conflict("FloatingIPPortAlreadyAssociated", message));
    }
    (row.port_id, row.fixed_ip_address) = (Some(port.id), Some(target.address));
    row.router_id = Some(router);
    Ok(())
}

/// The port that the floating IP is to lead to, its address, and the router between the two.
pub(super) async fn resolve(
    op: &Operation,
    row: &FloatingIpRow,
    port: PortId,
    address: Option<IpAddr>,
) -> Result<(PortRow, AllocatedIp, RouterId)> {
    let port = op.lock::<Port>(port).await?;
    if port.project_id != row.project_id && !op.caller.is_admin() {
        return Err(bad_request(format!("port {} belongs to another project", port.id)));
    }
    if !port.is_tenants() {
        return Err(bad_request(format!("port {} is part of a network's own services", port.id)));
    }
    let target = fixed_ip(op, &port, address).await?;
    let router = router_for(op, row, &target).await?;
    Ok((port, target, router))
}

pub(crate) fn end(row: &mut FloatingIpRow) {
    (row.port_id, row.fixed_ip_address, row.router_id) = (None, None, None);
    row.status = DOWN.into();
}

/// Ends the associations and the port forwardings with addresses that a port has given up.
pub(super) async fn drop_stale(op: &Operation, port: PortId) -> Result<()> {
    let leading = floating_ip::Entity::find().filter(lookup::leading_to(op.db(), port));
    for row in leading.all(op.db()).await? {
        op.tx.lock(row.floating_network_id).await?;
        let Some(mut row) = floating_ip::Entity::find_by_id(row.id).one(op.db()).await? else {
            continue;
        };
        let held = ipam::of_port(op.db(), port).await?;
        let is_lost = |address| !held.iter().any(|ip| Some(ip.address) == address);
        let mut stale = lookup::forwardings_of(op.db(), row.id).await?;
        stale.retain(|it| it.port_id == port && is_lost(Some(it.address)));
        if row.port_id == Some(port) && is_lost(row.fixed_ip_address) {
            end(&mut row);
        } else if stale.is_empty() {
            continue;
        }
        end_forwardings(op, &mut row, stale).await?;
        row.touch(op.tx.now());
        save(op, &row).await?;
    }
    Ok(())
}

/// Deletes some of a floating IP's port forwardings. It leaves its router with the last.
pub(crate) async fn end_forwardings(
    op: &Operation,
    row: &mut FloatingIpRow,
    gone: Vec<Forwarding>,
) -> Result<()> {
    for forwarding in gone {
        ledger::refresh(&op.tx, ResourceType::ForwardingTarget, forwarding.target_id).await?;
        op.tx.delete(forwarding).await?;
    }
    if row.has_forwardings() && lookup::forwardings_of(op.db(), row.id).await?.is_empty() {
        end(row);
    }
    Ok(())
}

async fn fixed_ip(op: &Operation, port: &PortRow, wanted: Option<IpAddr>) -> Result<AllocatedIp> {
    let mut held = ipam::of_port(op.db(), port.id).await?;
    held.retain(|ip| ip.address.is_ipv4() && wanted.is_none_or(|wanted| wanted == *ip.address));
    match held.len() {
        0 => Err(bad_request(format!("port {} has no such IPv4 address", port.id))),
        1 => Ok(held.remove(0)),
        _ => Err(bad_request(format!("port {} has several IPv4 addresses; name one", port.id))),
    }
}

/// A router between the two networks, and if possible the one that is the subnet's gateway.
async fn router_for(op: &Operation, row: &FloatingIpRow, target: &AllocatedIp) -> Result<RouterId> {
    let outward = lookup::with_gateway_on(row.floating_network_id);
    let subnets = lookup::subnets_of(op.db(), target.network_id).await?;
    let gateway = subnets.iter().find(|it| it.id == target.subnet_id).and_then(|it| it.gateway_ip);
    let mut candidates = Vec::new();
    for interface in lookup::interfaces_on(op.db(), target.network_id).await? {
        let held = ipam::of_port(op.db(), interface.id).await?;
        let Some(own) = held.iter().find(|ip| ip.subnet_id == target.subnet_id) else { continue };
        let its_router = outward.clone().filter(routers::Column::Id.eq(&interface.device_id));
        let found = its_router.one(op.db()).await?;
        candidates.extend(found.map(|router| (Some(own.address) != gateway, router.id)));
    }
    candidates.into_iter().min().map(|(_, router)| router).ok_or_else(|| {
        let (network, subnet) = (row.floating_network_id, target.subnet_id);
        let message =
            format!("No router leads from subnet {subnet} to external network {network}.");
        Error::not_found("ExternalGatewayForFloatingIPNotFound", message)
    })
}

pub(super) async fn save(op: &Operation, row: &FloatingIpRow) -> Result<()> {
    op.tx.save(row.clone()).await?;
    refresh::floating_ip_changed(op, row).await
}

pub(super) fn bad_request(cause: impl std::fmt::Display) -> Error {
    Error::bad_request("floatingip", cause)
}
