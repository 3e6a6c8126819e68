//! Elections among gateways whose heartbeats pass through memory.

use std::collections::{BTreeSet, VecDeque};
use std::net::IpAddr;

use proptest::collection;
use proptest::prelude::*;
use trefoil_l2gw_protocol::{Role, Wanted};
use uuid::Uuid;

use super::Condition;
use super::election::Election;

const VNI: u32 = 7;
const RESTART: u64 = 50;
/// Three seconds, less one for the data plane.
const FAILOVER: usize = 10;
const SETTLE: usize = 80;
/// Two gateways of one pod, and two of another.
const A: usize = 0;
const B: usize = 1;
const P: usize = 2;
const Q: usize = 3;

struct World {
    hosts: [Host; 4],
    /// Senders and receivers between which nothing passes.
    blocked: BTreeSet<(usize, usize)>,
    runs: u32,
}

struct Host {
    agent: Option<Election>,
    order: [usize; 2],
    /// What its kernel does, with or without the agent.
    role: Role,
}

fn ip(host: usize) -> IpAddr {
    [192, 0, 2, host as u8 + 1].into()
}

fn host_at(address: IpAddr) -> usize {
    (0..4).find(|&host| ip(host) == address).unwrap()
}

impl World {
    fn settled() -> Self {
        let orders = [[A, B], [A, B], [P, Q], [P, Q]];
        let hosts = orders.map(|order| Host { agent: None, order, role: Role::Standby });
        let mut world = Self { hosts, blocked: BTreeSet::new(), runs: 0 };
        (0..4).for_each(|host| world.start(host));
        world.run(SETTLE);
        assert_eq!(world.active(), [A, P]);
        world
    }

    fn start(&mut self, host: usize) {
        self.runs += 1;
        self.hosts[host].agent = Some(Election::new(self.runs, RESTART, true));
        self.order(host, self.hosts[host].order);
        self.report(host, true);
    }

    fn order(&mut self, host: usize, order: [usize; 2]) {
        let (peer, standby) = if host < P { (ip(P), ip(Q)) } else { (ip(A), ip(B)) };
        let wanted = Wanted {
            generation: 1,
            vni: VNI,
            mtu: 1442,
            port_id: Uuid::nil(),
            port_mac: None,
            tunnel_ip: ip(host),
            peers: [peer].into(),
            population: true,
            remote_macs: Vec::new(),
            local_macs: Default::default(),
            members: order.map(ip).into(),
            standbys: [(peer, [standby].into())].into(),
            udp_port: None,
        };
        self.hosts[host].order = order;
        self.agent(host).configure(&wanted);
    }

    fn report(&mut self, host: usize, ready: bool) {
        let role = self.hosts[host].role;
        self.agent(host).report(VNI, Condition { ready, role, key: None });
    }

    fn agent(&mut self, host: usize) -> &mut Election {
        self.hosts[host].agent.as_mut().unwrap()
    }

    fn cut(&mut self, host: usize, from: &[usize]) {
        self.blocked.extend(from.iter().flat_map(|&other| [(host, other), (other, host)]));
    }

    fn run(&mut self, ticks: usize) {
        for host in (0..4).cycle().take(4 * ticks) {
            let Some(agent) = &mut self.hosts[host].agent else { continue };
            let mut sent = VecDeque::from(agent.tick());
            // A host that is cut off from itself has lost its own pod's network.
            if !self.blocked.contains(&(host, host)) {
                agent.echo_from_pod();
            }
            for path in agent.late() {
                let other = host_at(path.1);
                if ![(host, other), (other, host)].iter().any(|way| self.blocked.contains(way)) {
                    agent.echo(path);
                }
            }
            while let Some(((from, to), beat)) = sent.pop_front() {
                let passes = !self.blocked.contains(&(host_at(from), host_at(to)));
                if let Some(agent) = self.hosts[host_at(to)].agent.as_mut().filter(|_| passes) {
                    agent.hear((to, from), &beat);
                    sent.extend(agent.news());
                }
            }
            for Host { agent, role, .. } in &mut self.hosts {
                *role = agent.as_ref().and_then(|it| it.steering(VNI).role).unwrap_or(*role);
            }
        }
    }

    fn stays(&mut self, ticks: usize, active: [usize; 2]) {
        for tick in 0..ticks {
            self.run(1);
            assert_eq!(self.active(), active, "at tick {tick}");
        }
    }

    fn active(&self) -> Vec<usize> {
        (0..4).filter(|&host| self.hosts[host].role == Role::Active).collect()
    }

    /// The gateway of the other pod that this one sends to and admits.
    fn followed_by(&mut self, host: usize) -> Option<usize> {
        self.agent(host).steering(VNI).holders.into_values().next().map(host_at)
    }
}

#[test]
fn a_holder_that_is_cut_off_stops_before_the_standby_starts_and_returns_once_steady() {
    let mut world = World::settled();

    world.cut(A, &[B, P, Q]);
    for _ in 0..FAILOVER {
        world.run(1);
        assert_ne!(world.active(), [A, B, P]);
    }
    assert_eq!(world.active(), [B, P]);
    assert_eq!([P, Q].map(|peer| world.followed_by(peer)), [Some(B); 2]);

    world.blocked.clear();
    world.stays(20, [B, P]);
    world.run(FAILOVER);
    assert_eq!((world.active(), world.followed_by(P)), (vec![A, P], Some(A)));
}

#[test]
fn nothing_moves_while_the_holder_reaches_a_peer_or_nobody_does() {
    let cuts: [&[(usize, &[usize])]; 4] =
        [&[(A, &[B])], &[(A, &[A]), (B, &[B])], &[(B, &[A, P, Q])], &[(A, &[P, Q]), (B, &[P, Q])]];
    for cuts in cuts {
        let mut world = World::settled();
        cuts.iter().for_each(|&(host, from)| world.cut(host, from));
        world.stays(SETTLE, [A, P]);
        world.blocked.clear();
        world.stays(SETTLE, [A, P]);
    }
}

