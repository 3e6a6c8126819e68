//! The steps from what exists to what is wanted. No I/O.
//!
//! A plan may be cut short at any step, so the order matters: the port is unplugged first and
//! plugged last, and a tenant's frames never meet a half-built or unfiltered bridge. Only the
//! exemption comes later: it needs another machine, whose failure must hold up nothing else.

use std::{collections::BTreeSet, net::IpAddr};

use super::data_plane::{Entry, Part, Snapshot, Step};
use crate::Wanted;

pub(super) fn plan(wanted: &Wanted, seen: &Snapshot) -> Vec<Step> {
    let kept = seen.devices.intact().filter(|devices| devices.tunnel_ip == wanted.tunnel_ip);
    // The port and the announcer refer to the devices, and do not follow them to new ones.
    let keep_port = kept.is_some() && seen.port == Part::Intact(wanted.port_id);
    let keep_announcer = kept.is_some() && wanted.population && seen.announcer == Part::Intact(());
    let survives = |entry: &Entry| match entry {
        Entry::Answered(_) => keep_announcer,
        _ => kept.is_some(),
    };
    let present: BTreeSet<Entry> = seen.entries.iter().copied().filter(survives).collect();
    let needed = entries(wanted);
    let configured = kept.is_some_and(|kept| kept.configured && kept.mtu == Some(wanted.mtu));
    let suppressing = kept.is_some_and(|kept| kept.suppressing);

    let mut steps = those([
        (!seen.border, Step::InstallBorder),
        (!keep_port && seen.port.exists(), Step::Unplug),
        (suppressing && !wanted.population, Step::Suppress(false)),
        (!keep_announcer && seen.announcer.exists(), Step::RemoveAnnouncer),
        (kept.is_none() && seen.devices.exists(), Step::RemoveDevices),
    ]);
    let stale = present.iter().rev().filter(|entry| !needed.contains(entry));
    steps.extend(stale.copied().map(Step::Remove));
    steps.extend(those([
        (kept.is_none(), Step::CreateDevices { tunnel_ip: wanted.tunnel_ip }),
        (!configured, Step::Configure { mtu: wanted.mtu }),
        (wanted.population && !keep_announcer, Step::InstallAnnouncer),
        (wanted.population && !suppressing, Step::Suppress(true)),
    ]));
    steps.extend(needed.difference(&present).copied().map(Step::Add));
    let unexempt = seen.exemption.is_some_and(|port| port != Part::Intact(wanted.port_id));
    steps.extend(those([
        (!keep_port, Step::Plug(wanted.port_id)),
        (unexempt, Step::Exempt(wanted.port_id)),
    ]));
    steps
}

/// The steps that leave nothing of a network.
pub(super) fn teardown(seen: &Snapshot) -> Vec<Step> {
    those([
        (seen.port.exists(), Step::Unplug),
        (seen.announcer.exists(), Step::RemoveAnnouncer),
        (seen.devices.exists(), Step::RemoveDevices),
        (seen.exemption.is_some_and(|port| port.exists()), Step::RemoveExemption),
    ])
}

fn entries(wanted: &Wanted) -> BTreeSet<Entry> {
    let mut entries: BTreeSet<Entry> = wanted.peers.iter().copied().map(Entry::Flood).collect();
    for remote in wanted.remote_macs.iter().filter(|_| wanted.population) {
        entries.extend([Entry::Tunnel(remote.mac, remote.peer), Entry::Bridge(remote.mac)]);
        for &ip in &remote.ips {
            entries.insert(Entry::Neighbour(ip, remote.mac));
            if let IpAddr::V4(ip) = ip {
                entries.insert(Entry::Answered(ip));
            }
        }
    }
    entries
}

fn those<const N: usize>(steps: [(bool, Step); N]) -> Vec<Step> {
    steps.into_iter().filter_map(|(needed, step)| needed.then_some(step)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*, sample::Index};
    use uuid::Uuid;

    use super::*;
    use crate::{Mac, RemoteMac, agent::memory::take};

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
        ) -> Wanted {
            Wanted {
                generation: 1,
                vni: 1,
                mtu,
                port_id: Uuid::from_u128(port),
                tunnel_ip: [192, 0, 2, local].into(),
                remote_macs: hosts.iter().map(|(&n, at)| remote_mac(n, *at.get(&peers))).collect(),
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
                3 => seen.announcer = Part::Damaged,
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
            prop_assert_eq!(observed.peers, wanted.peers);
            prop_assert_eq!(observed.population, wanted.population);
        }

        #[test]
        fn the_port_is_plugged_only_into_a_finished_network(
            wanted in any_wanted(),
            seen in any_snapshot(),
        ) {
            let steps = plan(&wanted, &seen);
            if let Some(at) = steps.iter().position(|step| matches!(step, Step::Plug(_))) {
                let unplugged = Snapshot { port: Part::Absent, ..built(&wanted) };
                prop_assert_eq!(after(seen, &steps[..at]), unplugged);
            }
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
            own.push(Entry::Answered([10, 0, 0, 99].into()));
            let additions: Vec<_> = own.iter().copied().map(Step::Add).collect();
            let removals: Vec<_> = own.iter().rev().copied().map(Step::Remove).collect();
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
        fn teardown_leaves_only_the_shared_filter(seen in any_snapshot()) {
            let (border, steps) = (seen.border, teardown(&seen));
            prop_assert_eq!(after(seen, &steps), Snapshot { border, ..Snapshot::default() });
        }
    }
}
