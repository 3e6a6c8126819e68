//! RBAC policies, which are parts of what they share.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::{Policy as PolicyRow, policy};
use trefoil_store::value::{SharedObject, Text};
use uuid::Uuid;

use crate::adoption::estate::Policy;
use crate::network::grants;
use crate::{Operation, Result};

/// Follows the change from `old` to `new`. True if there is one.
pub(super) async fn merge(
    op: &Operation,
    (kind, id): (SharedObject, Uuid),
    old: &[Policy],
    new: &[Policy],
) -> Result<bool> {
    if old == new {
        return Ok(false);
    }
    for gone in old.iter().filter(|it| !new.contains(it)) {
        policy::Entity::delete_many()
            .filter(policy::Column::ObjectId.eq(Text(id)))
            .filter(policy::Column::Action.eq(gone.action))
            .filter(policy::Column::TargetTenant.eq(&gone.target_tenant))
            .exec(op.db())
            .await?;
    }
    let grants = grants::of(op.db(), id).await?;
    let added = new
        .iter()
        .filter(|it| !old.contains(it) && !grants.contains(&(it.action, it.target_tenant.clone())));
    let rows = added.map(|it| PolicyRow {
        id: it.id.into(),
        project_id: it.project_id.clone(),
        object_type: kind,
        object_id: Text(id),
        action: it.action,
        target_tenant: it.target_tenant.clone(),
    });
    op.tx.insert_all(Vec::from_iter(rows)).await?;
    Ok(true)
}
