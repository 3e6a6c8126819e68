//! A router's gateway to an external network.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use trefoil_store::table::{NetworkRow, PortRow, RouterRow, ip_allocation};
use trefoil_store::value::{NetworkId, NetworkType, ResourceType};

use super::{bad_request, check_no_overlap, location_mismatch};
use crate::network::port::addresses::{self, IpRequest};
use crate::network::port::{self, create_external};
use crate::network::view::{Network, Port};
use crate::network::{ipam, lookup, presence};
use crate::pod::zone;
use crate::{Error, Operation, Record, Result, ledger};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GatewayRequest {
    pub network_id: NetworkId,
    pub enable_snat: Option<bool>,
    /// Without any, a new gateway gets one of each IP version and an old one keeps what it has.
    pub fixed_ips: Vec<IpRequest>,
}

pub(super) async fn set(
    op: &Operation,
    router: &mut RouterRow,
    wanted: Option<&GatewayRequest>,
) -> Result<()> {
    let mut current = None;
    if let Some(id) = router.gateway_port_id {
        let port = lookup::port(op.db(), id).await?;
        op.tx.lock(port.network_id).await?;
        match wanted {
            Some(wanted) if wanted.network_id == port.network_id => current = Some(port),
            _ => remove(op, router, port).await?,
        }
    }
    let Some(wanted) = wanted else { return Ok(()) };
    if wanted.enable_snat.is_some() || !wanted.fixed_ips.is_empty() {
        op.caller.require_admin("set enable_snat or external_fixed_ips")?;
    }
    router.enable_snat = wanted.enable_snat.unwrap_or(true);

    let network = op.lock::<Network>(wanted.network_id).await?;
    match current {
        Some(_) if wanted.fixed_ips.is_empty() => Ok(()),
        Some(mut port) => {
            let requests = own_requests(op, router, &network, &port, &wanted.fixed_ips).await?;
            addresses::reassign(op, &port, Some(&requests)).await?;
            port.touch(op.tx.now());
            port::save_port(op, &port).await
        }
        None => add(op, router, network, &wanted.fixed_ips).await,
    }
}

async fn add(
    op: &Operation,
    router: &mut RouterRow,
    mut network: NetworkRow,
    requests: &[IpRequest],
) -> Result<()> {
    if !network.external {
        return Err(bad_request(format!("network {} is not an external network", network.id)));
    }
    let home = presence::ensure_home(op, &mut network).await?;
    if !zone::covers(&router.availability_zone_hints, &home) {
        return Err(location_mismatch(network.id));
    }
    check_no_overlap(op, router, &lookup::subnets_of(op.db(), network.id).await?, None).await?;

    let port = create_external(op, &network, "network:router_gateway", router.id.into()).await?;
    inherit_addresses(op, router, &port).await?;
    let own = own_requests(op, router, &network, &port, requests).await?;
    let is_open = requests.is_empty() && network.driver != NetworkType::Adopted;
    addresses::assign(op, &port, (!is_open).then_some(&own)).await?;
    router.gateway_port_id = Some(port.id);
    Ok(())
}

/// Lets a new gateway have the addresses that are still kept for the router's former ones. If the
/// pod has them at all, it has them on this very router.
async fn inherit_addresses(op: &Operation, router: &RouterRow, heir: &PortRow) -> Result<()> {
    let mut former = ledger::children(op.db(), router.id).await?;
    former.retain(|child| child.resource_type == ResourceType::ExternalPort);
    ip_allocation::Entity::update_many()
        .col_expr(ip_allocation::Column::PortId, heir.id.into())
        .filter(ip_allocation::Column::NetworkId.eq(heir.network_id))
        .filter(ip_allocation::Column::PortId.is_in(former.into_iter().map(|port| port.top_id)))
        .filter(ip_allocation::Column::Released.eq(true))
        .exec(op.db())
        .await?;
    Ok(())
}

async fn remove(op: &Operation, router: &mut RouterRow, port: PortRow) -> Result<()> {
    if let Some(user) = lookup::floating_ips_through(op.db(), router.id).await?.first() {
        let message =
            format!("The gateway of router {} is in use by floating IP {}.", router.id, user.id);
        return Err(Error::conflict("RouterExternalGatewayInUseByFloatingIp", message));
    }
    router.gateway_port_id = None;
    router.pending_subnets.0.clear();
    op.remove::<Port>(port).await
}

/// The requests that the top is to meet. The pod of an adopted network chooses addresses itself,
/// so the router only notes the subnets that it is to choose from.
async fn own_requests(
    op: &Operation,
    router: &mut RouterRow,
    network: &NetworkRow,
    port: &PortRow,
    requests: &[IpRequest],
) -> Result<Vec<IpRequest>> {
    let subnets = lookup::subnets_of(op.db(), network.id).await?;
    let held = ipam::of_port(op.db(), port.id).await?;
    let mut own = Vec::new();
    router.pending_subnets.0.clear();
    for &request in requests {
        let subnet = &subnets[addresses::subnet_for(op, port, &subnets, request).await?];
        match request.ip_address {
            Some(ip) if subnet.gateway_ip.as_deref() == Some(&ip) => {
                return Err(bad_request(format!("external IP {ip} is the same as the gateway IP")));
            }
            None if network.driver == NetworkType::Adopted
                && !held.iter().any(|ip| ip.subnet_id == subnet.id) =>
            {
                router.pending_subnets.0.push(subnet.id);
            }
            _ => own.push(request),
        }
    }
    Ok(own)
}
