//! Where a router's parts go. Nothing here does I/O.
//!
//! Every interface in use has a *home*: the pod whose part of the router has the interface's
//! address. Stock pods drop flows whose replies take another network than their requests, so
//! ordinarily a subnet is routed at its home and nowhere else, and the L2 gateways bring its
//! traffic there. Only where every pod involved is exempt from that does each route by itself.

mod homes;
mod routes;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
pub(crate) use routes::{Via, everywhere};
use trefoil_store::value::{HostRoute, LegPurpose, PodId, PortId};

type Pods = BTreeSet<PodId>;

/// All that a plan depends on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Situation {
    pub(crate) interfaces: Vec<Interface>,
    /// The pod of the external network.
    pub(crate) hub: Option<PodId>,
    /// Pods that pass asymmetric flows.
    pub(crate) asymmetric: Pods,
    /// Pods that are homes only where there is no other.
    pub(crate) avoided: Pods,
    pub(crate) extra_routes: Vec<HostRoute>,
    /// The plan in force, from which a new one departs no more than it must.
    pub(crate) current: Plan,
}

#[derive(Clone, Debug)]
pub(crate) struct Interface {
    pub(crate) id: PortId,
    pub(crate) prefixes: Vec<IpNet>,
    /// The pods that both the network and the router may be in.
    pub(crate) reach: Pods,
    /// The pods that have ports on the network.
    pub(crate) used: Pods,
    /// Whether the network may be brought into a pod only to be routed there.
    pub(crate) expands: bool,
    /// Whether it leads to another router, and so matters even without ports.
    pub(crate) is_transit: bool,
    /// Whether hosts learn of it from router advertisements, which do not cross between pods.
    pub(crate) advertises: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    pub(crate) homes: BTreeMap<PortId, PodId>,
    pub(crate) legs: BTreeSet<Leg>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Leg {
    pub(crate) purpose: LegPurpose,
    pub(crate) interface: Option<PortId>,
    pub(crate) pod: PodId,
}

impl Situation {
    pub(crate) fn plan(&self) -> Plan {
        let mut plan = match self.local_pods() {
            Some(pods) => self.route_everywhere(&pods),
            None => Plan { homes: homes::choose(self), legs: BTreeSet::new() },
        };
        self.add_stand_ins(&mut plan);
        self.add_bridge(&mut plan);
        self.add_relays(&mut plan);
        plan
    }

    /// The interfaces that need a home.
    pub(crate) fn active(&self) -> impl Iterator<Item = &Interface> {
        self.interfaces.iter().filter(|interface| {
            let mut nexthops = self.extra_routes.iter().map(|route| route.nexthop);
            !interface.used.is_empty()
                || interface.is_transit
                || nexthops.any(|nexthop| interface.prefixes.iter().any(|p| p.contains(&nexthop)))
        })
    }

    /// The pods that each route by themselves, if all can.
    fn local_pods(&self) -> Option<Pods> {
        let is_fit = |pod: &PodId| {
            self.asymmetric.contains(pod)
                && self.active().all(|interface| interface.expands && interface.reach.contains(pod))
        };
        let needed = self.active().flat_map(|interface| &interface.used);
        let needed: Pods = needed.filter(|pod| !self.avoided.contains(pod)).copied().collect();
        // A home outlasts its servers, since the others have leases for their own pods' addresses.
        let was_local = self.current.legs.iter().any(|leg| leg.purpose == LegPurpose::Local);
        let homes = self.active().filter_map(|interface| self.current.homes.get(&interface.id));
        let homes = homes.filter(|pod| was_local && is_fit(pod) && !self.avoided.contains(pod));

        let pods: Pods = needed.iter().chain(homes).chain(&self.hub).copied().collect();
        let hub_is_lost = self.hub.is_some_and(|hub| self.avoided.contains(&hub));
        (!needed.is_empty() && pods.len() > 1 && pods.iter().all(is_fit) && !hub_is_lost)
            .then_some(pods)
    }

    fn route_everywhere(&self, pods: &Pods) -> Plan {
        let mut plan = Plan::default();
        for interface in self.active() {
            let current = self.current.homes.get(&interface.id);
            let mut preferred = current.into_iter().chain(&interface.used).chain(pods);
            let Some(&home) = preferred.find(|pod| pods.contains(pod)) else { continue };
            plan.homes.insert(interface.id, home);
            let others = pods.iter().filter(|&&pod| pod != home);
            plan.legs.extend(others.map(|&pod| interface.leg(LegPurpose::Local, pod)));
        }
        plan
    }

    /// A pod translates addresses only for subnets that its router is attached to.
    fn add_stand_ins(&self, plan: &mut Plan) {
        let Some(hub) = self.hub else { return };
        for interface in self.active().filter(|interface| interface.ipv4().is_some()) {
            if plan.homes.contains_key(&interface.id) && !plan.routes_in(hub, interface.id) {
                plan.legs.insert(interface.leg(LegPurpose::StandIn, hub));
            }
        }
    }

    fn add_bridge(&self, plan: &mut Plan) {
        let pods = plan.pods(self.hub);
        let is_self_sufficient = |&pod: &PodId| {
            self.hub.is_none_or(|hub| hub == pod)
                && plan.homes.keys().all(|&interface| plan.routes_in(pod, interface))
        };
        if !pods.iter().all(is_self_sufficient) {
            let leg = |pod| Leg { purpose: LegPurpose::Bridge, interface: None, pod };
            plan.legs.extend(pods.into_iter().map(leg));
        }
    }

    /// A pod that stops routing by itself keeps its address as a relay, because servers there go
    /// on sending to it.
    fn add_relays(&self, plan: &mut Plan) {
        for interface in self.active() {
            let Some(&home) = plan.homes.get(&interface.id) else { continue };
            for &pod in &interface.used {
                let own = [LegPurpose::Local, LegPurpose::Relay].map(|p| interface.leg(p, pod));
                let had_address = own.iter().any(|leg| self.current.legs.contains(leg));
                let is_needed = had_address || interface.advertises && pod != home;
                if is_needed && !plan.legs.contains(&own[0]) {
                    plan.legs.insert(own[1]);
                }
            }
        }
    }
}

impl Interface {
    /// An interface has at most one.
    pub(crate) fn ipv4(&self) -> Option<IpNet> {
        self.prefixes.iter().copied().find(|prefix| prefix.addr().is_ipv4())
    }

    pub(crate) fn leg(&self, purpose: LegPurpose, pod: PodId) -> Leg {
        Leg { purpose, interface: Some(self.id), pod }
    }
}

impl Plan {
    /// The pods that have a part of the router, not counting relays.
    pub(crate) fn pods(&self, hub: Option<PodId>) -> Pods {
        let local = self.legs.iter().filter(|leg| leg.purpose == LegPurpose::Local);
        self.homes.values().copied().chain(local.map(|leg| leg.pod)).chain(hub).collect()
    }

    /// Whether the pod's part is attached to the interface's own network.
    pub(crate) fn routes_in(&self, pod: PodId, interface: PortId) -> bool {
        let local = Leg { purpose: LegPurpose::Local, interface: Some(interface), pod };
        self.homes.get(&interface) == Some(&pod) || self.legs.contains(&local)
    }
}
