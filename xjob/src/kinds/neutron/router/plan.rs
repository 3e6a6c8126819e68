//! The steps that make a pod's router what it should be. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use trefoil_plugin::intent::RouterPart;
use trefoil_store::value::{HostRoute, PortId};

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    SetRoutes(BTreeSet<HostRoute>),
    ClearGateway,
    /// The hub stops translating for a subnet only after the other pods have stopped routing it.
    AwaitSpokes,
    /// By the pod's id, since the top may have deleted the port.
    Detach(String),
    Attach(PortId),
    SetGateway,
}

/// A router in a pod, by the pod's ids.
#[derive(Default)]
pub(super) struct Observed {
    pub(super) routes: BTreeSet<HostRoute>,
    pub(super) ports: BTreeSet<String>,
    pub(super) gateway_network: Option<String>,
}

/// The pod's ids for what a router should have, as far as the pod has those things.
#[derive(Default)]
pub(super) struct Copies {
    pub(super) ports: BTreeMap<PortId, String>,
    pub(super) gateway_network: Option<String>,
}

/// Each step needs those before it: a pod keeps a port or a gateway that a route passes.
pub(super) fn removals(routes: &BTreeSet<HostRoute>, kept: &Copies, seen: &Observed) -> Vec<Step> {
    let surplus = &seen.ports - &kept.ports.values().cloned().collect();
    let has_gateway = seen.gateway_network.is_some();
    let loses_gateway = has_gateway && seen.gateway_network != kept.gateway_network;
    let mut steps = Vec::new();
    if (loses_gateway || !surplus.is_empty()) && !seen.routes.is_subset(routes) {
        steps.push(Step::SetRoutes(&seen.routes & routes));
    }
    if loses_gateway {
        steps.push(Step::ClearGateway);
    } else if has_gateway && !surplus.is_empty() {
        steps.push(Step::AwaitSpokes);
    }
    steps.extend(surplus.into_iter().map(Step::Detach));
    steps
}

/// Each step is worth trying even if an earlier one has failed.
pub(super) fn additions(wanted: &RouterPart, copies: &Copies, seen: &Observed) -> Vec<Step> {
    let RouterPart { ports, routes, way_out, untranslated, gateway, .. } = wanted;
    // The hub's job has this one run again once it translates for all.
    let stays_inside = way_out.is_disjoint(&seen.routes) && !untranslated.is_empty();
    let routes = if stays_inside { routes - way_out } else { routes.clone() };
    let is_missing =
        |port: &PortId| copies.ports.get(port).is_none_or(|it| !seen.ports.contains(it));
    let allowed = ports.iter().copied().filter(|port| stays_inside || !untranslated.contains(port));
    let mut steps = Vec::from_iter(allowed.filter(is_missing).map(Step::Attach));
    steps.extend(gateway.as_ref().map(|_| Step::SetGateway));
    steps.extend((routes != seen.routes).then_some(Step::SetRoutes(routes)));
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_go_before_what_they_pass_and_a_hub_waits_for_its_spokes() {
        let route = HostRoute {
            destination: "10.1.0.0/24".parse().unwrap(),
            nexthop: "10.0.0.9".parse().unwrap(),
        };
        let (none, outside) = (BTreeSet::new(), Some("outside".to_owned()));
        let ports = BTreeSet::from(["old".to_owned()]);
        let seen = Observed { routes: [route].into(), ports, gateway_network: outside.clone() };
        let detach = || Step::Detach("old".into());

        let steps = removals(&none, &Copies::default(), &seen);
        assert_eq!(steps, [Step::SetRoutes(none.clone()), Step::ClearGateway, detach()]);

        let mut kept = Copies { gateway_network: outside, ..Copies::default() };
        assert_eq!(removals(&seen.routes, &kept, &seen), [Step::AwaitSpokes, detach()]);

        kept.ports.insert(PortId::random(), "old".into());
        assert_eq!(removals(&none, &kept, &seen), []);
    }
}
