//! The steps from what exists to what is wanted. No I/O.
//!
//! A plan may be cut short at any step, so the order matters: the port is unplugged first and
//! plugged last, and a tenant's frames never meet a half-built or unfiltered bridge.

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
    steps.extend((!keep_port).then_some(Step::Plug(wanted.port_id)));
    steps
}

/// The steps that leave nothing of a network.
pub(super) fn teardown(seen: &Snapshot) -> Vec<Step> {
    those([
        (seen.port.exists(), Step::Unplug),
        (seen.announcer.exists(), Step::RemoveAnnouncer),
        (seen.devices.exists(), Step::RemoveDevices),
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
