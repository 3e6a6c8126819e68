//! Boots that are answered before their pod is asked, since it has yet to get their image.
//!
//! Users know such a server by its record's id, which becomes an [alias](crate::alias) of the pod's.

use sea_orm::{ColumnTrait, EntityTrait, JoinType, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::table::compute::{Change, Server, WaitingBoot, server as record, waiting_boot};
use trefoil_store::value::{BootId, Json, PodId, Presence};
use trefoil_store::{Db, DbErr};
use uuid::Uuid;

use super::server;
use crate::{Operation, Result, alias};

pub async fn get(db: &Db, id: BootId) -> Result<Option<WaitingBoot>, DbErr> {
    waiting_boot::Entity::find_by_id(id).one(db).await
}

/// Without a `project`, those of all.
pub async fn in_pod(
    db: &Db,
    pod: PodId,
    project: Option<&str>,
) -> Result<Vec<(WaitingBoot, Server)>, DbErr> {
    let own = waiting_boot::Entity::belongs_to(record::Entity).from(waiting_boot::Column::BootId);
    let all =
        waiting_boot::Entity::find().join(JoinType::InnerJoin, own.to(record::Column::Id).into());
    let all = all.apply_if(project, |all, id| all.filter(record::Column::ProjectId.eq(id)));
    let rows =
        all.filter(record::Column::PodId.eq(pod)).select_also(record::Entity).all(db).await?;
    Ok(rows.into_iter().filter_map(|(waiting, server)| Some((waiting, server?))).collect())
}

/// Hands the boot from its request to its job.
pub async fn begin(op: &Operation, boot: &Server, request: String) -> Result<()> {
    let now = server::lock_existing(op, boot).await?;
    op.tx.insert(WaitingBoot { boot_id: now.id, request, fault: None }).await?;
    op.tx.enqueue(now.job(), &now.project_id);
    server::save(op, Server { pending: Json::default(), ..now }).await
}

/// As a server in error does, it keeps its quota and its ports until it is deleted.
pub async fn fail(op: &Operation, boot: &Server, fault: &str) -> Result<()> {
    let now = server::lock_existing(op, boot).await?;
    let Some(waiting) = get(op.db(), now.id).await? else { return Ok(()) };
    op.tx.save(WaitingBoot { fault: Some(fault.into()), ..waiting }).await?;
    server::key(&now).record(&op.tx, Presence::Absent, None).await?;
    server::save(op, Server { status: "ERROR".into(), pending: Json::default(), ..now }).await
}

/// Returns false if the pod has the server by now, or is being asked for it.
pub async fn cancel(op: &Operation, boot: &Server) -> Result<bool> {
    let now = server::lock_existing(op, boot).await?;
    let is_free = now.server_id.is_none() && !server::is_pending(&now, Change::Create);
    if is_free {
        server::release(op, &now).await?;
    }
    Ok(is_free)
}

/// The pod has made the server, whether or not its boot has waited.
pub(super) async fn end(op: &Operation, boot: &Server, server_id: Uuid) -> Result<()> {
    let Some(waiting) = get(op.db(), boot.id).await? else { return Ok(()) };
    for id in [(boot.id.into(), None), (server_id, Some(boot.pod_id))] {
        alias::add(&op.tx, id, boot.id.into(), server_id).await?;
    }
    Ok(op.tx.delete(waiting).await?)
}
