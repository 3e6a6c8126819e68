//! Following moves, and emptying a pod of all that needs no move.

use std::time::Duration;

use sea_orm::sea_query::any;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use trefoil_admin as wire;
use trefoil_store::table::moves::{Column, Entity};
use trefoil_store::table::{Move, router};
use trefoil_store::value::{MoveId, MoveState, PodId, ResourceType, Timestamp};
use uuid::Uuid;

use super::{Admin, avoidance, holdings, missing, time};
use crate::compute::server;
use crate::ledger::Key;
use crate::moves::{self, progress};
use crate::network::{presence, refresh};
use crate::{Error, Operation, Result, alias};

/// A list has those that have ended for so long, and at most so many.
const HISTORY: (Duration, u64) = (Duration::from_secs(48 * 3600), 1000);

impl Admin {
    /// The latest first.
    pub async fn moves(&self) -> Result<Vec<wire::Move>> {
        let recent =
            any![Column::EndedAt.is_null(), Column::EndedAt.gt(Timestamp::now() - HISTORY.0)];
        let rows = Entity::find().filter(recent).order_by_desc(Column::CreatedAt).limit(HISTORY.1);
        let mut shown = Vec::new();
        for row in rows.all(self.db()).await? {
            shown.push(self.show_move(&row).await?);
        }
        Ok(shown)
    }

    pub async fn one_move(&self, id: MoveId) -> Result<wire::Move> {
        self.show_move(&moves::get(self.db(), id).await?.ok_or_else(|| missing("Move", id))?).await
    }

    pub async fn confirm_move(&self, id: MoveId) -> Result<wire::Move> {
        Ok(shown(&self.write(async |op| progress::confirm(&op, id).await).await?))
    }

    pub async fn revert_move(&self, id: MoveId) -> Result<wire::Move> {
        Ok(shown(&self.write(async |op| progress::revert(&op, id, None).await).await?))
    }

    /// Only the pod knows which of its volumes are `detached`.
    pub async fn evacuation(&self, id: PodId, detached: &[Uuid]) -> Result<wire::Evacuation> {
        let (pod, db) = (self.pod(id).await?, self.db());
        let (mut server_ids, mut volume_ids) = (Vec::new(), Vec::new());
        for server in server::in_pod(db, id).await? {
            server_ids.extend(self.top_id(server.server_id).await?);
        }
        for &volume in detached {
            volume_ids.push(alias::top_id(db, volume).await?);
        }
        let router_ids = self.routers_in(id).await?.into_iter().map(Into::into).collect();
        let holdings = holdings::list(db, &pod).await?;
        Ok(wire::Evacuation { server_ids, volume_ids, router_ids, holdings })
    }

    /// Gives the routers other homes, and ends the grace of the networks that nothing needs there.
    pub async fn clear_pod(&self, id: PodId, service_project: &str) -> Result<()> {
        let pod = self.pod(id).await?;
        if !pod.maintenance {
            let message = format!("Pod {} must be drained to be evacuated.", pod.region_name);
            return Err(Error::conflict("PodInService", message));
        }
        for router in self.routers_in(id).await? {
            let move_out = async |op: Operation| {
                avoidance::move_out(&op, router, id, service_project).await?;
                let row = router::Entity::find_by_id(router);
                match row.one(op.db()).await? {
                    Some(row) => refresh::router_changed(&op, &row).await,
                    None => Ok(()),
                }
            };
            self.write(move_out).await?;
        }
        let copies = self.copies_in(id).await?;
        let networks = copies.iter().filter(|it| it.resource_type == ResourceType::Network);
        for copy in networks.filter(|it| it.expires_at > Some(Timestamp::now())) {
            let expire = async |op: Operation| {
                op.tx.lock(&copy.top_id).await?;
                match Key::from(copy).find(op.db()).await?.filter(|it| it.expires_at.is_some()) {
                    Some(idle) => presence::expire_network(&op, idle, op.tx.now()).await,
                    None => Ok(()),
                }
            };
            self.write(expire).await?;
        }
        Ok(())
    }

    async fn show_move(&self, row: &Move) -> Result<wire::Move> {
        let job = if row.ended_at.is_none() { row.job().record(self.db()).await? } else { None };
        Ok(wire::Move { job_error: job.and_then(|job| job.error), ..shown(row) })
    }
}

pub fn shown(row: &Move) -> wire::Move {
    let items = || row.cargo.items.iter();
    let awaits_operator = row.state == MoveState::Verifying && !row.confirms_itself;
    let downtime = row.started_at.zip(row.stopped_at).map(|(up, down)| up.since(down));
    wire::Move {
        id: Some(row.id.into()),
        kind: if row.server().is_some() { "server" } else { "volume" }.into(),
        resource_id: *row.top_id,
        name: row.name.clone(),
        project_id: row.project_id.clone(),
        source_pod_id: row.source_pod_id.into(),
        target_pod_id: row.target_pod_id.into(),
        purpose: row.purpose.to_string(),
        state: row.state.to_string(),
        is_busy: row.ended_at.is_none() && !awaits_operator,
        volume_ids: items().filter(|it| !it.is_server()).map(|it| it.top_id).collect(),
        gigabytes: items().map(|it| it.gigabytes).sum(),
        copied_gigabytes: items().filter(|it| it.is_copied).map(|it| it.gigabytes).sum(),
        downtime_seconds: downtime.map(|time| time.as_secs_f64()),
        error: row.error.clone(),
        job_error: None,
        created_at: time(row.created_at),
        ended_at: row.ended_at.map(time),
    }
}
