use std::net::IpAddr;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use uuid::Uuid;

use super::*;

const OUTSIDE: [u8; 4] = [198, 51, 100, 1];

fn pod(number: u8) -> PodId {
    Uuid::from_u128(number.into()).into()
}

fn interface(number: u8, reach: &[u8], used: &[u8]) -> Interface {
    Interface {
        id: Uuid::from_u128(number.into()).into(),
        prefixes: [format!("10.0.{number}.0/24"), format!("fd00:{number}::/64")]
            .map(|prefix| prefix.parse().unwrap())
            .into(),
        reach: reach.iter().copied().map(pod).collect(),
        used: used.iter().copied().map(pod).collect(),
        expands: true,
        is_transit: false,
        advertises: false,
    }
}

fn pods(sizes: std::ops::Range<usize>) -> impl Strategy<Value = Pods> {
    btree_set((1..=4u8).prop_map(pod), sizes)
}

/// A situation without a plan in force.
fn situation() -> impl Strategy<Value = Situation> {
    let everywhere = || Just((1..=4).map(pod).collect::<Pods>());
    let shape = (
        prop_oneof![pods(1..4), everywhere()],
        pods(0..4),
        prop::bool::weighted(0.9),
        any::<bool>(),
    );
    let hub = prop::option::of((1..=4u8).prop_map(pod));
    let asymmetric = prop_oneof![pods(0..4), everywhere()];
    (vec(shape, 0..5), hub, asymmetric, pods(0..2)).prop_map(
        |(shapes, hub, asymmetric, avoided)| {
            let interfaces =
                shapes.into_iter().zip(1..).map(|((reach, used, expands, advertises), n)| {
                    Interface {
                        used: &used & &reach,
                        reach,
                        expands,
                        advertises,
                        ..interface(n, &[], &[])
                    }
                });
            Situation {
                interfaces: interfaces.collect(),
                hub,
                asymmetric,
                avoided,
                ..Situation::default()
            }
        },
    )
}

/// A situation that finds the plan of an unrelated earlier one.
fn history() -> impl Strategy<Value = Situation> {
    (situation(), situation()).prop_map(|(then, now)| Situation { current: then.plan(), ..now })
}

#[derive(Debug, PartialEq)]
enum End {
    Delivered(PortId),
    Outside,
}

/// Forwards a packet as the pods' routers would, and returns those that it passes.
fn trace(situation: &Situation, plan: &Plan, from: PodId, to: IpAddr) -> (Vec<PodId>, End) {
    let mut path = vec![from];
    loop {
        let here = path[path.len() - 1];
        // Of two matches that are as long, the connected one wins.
        let mut matches = Vec::new();
        for interface in situation.active() {
            let stand_in = plan.legs.contains(&interface.leg(LegPurpose::StandIn, here));
            for prefix in interface.prefixes.iter().filter(|prefix| prefix.contains(&to)) {
                if plan.routes_in(here, interface.id) {
                    matches.push((prefix.prefix_len(), 1, Ok(Some(interface.id))));
                } else if stand_in && to.is_ipv4() {
                    matches.push((prefix.prefix_len(), 1, Ok(None)));
                }
            }
        }
        let routes = situation.routes(plan, here).into_iter().filter(|(p, _)| p.contains(&to));
        matches.extend(routes.map(|(prefix, via)| (prefix.prefix_len(), 0, Err(via))));
        match matches.into_iter().max().map(|(.., step)| step) {
            Some(Ok(Some(interface))) => return (path, End::Delivered(interface)),
            None if situation.hub == Some(here) => return (path, End::Outside),
            Some(Err(Via::Pod(next))) => {
                for pod in [here, next] {
                    assert!(plan.legs.contains(&Leg {
                        purpose: LegPurpose::Bridge,
                        interface: None,
                        pod
                    }));
                }
                assert!(!path.contains(&next), "a loop");
                path.push(next);
            }
            lost => panic!("{to} is lost in {here}: {lost:?}"),
        }
    }
}

