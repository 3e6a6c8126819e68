//! Quotas for one user, which hold besides those of the project.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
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
        let mut promised = quota::promised(op.db(), project_id).await?;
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
    let written = plugin.write(caller, |op| async move {
        let rows = Entity::delete_many().filter(Column::ProjectId.eq(project_id));
        Ok(rows.filter(Column::UserId.eq(user_id)).exec(op.db()).await?)
    });
    written.await.map(drop)
}
