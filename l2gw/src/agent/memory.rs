//! A data plane that keeps the tables and forwards nothing.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::{
    Fault,
    data_plane::{DataPlane, Devices, Entry, Part, Snapshot, Step},
};

#[derive(Default)]
pub(super) struct Memory(Mutex<BTreeMap<u32, Snapshot>>);

#[async_trait]
impl DataPlane for Memory {
    async fn survey(&self) -> Result<BTreeSet<u32>, Fault> {
        Ok(self.0.lock().await.keys().copied().collect())
    }

    async fn observe(&self, vni: u32) -> Result<Snapshot, Fault> {
        Ok(self.0.lock().await.get(&vni).cloned().unwrap_or_default())
    }

    async fn execute(&self, vni: u32, steps: &[Step]) -> Result<(), Fault> {
        let mut networks = self.0.lock().await;
        let network = networks.entry(vni).or_default();
        let outcome = steps.iter().try_for_each(|&step| take(network, step));
        if !(network.devices.exists() || network.port.exists() || network.announcer.exists()) {
            networks.remove(&vni);
        }
        outcome
    }
}

/// Takes one step, and refuses one that is out of order, as the kernel or OVSDB would.
pub(super) fn take(network: &mut Snapshot, step: Step) -> Result<(), Fault> {
    let Snapshot { border, devices, port, announcer, entries, exemption } = network;
    let in_announcer = |entry: &Entry| matches!(entry, Entry::Answered(_));
    match (step, &mut *devices) {
        (Step::InstallBorder, _) => *border = true,
        (Step::CreateDevices { tunnel_ip }, Part::Absent) => {
            let down = Devices { tunnel_ip, mtu: None, configured: false, suppressing: false };
            *devices = Part::Intact(down);
        }
        (Step::Configure { mtu }, Part::Intact(devices)) => {
            *devices = Devices { mtu: Some(mtu), configured: true, ..*devices };
        }
        (Step::Suppress(on), Part::Intact(devices)) => devices.suppressing = on,
        (Step::InstallAnnouncer, Part::Intact(_)) if !announcer.exists() => {
            *announcer = Part::Intact(());
        }
        (Step::Add(entry), Part::Intact(_)) if announcer.exists() || !in_announcer(&entry) => {
            entries.insert(entry);
        }
        (Step::Remove(entry), _) if entries.contains(&entry) => {
            entries.remove(&entry);
        }
        (Step::Plug(id), _) if !port.exists() => *port = Part::Intact(id),
        (Step::Exempt(id), _) if exemption.is_some() => *exemption = Some(Part::Intact(id)),
        (Step::RemoveExemption, _) if exemption.is_some() => *exemption = Some(Part::Absent),
        (Step::Unplug, _) => *port = Part::Absent,
        (Step::RemoveAnnouncer, _) if announcer.exists() => {
            *announcer = Part::Absent;
            entries.retain(|entry| !in_announcer(entry));
        }
        (Step::RemoveDevices, _) => {
            *devices = Part::Absent;
            entries.retain(in_announcer);
        }
        _ => return Err(Fault(format!("cannot {step}: out of order"))),
    }
    Ok(())
}
