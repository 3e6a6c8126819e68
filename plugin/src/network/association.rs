//! Which fixed IP a floating IP leads to, and through which router.

use std::net::IpAddr;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::{AllocatedIp, FloatingIpRow, PortRow, floating_ip, router as routers};
use trefoil_store::value::{PortId, RouterId};

use super::view::Port;
use super::{ipam, lookup, refresh};
use crate::{Error, Operation, Record, Result};

pub(super) const DOWN: &str = "DOWN";

pub(super) async fn begin(
    op: &Operation,
    row: &mut FloatingIpRow,
    port: PortId,
    address: Option<IpAddr>,
) -> Result<()> {
    let port = op.lock::<Port>(port).await?;
    if port.project_id != row.project_id && !op.caller.is_admin() {
        return Err(bad_request(format!("port {} belongs to another project", port.id)));
    }
    if !port.is_tenants() {
        return Err(bad_request(format!("port {} is part of a network's own services", port.id)));
    }
    let target = fixed_ip(op, &port, address).await?;
    let router = router_for(op, row, &target).await?;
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

pub(crate) fn end(row: &mut FloatingIpRow) {
    (row.port_id, row.fixed_ip_address, row.router_id) = (None, None, None);
    row.status = DOWN.into();
}

/// Ends the associations with addresses that a port has given up.
pub(super) async fn drop_stale(op: &Operation, port: PortId) -> Result<()> {
    for row in lookup::floating_ips_of(op.db(), port).await? {
        op.tx.lock(row.floating_network_id).await?;
        let held = ipam::of_port(op.db(), port).await?;
        if let Some(mut row) = floating_ip::Entity::find_by_id(row.id).one(op.db()).await?
            && row.port_id == Some(port)
            && !held.iter().any(|ip| Some(ip.address) == row.fixed_ip_address)
        {
            end(&mut row);
            row.touch(op.tx.now());
            save(op, &row).await?;
        }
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
