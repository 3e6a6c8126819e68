//! Taking back a change to a router, for when the pod of an adopted network refuses its gateway.

use trefoil_store::Written;
use trefoil_store::value::{PortId, RouterId};

use super::{GatewayRequest, RouteChange, Router, RouterChange};
use crate::port::IpRequest;
use crate::resource::complete;
use crate::{Caller, Editable, Error, Plugin, Result};

/// What a change has overwritten.
#[derive(Clone, Debug)]
pub struct Undo {
    router: RouterId,
    /// The one that the change has left.
    gateway_port: Option<PortId>,
    inverse: RouterChange,
}

impl Plugin {
    /// As [`Plugin::update`].
    pub async fn update_router(
        &self,
        caller: &Caller,
        id: RouterId,
        change: &RouterChange,
        revision: Option<i64>,
    ) -> Result<Written<(Router, Undo)>> {
        self.write(caller, |op| async move {
            let row = op.revise::<Router>(id, revision).await?;
            let inverse = inverse(change, complete(op.db(), caller, row.clone()).await?);
            let row = Router::edit(&op, row, change).await?;
            let undo = Undo { router: id, gateway_port: row.gateway_port_id, inverse };
            Ok((complete(op.db(), caller, row).await?, undo))
        })
        .await
    }

    /// Does nothing if the router has been given yet another gateway since. The former gateway
    /// gets new addresses only if its own have gone to somebody else.
    pub async fn undo_router_change(&self, undo: &Undo) -> Result<Written<()>> {
        let mut undo = undo.clone();
        match (self.revert(&undo).await, &mut undo.inverse.gateway) {
            (Err(Error::Conflict(_)), Some(Some(gateway))) => gateway.fixed_ips.clear(),
            (outcome, _) => return outcome,
        }
        self.revert(&undo).await
    }

    /// The owner may lack the right to name the addresses and the SNAT setting that it had.
    async fn revert(&self, undo: &Undo) -> Result<Written<()>> {
        self.write(&Caller::system(), |op| async move {
            let row = op.revise::<Router>(undo.router, None).await?;
            if row.gateway_port_id == undo.gateway_port {
                Router::edit(&op, row, &undo.inverse).await?;
            }
            Ok(())
        })
        .await
    }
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
