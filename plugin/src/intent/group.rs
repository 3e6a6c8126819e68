//! A security group's copy in one pod.

use std::collections::BTreeSet;
use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{PodCopy, Rule, moves, security_group};
use trefoil_store::value::{
    AddressGroupId, GroupId, JobKind, Origin, PodId, ResourceType, Timestamp,
};

use uuid::Uuid;

use super::orphan;
use crate::ledger::{self, Key};
use crate::network::security_group::{refresh_address_groups, rules_of};
use crate::network::{grants, lookup};
use crate::{Operation, Result};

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
    pub stateful: bool,
    /// See [`super::GroupRules`].
    pub rules: Vec<Rule>,
}

impl WantedGroup {
    pub fn remote_groups(&self) -> BTreeSet<GroupId> {
        self.rules.iter().filter_map(|rule| rule.remote_group_id).collect()
    }

    pub fn address_groups(&self) -> BTreeSet<AddressGroupId> {
        self.rules.iter().filter_map(|rule| rule.remote_address_group_id).collect()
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
            for remote in wanted.remote_groups() {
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
        Some(group)
            if copy.origin == Origin::Adopted
                || has_member_in(db, id, pod).await?
                || is_kept_for_a_revert(db, &copy).await? =>
        {
            let name =
                if copy.is_original() { &group.name } else { group_name(&group.name) }.into();
            Ok(GroupIntent::Keep(
                copy,
                WantedGroup { name, stateful: group.stateful, rules: rules_of(db, id).await? },
            ))
        }
        None if is_kept_for_a_revert(db, &copy).await? => Ok(GroupIntent::Nothing),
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
    for member in lookup::memberships(id).all(op.db()).await? {
        ledger::refresh_in(&op.tx, ResourceType::Port, member.port_id, copy.pod_id).await?;
    }
    Ok(())
}

pub async fn group_removed(op: &Operation, id: GroupId, copy: &PodCopy) -> Result<()> {
    op.tx.lock(id).await?;
    refresh_address_groups(op, &rules_of(op.db(), id).await?).await?;
    super::record_removal(op, copy, has_member_in(op.db(), id, copy.pod_id).await?).await
}

async fn has_member_in(db: &Db, group: GroupId, pod: PodId) -> Result<bool> {
    Ok(lookup::members_in(group, pod).one(db).await?.is_some())
}

/// The copies of ports that a move leaves behind stay in the groups that they had. Those of a
/// shared group may be any project's.
async fn is_kept_for_a_revert(db: &Db, copy: &PodCopy) -> Result<bool> {
    let mut unended = moves::Entity::find().filter(moves::Column::EndedAt.is_null());
    if grants::policies(copy.top_id.parse::<Uuid>().unwrap_or_default()).one(db).await?.is_none() {
        unended = unended.filter(moves::Column::ProjectId.eq(&copy.project_id));
    }
    Ok(copy.bottom_id.is_some()
        && unended.all(db).await?.iter().any(|row| row.keeps_ports_in(copy.pod_id)))
}
