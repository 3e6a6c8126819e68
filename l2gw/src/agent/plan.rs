//! The steps from what exists to what is wanted. No I/O.
//!
//! A plan may be cut short at any step, so the order matters: the port is unplugged first and
//! plugged last, and a tenant's frames never meet a half-built or unfiltered bridge. Only the
//! exemption comes later: it needs another machine, whose failure must hold up nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use trefoil_l2gw_protocol::{Mac, RemoteMac, Role, Wanted};

use super::data_plane::{Entry, Filter, Guard, Part, Port, Snapshot, Step};
use super::failover::Steering;

/// The agent's own settings, which hold for all its networks.
#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) udp_port: u16,
    pub(super) broadcast_limit: u32,
}

impl Options {
    pub(super) const DEFAULT: Self = Self { udp_port: 4790, broadcast_limit: 1000 };
}

/// For each peer, the gateway of its pod that frames go to and come from.
type Targets = BTreeMap<IpAddr, IpAddr>;
/// Some ports in other pods, and some in this one.
type Ports<'a> = (&'a [RemoteMac], &'a BTreeSet<Mac>);

pub(super) fn plan(
    wanted: &Wanted,
    options: Options,
    steering: &Steering,
    seen: &Snapshot,
) -> Vec<Step> {
    let (tunnel_ip, udp_port) = (wanted.tunnel_ip, wanted.udp_port.unwrap_or(options.udp_port));
    let (announces, yields) = (wanted.population, wanted.members.len() > 1);
    let broadcast_limit = options.broadcast_limit;
    let filter = Filter { announces, yields, broadcast_limit };
    let guard = Guard { udp_port, ipv6: tunnel_ip.is_ipv6() };
    let closed = steering.role.unwrap_or(seen.role()) == Role::Standby;

    let kept =
        seen.devices.intact().filter(|it| (it.tunnel_ip, it.udp_port) == (tunnel_ip, udp_port));
    // The port and the filter refer to the devices, and do not follow them to new ones.
    let port = seen.port.intact().filter(|&port| kept.is_some() && fits(port, wanted, seen.wired));
    let keep_port = port.is_some();
    let keep_filter = kept.is_some() && seen.filter == Part::Intact(filter);
    let keep_guard = seen.guard == Part::Intact(guard);
    let survives = |entry: &Entry| match entry {
        _ if entry.is_in_filter() => keep_filter,
        _ if entry.is_in_guard() => keep_guard,
        _ => kept.is_some(),
    };
    let present: BTreeSet<Entry> = seen.entries.iter().copied().filter(survives).collect();
    let targets = targets(wanted, steering, &seen.entries);
    let mut needed = port_entries(wanted, &targets, (&wanted.remote_macs, &wanted.local_macs));
    needed.extend(peer_entries(&targets, closed).chain([Entry::Guarded]));
    needed.extend(key_entry(wanted, steering, &seen.entries, closed));
    let configured = kept.is_some_and(|kept| kept.configured && kept.mtu == Some(wanted.mtu));
    let suppressing = kept.is_some_and(|kept| kept.suppressing);

    let mut steps = those([
        (!keep_port && seen.port.exists(), Step::Unplug),
        (port.is_some_and(|port| !port.has_tag), Step::Isolate),
        (!seen.border, Step::InstallBorder),
        (suppressing && !wanted.population, Step::Suppress(false)),
        (kept.is_none() && seen.filter.exists(), Step::RemoveFilter),
        (kept.is_none() && seen.devices.exists(), Step::RemoveDevices),
        (!keep_guard && seen.guard.exists(), Step::RemoveGuard),
    ]);
    steps.extend(removals(&present, &needed));
    steps.extend(those([
        (!keep_guard, Step::InstallGuard(guard)),
        (kept.is_none(), Step::CreateDevices { tunnel_ip, udp_port }),
        (!keep_filter, Step::InstallFilter { filter, closed }),
        (!configured, Step::Configure { mtu: wanted.mtu }),
        (wanted.population && !suppressing, Step::Suppress(true)),
    ]));
    let missing = needed.difference(&present).filter(|&&it| keep_filter || it != Entry::Closed);
    steps.extend(missing.copied().map(Step::Add));
    let unexempt = seen.exemption.is_some_and(|port| port != Part::Intact(wanted.port_id));
    steps.extend(those([
        (!keep_port, Step::Plug(wanted.port_id, wanted.port_mac)),
        (unexempt, Step::Exempt(wanted.port_id)),
    ]));
    steps
}

