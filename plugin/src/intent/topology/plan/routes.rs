//! The routes of one pod's part of a router.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use trefoil_store::value::{HostRoute, LegPurpose, PodId};

use super::{Plan, Situation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Via {
    /// That pod's address on the bridge network.
    Pod(PodId),
    Address(IpAddr),
}

impl Situation {
    pub(crate) fn routes(&self, plan: &Plan, pod: PodId) -> BTreeSet<(IpNet, Via)> {
        let mut routes = BTreeSet::new();
        for interface in self.active().filter(|interface| !plan.routes_in(pod, interface.id)) {
            let Some(&home) = plan.homes.get(&interface.id) else { continue };
            let has_stand_in = plan.legs.contains(&interface.leg(LegPurpose::StandIn, pod));
            for &prefix in &interface.prefixes {
                // Only a longer prefix wins against the stand-in, which the router is attached to.
                let is_shadowed = has_stand_in && prefix.addr().is_ipv4();
                let length = prefix.prefix_len() + u8::from(is_shadowed);
                let parts = prefix.subnets(length).into_iter().flatten();
                routes.extend(parts.map(|part| (part, Via::Pod(home))));
            }
        }

        let is_attached = |destination: IpNet| {
            self.interfaces.iter().any(|interface| interface.prefixes.contains(&destination))
        };
        let extra = self.extra_routes.iter().filter(|route| !is_attached(route.destination));
        let extra: Vec<_> = extra.filter_map(|route| self.extra(plan, pod, route)).collect();
        let defaults = self.hub.filter(|&hub| hub != pod).into_iter().flat_map(|hub| {
            let prefixes = self.active().flat_map(|interface| &interface.prefixes);
            prefixes.map(move |&prefix| (everywhere(prefix.addr()), Via::Pod(hub)))
        });
        routes.extend(defaults);
        routes.retain(|(generated, _)| !extra.iter().any(|(own, _)| own == generated));
        routes.extend(extra);
        routes
    }

    /// A tenant's route leaves the router where its next hop's subnet is attached. One that is on
    /// no interface is on the external network.
    fn extra(&self, plan: &Plan, pod: PodId, route: &HostRoute) -> Option<(IpNet, Via)> {
        let mut interfaces = self.interfaces.iter();
        let exit = match interfaces.find(|i| i.prefixes.iter().any(|p| p.contains(&route.nexthop)))
        {
            Some(interface) if plan.routes_in(pod, interface.id) => pod,
            Some(interface) => *plan.homes.get(&interface.id)?,
            None => self.hub?,
        };
        Some((
            route.destination,
            if exit == pod { Via::Address(route.nexthop) } else { Via::Pod(exit) },
        ))
    }
}

/// The default route's prefix, in the family of `address`.
pub(crate) fn everywhere(address: IpAddr) -> IpNet {
    IpNet::new_assert(address, 0).trunc()
}
