//! The packet filters in the private namespace.
//!
//! A filter is whole if its chains and the comments on its rules are as written here. So when a
//! rule changes, change its comment too, and an upgraded agent will replace it.

use std::io;

use nix::libc::{self, NF_ACCEPT, NF_DROP, c_int};

use super::announcement::{KEY_OFFSET, RARP, TAKEOVER, key_octets};
use super::channel::Channel;
use super::devices::Device;
use super::nftables::{Batch, Field, Hook, Rule, SetOf, Table};
use super::switch::DEAD_VLAN;
use crate::agent::data_plane::{Entry, Filter, Part};

/// Unlike the Ethernet header's field, it also matches behind a VLAN tag.
const PROTOCOL: Field = Field::Meta(libc::NFT_META_PROTOCOL);
pub(super) const TRANSPORT: Field = Field::Meta(libc::NFT_META_L4PROTO);
pub(super) const DEVICE: Field = Field::Meta(libc::NFT_META_IIFNAME);
pub(super) const PORT: Field = Field::Transport(2, 2);
pub(super) const UDP: &[u8] = &[libc::IPPROTO_UDP as u8];
const DESTINATION: Field = Field::Ethernet(0, 6);
const ETHER_TYPE: Field = Field::Ethernet(12, 2);
const VLAN_TAG: Field = Field::Ethernet(14, 2);
const ICMP_TYPE: Field = Field::Transport(0, 1);
/// The offsets of ARP's two IP addresses.
const ARP_SENDER: i32 = 14;
const ARP_TARGET: i32 = 24;
const ICMPV6: &[u8] = &[libc::IPPROTO_ICMPV6 as u8];
const IPV4: &[u8] = &[0x08, 0x00];
const ARP: &[u8] = &[0x08, 0x06];
const IPV6: &[u8] = &[0x86, 0xdd];

const CHAIN: &str = "local";
const STANDBY: &str = "standby";
const KEYS: &str = "keys";
/// Each byte paired with itself, since a rule cannot compare two fields.
const TWINS: &str = "twins";

pub(super) struct Filters(pub(super) Channel);

