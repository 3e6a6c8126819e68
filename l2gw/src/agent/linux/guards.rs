//! The networks' table in the host's own namespace. Only there does a VXLAN packet still have its sender.
//!
//! It drops nothing but VXLAN for our networks and what tenants send to the host, and what it
//! passes still meets the host's firewall.

use std::collections::BTreeSet;
use std::io;

use nix::libc::{self, NF_ACCEPT, c_int};

use super::channel::Channel;
use super::devices::Device;
use super::filters::{DEVICE, PORT, TRANSPORT, UDP};
use super::nftables::{Batch, Field, Hook, Rule, SetOf, Table};
use super::tables::{address, octets};
use crate::agent::data_plane::{Entry, Guard, Part};

const PREFIX: &str = "trefoil-l2gw-";
const TUNNELS: &str = "tunnels";
const VNI: Field = Field::Transport(12, 3);

pub(super) struct Guards {
    channel: Channel,
    table: String,
}

fn base() -> [(&'static str, c_int, i32, [Rule; 1]); 2] {
    // With the userspace datapath, the host's stack hears the veths too. This comes before even
    // reassembly and connection tracking.
    let tenants = Rule::named("tenants").is(DEVICE, Device::Outer.as_ref().as_bytes()).discard();
    let tunnels = Rule::named("tunnels").is(TRANSPORT, UDP).dispatch(VNI, TUNNELS);
    [
        ("prerouting", libc::NF_INET_PRE_ROUTING, -500, [tenants]),
        ("input", libc::NF_INET_LOCAL_IN, -10, [tunnels]),
    ]
}

/// For any UDP packet that has the network's VNI where VXLAN would.
fn rules(vni: u32, Guard { udp_port, ipv6 }: Guard) -> [Rule; 3] {
    let (name, family, sender) = match ipv6 {
        true => ("ipv6 peers", libc::NFPROTO_IPV6, Field::Network(8, 16)),
        false => ("ipv4 peers", libc::NFPROTO_IPV4, Field::Network(12, 4)),
    };
    let udp = Rule::named(format!("port {udp_port}")).is(TRANSPORT, UDP);
    let of_family = Rule::named(name).is(Field::Meta(libc::NFT_META_NFPROTO), &[family as u8]);
    [
        udp.differs(PORT, &udp_port.to_be_bytes()).pass(),
        of_family.among(sender, &peers(vni)).pass(),
        Rule::named("strangers").count().discard(),
    ]
}

impl Guards {
    pub(super) fn open(namespace: &str) -> io::Result<Self> {
        Ok(Self { channel: Channel::open(libc::NETLINK_NETFILTER)?, table: table_name(namespace) })
    }

    /// Leaves the networks' guards as they are.
    pub(super) fn install_base(&self) -> io::Result<()> {
        let table = self.table();
        let mut change = table.change().table().set(TUNNELS, SetOf::Tunnels);
        for (name, number, priority, rules) in base() {
            let hook = Hook { number, priority, device: None, policy: NF_ACCEPT };
            change = change.chain(name, Some(hook), &rules);
        }
        change.commit()
    }

    pub(super) fn base_is_whole(&self) -> io::Result<bool> {
        for (name, _, _, rules) in base() {
            let chain = self.table().chain(name)?;
            if !chain.is_some_and(|c| c.policy == Some(NF_ACCEPT) && c.consists_of(&rules)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn remove_all(&self) -> io::Result<()> {
        self.table().remove()
    }

    pub(super) fn install(&self, vni: u32, guard: Guard) -> io::Result<()> {
        let (table, of) = (self.table(), if guard.ipv6 { SetOf::Ipv6 } else { SetOf::Ipv4 });
        table.change().set(&peers(vni), of).chain(&chain(vni), None, &rules(vni, guard)).commit()
    }

    pub(super) fn remove(&self, vni: u32) -> io::Result<()> {
        let table = self.table();
        let mut change = table.change();
        if self.is_posted(vni)? {
            change = change.delete(TUNNELS, &[key(vni)]);
        }
        if table.chain(&chain(vni))?.is_some() {
            change = change.delete_chain(&chain(vni));
        }
        if self.admitted(vni)?.is_some() {
            change = change.delete_set(&peers(vni));
        }
        change.commit()
    }

    /// The network's guard, its entries, and how many packets it has dropped.
    pub(super) fn observe(&self, vni: u32) -> io::Result<(Part<Guard>, Vec<Entry>, u64)> {
        let (found, mut entries) = match (self.table().chain(&chain(vni))?, self.admitted(vni)?) {
            (None, None) => return Ok((Part::Absent, Vec::new(), 0)),
            (Some(found), Some(entries)) => (found, entries),
            _ => return Ok((Part::Damaged, Vec::new(), 0)),
        };
        let port = found.comments.iter().find_map(|c| c.strip_prefix("port ")?.parse().ok());
        let ipv6 = found.comments.iter().any(|comment| comment == "ipv6 peers");
        let guard = port.map(|udp_port| Guard { udp_port, ipv6 });
        let Some(guard) = guard.filter(|&guard| found.consists_of(&rules(vni, guard))) else {
            return Ok((Part::Damaged, Vec::new(), found.packets));
        };
        entries.extend(self.is_posted(vni)?.then_some(Entry::Guarded));
        Ok((Part::Intact(guard), entries, found.packets))
    }

    /// `None` if the network has no such set.
    pub(super) fn admitted(&self, vni: u32) -> io::Result<Option<Vec<Entry>>> {
        self.table().elements(&peers(vni), |key| address(key).map(Entry::Admitted))
    }

    /// Adds or removes those of the networks' entries that admit a sender.
    pub(super) fn change(&self, changes: &[(u32, Entry, bool)]) -> io::Result<()> {
        let (table, mut batch) = (self.table(), Batch::on(&self.channel));
        for &(vni, entry, present) in changes {
            if let Entry::Admitted(ip) = entry {
                batch.set_presence(&table, &peers(vni), &octets(ip), present)?;
            }
        }
        batch.commit()
    }

    /// Sends the network's packets past its guard from now on.
    pub(super) fn post(&self, vni: u32) -> io::Result<()> {
        self.table().change().add_jump(TUNNELS, &key(vni), &chain(vni)).commit()
    }

    pub(super) fn vnis(&self) -> io::Result<BTreeSet<u32>> {
        let names = self.table().set_names()?;
        Ok(names.iter().filter_map(|name| name.strip_prefix("peers")?.parse().ok()).collect())
    }

    fn is_posted(&self, vni: u32) -> io::Result<bool> {
        self.table().contains(TUNNELS, &key(vni))
    }

    fn table(&self) -> Table<'_> {
        Table { channel: &self.channel, family: libc::NFPROTO_INET, name: self.table.clone() }
    }
}

pub(super) fn table_name(namespace: &str) -> String {
    format!("{PREFIX}{}", namespace.strip_prefix(PREFIX).unwrap_or(namespace))
}

fn chain(vni: u32) -> String {
    format!("net{vni}")
}

fn peers(vni: u32) -> String {
    format!("peers{vni}")
}

fn key(vni: u32) -> [u8; 3] {
    let [_, key @ ..] = vni.to_be_bytes();
    key
}
