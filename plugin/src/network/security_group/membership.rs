//! Which ports are in a group, and which copies must hear of a change to that.

use std::collections::BTreeSet;

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::journal::Items;
use trefoil_store::table::{
    GroupRow, Membership, PortRow, Rule, copy, membership, rule, security_group,
};
use trefoil_store::value::{GroupId, Presence, ResourceType};

use super::rules_of;
use crate::network::lookup;
use crate::network::view::{self, SecurityGroup};
use crate::resource::find;
use crate::{Caller, Error, Operation, Resource, Result, ledger};

/// Makes `groups` the port's groups. Only an admin may add one that is neither its project's
/// nor shared with that.
pub(crate) async fn set_memberships(
    op: &Operation,
    port: &PortRow,
    groups: &[GroupId],
) -> Result<()> {
    let (old, new) = (lookup::groups_of(op.db(), port.id).await?, groups.iter().copied().collect());
    let is_shared = async |id| -> Result<bool> {
        Ok(!view::shared_with(op.db(), &port.project_id, &[id]).await?.is_empty())
    };
    for group in old.symmetric_difference(&new).copied().collect::<Vec<_>>() {
        let group = lock(op, group).await?;
        let membership = Membership { port_id: port.id, security_group_id: group.id };
        if old.contains(&group.id) {
            op.tx.delete(membership).await?;
        } else if group.project_id == port.project_id
            || op.caller.is_admin()
            || is_shared(group.id).await?
        {
            op.tx.insert(membership).await?;
        } else {
            return Err(SecurityGroup::missing(group.id));
        }
        notify(op, port, group.id, &group.project_id).await?;
    }
    if new.len() > 1 && !new.is_subset(&old) {
        check_alike(op.db(), new).await?;
    }
    Ok(())
}

async fn check_alike(db: &Db, groups: BTreeSet<GroupId>) -> Result<()> {
    let named = security_group::Entity::find().filter(security_group::Column::Id.is_in(groups));
    let kinds = named.select_only().column(security_group::Column::Stateful).distinct();
    if kinds.into_tuple::<bool>().all(db).await?.len() > 1 {
        let message = "A port cannot be in both stateful and stateless security groups.";
        return Err(Error::conflict("SecurityGroupConflict", message));
    }
    Ok(())
}

/// Puts a new port into a group that is known to be its project's. Should the group have gone
/// meanwhile, the foreign key has the transaction run again.
pub(crate) async fn join_own(op: &Operation, port: &PortRow, group: GroupId) -> Result<()> {
    op.tx.lock(group).await?;
    op.tx.insert(Membership { port_id: port.id, security_group_id: group }).await?;
    notify(op, port, group, &port.project_id).await
}

/// To be called when a port's addresses change, after it enters a pod and before it leaves one.
pub(crate) async fn member_changed(op: &Operation, port: &PortRow) -> Result<()> {
    for group in lookup::groups_of(op.db(), port.id).await? {
        notify(op, port, group, &lock(op, group).await?.project_id).await?;
    }
    Ok(())
}

async fn lock(op: &Operation, group: GroupId) -> Result<GroupRow> {
    op.tx.lock(group).await?;
    find::<SecurityGroup>(op.db(), &Caller::system(), group).await
}

async fn notify(op: &Operation, port: &PortRow, group: GroupId, owner: &str) -> Result<()> {
    if let Some(pod) = port.pod_id {
        let key = ledger::Key::new(ResourceType::SecurityGroup, group, pod);
        let copy = ledger::ensure(&op.tx, key, owner, None).await?;
        // Only a pod's first and last member decide whether it has the group.
        let others = lookup::members_in(group, pod).filter(membership::Column::PortId.ne(port.id));
        if copy.presence != Presence::Present || others.one(op.db()).await?.is_none() {
            ledger::enqueue(&op.tx, &copy);
        }
        if copy.presence == Presence::Absent {
            start_journals(op, &rules_of(op.db(), group).await?).await?;
        }
    }
    let is_list = copy::Column::ResourceType.eq(ResourceType::GroupMembers);
    let concerned = admits(op.db(), group).or(is_list.and(copy::Column::TopId.eq(group)));
    let concerned = copy::Entity::find().filter(concerned).all(op.db()).await?;
    if !concerned.is_empty() {
        op.tx.note(group, Items::one(port.id)).await?;
    }
    let (lists, admitting): (Vec<_>, Vec<_>) =
        concerned.iter().partition(|it| it.resource_type == ResourceType::GroupMembers);
    // Rules that name the pod's list of the members stay as they are.
    let listed: BTreeSet<_> = lists.iter().map(|it| (it.pod_id, &it.project_id)).collect();
    let expanded =
        admitting.into_iter().filter(|it| !listed.contains(&(it.pod_id, &it.project_id)));
    expanded.chain(lists).for_each(|copy| ledger::enqueue(&op.tx, copy));
    Ok(())
}

/// To be called before a copy gets `rules`. Nobody journals the members of a group that no copy names.
pub(crate) async fn start_journals(op: &Operation, rules: &[Rule]) -> Result<()> {
    for remote in BTreeSet::from_iter(rules.iter().filter_map(|rule| rule.remote_group_id)) {
        op.tx.note(remote, Items::All).await?;
    }
    Ok(())
}

/// Has every group that admits the members of `group` worked out again, wherever it is.
pub(crate) async fn refresh_dependants(op: &Operation, group: GroupId) -> Result<()> {
    for copy in copy::Entity::find().filter(admits(op.db(), group)).all(op.db()).await? {
        ledger::enqueue(&op.tx, &copy);
    }
    ledger::refresh(&op.tx, ResourceType::GroupMembers, group).await
}

/// Selects the copies of the groups whose rules name `group`.
pub(crate) fn admits(db: &Db, group: GroupId) -> Expr {
    let rules = rule::Entity::find().filter(rule::Column::RemoteGroupId.eq(group));
    let groups = rules.select_only().column(rule::Column::SecurityGroupId).into_query();
    let is_group = copy::Column::ResourceType.eq(ResourceType::SecurityGroup);
    is_group.and(db.is_among(copy::Column::TopId, groups))
}
