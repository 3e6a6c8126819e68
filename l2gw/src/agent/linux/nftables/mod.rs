//! As much of nftables' netlink interface as we need. The numbers are those of the kernel's
//! `nf_tables.h`.
//!
//! The `nft` program reads every table before each command, which is too slow for a takeover and
//! grows with the number of networks. It can still list all that is made here.

mod batch;
mod rule;

use std::io;

pub(super) use batch::Batch;
use nix::libc::{self, c_int};
pub(super) use rule::{Field, Rule};

use super::channel::{
    APPEND, Attributes, CREATE, Channel, DUMP, Requests, attribute, attributes, if_found, text,
};

/// One table, which need not exist.
pub(super) struct Table<'a> {
    pub(super) channel: &'a Channel,
    pub(super) family: c_int,
    pub(super) name: String,
}

/// Changes to a table that take effect together or not at all.
pub(super) struct Transaction<'a> {
    table: &'a Table<'a>,
    requests: Requests,
}

/// Where a base chain sees packets, and what becomes of those that no rule decides.
#[derive(Clone, Copy)]
pub(super) struct Hook<'a> {
    pub(super) number: c_int,
    pub(super) priority: i32,
    pub(super) device: Option<&'a str>,
    pub(super) policy: c_int,
}

#[derive(Clone, Copy)]
pub(super) enum SetOf {
    Ipv4,
    Ipv6,
    /// It cannot be changed once a rule uses it.
    BytePairs,
    /// Rules can add to it.
    DeviceNames,
    /// A map from the VNI in a VXLAN header to a chain.
    Tunnels,
}

/// A chain as it is read back.
#[derive(Default)]
pub(super) struct Chain {
    /// `None` if it has no hook.
    pub(super) policy: Option<c_int>,
    pub(super) comments: Vec<String>,
    /// The sum of its rules' counters.
    pub(super) packets: u64,
}

impl Chain {
    pub(super) fn consists_of(&self, rules: &[Rule]) -> bool {
        self.comments.iter().eq(rules.iter().map(|rule| &rule.comment))
    }
}

impl Table<'_> {
    pub(super) fn change(&self) -> Transaction<'_> {
        let mut requests = Requests::default();
        bound(&mut requests, libc::NFNL_MSG_BATCH_BEGIN);
        Transaction { table: self, requests }
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        if_found(self.change().push(libc::NFT_MSG_DELTABLE, 0, self.own()).commit()).map(drop)
    }

    pub(super) fn exists(&self) -> io::Result<bool> {
        Ok(if_found(self.get(libc::NFT_MSG_GETTABLE, 0, self.own(), |_| {}))?.is_some())
    }

    /// The names of all the tables of this one's family.
    pub(super) fn family_names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        self.get(libc::NFT_MSG_GETTABLE, DUMP, Attributes::default(), |table| {
            names.extend(attribute(table, &[1]).map(text));
        })?;
        Ok(names)
    }

    pub(super) fn set_names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        let each = |set: &[u8]| names.extend(attribute(set, &[2]).map(text));
        if_found(self.get(libc::NFT_MSG_GETSET, DUMP, self.own(), each))?;
        Ok(names)
    }

    pub(super) fn chain(&self, name: &str) -> io::Result<Option<Chain>> {
        let mut chain = Chain::default();
        let found = self.get(libc::NFT_MSG_GETCHAIN, 0, self.own().text(3, name), |found| {
            let policy = attribute(found, &[5]).and_then(|policy| policy.try_into().ok());
            chain.policy = policy.map(i32::from_be_bytes);
        });
        if if_found(found)?.is_none() {
            return Ok(None);
        }
        self.get(libc::NFT_MSG_GETRULE, DUMP, self.own().text(2, name), |rule| {
            let comment = attribute(rule, &[7]).and_then(|data| data.get(2..));
            chain.comments.push(comment.map(text).unwrap_or_default());
            for (_, expression) in attributes(attribute(rule, &[4]).unwrap_or_default()) {
                if attribute(expression, &[1]) == Some(b"counter\0") {
                    let packets = attribute(expression, &[2, 2]).and_then(|n| n.try_into().ok());
                    chain.packets += packets.map_or(0, u64::from_be_bytes);
                }
            }
        })?;
        Ok(Some(chain))
    }

    /// What `parse` makes of the keys. `None` if there is no such set.
    pub(super) fn elements<T>(
        &self,
        set: &str,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> io::Result<Option<Vec<T>>> {
        let mut keys = Vec::new();
        let found = self.get(libc::NFT_MSG_GETSETELEM, DUMP, self.own().text(2, set), |list| {
            let elements = attributes(attribute(list, &[3]).unwrap_or_default());
            keys.extend(elements.filter_map(|(_, element)| parse(attribute(element, &[1, 1])?)));
        });
        Ok(if_found(found)?.map(|()| keys))
    }

    pub(super) fn contains(&self, set: &str, key: &[u8]) -> io::Result<bool> {
        let query = self.listing(set, &[key]);
        Ok(if_found(self.get(libc::NFT_MSG_GETSETELEM, 0, query, |_| {}))?.is_some())
    }

    fn get(
        &self,
        kind: c_int,
        flags: u16,
        query: Attributes,
        mut each: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let request = Requests::one(message_type(kind), flags, &self.header(), &query);
        self.channel.ask(&request, |_, body| each(body.get(4..).unwrap_or_default()))
    }

    fn header(&self) -> [u8; 4] {
        [self.family as u8, 0, 0, 0]
    }

    /// Every kind of message names its table first.
    fn own(&self) -> Attributes {
        Attributes::default().text(1, &self.name)
    }

    fn listing(&self, set: &str, keys: &[impl AsRef<[u8]>]) -> Attributes {
        let list = keys.iter().fold(Attributes::default(), |list, key| {
            list.nested(1, &Attributes::default().nested(1, &rule::value(key.as_ref())))
        });
        self.own().text(2, set).nested(3, &list)
    }
}

