//! One network's forwarding and neighbour tables. To netlink, all their rows are neighbours.

use std::{io, net::IpAddr};

use nix::libc::{NUD_NOARP, NUD_PERMANENT};
use rtnetlink::{
    packet_core::{NLM_F_APPEND, NLM_F_REPLACE},
    packet_route::{
        AddressFamily,
        neighbour::{
            NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState,
        },
    },
};

use super::{
    devices::{Device, Kernel},
    netlink::Netlink,
};
use crate::{
    Mac,
    agent::{Context, Fault, data_plane::Entry},
};

pub(super) struct Tables<'a> {
    netlink: &'a Netlink,
    bridge: u32,
    vxlan: u32,
}

impl<'a> Tables<'a> {
    pub(super) async fn of(kernel: &'a Kernel, vni: u32) -> Result<Self, Fault> {
        let netlink = &kernel.private;
        let index =
            async |name: String| netlink.index_of(&name).await.context(format!("find {name}"));
        let bridge = index(Device::Bridge.name(vni)).await?;
        Ok(Self { netlink, bridge, vxlan: index(Device::Vxlan.name(vni)).await? })
    }

    /// The rows that were configured, by us or by anyone. What the kernel has learnt is left out.
    pub(super) async fn read(&self) -> Result<Vec<Entry>, Fault> {
        let mut on_bridge = NeighbourMessage::default();
        on_bridge.attributes.push(NeighbourAttribute::IfIndex(self.bridge));
        let mut rows = self.netlink.neighbours(on_bridge).await.context("read the neighbours")?;
        rows.extend(self.forwarding_rows().await.context("read the forwarding table")?);
        Ok(rows.iter().filter_map(configured).collect())
    }

    pub(super) async fn add(&self, entry: Entry) -> io::Result<()> {
        let mode = if matches!(entry, Entry::Flood(_)) { NLM_F_APPEND } else { NLM_F_REPLACE };
        self.netlink.add_neighbour(self.row(entry)?, mode).await
    }

    pub(super) async fn remove(&self, entry: Entry) -> io::Result<()> {
        self.netlink.remove_neighbour(self.row(entry)?).await?;
        match entry {
            Entry::Flood(peer) => self.forget(peer).await,
            _ => Ok(()),
        }
    }

    /// What was learnt from a former peer would draw frames to it for minutes.
    async fn forget(&self, peer: IpAddr) -> io::Result<()> {
        for row in self.forwarding_rows().await? {
            if let Some(mac) = mac_of(&row).filter(|_| ip_of(&row) == Some(peer)) {
                self.netlink.remove_neighbour(self.row(Entry::Tunnel(mac, peer))?).await?;
            }
        }
        Ok(())
    }

    /// The VXLAN device's own rows, and the bridge's rows that point at it.
    async fn forwarding_rows(&self) -> io::Result<Vec<NeighbourMessage>> {
        let mut on_vxlan = NeighbourMessage::default();
        on_vxlan.header.family = AddressFamily::Bridge;
        on_vxlan.header.ifindex = self.vxlan;
        self.netlink.neighbours(on_vxlan).await
    }

    fn row(&self, entry: Entry) -> io::Result<NeighbourMessage> {
        let mut row = NeighbourMessage::default();
        let header = &mut row.header;
        (header.family, header.ifindex) = (AddressFamily::Bridge, self.vxlan);
        (header.state, header.flags) = (NeighbourState::Permanent, NeighbourFlags::Own);
        let (mac, ip) = match entry {
            Entry::Flood(peer) => (Mac::ZERO, Some(peer)),
            Entry::Tunnel(mac, peer) => (mac, Some(peer)),
            Entry::Bridge(mac) => {
                // A bridge says "noarp" for static. Unless it is sticky too, one local frame from
                // this MAC would move the row to the veth, where it would never age.
                header.state = NeighbourState::Noarp;
                header.flags = NeighbourFlags::Controller | NeighbourFlags::Sticky;
                (mac, None)
            }
            Entry::Neighbour(ip, mac) => {
                header.family =
                    if ip.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
                (header.ifindex, header.flags) = (self.bridge, NeighbourFlags::empty());
                (mac, Some(ip))
            }
            Entry::Answered(_) => return Err(io::Error::other("that table belongs to nftables")),
        };
        row.attributes.push(NeighbourAttribute::LinkLayerAddress(mac.0.to_vec()));
        row.attributes.extend(ip.map(|ip| {
            NeighbourAttribute::Destination(match ip {
                IpAddr::V4(ip) => NeighbourAddress::Inet(ip),
                IpAddr::V6(ip) => NeighbourAddress::Inet6(ip),
            })
        }));
        Ok(row)
    }
}

fn configured(row: &NeighbourMessage) -> Option<Entry> {
    let in_state = |bits: u16| u16::from(row.header.state) & bits != 0;
    let mac = mac_of(row)?;
    if row.header.family != AddressFamily::Bridge {
        return in_state(NUD_PERMANENT).then_some(Entry::Neighbour(ip_of(row)?, mac));
    }
    match ip_of(row) {
        Some(peer) if mac == Mac::ZERO => Some(Entry::Flood(peer)),
        Some(peer) => in_state(NUD_PERMANENT | NUD_NOARP).then_some(Entry::Tunnel(mac, peer)),
        // A bridge's permanent rows are its ports' own addresses.
        None => in_state(NUD_NOARP).then_some(Entry::Bridge(mac)),
    }
}

fn mac_of(row: &NeighbourMessage) -> Option<Mac> {
    row.attributes.iter().find_map(|attribute| match attribute {
        NeighbourAttribute::LinkLayerAddress(octets) => octets[..].try_into().ok().map(Mac),
        _ => None,
    })
}

fn ip_of(row: &NeighbourMessage) -> Option<IpAddr> {
    row.attributes.iter().find_map(|attribute| match attribute {
        NeighbourAttribute::Destination(NeighbourAddress::Inet(ip)) => Some((*ip).into()),
        NeighbourAttribute::Destination(NeighbourAddress::Inet6(ip)) => Some((*ip).into()),
        // In a forwarding table only the length tells the version.
        NeighbourAttribute::Destination(NeighbourAddress::Other(octets)) => {
            let v4 = <[u8; 4]>::try_from(&octets[..]).map(IpAddr::from);
            v4.or_else(|_| <[u8; 16]>::try_from(&octets[..]).map(IpAddr::from)).ok()
        }
        _ => None,
    })
}
