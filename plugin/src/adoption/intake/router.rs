//! Routers with their gateways, and floating IPs.

use trefoil_store::table::{FloatingIpRow, PortRow, RouterRow};
use trefoil_store::value::{
    Json, NetworkId, PodId, PortId, PortRole, ResourceType, RouterId, Text,
};
use uuid::Uuid;

use super::{Intake, Taken, follow, follow_set, forwarding, locked, port, qos};
use crate::adoption::estate::{FloatingIp, Part, Port, Router};
use crate::ledger::{self, Key};
use crate::network::{association, ipam, lookup, refresh, router, view};
use crate::{Error, Operation, Result};

impl Taken for Router {
    fn key(&self, pod: PodId) -> Key {
        Key::new(Self::KIND, self.id(), pod).of(self.id())
    }

    async fn insert(&self, intake: &Intake<'_>) -> Result<Self> {
        let standard = &self.standard;
        let row = RouterRow {
            id: standard.id.into(),
            project_id: standard.project_id.clone(),
            name: standard.name.clone(),
            admin_state_up: self.admin_state_up,
            availability_zone_hints: Json(self.availability_zone_hints.clone()),
            routes: Json(self.routes.iter().copied().collect()),
            gateway_port_id: self.insert_gateway(intake).await?,
            enable_snat: self.external_gateway_info.as_ref().is_none_or(|it| it.enable_snat),
            pending_subnets: Json::default(),
            avoided_pods: Json::default(),
            description: standard.description.clone(),
            revision: standard.revision_number,
            created_at: standard.created_at.into(),
            updated_at: standard.updated_at.into(),
        };
        intake.op.tx.insert(row).await?;
        Ok(self.clone())
    }

    async fn merge(&self, old: &Self, intake: &Intake<'_>) -> Result<()> {
        let op = intake.op;
        let Some(before) = locked::<view::Router>(op, self.id().into()).await? else {
            return Ok(());
        };
        let mut row = before.clone();
        follow(&mut row.name, &old.standard.name, &self.standard.name);
        follow(&mut row.admin_state_up, &old.admin_state_up, &self.admin_state_up);
        follow_set(&mut row.routes.0, &old.routes, &self.routes);
        intake.label(&mut row.description, &old.standard, &self.standard).await?;
        if old.external_gateway_info != self.external_gateway_info {
            if let Some(id) = row.gateway_port_id.take() {
                drop_gateway(op, id, intake.pod()).await?;
            }
            row.gateway_port_id = self.insert_gateway(intake).await?;
            row.enable_snat = self.external_gateway_info.as_ref().is_none_or(|it| it.enable_snat);
            row.pending_subnets.0.clear();
        }
        if intake.save(&mut row, &before).await? || old.interfaces != self.interfaces {
            refresh::router_changed(op, &row).await?;
        }
        Ok(())
    }
}

impl Router {
    async fn insert_gateway(&self, intake: &Intake<'_>) -> Result<Option<PortId>> {
        match self.external_gateway_info {
            Some(_) => hold(intake, self.gateway_port.as_ref(), self.id()).await.map(Some),
            None => Ok(None),
        }
    }
}

/// The pod has let go of its addresses already, unless it is another's.
async fn drop_gateway(op: &Operation, id: PortId, pod: PodId) -> Result<()> {
    Key::new(ResourceType::ExternalPort, id, pod).forget(&op.tx).await?;
    super::remove::<view::Port>(op, id).await?;
    ipam::free_unless_copied(op, id).await
}

