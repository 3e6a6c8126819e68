//! The real data plane: the kernel through netlink and nftables, and Open vSwitch through OVSDB.
//!
//! All but one end of each veth is in a private network namespace. In the host's own, a bridge
//! would let tenants reach the host, and would subject their traffic to the host's firewall.

mod checksum;
mod devices;
mod exemptions;
mod filters;
mod namespace;
mod netlink;
mod switch;
mod tables;

use std::{collections::BTreeSet, path::PathBuf};

use async_trait::async_trait;
use uuid::Uuid;

use super::{
    Context, Fault,
    data_plane::{DataPlane, Entry, Part, Snapshot, Step},
    state::Identity,
};
pub(super) use crate::ovsdb::Servers;
use devices::{Device, Kernel};
use exemptions::Exemptions;
use filters::Filters;
use switch::Switch;
use tables::Tables;

pub(super) struct Linux {
    kernel: Kernel,
    switch: Switch,
    exemptions: Option<Exemptions>,
    bridge: String,
    vxlan_port: u16,
}

impl Linux {
    pub(super) async fn open(
        identity: &Identity,
        ovsdb: PathBuf,
        ovn_nb: Option<Servers>,
        bridge: String,
        vxlan_port: u16,
    ) -> Result<Self, Fault> {
        let kernel = Kernel::open(&identity.namespace).await?;
        let switch = Switch::new(ovsdb, &identity.namespace);
        let exemptions = ovn_nb.map(|servers| Exemptions::new(servers, identity.id));
        let linux = Self { kernel, switch, exemptions, bridge, vxlan_port };
        // A host without working nftables should fail now, and not at its first network.
        linux.filters().install_border().await?;
        Ok(linux)
    }

    fn filters(&self) -> Filters<'_> {
        Filters(&self.kernel.namespace)
    }

    fn exemptions(&self) -> &Exemptions {
        self.exemptions.as_ref().expect("these steps are planned only where they were observed")
    }

    /// A database that cannot be read must not hold up the other parts. The exemption is the last
    /// step of any plan, and will fail with the cause.
    async fn exemption(&self, vni: u32) -> Option<Part<Uuid>> {
        Some(self.exemptions.as_ref()?.observe(vni).await.unwrap_or(Part::Damaged))
    }

    async fn take(&self, vni: u32, step: Step) -> Result<(), Fault> {
        let (kernel, filters) = (&self.kernel, self.filters());
        let port = Device::Outer.name(vni);
        match step {
            Step::InstallBorder => filters.install_border().await,
            Step::CreateDevices { tunnel_ip } => {
                kernel.create(vni, tunnel_ip, self.vxlan_port).await
            }
            Step::Configure { mtu } => kernel.configure(vni, mtu).await,
            Step::Suppress(on) => kernel.suppress(vni, on).await,
            Step::InstallAnnouncer => filters.install_announcer(vni).await,
            Step::Plug(port_id) => self.switch.plug(&self.bridge, &port, port_id).await,
            Step::Unplug => self.switch.unplug(&port).await,
            Step::Exempt(port_id) => self.exemptions().exempt(vni, port_id).await,
            Step::RemoveExemption => self.exemptions().remove(vni).await,
            Step::RemoveAnnouncer => filters.remove_announcer(vni).await,
            Step::RemoveDevices => kernel.remove(vni).await,
            Step::Add(_) | Step::Remove(_) => self.change_entries(vni, &[step]).await,
        }
    }

    /// A run of additions and removals costs one look-up of the devices and one run of `nft`.
    async fn change_entries(&self, vni: u32, steps: &[Step]) -> Result<(), Fault> {
        let tables = Tables::of(&self.kernel, vni).await?;
        let (mut answered, mut unanswered) = (Vec::new(), Vec::new());
        for &step in steps {
            match step {
                Step::Add(Entry::Answered(ip)) => answered.push(ip),
                Step::Remove(Entry::Answered(ip)) => unanswered.push(ip),
                Step::Add(entry) => tables.add(entry).await.context(step)?,
                Step::Remove(entry) => tables.remove(entry).await.context(step)?,
                _ => {}
            }
        }
        self.filters().change_answered(vni, &answered, &unanswered).await
    }
}

#[async_trait]
impl DataPlane for Linux {
    async fn survey(&self) -> Result<BTreeSet<u32>, Fault> {
        self.kernel.namespace.keep_named()?;
        let mut vnis = self.kernel.vnis().await?;
        vnis.extend(self.filters().vnis().await?);
        vnis.extend(self.switch.ports().await?.iter().filter_map(|name| Device::vni_of(name)));
        if let Some(exemptions) = &self.exemptions {
            vnis.extend(exemptions.vnis().await?);
        }
        Ok(vnis)
    }

    async fn observe(&self, vni: u32) -> Result<Snapshot, Fault> {
        let (filters, port) = (self.filters(), Device::Outer.name(vni));
        let (border, (announcer, mut entries), port, devices) = tokio::try_join!(
            filters.border_is_whole(),
            filters.announcer(vni),
            self.switch.observe(&self.bridge, &port),
            self.kernel.observe(vni, self.vxlan_port),
        )?;
        if let Part::Intact(_) = devices {
            entries.extend(Tables::of(&self.kernel, vni).await?.read().await?);
        }
        let exemption = self.exemption(vni).await;
        Ok(Snapshot { border, devices, port, announcer, entries, exemption })
    }

    async fn execute(&self, vni: u32, steps: &[Step]) -> Result<(), Fault> {
        let on_entry = |step: &Step| matches!(step, Step::Add(_) | Step::Remove(_));
        for run in steps.chunk_by(|one, next| on_entry(one) && on_entry(next)) {
            match *run {
                [step] if !on_entry(&step) => self.take(vni, step).await?,
                _ => self.change_entries(vni, run).await?,
            }
        }
        Ok(())
    }
}

/// Removes all that the agent has made. If a database is down, the rest still goes.
pub(super) async fn purge(identity: &Identity, ovsdb: PathBuf) -> Result<(), Fault> {
    // First, since this is what finds a namespace to be in use or not ours.
    let kernel = Kernel::open(&identity.namespace).await?;
    let unplugged = Switch::new(ovsdb, &identity.namespace).unplug_all().await;
    // They would go with the namespace, but only some time after we have returned.
    for vni in kernel.vnis().await? {
        kernel.remove(vni).await?;
    }
    kernel.namespace.remove()?;
    unplugged.and(remove_exemptions(identity).await)
}

pub(super) async fn remove_exemptions(identity: &Identity) -> Result<(), Fault> {
    let Some(servers) = identity.ovn_nb.clone() else { return Ok(()) };
    Exemptions::new(servers, identity.id).remove_all().await
}
