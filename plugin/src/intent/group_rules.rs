//! The rules of a security group's copy.
//!
//! A pod knows only its own ports, so there a `remote_group_id` would miss the members in other
//! pods. Such a rule names an address group of the members instead or, in a pod that would ignore
//! that, is spelt out as their addresses. A group's rules about itself, and an adopted group's about
//! another, also keep the pod's own mechanism for the members in that pod.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ipnet::IpNet;
use trefoil_store::table::Rule;
use trefoil_store::value::Ethertype;
use uuid::Uuid;

use crate::network::security_group::Traffic;
use crate::{Error, Result};

/// How a pod has an address group, or a security group's members.
#[derive(Default)]
pub struct Addresses {
    /// The pod's id for an address group.
    pub copy: Option<Uuid>,
    /// The pod's id for a security group, which stands for its members in that pod.
    pub group: Option<Uuid>,
    pub prefixes: BTreeSet<IpNet>,
}

/// A rule in a form in which equal meanings are equal values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BottomRule {
    pub traffic: Traffic,
    pub remote: Remote,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remote {
    Anywhere,
    Prefix(IpNet),
    /// By the pod's id, as is the next.
    Group(Uuid),
    AddressGroup(Uuid),
}

impl From<Option<IpNet>> for Remote {
    fn from(prefix: Option<IpNet>) -> Self {
        let prefix = prefix.filter(|prefix| prefix.prefix_len() > 0);
        prefix.map_or(Self::Anywhere, |prefix| Self::Prefix(prefix.trunc()))
    }
}

/// Each rule's traffic with its remotes, in order. Rules share a list, so this stays small where
/// its expansion would not.
pub struct GroupRules(Vec<(Traffic, Arc<[Remote]>)>);

impl GroupRules {
    /// `named` has what the rules name, by its top id. What it lacks has been deleted since, and
    /// so has the rule.
    pub fn new(rules: &[Rule], named: &BTreeMap<Uuid, Addresses>) -> Self {
        let mut lists = BTreeMap::<_, Arc<[Remote]>>::new();
        let remotes = |rule: &Rule| {
            let group = rule.remote_group_id.map(Uuid::from);
            let Some(id) = group.or(rule.remote_address_group_id.map(Uuid::from)) else {
                return [rule.remote_ip_prefix.map(|prefix| *prefix).into()].into();
            };
            let list = || {
                let Some(Addresses { copy, group, prefixes }) = named.get(&id) else {
                    return Arc::default();
                };
                let prefixes = merged(prefixes.iter().copied(), rule.ethertype).into_iter();
                let others =
                    group.map(Remote::Group).into_iter().chain(copy.map(Remote::AddressGroup));
                prefixes.map(|prefix| Some(prefix).into()).chain(others).collect()
            };
            lists.entry((id, rule.ethertype)).or_insert_with(list).clone()
        };
        Self(rules.iter().map(Traffic::of).zip(rules.iter().map(remotes)).collect())
    }

    pub fn expand(&self, most: usize) -> Result<BTreeSet<BottomRule>> {
        let count: usize = self.0.iter().map(|(_, remotes)| remotes.len()).sum();
        if count > most {
            let message = format!(
                "The security group needs {count} rules in a pod, one for each rule and each remote \
                 address or prefix. The limit is {most}."
            );
            return Err(Error::invalid("SecurityGroupTooLarge", message));
        }
        let each = self.0.iter().flat_map(|(traffic, remotes)| {
            remotes.iter().map(|&remote| BottomRule { traffic: *traffic, remote })
        });
        Ok(each.collect())
    }

    /// Whether a pod's rule admits nothing that these do not.
    pub fn allow(&self, rule: &BottomRule) -> bool {
        self.0.iter().filter(|(traffic, _)| *traffic == rule.traffic).any(|(_, remotes)| {
            // Only the last prefix that starts no later can hold this one.
            let start = |remote: &Remote| match *remote {
                Remote::Prefix(prefix) => Remote::Prefix(prefix.addr().into()),
                other => other,
            };
            let before = &remotes[..remotes.partition_point(|it| start(it) <= start(&rule.remote))];
            match (before.last(), rule.remote) {
                (Some(Remote::Prefix(wide)), Remote::Prefix(narrow)) => wide.contains(&narrow),
                (last, remote) => last == Some(&remote),
            }
        })
    }
}

/// The fewest prefixes that cover exactly those of one version.
fn merged(prefixes: impl Iterator<Item = IpNet>, ethertype: Ethertype) -> Vec<IpNet> {
    let own = prefixes.filter(|it| it.addr().is_ipv4() == (ethertype == Ethertype::Ipv4));
    IpNet::aggregate(&own.collect())
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_prefix_is_allowed_if_all_in_it_are_members(
            hosts in prop::collection::btree_set(0..16u8, 0..16),
            (first, length) in (0..16u8, 28..=32u8),
        ) {
            let address = |host| IpAddr::from([10, 0, 0, host]);
            let prefixes = merged(hosts.iter().map(|&it| address(it).into()), Ethertype::Ipv4);
            let remotes = prefixes.into_iter().map(Remote::Prefix).chain([Remote::Group(Uuid::nil())]);
            let traffic = Traffic {
                direction: trefoil_store::value::Direction::Ingress,
                ethertype: Ethertype::Ipv4,
                protocol: None,
                port_range_min: None,
                port_range_max: None,
            };
            let rules = GroupRules(vec![(traffic, remotes.collect())]);
            let allows = |remote| rules.allow(&BottomRule { traffic, remote });

            let prefix = IpNet::new(address(first), length).unwrap().trunc();
            let is_whole = (0..16).all(|it| hosts.contains(&it) || !prefix.contains(&address(it)));
            prop_assert_eq!(allows(Remote::Prefix(prefix)), is_whole);
            prop_assert!(allows(Remote::Group(Uuid::nil())) && !allows(Remote::Anywhere));
        }

        #[test]
        fn merged_prefixes_admit_the_members_and_nobody_else(
            hosts in prop::collection::vec(0..32u8, 0..60),
        ) {
            let address = |host| IpAddr::from([10, 0, 0, host]);
            let mut members: Vec<_> = hosts.iter().copied().map(address).collect();
            members.push("fd00::1".parse().unwrap());
            let prefixes = merged(members.iter().copied().map(IpNet::from), Ethertype::Ipv4);

            for host in 0..=255 {
                let covering = prefixes.iter().filter(|p| p.contains(&address(host))).count();
                prop_assert_eq!(covering, usize::from(hosts.contains(&host)));
            }
            for [a, b] in prefixes.array_windows() {
                prop_assert!(!a.is_sibling(b) && b.addr().is_ipv4());
            }
        }
    }
}