/// Nothing reaches or leaves the namespace's own stack, and each pod keeps its DHCP and its routers.
fn border() -> [(&'static str, c_int, c_int, Vec<Rule>); 3] {
    let udp = |name, protocol, low: u16, high: u16| {
        let rule = Rule::named(name).is(PROTOCOL, protocol).is(TRANSPORT, UDP);
        rule.between(PORT, &low.to_be_bytes(), &high.to_be_bytes()).discard()
    };
    let icmpv6 = Rule::named("ra").is(PROTOCOL, IPV6).is(TRANSPORT, ICMPV6);
    let routers = icmpv6.between(ICMP_TYPE, &[133], &[134]).discard();
    let mut forward = vec![udp("dhcp", IPV4, 67, 68), udp("dhcpv6", IPV6, 546, 547), routers];
    // Ports that are not wired yet would pass such frames to one another, on a bridge that lacks
    // Neutron's flows. IEEE 802.1Q reserves the id, so no sound frame has it.
    for (name, tag_type) in [("dead vlan", [0x81, 0x00]), ("dead service vlan", [0x88, 0xa8])] {
        let tagged = Rule::named(name).is(ETHER_TYPE, &tag_type);
        forward.push(tagged.has_bits(VLAN_TAG, &DEAD_VLAN.to_be_bytes()).discard());
    }
    [
        ("input", libc::NF_BR_LOCAL_IN, NF_DROP, Vec::new()),
        ("output", libc::NF_BR_LOCAL_OUT, NF_DROP, Vec::new()),
        ("forward", libc::NF_BR_FORWARD, NF_ACCEPT, forward),
    ]
}

/// What a frame from the pod meets before the bridge does.
fn rules(filter: Filter, vxlan: u32) -> Vec<Rule> {
    // The match on the device's type is what makes `nft` list the other fields by name.
    let ethernet = |name: &str| {
        Rule::named(name).is(Field::Meta(libc::NFT_META_IIFTYPE), &libc::ARPHRD_ETHER.to_ne_bytes())
    };
    let mut rules = Vec::new();
    if filter.yields {
        // The kernel gives way by itself, since this agent may be dead when another takes over.
        let takeover = ethernet("takeover with key").is(Field::Ethernet(6, 6), &TAKEOVER.0);
        let takeover = takeover.is(ETHER_TYPE, &RARP.to_be_bytes());
        let genuine = takeover.among(Field::Network(KEY_OFFSET, 16), KEYS);
        rules.push(genuine.add_to(DEVICE, STANDBY).discard());
    }
    rules.push(Rule::named("standby").among(DEVICE, STANDBY).discard());
    if filter.broadcast_limit > 0 {
        let named = ethernet(&format!("limit {}", filter.broadcast_limit));
        let flooded = named.has_bits(DESTINATION, &[1, 0, 0, 0, 0, 0]);
        rules.push(flooded.exceeds(filter.broadcast_limit).count().discard());
    }
    if filter.announces {
        // Suppression also swallows gratuitous ARP, probes and unsolicited NA, so a moved virtual
        // address would go unnoticed. These hand them straight to the VXLAN device.
        let arp = |name| ethernet(name).is(DESTINATION, &[0xff; 6]).is(ETHER_TYPE, ARP);
        let gratuitous = (0..4).fold(arp("gratuitous arp"), |rule, byte| {
            let [sender, target] = [ARP_SENDER, ARP_TARGET].map(|at| Field::Network(at + byte, 1));
            rule.pair_among(sender, target, TWINS)
        });
        rules.push(gratuitous.forward_to(vxlan));
        rules.push(arp("arp probe").is(Field::Network(ARP_SENDER, 4), &[0; 4]).forward_to(vxlan));
        let to_all = ethernet("unsolicited na").is(DESTINATION, &[0x33, 0x33, 0, 0, 0, 1]);
        let icmpv6 = to_all.is(ETHER_TYPE, IPV6).is(TRANSPORT, ICMPV6);
        rules.push(icmpv6.is(ICMP_TYPE, &[136]).forward_to(vxlan));
    }
    rules
}

impl Filters {
    /// Replaces the filter in one transaction, so no frame passes without it.
    pub(super) fn install_border(&self) -> io::Result<()> {
        let table = self.border_table();
        let mut change = table.change().empty_table();
        for (name, number, policy, rules) in border() {
            // At priority 0, `br_netfilter` would take IP packets away before we saw them.
            let hook = Hook { number, priority: -200, device: None, policy };
            change = change.chain(name, Some(hook), &rules);
        }
        change.commit()
    }

    pub(super) fn border_is_whole(&self) -> io::Result<bool> {
        for (name, _, policy, rules) in border() {
            let chain = self.border_table().chain(name)?;
            if !chain.is_some_and(|chain| chain.policy == Some(policy) && chain.consists_of(&rules))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `vxlan` is the index of the network's VXLAN device.
    pub(super) fn install(
        &self,
        vni: u32,
        vxlan: u32,
        filter: Filter,
        closed: bool,
    ) -> io::Result<()> {
        let (table, inner) = (self.table(vni), Device::Inner.name(vni));
        let number = libc::NF_NETDEV_INGRESS;
        let hook = Hook { number, priority: 0, device: Some(&inner), policy: NF_ACCEPT };
        let sets = table.change().empty_table().set(STANDBY, SetOf::DeviceNames);
        let mut sets = sets.set(KEYS, SetOf::Ipv6);
        if filter.announces {
            let twins = Vec::from_iter((0..=u8::MAX).map(|byte| [byte, 0, 0, 0, byte, 0, 0, 0]));
            sets = sets.set(TWINS, SetOf::BytePairs).add(TWINS, &twins);
        }
        let change = sets.chain(CHAIN, Some(hook), &rules(filter, vxlan));
        if closed { change.add(STANDBY, &[inner_key(vni)]) } else { change }.commit()
    }

    pub(super) fn remove(&self, vni: u32) -> io::Result<()> {
        self.table(vni).remove()
    }

    /// The network's filter, its entries, and how many frames were over its limit.
    pub(super) fn observe(&self, vni: u32) -> io::Result<(Part<Filter>, Vec<Entry>, u64)> {
        let table = self.table(vni);
        let Some(chain) = table.chain(CHAIN)? else {
            return Ok((if table.exists()? { Part::Damaged } else { Part::Absent }, Vec::new(), 0));
        };
        let has = |comment: &str| chain.comments.iter().any(|found| found == comment);
        let limit = chain.comments.iter().find_map(|c| c.strip_prefix("limit ")?.parse().ok());
        let (announces, yields) = (has("gratuitous arp"), has("takeover with key"));
        let filter = Filter { announces, yields, broadcast_limit: limit.unwrap_or(0) };
        if chain.policy == Some(NF_ACCEPT) && chain.consists_of(&rules(filter, 0)) {
            Ok((Part::Intact(filter), self.entries(vni, yields)?, chain.packets))
        } else {
            Ok((Part::Damaged, Vec::new(), chain.packets))
        }
    }

    pub(super) fn entries(&self, vni: u32, with_keys: bool) -> io::Result<Vec<Entry>> {
        let table = self.table(vni);
        let key = |octets: &[u8]| {
            u128::from_be_bytes(octets.try_into().ok()?).try_into().ok().map(Entry::Key)
        };
        let keys = if with_keys { table.elements(KEYS, key)? } else { None };
        let closed = table.contains(STANDBY, &inner_key(vni))?.then_some(Entry::Closed);
        Ok(keys.into_iter().flatten().chain(closed).collect())
    }

    /// Adds or removes those of the networks' entries that are in filters.
    pub(super) fn change(&self, changes: &[(u32, Entry, bool)]) -> io::Result<()> {
        let mut batch = Batch::on(&self.0);
        for &(vni, entry, present) in changes {
            let (set, key) = match entry {
                Entry::Key(key) => (KEYS, key_octets(key).to_vec()),
                Entry::Closed => (STANDBY, inner_key(vni)),
                _ => continue,
            };
            batch.set_presence(&self.table(vni), set, &key, present)?;
        }
        batch.commit()
    }

    /// The networks that have a filter.
    pub(super) fn vnis(&self) -> io::Result<Vec<u32>> {
        let names = self.table(0).family_names()?;
        Ok(names.iter().filter_map(|name| name.strip_prefix("net")?.parse().ok()).collect())
    }

    fn table(&self, vni: u32) -> Table<'_> {
        Table { channel: &self.0, family: libc::NFPROTO_NETDEV, name: format!("net{vni}") }
    }

    fn border_table(&self) -> Table<'_> {
        Table { channel: &self.0, family: libc::NFPROTO_BRIDGE, name: "border".into() }
    }
}

fn inner_key(vni: u32) -> Vec<u8> {
    let mut name = Device::Inner.name(vni).into_bytes();
    name.resize(libc::IFNAMSIZ, 0);
    name
}
