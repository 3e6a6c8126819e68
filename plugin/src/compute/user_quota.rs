//! Quotas for one user, which hold besides those of the project.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait};
use trefoil_store::Db;
use trefoil_store::table::compute::UserQuota;
use trefoil_store::table::compute::user_quota::{Column, Entity};

use super::quota::{self, Amounts};
use crate::{Caller, Plugin, Result};

/// Those that an admin has set for the user.
pub async fn own(db: &Db, project_id: &str, user_id: &str) -> Result<Amounts> {
    let rows = Entity::find().filter(Column::ProjectId.eq(project_id));
    let rows = rows.filter(Column::UserId.eq(user_id)).all(db).await?;
    Ok(Amounts(rows.iter().map(|row| (row.resource, row.maximum)).collect()))
}

/// The least that the project needs so that all its users can reach their own limits.
pub(super) async fn promised(db: &Db, project_id: &str) -> Result<Amounts> {
    let mut promised = Amounts::default();
    for row in Entity::find().filter(Column::ProjectId.eq(project_id)).all(db).await? {
        let (sum, limit) = (promised.0.entry(row.resource).or_default(), row.maximum.max(0));
        *sum = if row.resource.adds_up() { *sum + limit } else { limit.max(*sum) };
    }
    Ok(promised)
}

/// With `within`, the project's limits, refuses to promise more than those, or less than is in use.
pub async fn set(
    plugin: &Plugin,
    caller: &Caller,
    (project_id, user_id): (&str, &str),
    limits: &Amounts,
    within: Option<&Amounts>,
) -> Result<()> {
    caller.require_admin("change quotas")?;
    let written = plugin.write(caller, |op| async move {
        op.lock_project(project_id).await?;
        for (&resource, &maximum) in &limits.0 {
            let (project_id, user_id) = (project_id.into(), user_id.into());
            let row = UserQuota { project_id, user_id, resource, maximum };
            op.tx.delete(row.clone()).await?;
            op.tx.insert(row).await?;
        }
        let Some(project) = within else { return Ok(()) };
        limits.require_above(&quota::usage(op.db(), project_id, Some(user_id)).await?, "in use")?;
        let mut promised = promised(op.db(), project_id).await?;
        promised.0.retain(|resource, _| limits.0.contains_key(resource));
        project.require_above(&promised, "that users' quotas would promise in the project")
    });
    written.await.map(drop)
}

pub async fn reset(
    plugin: &Plugin,
    caller: &Caller,
    project_id: &str,
    user_id: &str,
) -> Result<()> {
    caller.require_admin("change quotas")?;
    let written =
        plugin.write(caller, |op| async move { forget(op.db(), project_id, Some(user_id)).await });
    written.await.map(drop)
}

/// Of one user, or of all.
pub(super) async fn forget(db: &Db, project_id: &str, user_id: Option<&str>) -> Result<()> {
    let rows = Entity::delete_many().filter(Column::ProjectId.eq(project_id));
    rows.apply_if(user_id, |all, id| all.filter(Column::UserId.eq(id))).exec(db).await?;
    Ok(())
}
