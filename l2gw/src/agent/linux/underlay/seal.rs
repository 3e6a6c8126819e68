//! The firewall table that drops other gateways' packets outside WireGuard, and whatever else
//! comes through it. It marks the gateways' packets that it lets in, for the IPsec policies.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;

use nix::libc::{self, NF_ACCEPT, c_int};
use tokio::io::unix::AsyncFd;

use crate::agent::icmp;
use crate::agent::links::Closure;
use crate::agent::linux::channel::Channel;
use crate::agent::linux::filters::{DEVICE, PORT, TRANSPORT, UDP};
use crate::agent::linux::guards;
use crate::agent::linux::nftables::{Batch, Field, Hook, Rule, SetOf, Table};
use crate::agent::linux::tables::{address, octets};

/// How the name of WireGuard's device starts.
pub(super) const DEVICE_PREFIX: &str = "tfw";
const OUT_DEVICE: Field = Field::Meta(libc::NFT_META_OIFNAME);
/// After the guards, which count the packets of strangers.
const PRIORITY: i32 = -5;
/// After the host's own firewall, which may use marks too.
const LAST: i32 = 1000;
const DELETIONS: [c_int; 4] =
    [libc::NFT_MSG_DELTABLE, libc::NFT_MSG_DELCHAIN, libc::NFT_MSG_DELRULE, libc::NFT_MSG_DELSET];

/// The parts that differ between the IP versions.
struct Version {
    name: &'static str,
    is: fn(&IpAddr) -> bool,
    keys: SetOf,
    family: c_int,
    icmp: c_int,
    echo_reply: u8,
    unreachable: u8,
    source: Field,
    destination: Field,
}

const VERSIONS: [Version; 2] = [
    Version {
        name: "ipv4",
        is: IpAddr::is_ipv4,
        keys: SetOf::Ipv4,
        family: libc::NFPROTO_IPV4,
        icmp: libc::IPPROTO_ICMP,
        echo_reply: 0,
        unreachable: 3,
        source: Field::Network(12, 4),
        destination: Field::Network(16, 4),
    },
    Version {
        name: "ipv6",
        is: IpAddr::is_ipv6,
        keys: SetOf::Ipv6,
        family: libc::NFPROTO_IPV6,
        icmp: libc::IPPROTO_ICMPV6,
        echo_reply: 129,
        unreachable: 1,
        source: Field::Network(8, 16),
        destination: Field::Network(24, 16),
    },
];

pub(super) struct Seal {
    channel: Channel,
    table: String,
    mark: u32,
    events: Channel,
    readiness: AsyncFd<OwnedFd>,
}

impl Seal {
    #[allow(unsafe_code, reason = "tokio has no safe way to wait on a descriptor")]
    pub(super) fn open(namespace: &str, mark: u32) -> io::Result<Self> {
        let events = Channel::subscribe(libc::NETLINK_NETFILTER, libc::NFNLGRP_NFTABLES as u32)?;
        Ok(Self {
            channel: Channel::open(libc::NETLINK_NETFILTER)?,
            table: format!("{}-links", guards::table_name(namespace)),
            mark,
            // SAFETY: it owns the descriptor, which so stays open and the same.
            readiness: unsafe { AsyncFd::register(events.descriptor()?) }?,
            events,
        })
    }

    /// Returns whether the table was missing.
    pub(super) fn set(&self, closure: &Closure) -> io::Result<bool> {
        let table = self.table();
        let was_missing = !table.exists()?;
        let chains = chains(&closure.udp_ports, self.mark);
        let mut is_whole = !was_missing;
        for (name, _, _, rules) in &chains {
            let seen = table.chain(name)?;
            is_whole &=
                seen.is_some_and(|it| it.policy == Some(NF_ACCEPT) && it.consists_of(rules));
        }
        if !is_whole {
            let mut change = table.change().table();
            for version in &VERSIONS {
                for (set, _) in version.sets(closure) {
                    change = change.set(&set, version.keys);
                }
            }
            for &(name, number, priority, ref rules) in &chains {
                let hook = Hook { number, priority, device: None, policy: NF_ACCEPT };
                change = change.chain(name, Some(hook), rules);
            }
            change.commit()?;
        }

        let mut batch = Batch::on(&self.channel);
        for version in &VERSIONS {
            for (set, wanted) in version.sets(closure) {
                let seen =
                    BTreeSet::from_iter(table.elements(&set, address)?.into_iter().flatten());
                for ip in wanted.symmetric_difference(&seen).filter(|ip| (version.is)(ip)) {
                    batch.set_presence(&table, &set, &octets(*ip), wanted.contains(ip))?;
                }
            }
        }
        batch.commit().map(|()| was_missing)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        self.table().remove()
    }

