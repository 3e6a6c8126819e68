//! The parts that carry one network, and the steps that change them.
//!
//! ```text
//! integration bridge - port ==veth== bridge - VXLAN device ~~ other pods' gateways
//! ```

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::{IpAddr, Ipv4Addr},
};

use async_trait::async_trait;
use uuid::Uuid;

use super::Fault;
use crate::{Mac, Observed, RemoteMac, Wanted};

/// Where frames are forwarded. It knows networks only by VNI, and decides nothing.
#[async_trait]
pub(super) trait DataPlane: Send + Sync {
    /// Restores what all networks stand on, and lists the VNIs of which any part exists.
    async fn survey(&self) -> Result<BTreeSet<u32>, Fault>;

    async fn observe(&self, vni: u32) -> Result<Snapshot, Fault>;

    /// Takes the steps in order, up to the first that fails.
    async fn execute(&self, vni: u32, steps: &[Step]) -> Result<(), Fault>;
}

/// What exists of one network.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Snapshot {
    /// Whether the filter that keeps DHCP and router advertisements in their pod is whole.
    pub(super) border: bool,
    pub(super) devices: Part<Devices>,
    /// The Neutron port that the veth is plugged in as.
    pub(super) port: Part<Uuid>,
    /// The filter that lets gratuitous ARP and unsolicited NA past the suppression.
    pub(super) announcer: Part<()>,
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
    /// `None` unless they agree on it.
    pub(super) mtu: Option<u32>,
    /// Whether all are joined, up and set as [`Step::Configure`] leaves them.
    pub(super) configured: bool,
    pub(super) suppressing: bool,
}

/// A row in a forwarding table. Each kind relies on the kinds before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Entry {
    /// This peer gets a copy of each flooded frame.
    Flood(IpAddr),
    /// The VXLAN device sends this MAC's frames to this peer.
    Tunnel(Mac, IpAddr),
    /// The bridge sends this MAC's frames to the VXLAN device.
    Bridge(Mac),
    /// The bridge answers ARP or ND for this address.
    Neighbour(IpAddr, Mac),
    /// The announcer leaves ARP for this address to the bridge.
    Answered(Ipv4Addr),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    InstallBorder,
    /// Leaves the devices down.
    CreateDevices {
        tunnel_ip: IpAddr,
    },
    Configure {
        mtu: u32,
    },
    Suppress(bool),
    InstallAnnouncer,
    Add(Entry),
    Plug(Uuid),
    /// Replaces any earlier exemption.
    Exempt(Uuid),
    Unplug,
    Remove(Entry),
    /// Takes the [`Entry::Answered`] rows along.
    RemoveAnnouncer,
    /// Takes all other rows along.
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

impl Snapshot {
    /// The snapshot in the protocol's terms.
    pub(super) fn report(&self, wanted: &Wanted, pending: &[Step]) -> Observed {
        let mut peers = BTreeSet::new();
        let mut remote_macs = BTreeMap::new();
        for &entry in &self.entries {
            match entry {
                Entry::Flood(peer) => {
                    peers.insert(peer);
                }
                Entry::Tunnel(mac, peer) => {
                    remote_macs.insert(mac, RemoteMac { mac, ips: BTreeSet::new(), peer });
                }
                Entry::Neighbour(ip, mac) => {
                    if let Some(remote) = remote_macs.get_mut(&mac) {
                        remote.ips.insert(ip);
                    }
                }
                Entry::Bridge(_) | Entry::Answered(_) => {}
            }
        }
        let devices = self.devices.intact();
        Observed {
            generation: wanted.generation,
            vni: wanted.vni,
            mtu: devices.and_then(|devices| devices.mtu),
            port_id: self.port.intact(),
            tunnel_ip: devices.map(|devices| devices.tunnel_ip),
            peers,
            population: devices.is_some_and(|devices| devices.suppressing),
            remote_macs: remote_macs.into_values().collect(),
            exempt: self.exemption == Some(Part::Intact(wanted.port_id)),
            pending: pending.iter().map(Step::to_string).collect(),
            ..Observed::default()
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flood(peer) => write!(out, "flooding to {peer}"),
            Self::Tunnel(mac, peer) => write!(out, "tunnel entry {mac} at {peer}"),
            Self::Bridge(mac) => write!(out, "bridge entry {mac}"),
            Self::Neighbour(ip, mac) => write!(out, "neighbour {ip} at {mac}"),
            Self::Answered(ip) => write!(out, "announce filter entry {ip}"),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InstallBorder => write!(out, "install the border filter"),
            Self::CreateDevices { tunnel_ip } => write!(out, "create the devices at {tunnel_ip}"),
            Self::Configure { mtu } => write!(out, "bring the devices up with MTU {mtu}"),
            Self::Suppress(true) => write!(out, "start suppressing ARP and ND"),
            Self::Suppress(false) => write!(out, "stop suppressing ARP and ND"),
            Self::InstallAnnouncer => write!(out, "install the announce filter"),
            Self::Add(entry) => write!(out, "add {entry}"),
            Self::Plug(port) => write!(out, "plug port {port}"),
            Self::Exempt(port) => write!(out, "exempt port {port} from connection tracking"),
            Self::RemoveExemption => write!(out, "remove the exemption from connection tracking"),
            Self::Unplug => write!(out, "unplug the port"),
            Self::Remove(entry) => write!(out, "remove {entry}"),
            Self::RemoveAnnouncer => write!(out, "remove the announce filter"),
            Self::RemoveDevices => write!(out, "remove the devices"),
        }
    }
}