#[test]
fn a_holder_that_cannot_forward_hands_over() {
    let faults: [fn(&mut World); 5] = [
        |world| world.cut(A, &[A]),
        |world| world.cut(A, &[P, Q]),
        |world| world.report(A, false),
        |world| world.blocked.extend([(B, A), (P, A), (Q, A)]),
        |world| world.blocked.extend([(A, B), (A, P), (A, Q)]),
    ];
    for (number, fault) in faults.iter().enumerate() {
        let mut world = World::settled();
        fault(&mut world);
        world.run(FAILOVER + 3);
        assert_eq!(world.followed_by(P), Some(B), "after fault {number}");
        world.stays(SETTLE, [B, P]);
    }
}

#[test]
fn agents_restart_in_any_company_without_a_switch() {
    for company in 1..16 {
        let mut world = World::settled();
        let stopped = (0..4).filter(|host| company >> host & 1 == 1);
        stopped.clone().for_each(|host| world.hosts[host].agent = None);
        world.stays(RESTART as usize / 2, [A, P]);
        stopped.for_each(|host| world.start(host));
        world.stays(SETTLE, [A, P]);
        assert_eq!([A, P].map(|host| world.followed_by(host)), [Some(P), Some(A)]);
    }
}

#[test]
fn an_agent_that_stays_away_is_replaced_and_does_not_resume() {
    let mut world = World::settled();

    world.hosts[A].agent = None;
    world.run(RESTART as usize + 2);
    assert_eq!(world.followed_by(P), Some(B));

    world.start(A);
    world.run(2);
    world.stays(20, [B, P]);
}

#[test]
fn a_new_order_takes_effect_once_both_have_it() {
    for (first, second) in [(A, B), (B, A)] {
        let mut world = World::settled();
        world.order(first, [B, A]);
        world.stays(SETTLE, [A, P]);

        world.order(second, [B, A]);
        world.run(2);
        world.stays(SETTLE, [B, P]);
    }
}

#[test]
fn a_planned_switch_waits_for_a_peer_whose_agent_is_away() {
    let mut world = World::settled();
    world.hosts[P].agent = None;
    world.run(FAILOVER);

    [A, B].into_iter().for_each(|host| world.order(host, [B, A]));
    world.stays(FAILOVER, [A, P]);

    world.start(P);
    world.run(FAILOVER);
    assert_eq!((world.active(), world.followed_by(P)), (vec![B, P], Some(B)));
}

#[test]
fn a_holder_that_has_lost_its_state_is_replaced() {
    let mut world = World::settled();
    world.agent(A).forget(VNI);
    world.hosts[A].role = Role::Standby;
    world.run(RESTART as usize + 2);
    assert_eq!((world.active(), world.followed_by(P)), (vec![B, P], Some(B)));
}

#[test]
fn a_key_is_announced_only_by_its_claims_successor_even_after_a_restart() {
    let mut world = World::settled();
    let key = world.agent(A).steering(VNI).key.unwrap();
    assert_eq!([A, B].map(|host| world.agent(host).steering(VNI).replaced_key), [0, 0]);

    world.hosts[A].agent = None;
    world.start(B);
    world.run(RESTART as usize + FAILOVER);

    let steering = world.agent(B).steering(VNI);
    assert_eq!((steering.role, steering.replaced_key), (Some(Role::Active), key));
    assert!(steering.key.is_some_and(|own| own != key));
}

#[test]
fn a_holder_that_nobody_could_replace_resumes_without_hearing_an_agent() {
    let mut world = World::settled();
    [B, P, Q].into_iter().for_each(|host| world.hosts[host].agent = None);
    world.stays(20, [A, P]);

    world.cut(A, &[B, P, Q]);
    world.run(FAILOVER);
    assert_eq!(world.active(), [P]);

    world.blocked.clear();
    world.run(SETTLE);
    assert_eq!(world.active(), [A, P]);
}

#[test]
fn a_holder_that_may_have_been_replaced_resumes_unheard_only_once_its_sibling_is_gone() {
    let mut world = World::settled();
    world.cut(A, &[B, P, Q]);
    world.run(FAILOVER);
    [B, P, Q].into_iter().for_each(|host| world.hosts[host].agent = None);

    world.blocked.clear();
    world.stays(SETTLE, [B, P]);

    world.cut(B, &[A, P, Q]);
    world.hosts[B].role = Role::Standby;
    world.run(SETTLE);
    assert_eq!(world.active(), [A, P]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn after_any_trouble_each_pod_ends_with_its_preferred_gateway(
        troubles in collection::vec((0..6, 0..4usize, 0..4usize, 0..14usize), 1..12),
    ) {
        let mut world = World::settled();
        for (kind, host, other, ticks) in troubles {
            match kind {
                0 => world.cut(host, &[A, B, P, Q]),
                1 => world.blocked.extend([(host, other)]),
                2 => world.blocked.clear(),
                3 => world.hosts[host].agent = None,
                4 => world.start(host),
                _ => world.hosts[host] = Host { agent: None, role: Role::Standby, ..world.hosts[host] },
            }
            world.run(ticks);
        }

        world.blocked.clear();
        for host in 0..4 {
            if world.hosts[host].agent.is_none() {
                world.start(host);
            }
        }
        world.run(SETTLE);
        world.stays(20, [A, P]);
        prop_assert_eq!([A, B, P, Q].map(|host| world.followed_by(host)), [P, P, A, A].map(Some));
    }
}
