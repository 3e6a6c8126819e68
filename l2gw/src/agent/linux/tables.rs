//! The networks' forwarding and neighbour tables. To netlink, all their rows are neighbours.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;

use nix::libc::{self, NDA_DST, NDA_LLADDR, NUD_NOARP, NUD_PERMANENT, RTM_NEWNEIGH};
use parking_lot::{Mutex, MutexGuard};
use trefoil_l2gw_protocol::Mac;

use super::channel::{
    APPEND, Attributes, CREATE, Channel, DUMP, REPLACE, Requests, attribute, if_found,
};
use super::devices::Device;
use crate::agent::data_plane::Entry;

const BRIDGE: u8 = libc::AF_BRIDGE as u8;
const NTF_STICKY: u8 = 0x40;
/// Their refusals, should all fail, fit the socket's buffer.
const ROWS_AT_ONCE: usize = 128;

pub(super) struct Tables {
    channel: Channel,
    changes: Channel,
    /// The kernel has one neighbour table for all devices, and walks all of it for any dump. So it
    /// is read once and then followed by its notifications. `None` after some were lost.
    neighbours: Mutex<Option<Neighbours>>,
}

/// The permanent ones, by the index of their device.
type Neighbours = BTreeMap<(u32, IpAddr), Mac>;

struct Row {
    family: u8,
    device: u32,
    state: u16,
    flags: u8,
    mac: Option<Mac>,
    ip: Option<IpAddr>,
}

impl Tables {
    /// Of the network namespace that the thread is in.
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self {
            channel: Channel::open(libc::NETLINK_ROUTE)?,
            changes: Channel::subscribe(libc::NETLINK_ROUTE, libc::RTNLGRP_NEIGH)?,
            neighbours: Mutex::default(),
        })
    }

    pub(super) fn index_of(&self, device: Device, vni: u32) -> io::Result<u32> {
        let name = Attributes::default().text(libc::IFLA_IFNAME, &device.name(vni));
        let mut index = None;
        self.channel.ask(&Requests::one(libc::RTM_GETLINK, 0, &[0; 16], &name), |_, link| {
            index = link.get(4..8).and_then(|index| index.try_into().ok());
        })?;
        index.map(u32::from_ne_bytes).ok_or_else(|| io::Error::from_raw_os_error(libc::ENODEV))
    }

    /// The rows that were configured, by us or by anyone. What the kernel has learnt is left out.
    pub(super) fn forwarding(&self, vni: u32) -> io::Result<Vec<Entry>> {
        let rows = self.forwarding_rows(self.index_of(Device::Vxlan, vni)?)?;
        Ok(rows.iter().filter_map(Row::configured).collect())
    }

    /// The bridge's configured rows that point at the pod.
    pub(super) fn locals(&self, vni: u32) -> io::Result<Vec<Entry>> {
        let rows = self.forwarding_rows(self.index_of(Device::Inner, vni)?)?;
        let configured = rows.iter().filter(|row| row.state & NUD_NOARP != 0);
        Ok(configured.filter_map(|row| row.mac.map(Entry::Local)).collect())
    }

    pub(super) fn neighbours(&self, vni: u32) -> io::Result<Vec<Entry>> {
        let bridge = self.index_of(Device::Bridge, vni)?;
        let mut known = self.follow();
        let all = match &mut *known {
            Some(all) => all,
            None => {
                let mut all = Neighbours::new();
                self.dump(libc::AF_UNSPEC as u8, 0, |row| note(&mut all, RTM_NEWNEIGH, &row))?;
                known.insert(all)
            }
        };
        let least = IpAddr::from([0; 4]);
        let own = all.range((bridge, least)..(bridge + 1, least));
        Ok(own.map(|(&(_, ip), &mac)| Entry::Neighbour(ip, mac)).collect())
    }

    /// Adds the rows or removes them, whether or not they are there. They are all of one kind.
    pub(super) fn set_presence(
        &self,
        vni: u32,
        entries: &[Entry],
        present: bool,
    ) -> io::Result<()> {
        let device = match entries.first() {
            Some(Entry::Neighbour(..)) => Device::Bridge,
            Some(Entry::Local(_)) => Device::Inner,
            _ => Device::Vxlan,
        };
        let device = self.index_of(device, vni)?;
        let mut rows: Vec<_> = entries.iter().filter_map(|&entry| Row::of(entry, device)).collect();
        // What was learnt from a former peer would draw frames to it for minutes.
        if !present && self.flush_peers(device, entries).is_err() {
            let is_former = |peer: &IpAddr| entries.contains(&Entry::Flood(*peer));
            let learnt = self.forwarding_rows(device)?.into_iter().filter_map(|row| {
                Row::of(Entry::Tunnel(row.mac?, row.ip.filter(is_former)?), device)
            });
            rows.extend(learnt);
        }
        for rows in rows.chunks(ROWS_AT_ONCE) {
            let mut requests = Requests::default();
            for row in rows {
                let (kind, flags) = match (present, row.mac) {
                    (false, _) => (libc::RTM_DELNEIGH, 0),
                    (true, Some(Mac::ZERO)) => (RTM_NEWNEIGH, CREATE | APPEND),
                    (true, _) => (RTM_NEWNEIGH, CREATE | REPLACE),
                };
                requests.push(kind, flags, &row.header(), &row.attributes());
            }
            if_found(self.channel.ask(&requests, |_, _| {}))?;
            drop(self.follow());
        }
        Ok(())
    }

    /// Removes every row that points at one of the flooded peers, without the walk over all devices
    /// that a dump takes. Older kernels refuse.
    fn flush_peers(&self, vxlan: u32, entries: &[Entry]) -> io::Result<()> {
        entries.iter().try_for_each(|entry| {
            let &Entry::Flood(peer) = entry else { return Ok(()) };
            let (flags, ip) = (libc::NTF_SELF, Some(peer));
            let like = Row { family: BRIDGE, device: vxlan, state: 0, flags, mac: None, ip };
            let (kind, bulk) = (libc::RTM_DELNEIGH, libc::NLM_F_BULK as u16);
            self.channel
                .ask(&Requests::one(kind, bulk, &like.header(), &like.attributes()), |_, _| {})
        })
    }

    fn follow(&self) -> MutexGuard<'_, Option<Neighbours>> {
        let mut known = self.neighbours.lock();
        let followed = self.changes.drain(|kind, body| {
            if let Some(all) = known.as_mut().filter(|_| body.first() != Some(&BRIDGE))
                && let Some(row) = Row::parse(body)
            {
                note(all, kind, &row);
            }
        });
        known.take_if(|_| followed.is_err());
        known
    }

    /// The device's own rows, and the bridge's rows that point at it.
    fn forwarding_rows(&self, device: u32) -> io::Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.dump(BRIDGE, device, |row| rows.push(row))?;
        Ok(rows)
    }

    fn dump(&self, family: u8, device: u32, mut each: impl FnMut(Row)) -> io::Result<()> {
        let like = Row { family, device, state: 0, flags: 0, mac: None, ip: None };
        let request = Requests::one(libc::RTM_GETNEIGH, DUMP, &like.header(), &like.attributes());
        self.channel.ask(&request, |_, body| Row::parse(body).into_iter().for_each(&mut each))
    }
}

