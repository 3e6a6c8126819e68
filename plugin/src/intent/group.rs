//! A security group's copy in one pod.
//!
//! A pod knows only its own ports, so there a `remote_group_id` would miss the members in other
//! pods. Such a rule is spelt out as the members' addresses, merged into as few prefixes as cover
//! exactly those. Only a group's rules about itself keep the pod's own mechanism for the members in
//! that pod, which spares a change of rules for each server that joins.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::Db;
use trefoil_store::table::{PodCopy, Rule, ip_allocation, membership, port, security_group};
use trefoil_store::value::{
    AddressGroupId, Ethertype, GroupId, JobKind, PodId, ResourceType, Text, Timestamp,
};
use uuid::Uuid;

use super::orphan;
use crate::ledger::{self, Key};
use crate::network::ipam;
use crate::network::security_group::{Traffic, refresh_address_groups, rules_of};
use crate::{Operation, Plugin, Result};

/// Pods keep the name `default` for the group that they make themselves.
const NAME_OF_DEFAULT: &str = "trefoil-default";

/// The name of the copies of the group that the top calls `name`.
pub fn group_name(name: &str) -> &str {
    if name == "default" { NAME_OF_DEFAULT } else { name }
}

pub enum GroupIntent {
    Keep(PodCopy, WantedGroup),
    /// The copy is to go, but a port may still be on its way out of it.
    Wait(PodCopy),
    Remove(PodCopy),
    /// The pod neither has nor needs the group.
    Nothing,
}

pub struct WantedGroup {
    pub name: String,
    /// See [`Plugin::bottom_rules`].
    pub rules: Vec<Rule>,
}

impl WantedGroup {
    pub fn address_groups(&self) -> BTreeSet<AddressGroupId> {
        self.rules.iter().filter_map(|rule| rule.remote_address_group_id).collect()
    }
}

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

/// Notes since when the copy has been without members, if it is.
pub async fn prepare_group(op: &Operation, id: GroupId, pod: PodId) -> Result<GroupIntent> {
    op.tx.lock(id).await?;
    let intent = group_intent(op.db(), id, pod).await?;
    match &intent {
        GroupIntent::Keep(copy, wanted) => {
            if copy.expires_at.is_some() {
                ledger::set_expiry(op, copy, None).await?;
            }
            // Changes of members that are under way may not have seen this copy in the ledger.
            for remote in remote_groups(&wanted.rules) {
                op.tx.lock(remote).await?;
            }
            for remote in wanted.address_groups() {
                op.tx.lock(remote).await?;
            }
        }
        GroupIntent::Wait(copy) if copy.expires_at.is_none() => {
            ledger::set_expiry(op, copy, Some(Timestamp::now())).await?;
        }
        _ => {}
    }
    Ok(intent)
}

pub async fn group_intent(db: &Db, id: GroupId, pod: PodId) -> Result<GroupIntent> {
    let key = Key::new(ResourceType::SecurityGroup, id, pod);
    let Some(copy) = key.find(db).await? else { return Ok(GroupIntent::Nothing) };
    match security_group::Entity::find_by_id(id).one(db).await? {
        Some(group) if has_member_in(db, id, pod).await? => {
            let name =
                if group.default_for.is_some() { NAME_OF_DEFAULT.into() } else { group.name };
            Ok(GroupIntent::Keep(copy, WantedGroup { name, rules: rules_of(db, id).await? }))
        }
        _ => retire_group(db, copy).await,
    }
}

/// A pod lets a group be deleted as soon as its database has seen the last port leave. OVN then
/// misses that port's whole update, although the pod answers it with a success. So the copy
/// outlasts the ports' jobs that were asked for before it lost its members.
async fn retire_group(db: &Db, copy: PodCopy) -> Result<GroupIntent> {
    let emptied_at = copy.expires_at.unwrap_or_else(Timestamp::now);
    if emptied_at <= Timestamp::now()
        && !ledger::is_changing_since(db, copy.pod_id, JobKind::Port, emptied_at).await?
    {
        return Ok(GroupIntent::Remove(copy));
    }
    Ok(GroupIntent::Wait(copy))
}

