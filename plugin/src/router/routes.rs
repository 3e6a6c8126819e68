//! A router's extra routes.

use trefoil_store::table::RouterRow;
use trefoil_store::value::HostRoute;

use super::{is_via, ports, subnets_of};
use crate::{Error, Operation, Result, ipam};

/// As in a stock pod.
const MAX_ROUTES: usize = 30;

#[derive(Clone, Debug)]
pub enum RouteChange {
    Replace(Vec<HostRoute>),
    Add(Vec<HostRoute>),
    Remove(Vec<HostRoute>),
}

impl RouteChange {
    pub(super) fn apply(&self, routes: &mut Vec<HostRoute>) {
        match self {
            Self::Replace(all) => routes.clone_from(all),
            Self::Add(more) => routes.extend(more),
            Self::Remove(unwanted) => routes.retain(|route| !unwanted.contains(route)),
        }
        routes.sort();
        routes.dedup();
    }
}

/// Every next hop must be somebody else on one of the router's subnets.
pub(super) async fn check(op: &Operation, router: &RouterRow) -> Result<()> {
    if router.routes.len() > MAX_ROUTES {
        let message = format!("A router can have at most {MAX_ROUTES} routes.");
        return Err(Error::invalid("RoutesExhausted", message));
    }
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
