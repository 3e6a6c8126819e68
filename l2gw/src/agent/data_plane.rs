//! The parts that carry one network, and the steps that change them.
//!
//! ```text
//! integration bridge - port ==veth== bridge - VXLAN device ~~ other pods' gateways
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use async_trait::async_trait;
use trefoil_l2gw_protocol::{
    Counters, Mac, Observed, ProbeFrame, ProbePort, ProbeReport, RemoteMac, Role, Wanted,
};
use uuid::Uuid;

use super::Fault;

/// Where frames are forwarded. It knows networks only by VNI, and decides nothing.
#[async_trait]
pub(super) trait DataPlane: Send + Sync {
    /// Restores what all networks stand on, and lists the VNIs of which any part exists.
    async fn survey(&self) -> Result<BTreeSet<u32>, Fault>;

    async fn observe(&self, vni: u32) -> Result<Snapshot, Fault>;

    /// The VNIs whose ports the pod has wired. It costs far less than observing each.
    async fn wired(&self) -> Result<BTreeSet<u32>, Fault>;

    async fn take(&self, vni: u32, step: Step) -> Result<(), Fault>;

    /// At least the entries that depend on the election. Fails if the network is not built.
    ///
    /// This and the following wait for nothing but the kernel.
    fn steered_entries(&self, vni: u32) -> Result<BTreeSet<Entry>, Fault>;

    /// Takes [`Step::Add`] and [`Step::Remove`] in order, and in bulk.
    fn change_entries(&self, vni: u32, steps: &[Step]) -> Result<(), Fault>;

    /// The same for many networks' turns at once. After a failure, any of the steps may be done.
    fn turn(&self, turns: &[(u32, Vec<Step>)]) -> Result<(), Fault> {
        turns.iter().try_for_each(|(vni, steps)| self.change_entries(*vni, steps))
    }

    /// Teaches the pod that these MACs are behind this gateway, and stops the one that has the key.
    fn announce(&self, vni: u32, key: u64, macs: &[Mac]) -> Result<(), Fault>;

    /// False of a simulation, whose tunnel addresses are made up.
    fn carries_packets(&self) -> bool {
        true
    }

    /// `None` of a simulation.
    fn prober(&self) -> Option<&dyn Prober> {
        None
    }
}

/// Keeps at most one probe in each network. A probe is no part of the wanted state, and is not mended.
#[async_trait]
pub(super) trait Prober: Send + Sync {
    async fn plug(&self, vni: u32, mtu: u32, port: ProbePort) -> Result<(), Fault>;

    /// `None` if the network has no probe.
    async fn exchange(&self, vni: u32, frames: &[ProbeFrame])
    -> Result<Option<ProbeReport>, Fault>;

    /// Also one that an earlier run of the agent has left.
    async fn unplug(&self, vni: u32) -> Result<(), Fault>;
}

/// What exists of one network.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Snapshot {
    /// Whether the filters that all networks share are whole.
    pub(super) border: bool,
    pub(super) devices: Part<Devices>,
    pub(super) port: Part<Port>,
    /// Whether OVN or Neutron's agent has connected the port to its network.
    pub(super) wired: bool,
    pub(super) filter: Part<Filter>,
    pub(super) guard: Part<Guard>,
    pub(super) counters: Counters,
    pub(super) entries: BTreeSet<Entry>,
    /// The Neutron port whose connections OVN does not track. `None` unless the agent sees to that.
    pub(super) exemption: Option<Part<Uuid>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Part<T> {
    #[default]
    Absent,
    /// There, but only fit to be removed.
    Damaged,
    Intact(T),
}

/// The veth, the bridge and the VXLAN device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Devices {
    pub(super) tunnel_ip: IpAddr,
    pub(super) udp_port: u16,
    /// `None` unless they agree on it.
    pub(super) mtu: Option<u32>,
    /// Whether all are joined, up and set as [`Step::Configure`] leaves them.
    pub(super) configured: bool,
    pub(super) suppressing: bool,
}