impl Transaction<'_> {
    /// Makes the table unless it is there.
    pub(super) fn table(self) -> Self {
        let name = self.table.own();
        self.push(libc::NFT_MSG_NEWTABLE, CREATE, name)
    }

    pub(super) fn empty_table(self) -> Self {
        let name = self.table.own();
        self.table().push(libc::NFT_MSG_DELTABLE, 0, name).table()
    }

    /// Makes the set unless it is there.
    pub(super) fn set(self, name: &str, of: SetOf) -> Self {
        // The type and the notes mean nothing to the kernel. They tell `nft` how to print keys.
        let (flags, key_type, key_length, notes): (_, _, _, &[u8]) = match of {
            SetOf::Ipv4 => (0, 7, 4, &[]),
            SetOf::Ipv6 => (0, 8, 16, &[]),
            SetOf::BytePairs => (libc::NFT_SET_CONSTANT, 32 << 6 | 32, 8, &[]),
            SetOf::DeviceNames => (libc::NFT_SET_EVAL, 41, 16, &note(0, &1u32.to_ne_bytes())),
            SetOf::Tunnels => (libc::NFT_SET_MAP, 4, 3, &vni_notes()),
        };
        let mut set = self.table.own().text(2, name).number(3, flags).number(10, 1);
        set = set.number(4, key_type).number(5, key_length);
        if !notes.is_empty() {
            set = set.bytes(13, notes);
        }
        if flags == libc::NFT_SET_MAP {
            set = set.number(6, libc::NFT_DATA_VERDICT as i32);
        }
        self.push(libc::NFT_MSG_NEWSET, CREATE, set)
    }

    /// Makes the chain unless it is there, and gives it these rules alone.
    pub(super) fn chain(self, name: &str, hook: Option<Hook>, rules: &[Rule]) -> Self {
        let mut chain = self.table.own().text(3, name);
        if let Some(Hook { number, priority, device, policy }) = hook {
            let place = Attributes::default().number(1, number).number(2, priority);
            let place = device.into_iter().fold(place, |place, device| place.text(3, device));
            chain = chain.nested(4, &place).number(5, policy).text(7, "filter");
        }
        let within = self.table.own().text(2, name);
        let emptied = self.push(libc::NFT_MSG_NEWCHAIN, CREATE, chain);
        let emptied = emptied.push(libc::NFT_MSG_DELRULE, 0, within.clone());
        rules.iter().fold(emptied, |transaction, Rule { comment, expressions }| {
            let comment = note(0, &[comment.as_bytes(), &[0]].concat());
            let rule = within.clone().nested(4, expressions).bytes(7, &comment);
            transaction.push(libc::NFT_MSG_NEWRULE, CREATE | APPEND, rule)
        })
    }

    pub(super) fn delete_chain(self, name: &str) -> Self {
        let chain = self.table.own().text(3, name);
        self.push(libc::NFT_MSG_DELCHAIN, 0, chain)
    }

    pub(super) fn delete_set(self, name: &str) -> Self {
        let set = self.table.own().text(2, name);
        self.push(libc::NFT_MSG_DELSET, 0, set)
    }

    pub(super) fn add(self, set: &str, keys: &[impl AsRef<[u8]>]) -> Self {
        let listing = self.table.listing(set, keys);
        self.push(libc::NFT_MSG_NEWSETELEM, CREATE, listing)
    }

    pub(super) fn delete(self, set: &str, keys: &[impl AsRef<[u8]>]) -> Self {
        let listing = self.table.listing(set, keys);
        self.push(libc::NFT_MSG_DELSETELEM, 0, listing)
    }

    pub(super) fn add_jump(self, map: &str, key: &[u8], chain: &str) -> Self {
        let element = Attributes::default().nested(1, &rule::value(key));
        let element = element.nested(2, &rule::verdict(libc::NFT_JUMP, Some(chain)));
        let listing = Attributes::default().nested(1, &element);
        let listing = self.table.own().text(2, map).nested(3, &listing);
        self.push(libc::NFT_MSG_NEWSETELEM, CREATE, listing)
    }

    pub(super) fn commit(mut self) -> io::Result<()> {
        bound(&mut self.requests, libc::NFNL_MSG_BATCH_END);
        self.table.channel.ask(&self.requests, |_, _| {})
    }

    fn push(mut self, kind: c_int, flags: u16, body: Attributes) -> Self {
        self.requests.push(message_type(kind), flags, &self.table.header(), &body);
        self
    }
}

fn message_type(kind: c_int) -> u16 {
    (libc::NFNL_SUBSYS_NFTABLES << 8 | kind) as u16
}

/// Begins or ends a transaction.
fn bound(requests: &mut Requests, kind: c_int) {
    let header = [0, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8];
    requests.push(kind as u16, 0, &header, &Attributes::default());
}

/// An item of what `nft` keeps with a rule or a set for its own use.
fn note(kind: u8, value: &[u8]) -> Vec<u8> {
    [&[kind, value.len() as u8], value].concat()
}

/// `typeof @th,96,24 : verdict`, without which a saved ruleset of the host would not load again.
fn vni_notes() -> Vec<u8> {
    let numbers = |values: &[u32]| -> Vec<u8> {
        (0..).zip(values).flat_map(|(kind, value)| note(kind, &value.to_ne_bytes())).collect()
    };
    let key = [numbers(&[7]), note(1, &numbers(&[0, 0, 3, 96, 24]))].concat();
    let data = [numbers(&[1]), note(1, &[])].concat();
    [numbers(&[2, 0]), note(3, &key), note(4, &data)].concat()
}