    /// Waits until a part of any table has been deleted, as by a firewall that reloads.
    pub(super) async fn disturbance(&self) {
        while let Ok(mut readiness) = self.readiness.readable().await {
            readiness.clear_ready();
            let mut is_deletion = false;
            let drained = self
                .events
                .drain(|kind, _| is_deletion |= DELETIONS.contains(&(kind & 0xff).into()));
            if is_deletion || drained.is_err() {
                return;
            }
        }
    }

    fn table(&self) -> Table<'_> {
        Table { channel: &self.channel, family: libc::NFPROTO_INET, name: self.table.clone() }
    }
}

impl Version {
    fn set(&self, direction: &str) -> String {
        format!("{direction}_{}", self.name)
    }

    fn sets<'a>(&self, closure: &'a Closure) -> [(String, &'a BTreeSet<IpAddr>); 3] {
        [("clear", &closure.clear), ("to", &closure.to), ("from", &closure.from)]
            .map(|(direction, addresses)| (self.set(direction), addresses))
    }

    fn rule(&self, name: &str) -> Rule {
        let rule = Rule::named(format!("{name} over {}", self.name));
        rule.is(Field::Meta(libc::NFT_META_NFPROTO), &[self.family as u8])
    }
}

/// A peer gets no more of this host through WireGuard than gateways need of one another.
fn chains(ports: &BTreeSet<u16>, mark: u32) -> [(&'static str, c_int, i32, Vec<Rule>); 4] {
    let tunnel = DEVICE_PREFIX.as_bytes();
    let tunnelled = |name: &str| Rule::named(format!("tunnelled {name}")).is(DEVICE, tunnel);
    let to_port = |rule: Rule, port: u16| rule.is(TRANSPORT, UDP).is(PORT, &port.to_be_bytes());

    let ours = || ports.iter().map(|&port| to_port(tunnelled(&port.to_string()), port));
    let mut input = Vec::from_iter(ours().map(Rule::pass));
    let mut marks = Vec::from_iter(ours().map(|rule| rule.mark(mark)));
    input.extend(VERSIONS.map(|it| tunnelled(it.name).is(TRANSPORT, &[it.icmp as u8]).pass()));
    input.push(tunnelled("others").discard());
    let mut output = vec![Rule::named("tunnelled").is(OUT_DEVICE, tunnel).pass()];
    for version in &VERSIONS {
        let from_peer =
            |rule: Rule| rule.among(version.source, &version.set("from")).count().discard();
        let to_peer =
            |rule: Rule| rule.among(version.destination, &version.set("to")).count().discard();
        for &port in ports {
            let clear = || to_port(version.rule(&format!("clear {port}")), port);
            input.push(from_peer(clear()));
            output.push(to_peer(clear()));
            marks.push(clear().among(version.source, &version.set("clear")).mark(mark));
        }
        let of_type = |name, kind| {
            let rule = version.rule(name).is(TRANSPORT, &[version.icmp as u8]);
            rule.is(Field::Transport(0, 1), &[kind])
        };
        // It quotes the packet that found no socket.
        output.push(to_peer(of_type("clear unreachable", version.unreachable)));
        // A forged one would make a lost host seem alive.
        let echo = of_type("clear echo", version.echo_reply);
        input.push(from_peer(echo.is(Field::Transport(4, 2), &icmp::ECHO_ID)));
    }
    [
        ("input", libc::NF_INET_LOCAL_IN, PRIORITY, input),
        ("marks", libc::NF_INET_LOCAL_IN, LAST, marks),
        ("forward", libc::NF_INET_FORWARD, PRIORITY, vec![tunnelled("others").discard()]),
        ("output", libc::NF_INET_LOCAL_OUT, PRIORITY, output),
    ]
}
