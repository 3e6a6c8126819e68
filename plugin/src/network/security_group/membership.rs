//! Which ports are in a group, and which copies must hear of a change to that.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::table::{GroupRow, Membership, PortRow, copy, rule};
use trefoil_store::value::{GroupId, ResourceType};

use crate::network::lookup;
use crate::network::view::SecurityGroup;
use crate::resource::find;
use crate::{Caller, Operation, Resource, Result, ledger};

/// Makes `groups` the port's groups. Only an admin may add another project's.
pub(crate) async fn set_memberships(
    op: &Operation,
    port: &PortRow,
    groups: &[GroupId],
) -> Result<()> {
    let (old, new) = (lookup::groups_of(op.db(), port.id).await?, groups.iter().copied().collect());
    for group in old.symmetric_difference(&new).copied().collect::<Vec<_>>() {
        let group = lock(op, group).await?;
        let membership = Membership { port_id: port.id, security_group_id: group.id };
        if old.contains(&group.id) {
            op.tx.delete(membership).await?;
        } else if group.project_id == port.project_id || op.caller.is_admin() {
            op.tx.insert(membership).await?;
        } else {
            return Err(SecurityGroup::missing(group.id));
        }
        notify(op, port, group.id, &group.project_id).await?;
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
        ledger::enqueue(&op.tx, &ledger::ensure(&op.tx, key, owner, None).await?);
    }
    refresh_dependants(op, group).await
}

/// Has every group that admits the members of `group` worked out again, wherever it is.
pub(super) async fn refresh_dependants(op: &Operation, group: GroupId) -> Result<()> {
    let rules = rule::Entity::find().filter(rule::Column::RemoteGroupId.eq(group));
    let dependants = rules.select_only().column(rule::Column::SecurityGroupId).into_query();
    let copies = copy::Entity::find()
        .filter(copy::Column::ResourceType.eq(ResourceType::SecurityGroup))
        .filter(op.db().is_among(copy::Column::TopId, dependants));
    copies.all(op.db()).await?.iter().for_each(|copy| ledger::enqueue(&op.tx, copy));
    Ok(())
}