/// Records the port that holds the addresses of `parent` on an external network.
async fn hold(intake: &Intake<'_>, port: Option<&Port>, parent: Uuid) -> Result<PortId> {
    let moving = || Error::conflict("PortNotFound", format!("The pod is still changing {parent}."));
    let (op, port) = (intake.op, port.ok_or_else(moving)?);
    let network = op.lock::<view::Network>(intake.top::<NetworkId>(port.network_id)).await?;
    let row =
        PortRow { role: PortRole::External, pod_id: None, placed_at: None, ..port.row(intake) };
    op.tx.insert(PortRow { project_id: String::new(), qos_policy_id: None, ..row }).await?;
    port::claim_all(intake, network.id, &[port]).await?;
    let key = Key::new(ResourceType::ExternalPort, port.id(), intake.pod()).of(parent);
    ledger::ensure(&op.tx, key, &network.project_id, Some(network.id)).await?;
    Ok(port.id().into())
}

/// Its interfaces have gone with it.
pub(super) async fn remove(op: &Operation, id: RouterId) -> Result<()> {
    op.tx.lock(id).await?;
    for interface in lookup::interfaces_of(op.db(), id).await? {
        op.tx.lock(interface.network_id).await?;
        router::remove_legs(op, interface.id).await?;
        op.remove::<view::Port>(interface).await?;
    }
    super::remove::<view::Router>(op, id).await
}

impl Taken for FloatingIp {
    async fn insert(&self, intake: &Intake<'_>) -> Result<Self> {
        let standard = &self.standard;
        let mut row = FloatingIpRow {
            id: standard.id.into(),
            project_id: standard.project_id.clone(),
            floating_network_id: intake.top(self.floating_network_id),
            floating_port_id: hold(intake, self.holder.as_ref(), standard.id).await?,
            floating_ip_address: Some(Text(self.floating_ip_address)),
            subnet_id: None,
            status: String::new(),
            port_id: None,
            fixed_ip_address: None,
            router_id: None,
            qos_policy_id: self.qos_policy_id.map(|id| intake.top(id)),
            description: standard.description.clone(),
            revision: standard.revision_number,
            created_at: standard.created_at.into(),
            updated_at: standard.updated_at.into(),
        };
        self.associate(&mut row, intake);
        intake.op.tx.insert(row.clone()).await?;
        if !self.forwardings.is_empty() {
            let bare = Self { forwardings: Default::default(), ..self.clone() };
            forwarding::merge(intake, &mut row, (&bare, self)).await?;
            intake.op.tx.save(row).await?;
        }
        Ok(self.clone())
    }

    async fn merge(&self, old: &Self, intake: &Intake<'_>) -> Result<()> {
        let op = intake.op;
        let Some(before) = locked::<view::FloatingIp>(op, self.id().into()).await? else {
            return Ok(());
        };
        let mut row = before.clone();
        intake.label(&mut row.description, &old.standard, &self.standard).await?;
        // The port in the pod may be a placeholder, but it has the address of the top's.
        let is_as_before = row.fixed_ip_address.as_deref() == old.fixed_ip_address.as_ref();
        let has_moved =
            (old.port_id, old.fixed_ip_address) != (self.port_id, self.fixed_ip_address);
        if has_moved && is_as_before && row.port_id.is_some() {
            association::end(&mut row);
        }
        forwarding::merge(intake, &mut row, (old, self)).await?;
        if has_moved && is_as_before && !row.has_forwardings() {
            self.associate(&mut row, intake);
        }
        qos::follow_policy(intake, &mut row.qos_policy_id, old.qos_policy_id, self.qos_policy_id)
            .await?;
        if intake.save(&mut row, &before).await? || old.forwardings != self.forwardings {
            ledger::refresh(&op.tx, Self::KIND, row.id).await?;
        }
        Ok(())
    }
}

impl FloatingIp {
    fn associate(&self, row: &mut FloatingIpRow, intake: &Intake) {
        association::end(row);
        row.status.clone_from(&self.status);
        if let (Some(port), Some(address), Some(router)) =
            (self.port_id, self.fixed_ip_address, self.router_id)
        {
            (row.port_id, row.router_id) = (Some(intake.top(port)), Some(intake.top(router)));
            row.fixed_ip_address = Some(Text(address));
        }
    }
}
