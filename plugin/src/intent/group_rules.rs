//! The rules of a security group's copy.
//!
//! A pod knows only its own ports, so there a `remote_group_id` would miss the members in other
//! pods. Such a rule is spelt out as the members' addresses, merged into as few prefixes as cover
//! exactly those. Only a group's rules about itself keep the pod's own mechanism for the members in
//! that pod, which spares a change of rules for each server that joins.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use sea_orm::{ColumnTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::table::{Rule, ip_allocation, port};
use trefoil_store::value::{AddressGroupId, Ethertype, GroupId, PodId, Text};
use uuid::Uuid;

use super::group::{members, remote_groups};
use crate::network::ipam;
use crate::network::security_group::Traffic;
use crate::{Error, Plugin, Result};

/// How a pod has an address group.
pub enum Addresses {
    Copy(Uuid),
    Prefixes(BTreeSet<IpNet>),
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
    /// The copy's own members.
    Itself,
    /// By the pod's id.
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

impl Plugin {
    /// Takes no lock, since new members would wait for it while a large group is read. Whoever
    /// joins or leaves after [`super::prepare_group`] has the job run again.
    pub async fn group_rules(
        &self,
        id: GroupId,
        pod: PodId,
        rules: &[Rule],
        address_groups: &BTreeMap<AddressGroupId, Addresses>,
    ) -> Result<GroupRules> {
        let mut of_groups = BTreeMap::<_, Arc<[Remote]>>::new();
        for remote in remote_groups(rules) {
            let all = addresses(self.db(), remote, (remote == id).then_some(pod)).await?;
            for &ethertype in Ethertype::ALL {
                let prefixes = merged(all.iter().copied().map(IpNet::from), ethertype);
                let itself = (remote == id).then_some(Remote::Itself);
                let remotes = prefixes.into_iter().map(Remote::Prefix).chain(itself);
                of_groups.insert((remote, ethertype), remotes.collect());
            }
        }
        let remotes = |rule: &Rule| match (rule.remote_group_id, rule.remote_address_group_id) {
            (Some(remote), _) => of_groups[&(remote, rule.ethertype)].clone(),
            (None, None) => [rule.remote_ip_prefix.map(|prefix| *prefix).into()].into(),
            (None, Some(remote)) => match address_groups.get(&remote) {
                Some(Addresses::Copy(id)) => [Remote::AddressGroup(*id)].into(),
                Some(Addresses::Prefixes(all)) => {
                    let prefixes = merged(all.iter().copied(), rule.ethertype);
                    prefixes.into_iter().map(|it| Some(it).into()).collect()
                }
                // It has been deleted since, and so has the rule.
                None => Arc::default(),
            },
        };
        Ok(GroupRules(rules.iter().map(|rule| (Traffic::of(rule), remotes(rule))).collect()))
    }
}

impl GroupRules {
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

async fn addresses(db: &Db, group: GroupId, except_in: Option<PodId>) -> Result<Vec<IpAddr>> {
    let elsewhere = |pod| {
        sea_orm::Condition::any()
            .add(port::Column::PodId.ne(pod))
            .add(port::Column::PodId.is_null())
    };
    let ports = members(group).apply_if(except_in, |ports, pod| ports.filter(elsewhere(pod)));
    let ports = ports.select_only().column(port::Column::Id).into_query();
    let held = ipam::held().filter(ip_allocation::Column::PortId.in_subquery(ports));
    let held = held.select_only().column(ip_allocation::Column::Address);
    Ok(held.into_tuple::<Text<IpAddr>>().all(db).await?.into_iter().map(|ip| *ip).collect())
}

/// The fewest prefixes that cover exactly those of one version.
fn merged(prefixes: impl Iterator<Item = IpNet>, ethertype: Ethertype) -> Vec<IpNet> {
    let own = prefixes.filter(|it| it.addr().is_ipv4() == (ethertype == Ethertype::Ipv4));
    IpNet::aggregate(&own.collect())
}

#[cfg(test)]
mod tests {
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
            let remotes = prefixes.into_iter().map(Remote::Prefix).chain([Remote::Itself]);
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
            prop_assert!(allows(Remote::Itself) && !allows(Remote::Anywhere));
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
