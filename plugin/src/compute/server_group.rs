//! Server groups. Affinity keeps a group in one pod; within a pod, its own copy does the rest.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use trefoil_store::table::compute::{Limited, Server, ServerGroup, server, server_group};
use trefoil_store::value::{ResourceType, Text};
use trefoil_store::{Db, Written};
use uuid::Uuid;

use super::Allowance;
use super::copy;
use crate::{Caller, Error, Operation, Plugin, Result};

pub async fn list(db: &Db, caller: &Caller, all_projects: bool) -> Result<Vec<ServerGroup>> {
    caller.require_reader()?;
    let mut groups = server_group::Entity::find()
        .order_by_asc(server_group::Column::CreatedAt)
        .order_by_asc(server_group::Column::Id);
    if !(all_projects && caller.sees_all()) {
        groups = groups.filter(caller.owns(server_group::Column::ProjectId));
    }
    Ok(groups.all(db).await?)
}

pub async fn show(db: &Db, caller: &Caller, id: &str) -> Result<ServerGroup> {
    caller.require_reader()?;
    let message = format!("Instance group {id} could not be found.");
    let missing = || Error::missing("InstanceGroupNotFound", id, &message);
    let id: Text<Uuid> = id.parse().map_err(|_| missing())?;
    let group = server_group::Entity::find_by_id(id).one(db).await?;
    group.filter(|group| caller.sees(&group.project_id)).ok_or_else(missing)
}

/// Those that are still being booted too.
pub async fn members(db: &Db, group: &ServerGroup) -> Result<Vec<Server>> {
    let members = server::Entity::find().filter(server::Column::GroupId.eq(group.id));
    Ok(members.order_by_asc(server::Column::CreatedAt).all(db).await?)
}

pub async fn create(
    plugin: &Plugin,
    caller: &Caller,
    limits: &Allowance,
    new: &ServerGroup,
) -> Result<()> {
    caller.require_member()?;
    let create = async |op: Operation| -> Result<()> {
        op.lock_project(&new.project_id).await?;
        limits.room(op.db()).await?.check(&[(Limited::ServerGroups, 1)])?;
        Ok(op.tx.insert(new.clone()).await?)
    };
    plugin.write(caller, create).await.map(drop)
}

/// Its servers stay.
pub async fn delete(plugin: &Plugin, caller: &Caller, id: &str) -> Result<Written<()>> {
    caller.require_member()?;
    plugin.write(caller, async |op| remove(&op, show(op.db(), caller, id).await?).await).await
}

pub(crate) async fn remove(op: &Operation, group: ServerGroup) -> Result<()> {
    op.lock_project(&group.project_id).await?;
    server::Entity::update_many()
        .col_expr(server::Column::GroupId, None::<String>.into())
        .filter(server::Column::GroupId.eq(group.id))
        .exec(op.db())
        .await?;
    copy::abandon(&op.tx, ResourceType::ServerGroup, *group.id).await?;
    Ok(op.tx.delete(group).await?)
}
