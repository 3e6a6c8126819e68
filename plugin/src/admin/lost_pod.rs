//! Giving up everything in a pod that will never answer again.
//!
//! Each thing has a transaction of its own, since a pod may hold thousands. Every step leaves the
//! records sound, and may be taken again.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use trefoil_admin::Losses;
use trefoil_store::table::volume::Kind;
use trefoil_store::table::{PodCopy, connection, copy, manual_routing, port};
use trefoil_store::value::{MoveState, PodId, ResourceType, Text};
use uuid::Uuid;

use super::avoidance::move_out;
use super::{Admin, abandon};
use crate::adoption::release;
use crate::compute::{ports, server};
use crate::ledger::Key;
use crate::moves::progress;
use crate::network::presence;
use crate::volume::record;
use crate::{Error, Operation, Result, alias, ledger, moves};

impl Admin {
    /// Leaves only what an operator has put into the pod on purpose: external networks and declared
    /// segments, with whatever needs them, and routers that may be nowhere else.
    pub async fn abandon_pod(&self, id: PodId, service_project: &str) -> Result<Losses> {
        let pod = self.pod(id).await?;
        if !pod.maintenance {
            let message =
                format!("Pod {} must be in maintenance to be abandoned.", pod.region_name);
            return Err(Error::conflict("PodInService", message));
        }
        self.write(|op| async move { release::disown(&op, id).await }).await?;
        self.write(|op| async move { progress::give_up_pod(&op, id).await }).await?;
        let losses = self.forget_workloads(id).await?;
        self.unbind_ports(id).await?;
        for router in self.routers_in(id).await? {
            self.write(|op| async move { move_out(&op, router, id, service_project).await })
                .await?;
        }
        for gateway in self.gateways().await?.iter().filter(|gateway| gateway.pod_id == id) {
            self.remove_gateway(gateway.id, true).await?;
        }
        self.write(|op| async move {
            let connections = connection::Column::PodId.eq(id);
            connection::Entity::delete_many().filter(connections).exec(op.db()).await?;
            let records = manual_routing::Column::PodId.eq(id);
            manual_routing::Entity::delete_many().filter(records).exec(op.db()).await?;
            Ok(())
        })
        .await?;
        // One copy can be needed for as long as another is there.
        while self.abandon_copies(id, service_project).await? {}
        Ok(losses)
    }

    async fn forget_workloads(&self, pod: PodId) -> Result<Losses> {
        let mut losses = Losses::default();
        // What has been copied in full arrives in its new pod all the same.
        let is_saved = async |id| {
            let moving = moves::holding(self.db(), id).await?;
            Ok::<_, Error>(moving.is_some_and(|it| it.state == MoveState::Starting))
        };
        for server in &server::in_pod(self.db(), pod).await? {
            if !is_saved(server.move_id).await? {
                self.write(|op| async move { server::release(&op, server).await }).await?;
                losses.servers.extend(self.top_id(server.server_id).await?);
            }
        }
        for stored in &record::list(self.db(), Some(pod), None).await? {
            if !is_saved(stored.move_id).await? {
                self.write(|op| async move { record::forget(&op, stored).await }).await?;
                let lost = match stored.kind {
                    Kind::Volume => &mut losses.volumes,
                    Kind::Snapshot => &mut losses.snapshots,
                    Kind::Backup => &mut losses.backups,
                    // It holds no data of its own.
                    Kind::Group => continue,
                };
                lost.extend(self.top_id(stored.bottom_id).await?);
            }
        }
        Ok(losses)
    }

    pub(super) async fn top_id(&self, in_pod: Option<Text<Uuid>>) -> Result<Option<Uuid>> {
        let Some(id) = in_pod else { return Ok(None) };
        Ok(Some(alias::top_id(self.db(), *id).await?))
    }

    async fn unbind_ports(&self, pod: PodId) -> Result<()> {
        let ports = port::Entity::find().filter(port::Column::PodId.eq(pod)).all(self.db()).await?;
        for port in ports.iter().filter(|port| port.is_tenants()) {
            self.write(|op| async move { ports::unplug(&op, port, Duration::ZERO).await }).await?;
        }
        Ok(())
    }

    /// Returns whether there was any that the pod does not need.
    async fn abandon_copies(&self, pod: PodId, service_project: &str) -> Result<bool> {
        let mut has_abandoned = false;
        for copy in &self.copies_in(pod).await? {
            match self.write(|op| async move { give_up(&op, copy, service_project).await }).await {
                Ok(is_gone) => has_abandoned |= is_gone,
                Err(Error::Conflict(_) | Error::NoAddress(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(has_abandoned)
    }

    /// The latest first, which mostly puts a copy before those that it needs.
    pub(super) async fn copies_in(&self, pod: PodId) -> Result<Vec<PodCopy>> {
        let in_pod = ledger::in_neutron().filter(copy::Column::PodId.eq(pod));
        Ok(in_pod.order_by_desc(copy::Column::Id).all(self.db()).await?)
    }
}

/// Returns whether the ledger entry has gone.
async fn give_up(op: &Operation, copy: &PodCopy, service_project: &str) -> Result<bool> {
    if let (ResourceType::Network, Some(network)) = (copy.resource_type, copy.network_id) {
        op.tx.lock(network).await?;
    }
    let key = Key::from(copy);
    let Some(copy) = key.find(op.db()).await? else { return Ok(true) };
    // No server is going to come during the grace period.
    if copy.expires_at.is_some() {
        presence::expire_network(op, copy.clone(), op.tx.now()).await?;
    }
    abandon::copy(op, &copy, service_project).await?;
    Ok(key.find(op.db()).await?.is_none())
}
