//! The real data plane: the kernel through netlink and nftables, and Open vSwitch through OVSDB.
//!
//! All but one end of each veth is in a private network namespace. In the host's own, a bridge
//! would let tenants reach the host, and would subject their traffic to the host's firewall.

mod announcement;
mod channel;
mod checksum;
mod devices;
mod exemptions;
mod filters;
mod guards;
mod namespace;
mod netlink;
mod nftables;
mod packet;
mod probe;
mod switch;
mod tables;
mod underlay;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{io, mem};

use announcement::Announcer;
use async_trait::async_trait;
use channel::Channel;
use devices::{Device, Kernel};
use exemptions::Exemptions;
use filters::Filters;
use guards::Guards;
use nix::libc::NETLINK_NETFILTER;
use probe::Probes;
use switch::Switch;
use tables::Tables;
use trefoil_l2gw_drivers::ovsdb::Servers;
use trefoil_l2gw_protocol::{Counters, Mac};
pub(super) use underlay::Host;
use uuid::Uuid;

use super::data_plane::{DataPlane, Entry, Part, Prober, Snapshot, Step};
use super::state::Identity;
use super::{Context, Fault};

pub(super) struct Linux {
    kernel: Kernel,
    tables: Tables,
    filters: Filters,
    guards: Guards,
    announcer: Announcer,
    switch: Switch,
    exemptions: Option<Exemptions>,
    probes: Probes,
    bridge: String,
}

impl Linux {
    pub(super) fn open(
        identity: &Identity,
        ovsdb: PathBuf,
        ovn_nb: Option<Servers>,
        bridge: String,
    ) -> Result<Self, Fault> {
        let kernel = Kernel::open(&identity.namespace)?;
        let private = kernel.namespace.enter(|| {
            Ok((Tables::open()?, Filters(Channel::open(NETLINK_NETFILTER)?), Announcer::open()?))
        });
        let (tables, filters, announcer) = private.context("open netlink")?;
        let guards = Guards::open(&identity.namespace).context("open netlink")?;
        let switch = Switch::new(ovsdb, &identity.namespace);
        let exemptions = ovn_nb.map(|servers| Exemptions::new(servers, identity.id));
        let probes = Probes::default();
        let linux =
            Self { kernel, tables, filters, guards, announcer, switch, exemptions, probes, bridge };
        // A host without working nftables should fail now, and not at its first network.
        linux.install_border().context(Step::InstallBorder)?;
        Ok(linux)
    }

    /// Leaves alone what is whole: a frame that meets a filter as it is replaced can be lost.
    fn install_border(&self) -> io::Result<()> {
        if !self.filters.border_is_whole()? {
            self.filters.install_border()?;
        }
        if self.guards.base_is_whole()? { Ok(()) } else { self.guards.install_base() }
    }

    fn exemptions(&self) -> &Exemptions {
        self.exemptions.as_ref().expect("these steps are planned only where they were observed")
    }

    /// A database that cannot be read must not hold up the other parts. The exemption is the last
    /// step of any plan, and will fail with the cause.
    async fn exemption(&self, vni: u32) -> Option<Part<Uuid>> {
        Some(self.exemptions.as_ref()?.observe(vni).await.unwrap_or(Part::Damaged))
    }

    /// Adds the filters and the entries. It does not wait, so no steering comes in between.
    fn read_tables(&self, vni: u32, seen: Snapshot) -> io::Result<Snapshot> {
        let border = self.filters.border_is_whole()? && self.guards.base_is_whole()?;
        let (filter, mut entries, rate_limited) = self.filters.observe(vni)?;
        let (guard, admitted, rejected) = self.guards.observe(vni)?;
        entries.extend(admitted);
        if let Part::Intact(_) = seen.devices {
            entries.extend(self.tables.forwarding(vni)?);
            entries.extend(self.tables.locals(vni)?);
            entries.extend(self.tables.neighbours(vni)?);
        }
        let counters = Counters { rate_limited, rejected, ..seen.counters };
        Ok(Snapshot {
            border,
            filter,
            guard,
            counters,
            entries: entries.into_iter().collect(),
            ..seen
        })
    }