/// Neutron's agent looks for the MAC only as a port appears, so one that lacks it is plugged anew.
/// OVN needs none, and a port that it has wired is left forwarding.
fn fits(port: Port, wanted: &Wanted, wired: bool) -> bool {
    port.id == wanted.port_id && (wired || wanted.port_mac.is_none() || port.mac == wanted.port_mac)
}

/// The steps that follow a turn of the election. A peer's new gateway is in place before its old
/// one goes.
pub(super) fn steer(wanted: &Wanted, steering: &Steering, seen: &BTreeSet<Entry>) -> Vec<Step> {
    let closed = steering.role.map_or(seen.contains(&Entry::Closed), |role| role == Role::Standby);
    let targets = targets(wanted, steering, seen);
    let present: BTreeSet<Entry> = seen.iter().copied().filter(|it| it.is_steered()).collect();
    let needed: BTreeSet<Entry> =
        peer_entries(&targets, closed).chain(key_entry(wanted, steering, seen, closed)).collect();
    let successors: BTreeMap<IpAddr, IpAddr> = (targets.iter())
        .flat_map(|(&peer, &to)| wanted.pod_of(peer).map(move |from| (from, to)))
        .filter(|(from, to)| from != to)
        .collect();
    let moved = seen.iter().filter_map(|entry| match entry {
        Entry::Tunnel(mac, from) => Some(Entry::Tunnel(*mac, *successors.get(from)?)),
        _ => None,
    });
    let additions = needed.difference(&present).copied().chain(moved).map(Step::Add);
    additions.chain(removals(&present, &needed)).collect()
}

/// The same without a look at the data plane, which was whole and has only been steered since.
/// `left` has the steered entries as that left them, and `remotes` each remote MAC with its peer.
pub(super) fn steer_unseen(
    wanted: &Wanted,
    steering: &Steering,
    left: &BTreeSet<Entry>,
    remotes: impl Iterator<Item = (Mac, IpAddr)>,
) -> Vec<Step> {
    let mut steps = steer(wanted, steering, left);
    let mut moved = targets(wanted, steering, left);
    moved.retain(|_, to| !left.contains(&Entry::Flood(*to)));
    if wanted.population && !moved.is_empty() {
        let follow = |(mac, peer)| Some(Step::Add(Entry::Tunnel(mac, *moved.get(&peer)?)));
        let at = steps.partition_point(|step| matches!(step, Step::Add(_)));
        steps.splice(at..at, remotes.filter_map(follow));
    }
    steps
}

/// The steps that replace some ports by others. `None` if only the data plane can tell where
/// one of them is to be sent.
pub(super) fn amend(
    wanted: &Wanted,
    steering: &Steering,
    before: Ports,
    after: Ports,
) -> Option<Vec<Step>> {
    let is_known = |RemoteMac { peer, .. }: &RemoteMac| {
        steering.holders.contains_key(peer) || !wanted.standbys.contains_key(peer)
    };
    before.0.iter().chain(after.0).all(is_known).then(|| {
        let targets = targets(wanted, steering, &BTreeSet::new());
        let [present, needed] = [before, after].map(|some| port_entries(wanted, &targets, some));
        let additions = needed.difference(&present).copied().map(Step::Add);
        removals(&present, &needed).chain(additions).collect()
    })
}