/// The pod whose router a server in `pod` sends to.
fn entry(plan: &Plan, interface: &Interface, pod: PodId) -> PodId {
    if plan.routes_in(pod, interface.id) { pod } else { plan.homes[&interface.id] }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn every_pair_of_subnets_has_a_path_that_the_pods_pass(situation in history()) {
        let plan = situation.plan();
        let servers = situation.active().flat_map(|i| i.used.iter().map(move |&pod| (i, pod)));
        let servers: Vec<_> = servers.collect();
        for (&(a, a_pod), &(b, b_pod)) in servers.iter().flat_map(|a| servers.iter().map(move |b| (a, b))) {
            for (a_prefix, b_prefix) in a.prefixes.iter().zip(&b.prefixes).filter(|_| a.id != b.id) {
                let (there, end) = trace(&situation, &plan, entry(&plan, a, a_pod), b_prefix.broadcast());
                let (mut back, _) = trace(&situation, &plan, entry(&plan, b, b_pod), a_prefix.addr());
                prop_assert_eq!(end, End::Delivered(b.id));
                back.reverse();
                let is_exempt = there.iter().chain(&back).all(|pod| situation.asymmetric.contains(pod));
                prop_assert!(there == back || is_exempt);
            }
        }
    }

    #[test]
    fn every_server_reaches_the_outside_through_a_hub_that_translates_for_it(situation in history()) {
        let (plan, Some(hub)) = (situation.plan(), situation.hub) else { return Ok(()) };
        for interface in situation.active() {
            let stand_in = plan.legs.contains(&interface.leg(LegPurpose::StandIn, hub));
            prop_assert!(stand_in != plan.routes_in(hub, interface.id));
            for &pod in &interface.used {
                let (_, out) = trace(&situation, &plan, entry(&plan, interface, pod), OUTSIDE.into());
                let (_, back) = trace(&situation, &plan, hub, interface.prefixes[0].addr());
                prop_assert_eq!((out, back), (End::Outside, End::Delivered(interface.id)));
            }
        }
    }

    #[test]
    fn planning_again_changes_nothing(situation in history()) {
        let plan = situation.plan();
        prop_assert_eq!(Situation { current: plan.clone(), ..situation }.plan(), plan);
    }

    #[test]
    fn no_network_is_taken_beyond_its_hints(situation in history()) {
        let plan = situation.plan();
        for (interface, pod) in situation.active().flat_map(|i| (1..=4).map(move |n| (i, pod(n)))) {
            prop_assert!(!plan.routes_in(pod, interface.id) || interface.reach.contains(&pod));
        }
    }

    #[test]
    fn there_is_no_bridge_where_expansion_would_do(mut situation in history()) {
        (situation.asymmetric, situation.avoided) = Default::default();
        let takes_all = |pod: PodId| {
            situation.hub.is_none_or(|hub| hub == pod)
                && situation.active().all(|i| i.expands && i.reach.contains(&pod))
        };
        if (1..=4).map(pod).any(takes_all) {
            prop_assert!(situation.plan().legs.iter().all(|leg| leg.purpose == LegPurpose::Relay));
        }
    }

    #[test]
    fn a_new_network_moves_gateways_only_to_save_a_pod(after in situation()) {
        let after = Situation { asymmetric: Pods::new(), ..after };
        let mut before = after.clone();
        before.interfaces.pop();
        let old = before.plan();
        let new = Situation { current: old.clone(), ..after }.plan();

        let has_moved = old.homes.iter().any(|(interface, home)| new.homes[interface] != *home);
        prop_assert!(!has_moved || new.pods(before.hub).len() <= old.pods(before.hub).len());
    }
}

#[test]
fn a_pod_that_stops_routing_by_itself_keeps_its_address() {
    let mut situation = Situation {
        interfaces: vec![interface(1, &[1, 2, 3], &[1, 2])],
        asymmetric: [pod(1), pod(2)].into(),
        ..Situation::default()
    };
    situation.current = situation.plan();
    let leg = |purpose| BTreeSet::from([interface(1, &[], &[]).leg(purpose, pod(2))]);
    assert_eq!(situation.current.legs, leg(LegPurpose::Local));

    situation.interfaces[0].used.insert(pod(3));

    assert_eq!(situation.plan().legs, leg(LegPurpose::Relay));
}

#[test]
fn subnets_leave_an_avoided_pod_if_they_can() {
    let mut situation = Situation {
        interfaces: vec![interface(1, &[1, 2], &[1]), interface(2, &[1], &[1])],
        ..Situation::default()
    };
    situation.current = situation.plan();
    situation.avoided.insert(pod(1));

    assert_eq!(situation.plan().homes.into_values().collect::<Vec<_>>(), [pod(2), pod(1)]);
}

#[test]
fn a_tenants_route_leads_to_the_home_of_its_next_hop() {
    let (destination, nexthop) = ("0.0.0.0/0".parse().unwrap(), "10.0.1.9".parse().unwrap());
    let situation = Situation {
        interfaces: vec![interface(1, &[1], &[1]), interface(2, &[2], &[2])],
        hub: Some(pod(3)),
        extra_routes: vec![HostRoute { destination, nexthop }],
        ..Situation::default()
    };
    let defaults = |number| {
        let routes = situation.routes(&situation.plan(), pod(number)).into_iter();
        routes.filter(|(prefix, _)| *prefix == destination).map(|(_, via)| via).collect::<Vec<_>>()
    };
    assert_eq!([defaults(1), defaults(2)], [[Via::Address(nexthop)], [Via::Pod(pod(1))]]);
}