fn note(all: &mut Neighbours, kind: u16, row: &Row) {
    let Some(ip) = row.ip else { return };
    match row.mac.filter(|_| kind == RTM_NEWNEIGH && row.state & NUD_PERMANENT != 0) {
        Some(mac) => all.insert((row.device, ip), mac),
        None => all.remove(&(row.device, ip)),
    };
}

impl Row {
    /// `None` for the entries that nftables holds.
    fn of(entry: Entry, device: u32) -> Option<Self> {
        let (state, flags) = (NUD_PERMANENT, libc::NTF_SELF);
        let own = Self { family: BRIDGE, device, state, flags, mac: None, ip: None };
        Some(match entry {
            Entry::Flood(peer) => Self { mac: Some(Mac::ZERO), ip: Some(peer), ..own },
            Entry::Tunnel(mac, peer) => Self { mac: Some(mac), ip: Some(peer), ..own },
            // A bridge says "noarp" for static. Unless it is sticky too, one frame from this
            // MAC would move the row to the other port, where it would never age.
            Entry::Bridge(mac) | Entry::Local(mac) => Self {
                mac: Some(mac),
                state: NUD_NOARP,
                flags: libc::NTF_MASTER | NTF_STICKY,
                ..own
            },
            Entry::Neighbour(ip, mac) => {
                let family = if ip.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 } as u8;
                Self { family, device, state, flags: 0, mac: Some(mac), ip: Some(ip) }
            }
            Entry::Admitted(_) | Entry::Guarded | Entry::Key(_) | Entry::Closed => {
                return None;
            }
        })
    }

    fn configured(&self) -> Option<Entry> {
        let (mac, in_state) = (self.mac?, |bits: u16| self.state & bits != 0);
        match self.ip {
            Some(peer) if mac == Mac::ZERO => Some(Entry::Flood(peer)),
            Some(peer) => in_state(NUD_PERMANENT | NUD_NOARP).then_some(Entry::Tunnel(mac, peer)),
            // A bridge's permanent rows are its ports' own addresses.
            None => in_state(NUD_NOARP).then_some(Entry::Bridge(mac)),
        }
    }

    fn parse(body: &[u8]) -> Option<Self> {
        let (&[family, _, _, _, a, b, c, d, e, f, flags, _], rest) = body.split_first_chunk()?;
        Some(Self {
            family,
            device: u32::from_ne_bytes([a, b, c, d]),
            state: u16::from_ne_bytes([e, f]),
            flags,
            mac: attribute(rest, &[NDA_LLADDR]).and_then(|mac| mac.try_into().ok()).map(Mac),
            ip: attribute(rest, &[NDA_DST]).and_then(address),
        })
    }

    fn header(&self) -> [u8; 12] {
        let ([a, b, c, d], [e, f]) = (self.device.to_ne_bytes(), self.state.to_ne_bytes());
        [self.family, 0, 0, 0, a, b, c, d, e, f, self.flags, 0]
    }

    fn attributes(&self) -> Attributes {
        let mut all = Attributes::default();
        if let Some(Mac(mac)) = &self.mac {
            all = all.bytes(NDA_LLADDR, mac);
        }
        self.ip.into_iter().fold(all, |all, ip| all.bytes(NDA_DST, &octets(ip)))
    }
}

/// Only the length tells the version.
pub(super) fn address(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

pub(super) fn octets(ip: IpAddr) -> Vec<u8> {
    match ip {
        IpAddr::V4(ip) => ip.octets().into(),
        IpAddr::V6(ip) => ip.octets().into(),
    }
}