    /// The entries are all of one kind.
    fn set_presence(&self, vni: u32, entries: &[Entry], present: bool) -> io::Result<()> {
        let changes = || Vec::from_iter(entries.iter().map(|&entry| (vni, entry, present)));
        match entries.first() {
            Some(Entry::Admitted(_)) => self.guards.change(&changes()),
            // It goes only with its guard.
            Some(Entry::Guarded) => self.guards.post(vni),
            Some(Entry::Key(_) | Entry::Closed) => self.filters.change(&changes()),
            _ => self.tables.set_presence(vni, entries, present),
        }
    }
}

#[async_trait]
impl DataPlane for Linux {
    async fn survey(&self) -> Result<BTreeSet<u32>, Fault> {
        self.kernel.namespace.keep_named()?;
        let mut vnis = self.kernel.vnis()?;
        vnis.extend(self.filters.vnis().context("list the filters")?);
        vnis.extend(self.guards.vnis().context("list the guards")?);
        vnis.extend(self.switch.ports().await?.iter().filter_map(|name| Device::vni_of(name)));
        if let Some(exemptions) = &self.exemptions {
            vnis.extend(exemptions.vnis().await?);
        }
        Ok(vnis)
    }

    async fn observe(&self, vni: u32) -> Result<Snapshot, Fault> {
        let name = Device::Outer.name(vni);
        let ((port, wired), exemption, (devices, counters)) = tokio::try_join!(
            self.switch.observe(&self.bridge, &name),
            async { Ok(self.exemption(vni).await) },
            self.kernel.observe(vni),
        )?;
        let seen = Snapshot { devices, port, wired, counters, exemption, ..Snapshot::default() };
        self.read_tables(vni, seen).context(format!("read the tables of VNI {vni}"))
    }

    async fn wired(&self) -> Result<BTreeSet<u32>, Fault> {
        Ok(self
            .switch
            .wired()
            .await?
            .iter()
            .filter_map(|name| Device::Outer.vni_in(name))
            .collect())
    }

    async fn take(&self, vni: u32, step: Step) -> Result<(), Fault> {
        let (kernel, port) = (&self.kernel, Device::Outer.name(vni));
        match step {
            Step::InstallBorder => self.install_border().context(step),
            Step::CreateDevices { tunnel_ip, udp_port } => {
                kernel.create(vni, tunnel_ip, udp_port).await
            }
            Step::Configure { mtu } => kernel.configure(vni, mtu).await,
            Step::Suppress(on) => kernel.suppress(vni, on).await,
            Step::InstallFilter { filter, closed } => {
                let vxlan = self.tables.index_of(Device::Vxlan, vni).context(step)?;
                self.filters.install(vni, vxlan, filter, closed).context(step)
            }
            Step::InstallGuard(guard) => self.guards.install(vni, guard).context(step),
            Step::Plug(id, mac) => self.switch.plug(&self.bridge, &port, id, mac).await,
            Step::Isolate => self.switch.isolate(&port).await,
            Step::Unplug => self.switch.unplug(&port).await,
            Step::Exempt(port_id) => self.exemptions().exempt(vni, port_id).await,
            Step::RemoveExemption => self.exemptions().remove(vni).await,
            Step::RemoveFilter => self.filters.remove(vni).context(step),
            Step::RemoveGuard => self.guards.remove(vni).context(step),
            Step::RemoveDevices => kernel.remove(vni).await,
            Step::Add(_) | Step::Remove(_) => self.change_entries(vni, &[step]),
        }
    }

