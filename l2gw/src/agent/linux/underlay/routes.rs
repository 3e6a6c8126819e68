//! The rules and the routing table that take packets for other gateways into WireGuard.
//!
//! A tunnel address may be a host's only one, so the rules pick just our UDP ports and ICMP. Behind
//! each route through the device is a black hole, which stays when the device goes.

use std::collections::BTreeSet;
use std::future::ready;
use std::io;
use std::net::IpAddr;

use futures::StreamExt;
use nix::libc::IPPROTO_ICMPV6;
use rtnetlink::packet_route::route::{
    RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteProtocol, RouteScope, RouteType,
};
use rtnetlink::packet_route::rule::{RuleAction, RuleAttribute, RuleMessage, RulePortRange};
use rtnetlink::packet_route::{AddressFamily, IpProtocol};
use rtnetlink::{IpVersion, RouteMessageBuilder};

use crate::agent::links::Closure;
use crate::agent::linux::netlink::{Netlink, os_error};

/// Ahead of the rules that operators usually add.
const PRIORITY: u32 = 97;
/// systemd-networkd removes others' rules and routes, but not those that it takes for the kernel's.
const PROTOCOL: RouteProtocol = RouteProtocol::Kernel;

pub(super) struct Routes<'a> {
    pub(super) netlink: &'a Netlink,
    pub(super) table: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    to: IpAddr,
    /// `None` for the black hole.
    device: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rule {
    ToPort {
        ipv6: bool,
        port: u16,
    },
    /// For the check of a received packet's return path.
    FromPort {
        ipv6: bool,
        port: u16,
    },
    Icmp {
        from: IpAddr,
    },
}

impl Routes<'_> {
    /// Adds before it removes, so that no packet slips through in between.
    pub(super) async fn set(&self, closure: &Closure, device: Option<u32>) -> io::Result<()> {
        let handle = self.netlink.handle();
        let (mut routes, mut rules) = (wanted_routes(closure, device), wanted_rules(closure));
        let (mut stale_routes, mut stale_rules) = self.read().await;
        stale_routes.retain(|seen| !Route::read(seen).is_some_and(|it| routes.remove(&it)));
        stale_rules.retain(|seen| !Rule::read(seen).is_some_and(|it| rules.remove(&it)));

        // Backwards, so that a route is there before its black hole can swallow a packet.
        for route in routes.into_iter().rev() {
            let request = handle.route().add(route.message(self.table)?).replace();
            request.execute().await.map_err(os_error)?;
        }
        for rule in rules {
            let mut request = handle.rule().add().replace();
            *request.message_mut() = rule.message(self.table);
            request.execute().await.map_err(os_error)?;
        }
        for route in stale_routes {
            handle.route().del(route).execute().await.map_err(os_error)?;
        }
        for rule in stale_rules {
            handle.rule().del(rule).execute().await.map_err(os_error)?;
        }
        Ok(())
    }

    /// The table need not exist, nor need IPv6. So what cannot be listed counts as missing.
    async fn read(&self) -> (Vec<RouteMessage>, Vec<RuleMessage>) {
        let (handle, mut routes, mut rules) = (self.netlink.handle(), Vec::new(), Vec::new());
        for (version, family) in
            [(IpVersion::V4, AddressFamily::Inet), (IpVersion::V6, AddressFamily::Inet6)]
        {
            let mut query = RouteMessage::default();
            query.header.address_family = family;
            query.attributes.push(RouteAttribute::Table(self.table));
            let found = handle.route().get(query).execute().filter_map(|it| ready(it.ok()));
            routes.extend(found.collect::<Vec<_>>().await);
            let found = handle.rule().get(version).execute().filter_map(|it| ready(it.ok()));
            rules.extend(found.collect::<Vec<_>>().await);
        }
        routes.retain(|route| route.attributes.contains(&RouteAttribute::Table(self.table)));
        rules.retain(|rule| rule.attributes.contains(&RuleAttribute::Table(self.table)));
        (routes, rules)
    }
}

fn wanted_routes(closure: &Closure, device: Option<u32>) -> BTreeSet<Route> {
    closure.to.iter().flat_map(|&to| [None, device].map(|device| Route { to, device })).collect()
}

fn wanted_rules(closure: &Closure) -> BTreeSet<Rule> {
    let mut rules = BTreeSet::new();
    for &from in &closure.tunnel_ips {
        let ipv6 = from.is_ipv6();
        rules.insert(Rule::Icmp { from });
        for &port in &closure.udp_ports {
            rules.extend([Rule::ToPort { ipv6, port }, Rule::FromPort { ipv6, port }]);
        }
    }
    rules
}

impl Route {
    fn read(message: &RouteMessage) -> Option<Self> {
        let (mut to, mut device) = (None, None);
        for attribute in &message.attributes {
            match *attribute {
                RouteAttribute::Destination(RouteAddress::Inet(ip)) => to = Some(ip.into()),
                RouteAttribute::Destination(RouteAddress::Inet6(ip)) => to = Some(ip.into()),
                RouteAttribute::Oif(index) => device = Some(index),
                _ => {}
            }
        }
        Some(Self { to: to?, device: device.filter(|_| message.header.kind == RouteType::Unicast) })
    }

    fn message(self, table: u32) -> io::Result<RouteMessage> {
        let route = RouteMessageBuilder::<IpAddr>::new().destination_prefix(self.to, bits(self.to));
        let route = route.map_err(io::Error::other)?.table_id(table).protocol(PROTOCOL);
        let route = match self.device {
            Some(index) => route.output_interface(index).scope(RouteScope::Link).priority(1),
            None => route.kind(RouteType::BlackHole).priority(2),
        };
        Ok(route.build())
    }
}

impl Rule {
    fn read(message: &RuleMessage) -> Option<Self> {
        let ipv6 = message.header.family == AddressFamily::Inet6;
        message.attributes.iter().find_map(|attribute| match attribute {
            RuleAttribute::DestinationPortRange(it) => Some(Self::ToPort { ipv6, port: it.start }),
            RuleAttribute::SourcePortRange(it) => Some(Self::FromPort { ipv6, port: it.start }),
            RuleAttribute::Source(from) => Some(Self::Icmp { from: *from }),
            _ => None,
        })
    }

    fn message(self, table: u32) -> RuleMessage {
        let mut message = RuleMessage::default();
        let only = |port| RulePortRange { start: port, end: port };
        let (ipv6, protocol, condition) = match self {
            Self::ToPort { ipv6, port } => {
                (ipv6, IpProtocol::Udp, RuleAttribute::DestinationPortRange(only(port)))
            }
            Self::FromPort { ipv6, port } => {
                (ipv6, IpProtocol::Udp, RuleAttribute::SourcePortRange(only(port)))
            }
            Self::Icmp { from } => {
                message.header.src_len = bits(from);
                let icmp =
                    if from.is_ipv6() { (IPPROTO_ICMPV6 as u8).into() } else { IpProtocol::Icmp };
                (from.is_ipv6(), icmp, RuleAttribute::Source(from))
            }
        };
        message.header.family = if ipv6 { AddressFamily::Inet6 } else { AddressFamily::Inet };
        message.header.table = RouteHeader::RT_TABLE_UNSPEC;
        message.header.action = RuleAction::ToTable;
        message.attributes = vec![
            RuleAttribute::Table(table),
            RuleAttribute::Priority(PRIORITY),
            RuleAttribute::Protocol(PROTOCOL),
            RuleAttribute::IpProtocol(protocol),
            condition,
        ];
        message
    }
}

fn bits(address: IpAddr) -> u8 {
    if address.is_ipv4() { 32 } else { 128 }
}
