//! The IPsec policies that block our UDP ports for packets without the seal's mark.
//!
//! Nothing is encrypted with them. They are used because they outlast a flush of the firewall, and
//! apply before a VXLAN device learns from a packet.

use std::collections::BTreeSet;
use std::io;

use nix::libc;

use crate::agent::links::Closure;
use crate::agent::linux::channel::{Attributes, Channel, DUMP, Requests, attribute, if_found};

/// The host's own tunnels may use VXLAN's standard port too, so it is never blocked.
const SHARED_PORT: u16 = 4789;

// From linux/xfrm.h.
const DELETE: u16 = 0x14;
const GET: u16 = 0x15;
const UPDATE: u16 = 0x19;
const XFRMA_MARK: u16 = 21;
const SELECTOR: usize = 56;
const PRIORITY_AT: usize = 152;
const ACTION_AT: usize = 161;
const POLICY: usize = 168;

type Selector = [u8; SELECTOR];

pub(super) struct Policies {
    channel: Channel,
    /// The mark and its mask. It also tells our policies from others'.
    mark: Vec<u8>,
}

impl Policies {
    pub(super) fn open(mark: u32) -> io::Result<Self> {
        let mark = [mark, u32::MAX].map(u32::to_ne_bytes).concat();
        Ok(Self { channel: Channel::open(libc::NETLINK_XFRM)?, mark })
    }

    pub(super) fn set(&self, closure: &Closure) -> io::Result<()> {
        let ports = || closure.udp_ports.iter().filter(|&&port| port != SHARED_PORT);
        let wanted: BTreeSet<_> = (closure.tunnel_ips.iter())
            .flat_map(|ip| ports().map(|&port| selector(ip.is_ipv6(), port)))
            .collect();
        let (allowed, blocked) = self.read()?;
        let (marked, any) =
            (Attributes::default().bytes(XFRMA_MARK, &self.mark), Attributes::default());
        let ask = |kind, body: &[u8], mark| {
            self.channel.ask(&Requests::one(kind, 0, body, mark), |_, _| {})
        };
        for selector in wanted.difference(&allowed) {
            ask(UPDATE, &policy(selector, false), &marked)?;
        }
        for selector in wanted.difference(&blocked) {
            ask(UPDATE, &policy(selector, true), &any)?;
        }
        for selector in allowed.difference(&wanted) {
            let id = [&selector[..], &[0; 8]].concat();
            if_found(ask(DELETE, &id, &any))?;
            ask(DELETE, &id, &marked)?;
        }
        Ok(())
    }

    /// The selectors that our mark is allowed for, and those that are blocked.
    fn read(&self) -> io::Result<(BTreeSet<Selector>, BTreeSet<Selector>)> {
        let (mut allowed, mut blocked) = (BTreeSet::new(), BTreeSet::new());
        self.channel.ask(&Requests::one(GET, DUMP, &[], &Attributes::default()), |_, body| {
            let Some((policy, attributes)) = body.split_at_checked(POLICY) else { return };
            match attribute(attributes, &[XFRMA_MARK]) {
                Some(mark) if mark == self.mark => allowed.extend(policy.first_chunk()),
                None if policy[ACTION_AT] == 1 => blocked.extend(policy.first_chunk()),
                _ => {}
            }
        })?;
        Ok((allowed, blocked))
    }
}

/// UDP to the port, between any addresses: a VXLAN device takes packets at all of the host's.
fn selector(ipv6: bool, port: u16) -> Selector {
    let family = if ipv6 { libc::AF_INET6 } else { libc::AF_INET } as u16;
    let mut selector = [0; SELECTOR];
    selector[32..36].copy_from_slice(&[port, u16::MAX].map(u16::to_be_bytes).concat());
    selector[40..42].copy_from_slice(&family.to_ne_bytes());
    selector[44] = libc::IPPROTO_UDP as u8;
    selector
}

/// For inbound packets. Ours come last, so that the host's own IPsec keeps its effect.
fn policy(selector: &Selector, blocks: bool) -> [u8; POLICY] {
    let mut policy = [0; POLICY];
    policy[..SELECTOR].copy_from_slice(selector);
    let priority = u32::MAX - 2 + u32::from(blocks);
    policy[PRIORITY_AT..][..4].copy_from_slice(&priority.to_ne_bytes());
    policy[ACTION_AT] = blocks.into();
    policy
}
