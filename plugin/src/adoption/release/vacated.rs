//! The other pods that a project is adopted from, and in which it has nothing any more.
//!
//! Neutron makes a default group for any project that it has seen, so that does not count.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::Db;
use trefoil_store::table::{Adoption, GroupRow, PodCopy, copy, rule, security_group};
use trefoil_store::value::{GroupId, Origin, ResourceType};

use super::entries;
use crate::network::lookup;
use crate::network::security_group::DEFAULT;
use crate::network::view::SecurityGroup;
use crate::{Operation, Result, adoption};

/// The project's adoptions from other pods.
pub(super) async fn others(db: &Db, own: &Adoption) -> Result<Vec<Adoption>> {
    let mut all = adoption::of_project(db, &own.project_id).await?;
    all.retain(|it| it.pod_id != own.pod_id && !it.is_incomplete());
    Ok(all)
}

/// Something of the project's that was adopted from the pod, and is still there.
pub(super) async fn holding(db: &Db, other: &Adoption) -> Result<Option<PodCopy>> {
    let defaults = super::owned!(security_group, &other.project_id);
    let defaults = defaults.filter(security_group::Column::Name.eq(DEFAULT)).into_query();
    Ok(originals(other).filter(copy::Column::TopId.not_in_subquery(defaults)).one(db).await?)
}

/// The pod keeps its default group. The top's stays only if something uses it.
pub(super) async fn leave(op: &Operation, other: Adoption) -> Result<()> {
    if holding(op.db(), &other).await?.is_some() {
        return Ok(());
    }
    for entry in originals(&other).all(op.db()).await? {
        let id: Option<GroupId> = entry.top_id.parse().ok();
        op.tx.delete(entry).await?;
        if let Some(id) = id
            && let Some(group) = unused(op, id).await?
        {
            op.remove::<SecurityGroup>(group).await?;
        }
    }
    Ok(op.tx.delete(other).await?)
}

fn originals(other: &Adoption) -> Select<copy::Entity> {
    let adopted = entries(other).filter(copy::Column::Origin.eq(Origin::Adopted));
    // A key pair is its user's.
    adopted.filter(copy::Column::ResourceType.ne(ResourceType::KeyPair))
}

async fn unused(op: &Operation, id: GroupId) -> Result<Option<GroupRow>> {
    let group = op.lock::<SecurityGroup>(id).await?;
    let naming = rule::Entity::find().filter(rule::Column::RemoteGroupId.eq(id));
    let is_used = lookup::memberships(id).one(op.db()).await?.is_some()
        || naming.filter(rule::Column::SecurityGroupId.ne(id)).one(op.db()).await?.is_some();
    Ok((!is_used).then_some(group))
}
