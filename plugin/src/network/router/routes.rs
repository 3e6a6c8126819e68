//! A router's extra routes.

use serde::{Deserialize, Serialize};
use trefoil_store::table::RouterRow;
use trefoil_store::value::HostRoute;

use super::{is_via, ports, subnets_of};
use crate::network::ipam;
use crate::{Error, Operation, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RouteChange {
    Replace(Vec<HostRoute>),
    Add(Vec<HostRoute>),
    Remove(Vec<HostRoute>),
}

impl RouteChange {
    /// A router from before the limit was lowered may keep as many routes as it has.
    pub(super) fn apply(&self, routes: &mut Vec<HostRoute>, most: usize) -> Result<()> {
        let before = routes.len();
        match self {
            Self::Replace(all) => routes.clone_from(all),
            Self::Add(more) => routes.extend(more),
            Self::Remove(unwanted) => routes.retain(|route| !unwanted.contains(route)),
        }
        routes.sort();
        routes.dedup();
        if routes.len() > most.max(before) {
            let message = format!("A router can have at most {most} routes.");
            return Err(Error::invalid("RoutesExhausted", message));
        }
        Ok(())
    }
}

/// Every next hop must be somebody else on one of the router's subnets.
pub(super) async fn check(op: &Operation, router: &RouterRow) -> Result<()> {
    let (mut subnets, mut own) = (Vec::new(), Vec::new());
    for port in ports(op, router).await? {
        subnets.extend(subnets_of(op, &port).await?);
        own.extend(ipam::of_port(op.db(), port.id).await?.iter().map(|ip| *ip.address));
    }
    for route @ HostRoute { destination, nexthop } in router.routes.iter() {
        let fault = if destination.addr().is_ipv4() != nexthop.is_ipv4() {
            "is of another IP version"
        } else if !subnets.iter().any(|subnet| is_via(route, subnet)) {
            "is not connected with the router"
        } else if own.contains(nexthop) {
            "is used by the router"
        } else {
            continue;
        };
        let message = format!("The nexthop {nexthop} of the route to {destination} {fault}.");
        return Err(Error::invalid("InvalidRoutes", message));
    }
    Ok(())
}