/// Keeps groups' copies for `time`, because the pod may still be taking a port out of them.
pub async fn spare_groups(
    op: &Operation,
    pod: PodId,
    bottom_ids: &[String],
    time: Duration,
) -> Result<()> {
    for copy in ledger::by_bottom_ids(op.db(), pod, bottom_ids).await? {
        ledger::set_expiry(op, &copy, Some(Timestamp::now() + time)).await?;
    }
    Ok(())
}

/// Has the members in a pod follow the group to the copy that its job is about to make. Their
/// jobs wait for that one. The old copy is then an orphan.
pub async fn replace_group(op: &Operation, id: GroupId, copy: &PodCopy) -> Result<()> {
    ledger::enqueue(&op.tx, copy);
    orphan::expect_orphan(op, copy.pod_id, ("security-groups", copy.top_id.as_str())).await?;
    let members = membership::Entity::find().filter(membership::Column::SecurityGroupId.eq(id));
    for member in members.all(op.db()).await? {
        ledger::refresh_in(&op.tx, ResourceType::Port, member.port_id, copy.pod_id).await?;
    }
    Ok(())
}

pub async fn group_removed(op: &Operation, id: GroupId, copy: &PodCopy) -> Result<()> {
    op.tx.lock(id).await?;
    refresh_address_groups(op, &rules_of(op.db(), id).await?).await?;
    super::record_removal(op, copy, has_member_in(op.db(), id, copy.pod_id).await?).await
}

impl Plugin {
    /// Takes no lock, since new members would wait for it while a large group is read. Whoever
    /// joins or leaves after [`prepare_group`] has the job run again.
    pub async fn bottom_rules(
        &self,
        id: GroupId,
        pod: PodId,
        rules: &[Rule],
        address_groups: &BTreeMap<AddressGroupId, Addresses>,
    ) -> Result<BTreeSet<BottomRule>> {
        let mut members = BTreeMap::new();
        for remote in remote_groups(rules) {
            let except_in = (remote == id).then_some(pod);
            members.insert(remote, addresses(self.db(), remote, except_in).await?);
        }
        let mut bottom = BTreeSet::new();
        for rule in rules {
            let remotes = match (rule.remote_group_id, rule.remote_address_group_id) {
                (None, None) => vec![rule.remote_ip_prefix.map(|prefix| *prefix).into()],
                (None, Some(remote)) => match address_groups.get(&remote) {
                    Some(Addresses::Copy(id)) => vec![Remote::AddressGroup(*id)],
                    Some(Addresses::Prefixes(all)) => merged(all.iter().copied(), rule.ethertype)
                        .into_iter()
                        .map(|it| Some(it).into())
                        .collect(),
                    // It has been deleted since, and so has the rule.
                    None => Vec::new(),
                },
                (Some(remote), _) => {
                    let prefixes =
                        merged(members[&remote].iter().copied().map(IpNet::from), rule.ethertype);
                    let itself = (remote == id).then_some(Remote::Itself);
                    prefixes.into_iter().map(Remote::Prefix).chain(itself).collect()
                }
            };
            let traffic = Traffic::of(rule);
            bottom.extend(remotes.into_iter().map(|remote| BottomRule { traffic, remote }));
        }
        Ok(bottom)
    }
}

fn remote_groups(rules: &[Rule]) -> BTreeSet<GroupId> {
    rules.iter().filter_map(|rule| rule.remote_group_id).collect()
}

fn members(group: GroupId) -> Select<port::Entity> {
    let ids = membership::Entity::find().filter(membership::Column::SecurityGroupId.eq(group));
    let ids = ids.select_only().column(membership::Column::PortId).into_query();
    port::Entity::find().filter(port::Column::Id.in_subquery(ids))
}

async fn has_member_in(db: &Db, group: GroupId, pod: PodId) -> Result<bool> {
    Ok(members(group).filter(port::Column::PodId.eq(pod)).one(db).await?.is_some())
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
