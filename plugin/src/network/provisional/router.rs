//! Taking back a change to a router, for when the pod of an adopted network refuses its gateway.

use trefoil_store::value::{NetworkType, PodId, RouterId};

use super::{Inverse, Reversible};
use crate::network::lookup;
use crate::network::port::addresses::IpRequest;
use crate::network::router::{GatewayRequest, RouteChange, RouterChange};
use crate::network::view::Router;
use crate::{Editable, Operation, Result};

impl Reversible for Router {
    async fn inverse(
        op: &Operation,
        change: &RouterChange,
        before: Self,
        after: &Self,
    ) -> Result<Option<(PodId, Inverse)>> {
        let Some(Some(gateway)) = &change.gateway else { return Ok(None) };
        let network = lookup::network(op.db(), gateway.network_id).await?;
        let hub = network.home_pod_id.filter(|_| network.driver == NetworkType::Adopted);
        Ok(hub.map(|hub| (hub, Inverse::Router(after.row.id, inverse(change, before).into()))))
    }
}

/// Without `names_addresses`, the former gateway gets new ones.
pub(super) async fn restore(
    op: &Operation,
    id: RouterId,
    mut inverse: RouterChange,
    names_addresses: bool,
) -> Result<()> {
    // JSON has only one null, so "no gateway" has been read back as "no change".
    if let Some(gateway) = inverse.gateway.get_or_insert(None)
        && !names_addresses
    {
        gateway.fixed_ips.clear();
    }
    let row = op.revise::<Router>(id, None).await?;
    Router::edit(op, row, &inverse).await.map(drop)
}

fn inverse(change: &RouterChange, Router { row, gateway, .. }: Router) -> RouterChange {
    let gateway = gateway.map(|own| GatewayRequest {
        network_id: own.network_id,
        enable_snat: Some(row.enable_snat),
        fixed_ips: (own.fixed_ips.iter())
            .map(|ip| IpRequest { subnet_id: Some(ip.subnet_id), ip_address: Some(ip.ip_address) })
            .collect(),
    });
    RouterChange {
        name: change.name.as_ref().and(Some(row.name)),
        description: change.description.as_ref().and(Some(row.description)),
        admin_state_up: change.admin_state_up.and(Some(row.admin_state_up)),
        gateway: change.gateway.as_ref().and(Some(gateway)),
        routes: change.routes.as_ref().and(Some(RouteChange::Replace(row.routes.0))),
    }
}