/// The veth's outer end on the integration bridge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Port {
    /// The Neutron port that it is plugged in as.
    pub(super) id: Uuid,
    pub(super) mac: Option<Mac>,
    /// Without a tag, it is a trunk for every network on an ML2/OVS host.
    pub(super) has_tag: bool,
}

/// What frames from the pod pass before the bridge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Filter {
    /// Whether it lets gratuitous ARP and unsolicited NA past the suppression.
    pub(super) announces: bool,
    /// Whether it closes when another of the pod's gateways announces a takeover.
    pub(super) yields: bool,
    /// Frames a second, or 0 for no limit.
    pub(super) broadcast_limit: u32,
}

/// What packets from the WAN pass before the VXLAN device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Guard {
    pub(super) udp_port: u16,
    pub(super) ipv6: bool,
}

/// A row in a forwarding table. Each kind relies on the kinds before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Entry {
    /// The guard lets this gateway's packets in.
    Admitted(IpAddr),
    /// The guard is in force.
    Guarded,
    /// This peer gets a copy of each flooded frame.
    Flood(IpAddr),
    /// The VXLAN device sends this MAC's frames to this peer.
    Tunnel(Mac, IpAddr),
    /// The bridge sends this MAC's frames to the VXLAN device.
    Bridge(Mac),
    /// The bridge sends this MAC's frames to the pod, and so drops those that come from there.
    /// Open vSwitch floods them where Neutron's firewall keeps it from learning the MAC.
    Local(Mac),
    /// The bridge answers ARP or ND for this address.
    Neighbour(IpAddr, Mac),
    /// The filter closes on the announcement of a takeover that has this key.
    Key(u64),
    /// The filter drops every frame: this gateway stands by.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    InstallBorder,
    /// Leaves the devices down.
    CreateDevices {
        tunnel_ip: IpAddr,
        udp_port: u16,
    },
    Configure {
        mtu: u32,
    },
    Suppress(bool),
    /// Replaces any earlier filter, and its entries, without a gap.
    InstallFilter {
        filter: Filter,
        closed: bool,
    },
    InstallGuard(Guard),
    /// An [`Entry::Tunnel`] replaces any other for its MAC.
    Add(Entry),
    /// On the dead VLAN, where nothing passes until the pod has wired the port.
    Plug(Uuid, Option<Mac>),
    /// Puts a port that has no tag on the dead VLAN.
    Isolate,
    /// Replaces any earlier exemption.
    Exempt(Uuid),
    Unplug,
    Remove(Entry),
    /// This and the next two take their entries along.
    RemoveFilter,
    RemoveGuard,
    RemoveDevices,
    RemoveExemption,
}

impl<T: Copy> Part<T> {
    pub(super) fn exists(&self) -> bool {
        !matches!(self, Self::Absent)
    }

    pub(super) fn intact(&self) -> Option<T> {
        match self {
            Self::Intact(part) => Some(*part),
            Self::Absent | Self::Damaged => None,
        }
    }
}

impl Entry {
    pub(super) fn is_in_filter(self) -> bool {
        matches!(self, Self::Key(_) | Self::Closed)
    }

    /// Whether the election decides it. The remote MACs' tunnels follow from these.
    pub(super) fn is_steered(self) -> bool {
        matches!(self, Self::Admitted(_) | Self::Flood(_) | Self::Key(_) | Self::Closed)
    }

    pub(super) fn key(self) -> Option<u64> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    pub(super) fn is_in_guard(self) -> bool {
        matches!(self, Self::Admitted(_) | Self::Guarded)
    }
}

impl Snapshot {
    pub(super) fn is_ready(&self) -> bool {
        self.is_plugged() && self.wired
    }

    pub(super) fn key(&self) -> Option<u64> {
        self.entries.iter().find_map(|entry| entry.key())
    }

