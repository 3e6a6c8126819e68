//! A security group's members, and the address group that lists them in a pod.
//!
//! A pod gets the list when a copy there first has to admit a member by its address, and keeps it
//! while any copy of the project names the group.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use sea_orm::{ColumnTrait, EntityTrait, JoinType, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::Db;
use trefoil_store::journal::{self, Position};
use trefoil_store::table::{PodCopy, copy, ip_allocation, membership, port, security_group};
use trefoil_store::value::{GroupId, PodId, PortId, ResourceType, Text};

use crate::ledger::{self, Key};
use crate::network::lookup::{self, memberships};
use crate::network::security_group::admits;
use crate::{Operation, Result};

/// They are read without a lock, since new members would wait for it while a large group is read.
/// Whoever joins or leaves meanwhile has the job run again.
pub struct Members {
    position: Position,
    /// In the order of their addresses.
    all: Vec<(IpAddr, PortId, Option<PodId>)>,
}

impl Members {
    /// With `earlier` ones, only those that have changed since are read.
    pub async fn read(db: &Db, group: GroupId, earlier: Option<&Self>) -> Result<Self> {
        if let Some(earlier) = earlier
            && let Some((position, changed)) = journal::since(db, group, earlier.position).await?
        {
            let changed = BTreeSet::<PortId>::from_iter(changed);
            let kept = earlier.all.iter().filter(|(_, port, _)| !changed.contains(port));
            let members = Self { position, all: kept.copied().collect() };
            if changed.is_empty() {
                return Ok(members);
            }
            let rows = memberships(group).filter(membership::Column::PortId.is_in(changed));
            return members.with(db, rows).await;
        }
        let position = journal::position(db, group).await?;
        Self { position, all: Vec::new() }.with(db, memberships(group)).await
    }

    async fn with(mut self, db: &Db, rows: Select<membership::Entity>) -> Result<Self> {
        let ids = rows.select_only().column(membership::Column::PortId).into_query();
        let ports = port::Entity::find().filter(db.is_among(port::Column::Id, ids));
        let ports = ports.join(JoinType::InnerJoin, lookup::held_addresses()).select_only();
        let ports = ports.column(ip_allocation::Column::Address);
        let rows =
            ports.columns([port::Column::Id, port::Column::PodId]).into_tuple().all(db).await?;
        self.all.extend(rows.into_iter().map(|(Text(address), port, pod)| (address, port, pod)));
        self.all.sort();
        Ok(self)
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn addresses(&self, except_in: Option<PodId>) -> BTreeSet<IpNet> {
        let counted =
            self.all.iter().filter(|(_, _, pod)| except_in.is_none() || *pod != except_in);
        counted.map(|&(address, ..)| address.into()).collect()
    }
}

/// Gives the pod of `user` a list of the members of `group`, unless that is another project's: a
/// pod looks for an address group in the rule's own project.
pub async fn want_members(
    op: &Operation,
    group: GroupId,
    user: &PodCopy,
) -> Result<Option<PodCopy>> {
    op.tx.lock(group).await?;
    let row = security_group::Entity::find_by_id(group).one(op.db()).await?;
    if row.is_none_or(|row| row.project_id != user.project_id) {
        return Ok(None);
    }
    let key = Key::new(ResourceType::GroupMembers, group, user.pod_id);
    let list = ledger::ensure(&op.tx, key, &user.project_id, None).await?;
    ledger::enqueue(&op.tx, &list);
    // From now on they hear nothing of the members, so all must turn to the list.
    for other in
        users(op.db(), group, &list).all(op.db()).await?.iter().filter(|it| it.id != user.id)
    {
        ledger::enqueue(&op.tx, other);
    }
    Ok(Some(list))
}

pub async fn are_members_named(db: &Db, group: GroupId, list: &PodCopy) -> Result<bool> {
    Ok(users(db, group, list).one(db).await?.is_some())
}

pub async fn members_removed(op: &Operation, group: GroupId, list: &PodCopy) -> Result<()> {
    op.tx.lock(group).await?;
    let is_wanted = are_members_named(op.db(), group, list).await?;
    if is_wanted {
        ledger::enqueue(&op.tx, list);
    }
    super::record_removal(op, list, is_wanted).await
}

fn users(db: &Db, group: GroupId, list: &PodCopy) -> Select<copy::Entity> {
    copy::Entity::find()
        .filter(admits(db, group))
        .filter(copy::Column::PodId.eq(list.pod_id))
        .filter(copy::Column::ProjectId.eq(&list.project_id))
}
