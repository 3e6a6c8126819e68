//! The other pods that a project is adopted from, and in which it has nothing any more.
//!
//! Neutron makes a default group for any project that it has seen, so that does not count.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::Db;
use trefoil_store::table::{Adoption, PodCopy, copy, security_group};
use trefoil_store::value::{GroupId, Origin, ResourceType};

use super::entries;
use crate::network::security_group::{DEFAULT, is_referred_to};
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
        let Some(id) = id else { continue };
        let group = op.lock::<SecurityGroup>(id).await?;
        if !is_referred_to(op.db(), id).await? {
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