    pub(super) fn role(&self) -> Role {
        // Of a pod's several gateways, one that has lost its filter may have been the standby.
        let open = self.filter.intact().is_some() && !self.entries.contains(&Entry::Closed);
        if self.is_plugged() && open { Role::Active } else { Role::Standby }
    }

    /// The port is plugged in last, so all else has been built.
    fn is_plugged(&self) -> bool {
        self.port.intact().is_some() && self.devices.intact().is_some_and(|it| it.configured)
    }

    /// The snapshot in the protocol's terms.
    pub(super) fn report(&self, wanted: &Wanted, pending: &[Step]) -> Observed {
        let mut peers = BTreeSet::new();
        let (mut remote_macs, mut local_macs) = (BTreeMap::new(), BTreeSet::new());
        for &entry in &self.entries {
            match entry {
                Entry::Flood(peer) => _ = peers.insert(peer),
                Entry::Tunnel(mac, peer) => {
                    remote_macs.insert(mac, RemoteMac { mac, ips: BTreeSet::new(), peer });
                }
                Entry::Local(mac) => _ = local_macs.insert(mac),
                Entry::Neighbour(ip, mac) => {
                    _ = remote_macs.get_mut(&mac).map(|it| it.ips.insert(ip))
                }
                _ => {}
            }
        }
        let devices = self.devices.intact();
        Observed {
            generation: wanted.generation,
            vni: wanted.vni,
            mtu: devices.and_then(|devices| devices.mtu),
            port_id: self.port.intact().map(|port| port.id),
            tunnel_ip: devices.map(|devices| devices.tunnel_ip),
            udp_port: devices.map(|devices| devices.udp_port),
            peers,
            population: devices.is_some_and(|devices| devices.suppressing),
            remote_macs: remote_macs.into_values().collect(),
            local_macs,
            exempt: self.exemption == Some(Part::Intact(wanted.port_id)),
            pending: pending.iter().map(Step::to_string).collect(),
            role: self.role(),
            ready: self.is_ready(),
            counters: self.counters,
            ..Observed::default()
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Admitted(peer) => write!(out, "admission of {peer}"),
            Self::Guarded => write!(out, "the check of senders"),
            Self::Closed => write!(out, "the standby's block"),
            Self::Flood(peer) => write!(out, "flooding to {peer}"),
            Self::Tunnel(mac, peer) => write!(out, "tunnel entry {mac} at {peer}"),
            Self::Bridge(mac) => write!(out, "bridge entry {mac}"),
            Self::Local(mac) => write!(out, "local entry {mac}"),
            Self::Neighbour(ip, mac) => write!(out, "neighbour {ip} at {mac}"),
            Self::Key(_) => write!(out, "the key for a takeover"),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InstallBorder => write!(out, "install the border filter"),
            Self::CreateDevices { tunnel_ip, .. } => {
                write!(out, "create the devices at {tunnel_ip}")
            }
            Self::Configure { mtu } => write!(out, "bring the devices up with MTU {mtu}"),
            Self::Suppress(true) => write!(out, "start suppressing ARP and ND"),
            Self::Suppress(false) => write!(out, "stop suppressing ARP and ND"),
            Self::InstallFilter { .. } => write!(out, "install the filter"),
            Self::InstallGuard(_) => write!(out, "install the guard"),
            Self::Add(entry) => write!(out, "add {entry}"),
            Self::Plug(port, _) => write!(out, "plug port {port}"),
            Self::Isolate => write!(out, "put the untagged port on the dead VLAN"),
            Self::Exempt(port) => write!(out, "exempt port {port} from connection tracking"),
            Self::RemoveExemption => write!(out, "remove the exemption from connection tracking"),
            Self::Unplug => write!(out, "unplug the port"),
            Self::Remove(entry) => write!(out, "remove {entry}"),
            Self::RemoveFilter => write!(out, "remove the filter"),
            Self::RemoveGuard => write!(out, "remove the guard"),
            Self::RemoveDevices => write!(out, "remove the devices"),
        }
    }
}
