//! A data plane that keeps the tables and forwards nothing, and an election without heartbeats.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard},
};

use async_trait::async_trait;

use super::{
    Fault,
    data_plane::{DataPlane, Devices, Entry, Part, Snapshot, Step},
    failover::{Arbiter, Condition, Standing, Steering},
};
use crate::{Claim, Mac, Role, Wanted};

#[derive(Default)]
pub(super) struct Memory(Mutex<BTreeMap<u32, Snapshot>>);

/// Takes every gateway to be alive, so that the most preferred is active.
#[derive(Default)]
pub(super) struct ByPreference(Mutex<BTreeMap<u32, Wanted>>);

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("no holder panics")
}

#[async_trait]
impl DataPlane for Memory {
    async fn survey(&self) -> Result<BTreeSet<u32>, Fault> {
        Ok(lock(&self.0).keys().copied().collect())
    }

    async fn observe(&self, vni: u32) -> Result<Snapshot, Fault> {
        Ok(lock(&self.0).get(&vni).cloned().unwrap_or_default())
    }

    async fn take(&self, vni: u32, step: Step) -> Result<(), Fault> {
        let mut networks = lock(&self.0);
        let network = networks.entry(vni).or_default();
        let outcome = take(network, step);
        let exists = network.devices.exists() || network.port.exists() || network.guard.exists();
        if !exists && step != Step::InstallBorder {
            networks.remove(&vni);
        }
        outcome
    }

    fn steered_entries(&self, vni: u32) -> Result<BTreeSet<Entry>, Fault> {
        Ok(lock(&self.0).get(&vni).map(|network| network.entries.clone()).unwrap_or_default())
    }

    fn change_entries(&self, vni: u32, steps: &[Step]) -> Result<(), Fault> {
        let mut networks = lock(&self.0);
        steps.iter().try_for_each(|&step| take(networks.entry(vni).or_default(), step))
    }

    fn announce(&self, _: u32, _: &[Mac]) -> Result<(), Fault> {
        Ok(())
    }
}

/// Takes one step, and refuses one that is out of order, as the kernel or OVSDB would.
pub(super) fn take(network: &mut Snapshot, step: Step) -> Result<(), Fault> {
    let Snapshot { border, devices, port, bound, filter, guard, entries, exemption, .. } = network;
    let has_place = |entry: Entry| match entry {
        _ if entry.is_in_filter() => filter.exists(),
        _ if entry.is_in_guard() => guard.exists(),
        _ => devices.exists(),
    };
    let fits = matches!(step, Step::Add(entry) if has_place(entry));
    match (step, &mut *devices) {
        (Step::InstallBorder, _) => *border = true,
        (Step::CreateDevices { tunnel_ip, udp_port }, Part::Absent) => {
            let (configured, suppressing) = (false, false);
            *devices =
                Part::Intact(Devices { tunnel_ip, udp_port, mtu: None, configured, suppressing });
        }
        (Step::Configure { mtu }, Part::Intact(devices)) => {
            *devices = Devices { mtu: Some(mtu), configured: true, ..*devices };
        }
        (Step::Suppress(on), Part::Intact(devices)) => devices.suppressing = on,
        (Step::InstallFilter { filter: new, closed }, Part::Intact(_)) => {
            *filter = Part::Intact(new);
            entries.retain(|entry| !entry.is_in_filter());
            entries.extend(closed.then_some(Entry::Closed));
        }
        (Step::InstallGuard(new), _) if !guard.exists() => *guard = Part::Intact(new),
        (Step::Add(entry), _) if fits => {
            if let Entry::Tunnel(mac, _) = entry {
                let [least, most] =
                    [[0; 4].into(), [0xff; 16].into()].map(|at| Entry::Tunnel(mac, at));
                entries.extract_if(least..=most, |_| true).for_each(drop);
            }
            entries.insert(entry);
        }
        (Step::Remove(entry), _) if entries.contains(&entry) => {
            entries.remove(&entry);
        }
        (Step::Plug(id), _) if !port.exists() => (*port, *bound) = (Part::Intact(id), true),
        (Step::Exempt(id), _) if exemption.is_some() => *exemption = Some(Part::Intact(id)),
        (Step::RemoveExemption, _) if exemption.is_some() => *exemption = Some(Part::Absent),
        (Step::Unplug, _) => (*port, *bound) = (Part::Absent, false),
        (Step::RemoveFilter, _) if filter.exists() => {
            *filter = Part::Absent;
            entries.retain(|entry| !entry.is_in_filter());
        }
        (Step::RemoveGuard, _) if guard.exists() => {
            *guard = Part::Absent;
            entries.retain(|entry| !entry.is_in_guard());
        }
        (Step::RemoveDevices, _) => {
            *devices = Part::Absent;
            entries.retain(|entry| entry.is_in_filter() || entry.is_in_guard());
        }
        _ => return Err(Fault(format!("cannot {step}: out of order"))),
    }
    Ok(())
}

#[async_trait]
impl Arbiter for ByPreference {
    fn configure(&self, wanted: &Wanted) {
        lock(&self.0).insert(wanted.vni, wanted.settings());
    }

    fn forget(&self, vni: u32) {
        lock(&self.0).remove(&vni);
    }

    fn report(&self, _: u32, _: Condition) {}

    fn announce(&self, _: u32) {}

    fn steering(&self, vni: u32) -> Steering {
        lock(&self.0).get(&vni).map_or_else(Steering::default, |wanted| {
            let is_first = wanted.members.first().is_none_or(|&first| first == wanted.tunnel_ip);
            Steering {
                role: Some(if is_first { Role::Active } else { Role::Standby }),
                holders: wanted.peers.iter().map(|&peer| (peer, peer)).collect(),
            }
        })
    }

    fn standing(&self, vni: u32) -> Standing {
        lock(&self.0).get(&vni).map_or_else(Standing::default, |wanted| Standing {
            is_detached: false,
            claim: wanted.siblings().next().map(|_| Claim { number: 1, holder: wanted.members[0] }),
            reachable: wanted.other_gateways().map(|other| (other, true)).collect(),
        })
    }

    async fn turned(&self) -> BTreeMap<u32, bool> {
        std::future::pending().await
    }
}