/// The steps that leave nothing of a network.
pub(super) fn teardown(seen: &Snapshot) -> Vec<Step> {
    those([
        (seen.port.exists(), Step::Unplug),
        (seen.filter.exists(), Step::RemoveFilter),
        (seen.devices.exists(), Step::RemoveDevices),
        (seen.guard.exists(), Step::RemoveGuard),
        (seen.exemption.is_some_and(|port| port.exists()), Step::RemoveExemption),
    ])
}

/// Until a pod's claim is known, as after a restart, frames keep going where they went.
fn targets(wanted: &Wanted, steering: &Steering, seen: &BTreeSet<Entry>) -> Targets {
    let target = |&peer: &IpAddr| {
        let as_found = || wanted.pod_of(peer).find(|&it| seen.contains(&Entry::Flood(it)));
        (peer, steering.holders.get(&peer).copied().or_else(as_found).unwrap_or(peer))
    };
    wanted.peers.iter().map(target).collect()
}

/// A standby has all its tables, but lets nothing in from either side.
fn peer_entries(targets: &Targets, closed: bool) -> impl Iterator<Item = Entry> {
    let admitted = targets.values().copied().map(Entry::Admitted).filter(move |_| !closed);
    targets
        .values()
        .copied()
        .map(Entry::Flood)
        .chain(admitted)
        .chain(closed.then_some(Entry::Closed))
}

/// A gateway that forwards can be stopped by whoever replaces its claim.
fn key_entry(
    wanted: &Wanted,
    steering: &Steering,
    seen: &BTreeSet<Entry>,
    closed: bool,
) -> Option<Entry> {
    let key = steering.key.or_else(|| seen.iter().find_map(|entry| entry.key()));
    key.filter(|_| !closed && wanted.members.len() > 1).map(Entry::Key)
}

fn port_entries(wanted: &Wanted, targets: &Targets, (remotes, locals): Ports) -> BTreeSet<Entry> {
    if !wanted.population {
        return BTreeSet::new();
    }
    let mut entries: Vec<_> = locals.iter().copied().map(Entry::Local).collect();
    for &RemoteMac { mac, ref ips, peer } in remotes {
        entries
            .extend([Entry::Tunnel(mac, *targets.get(&peer).unwrap_or(&peer)), Entry::Bridge(mac)]);
        entries.extend(ips.iter().map(|&ip| Entry::Neighbour(ip, mac)));
    }
    entries.into_iter().collect()
}

fn removals(present: &BTreeSet<Entry>, needed: &BTreeSet<Entry>) -> impl Iterator<Item = Step> {
    let stale: Vec<_> = present.difference(needed).copied().map(Step::Remove).collect();
    stale.into_iter().rev()
}