    fn steered_entries(&self, vni: u32) -> Result<BTreeSet<Entry>, Fault> {
        let read = || -> io::Result<_> {
            let mut entries = self.tables.forwarding(vni)?;
            entries.retain(|entry| !matches!(entry, Entry::Bridge(_)));
            entries.extend(self.guards.admitted(vni)?.into_iter().flatten());
            entries.extend(self.filters.entries(vni, true)?);
            Ok(entries.into_iter().collect())
        };
        read().context(format!("read the tables of VNI {vni}"))
    }

    /// A table that is missing keeps no other from being changed.
    fn change_entries(&self, vni: u32, steps: &[Step]) -> Result<(), Fault> {
        let kind =
            |step: &Step| parts(step).map(|(present, entry)| (present, mem::discriminant(&entry)));
        let mut outcome = Ok(());
        for run in steps.chunk_by(|one, next| kind(one) == kind(next)) {
            let entries: Vec<_> = run.iter().filter_map(parts).map(|(_, entry)| entry).collect();
            let changed = self.set_presence(vni, &entries, matches!(run[0], Step::Add(_)));
            outcome = outcome.and(changed.context(run[0]));
        }
        outcome
    }

    fn turn(&self, turns: &[(u32, Vec<Step>)]) -> Result<(), Fault> {
        let in_sets = |entry: Entry| entry.is_in_filter() || entry.is_in_guard();
        let mut changes = Vec::new();
        for (vni, steps) in turns {
            let own = steps.iter().filter_map(parts).filter(|&(_, entry)| in_sets(entry));
            changes.extend(own.map(|(present, entry)| (*vni, entry, present)));
        }
        self.guards.change(&changes).context("change the guards")?;
        self.filters.change(&changes).context("change the filters")?;
        turns.iter().try_for_each(|(vni, steps)| {
            let is_row = |step: &&Step| parts(step).is_some_and(|(_, entry)| !in_sets(entry));
            self.change_entries(*vni, &Vec::from_iter(steps.iter().filter(is_row).copied()))
        })
    }

    fn announce(&self, vni: u32, key: u64, macs: &[Mac]) -> Result<(), Fault> {
        let inner = self.tables.index_of(Device::Inner, vni);
        inner
            .and_then(|inner| self.announcer.announce(inner, key, macs))
            .context("announce the remote MACs")
    }

    fn prober(&self) -> Option<&dyn Prober> {
        Some(self)
    }
}

/// Whether the step adds its entry, and the entry.
fn parts(step: &Step) -> Option<(bool, Entry)> {
    match *step {
        Step::Add(entry) => Some((true, entry)),
        Step::Remove(entry) => Some((false, entry)),
        _ => None,
    }
}

/// Removes all that the agent has made. If a database is down, the rest still goes.
pub(super) async fn purge(identity: &Identity, ovsdb: PathBuf, host: Host) -> Result<(), Fault> {
    // First, since this is what finds a namespace to be in use or not ours.
    let kernel = Kernel::open(&identity.namespace)?;
    let unplugged = Switch::new(ovsdb, &identity.namespace).unplug_all().await;
    // They would go with the namespace, but only some time after we have returned.
    for vni in kernel.vnis()? {
        kernel.remove_probe(vni).await?;
        kernel.remove(vni).await?;
    }
    let guards = Guards::open(&identity.namespace).and_then(|guards| guards.remove_all());
    guards.context("remove the guards")?;
    host.purge().await?;
    kernel.namespace.remove()?;
    unplugged.and(remove_exemptions(identity).await)
}

/// The name that Neutron has for this host, unless its settings give it another.
pub(super) async fn host_name(ovsdb: PathBuf) -> String {
    let own = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    Switch::new(ovsdb, "").chassis_name().await.unwrap_or_else(own)
}

pub(super) async fn remove_exemptions(identity: &Identity) -> Result<(), Fault> {
    let Some(servers) = identity.ovn_nb.clone() else { return Ok(()) };
    Exemptions::new(servers, identity.id).remove_all().await
}
