//! A data plane that keeps the tables and forwards nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use parking_lot::Mutex;
use trefoil_l2gw_protocol::Mac;

use super::Fault;
use super::data_plane::{DataPlane, Devices, Entry, Part, Port, Snapshot, Step};

/// Clones share it.
#[derive(Clone, Default)]
pub(super) struct Memory {
    networks: Arc<Mutex<BTreeMap<u32, Snapshot>>>,
    is_unwired: Arc<AtomicBool>,
}

impl Memory {
    pub(super) fn set_wired(&self, wired: bool) {
        self.is_unwired.store(!wired, Relaxed);
    }

    fn is_wired(&self, network: &Snapshot) -> bool {
        network.wired && !self.is_unwired.load(Relaxed)
    }
}

#[async_trait]
impl DataPlane for Memory {
    fn carries_packets(&self) -> bool {
        false
    }

    async fn survey(&self) -> Result<BTreeSet<u32>, Fault> {
        Ok(self.networks.lock().keys().copied().collect())
    }

    async fn observe(&self, vni: u32) -> Result<Snapshot, Fault> {
        let seen = self.networks.lock().get(&vni).cloned().unwrap_or_default();
        Ok(Snapshot { wired: self.is_wired(&seen), ..seen })
    }

    async fn wired(&self) -> Result<BTreeSet<u32>, Fault> {
        Ok(self
            .networks
            .lock()
            .iter()
            .filter(|(_, it)| self.is_wired(it))
            .map(|(&vni, _)| vni)
            .collect())
    }

    async fn take(&self, vni: u32, step: Step) -> Result<(), Fault> {
        let mut networks = self.networks.lock();
        let network = networks.entry(vni).or_default();
        let outcome = take(network, step);
        let exists = network.devices.exists() || network.port.exists() || network.guard.exists();
        if !exists && step != Step::InstallBorder {
            networks.remove(&vni);
        }
        outcome
    }

    fn steered_entries(&self, vni: u32) -> Result<BTreeSet<Entry>, Fault> {
        Ok(self
            .networks
            .lock()
            .get(&vni)
            .map(|network| network.entries.clone())
            .unwrap_or_default())
    }

    fn change_entries(&self, vni: u32, steps: &[Step]) -> Result<(), Fault> {
        let mut networks = self.networks.lock();
        steps.iter().try_for_each(|&step| take(networks.entry(vni).or_default(), step))
    }

    fn announce(&self, _: u32, _: u64, _: &[Mac]) -> Result<(), Fault> {
        Ok(())
    }
}

/// Takes one step, and refuses one that is out of order, as the kernel or OVSDB would.
pub(super) fn take(network: &mut Snapshot, step: Step) -> Result<(), Fault> {
    let Snapshot { border, devices, port, wired, filter, guard, entries, exemption, .. } = network;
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
        (Step::Plug(id, mac), _) if !port.exists() => {
            (*port, *wired) = (Part::Intact(Port { id, mac, has_tag: true }), true);
        }
        (Step::Isolate, _) => {
            if let Part::Intact(port) = port {
                port.has_tag = true;
            }
        }
        (Step::Exempt(id), _) if exemption.is_some() => *exemption = Some(Part::Intact(id)),
        (Step::RemoveExemption, _) if exemption.is_some() => *exemption = Some(Part::Absent),
        (Step::Unplug, _) => (*port, *wired) = (Part::Absent, false),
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