fn those<const N: usize>(steps: [(bool, Step); N]) -> Vec<Step> {
    steps.into_iter().filter_map(|(needed, step)| needed.then_some(step)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use uuid::Uuid;

    use super::*;
    use crate::agent::memory::take;

    /// For a gateway that is alone in its pod, as its peers are.
    fn plan(wanted: &Wanted, seen: &Snapshot) -> Vec<Step> {
        let steering = Steering { role: Some(Role::Active), ..Steering::default() };
        super::plan(wanted, Options::DEFAULT, &steering, seen)
    }

    fn remote_mac(host: u8, peer: IpAddr) -> RemoteMac {
        let ips = [[10, 0, 0, host].into(), [0xfd00, 0, 0, 0, 0, 0, 0, host.into()].into()];
        RemoteMac { mac: Mac([2, 0, 0, 0, 0, host]), ips: ips.into(), peer }
    }

    prop_compose! {
        /// Few values for each field, so that two states often share some.
        fn any_wanted()(
            (mtu, port, local) in (1400..1402u32, 0..2u128, 1..3u8),
            population in any::<bool>(),
            peers in collection::vec((3..7u8).prop_map(|n| IpAddr::from([192, 0, 2, n])), 1..4),
            hosts in collection::btree_map(1..8u8, any::<Index>(), 0..6),
            locals in collection::btree_set(1..8u8, 0..4),
        ) -> Wanted {
            Wanted {
                generation: 1,
                vni: 1,
                mtu,
                port_id: Uuid::from_u128(port),
                port_mac: Some(Mac([2, 1, 0, 0, 0, port as u8])),
                tunnel_ip: [192, 0, 2, local].into(),
                remote_macs: hosts.iter().map(|(&n, at)| remote_mac(n, *at.get(&peers))).collect(),
                local_macs: (locals.into_iter().filter(|n| !hosts.contains_key(n)))
                    .map(|n| Mac([2, 0, 0, 0, 0, n]))
                    .collect(),
                peers: peers.into_iter().collect(),
                population,
                members: Vec::new(),
                standbys: Default::default(),
                udp_port: None,
            }
        }
    }

    prop_compose! {
        /// A network caught at any step of a change, and then perhaps damaged.
        fn any_snapshot()(
            (first, second) in (any_wanted(), any_wanted()),
            (cut, damage) in (any::<Index>(), 0..8),
        ) -> Snapshot {
            let built = built(&first);
            let steps = plan(&second, &built);
            let mut seen = after(built, &steps[..cut.index(steps.len() + 1)]);
            match damage {
                0 => seen.border = false,
                1 => seen.devices = Part::Damaged,
                2 => seen.port = Part::Damaged,
                3 => seen.filter = Part::Damaged,
                4 => seen.guard = Part::Damaged,
                5 => {
                    if let Part::Intact(port) = &mut seen.port {
                        port.has_tag = false;
                    }
                }
                _ => {}
            }
            seen
        }
    }

    fn built(wanted: &Wanted) -> Snapshot {
        after(Snapshot::default(), &plan(wanted, &Snapshot::default()))
    }

    fn after(mut seen: Snapshot, steps: &[Step]) -> Snapshot {
        steps.iter().for_each(|&step| take(&mut seen, step).unwrap());
        seen
    }

    proptest! {
        #[test]
        fn the_past_leaves_no_trace(wanted in any_wanted(), seen in any_snapshot()) {
            let steps = plan(&wanted, &seen);
            let seen = after(seen, &steps);
            prop_assert_eq!(plan(&wanted, &seen), []);
            prop_assert_eq!(seen, built(&wanted));
        }

        #[test]
        fn what_was_wanted_is_read_back(wanted in any_wanted()) {
            let observed = built(&wanted).report(&wanted, &[]);
            let populated = if wanted.population { wanted.remote_macs } else { Vec::new() };
            prop_assert_eq!(observed.remote_macs, populated);
            let locals = if wanted.population { wanted.local_macs } else { BTreeSet::new() };
            prop_assert_eq!(observed.local_macs, locals);
            prop_assert_eq!(observed.peers, wanted.peers);
            prop_assert_eq!(observed.population, wanted.population);
        }

        #[test]
        fn the_port_is_plugged_only_into_a_finished_network(
            wanted in any_wanted(),
            seen in any_snapshot(),
        ) {
            let steps = plan(&wanted, &seen);
            if let Some(at) = steps.iter().position(|step| matches!(step, Step::Plug(..))) {
                let unplugged = Snapshot { port: Part::Absent, wired: false, ..built(&wanted) };
                prop_assert_eq!(after(seen, &steps[..at]), unplugged);
            }
        }

        #[test]
        fn a_bare_port_is_made_safe_first_and_replugged_only_if_nobody_has_wired_it(
            wanted in any_wanted(),
        ) {
            let port = Part::Intact(Port { id: wanted.port_id, mac: None, has_tag: false });
            let wired = Snapshot { port, ..built(&wanted) };
            let unwired = Snapshot { wired: false, ..wired.clone() };
            let plug = Step::Plug(wanted.port_id, wanted.port_mac);

            prop_assert_eq!(plan(&wanted, &wired), [Step::Isolate]);
            prop_assert_eq!(plan(&wanted, &unwired), [Step::Unplug, plug]);
            prop_assert_eq!(plan(&Wanted { port_mac: None, ..wanted }, &unwired), [Step::Isolate]);
        }

        #[test]
        fn one_more_mac_touches_only_its_own_entries(wanted in any_wanted()) {
            let before = Wanted { population: true, ..wanted };
            let peer = *before.peers.first().unwrap();
            let newcomer = remote_mac(99, peer);
            let mut grown = before.clone();
            grown.remote_macs.push(newcomer.clone());

            let mut own = vec![Entry::Tunnel(newcomer.mac, peer), Entry::Bridge(newcomer.mac)];
            own.extend(newcomer.ips.iter().map(|&ip| Entry::Neighbour(ip, newcomer.mac)));
            let additions: Vec<_> = own.iter().copied().map(Step::Add).collect();
            let removals: Vec<_> = own.iter().rev().copied().map(Step::Remove).collect();
            let none = &BTreeSet::new();
            let amended = amend(&before, &Steering::default(), (&[], none), (&[newcomer], none));
            prop_assert_eq!(amended.as_ref(), Some(&additions));
            prop_assert_eq!(plan(&grown, &built(&before)), additions);
            prop_assert_eq!(plan(&before, &built(&grown)), removals);
        }

        #[test]
        fn the_exemption_follows_the_port_and_comes_last(
            wanted in any_wanted(),
            seen in any_snapshot(),
            exempt in prop_oneof![
                Just(Part::Absent),
                Just(Part::Damaged),
                (0..2u128).prop_map(|port| Part::Intact(Uuid::from_u128(port))),
            ],
        ) {
            let mut expected = plan(&wanted, &seen);
            if exempt != Part::Intact(wanted.port_id) {
                expected.push(Step::Exempt(wanted.port_id));
            }
            let seen = Snapshot { exemption: Some(exempt), ..seen };
            prop_assert_eq!(&plan(&wanted, &seen), &expected);

            let seen = after(seen, &expected);
            prop_assert!(seen.report(&wanted, &[]).exempt);
            prop_assert_eq!(after(seen.clone(), &teardown(&seen)).exemption, Some(Part::Absent));
        }

        #[test]
        fn steering_ends_where_a_repair_would_and_a_restart_leaves_it_there(
            mut wanted in any_wanted(),
            turns in collection::vec((any::<bool>(), any::<bool>()), 1..4),
        ) {
            let (peer, standby) = (*wanted.peers.first().unwrap(), IpAddr::from([192, 0, 2, 99]));
            wanted.members = vec![wanted.tunnel_ip, [192, 0, 2, 98].into()];
            wanted.standbys.insert(peer, [standby].into());
            let mut seen = built(&wanted);
            for (active, failed_over) in turns {
                let role = if active { Role::Active } else { Role::Standby };
                let holders = [(peer, if failed_over { standby } else { peer })].into();
                let key = active.then_some(1 + u64::from(failed_over));
                let steering = Steering { role: Some(role), holders, key, replaced_key: 0 };
                let left = seen.entries.iter().copied().filter(|it| it.is_steered()).collect();
                let remotes = wanted.remote_macs.iter().map(|it| (it.mac, it.peer));
                let unseen = after(seen.clone(), &steer_unseen(&wanted, &steering, &left, remotes));
                seen = after(seen.clone(), &steer(&wanted, &steering, &seen.entries));

                prop_assert_eq!(&unseen, &seen);
                prop_assert_eq!(seen.key(), key);
                prop_assert_eq!(seen.role(), role);
                for steering in [steering, Steering::default()] {
                    prop_assert_eq!(super::plan(&wanted, Options::DEFAULT, &steering, &seen), []);
                    prop_assert_eq!(steer(&wanted, &steering, &seen.entries), []);
                }
            }
        }

        #[test]
        fn teardown_leaves_only_the_shared_filter(seen in any_snapshot()) {
            let (border, steps) = (seen.border, teardown(&seen));
            prop_assert_eq!(after(seen, &steps), Snapshot { border, ..Snapshot::default() });
        }
    }
}
