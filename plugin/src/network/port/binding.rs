//! Putting a port into a pod, which then needs its network and security groups. An admin does so by
//! binding the port to one of the pod's hosts.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trefoil_store::table::{NetworkRow, PortRow};
use trefoil_store::value::{PodId, PortRole, ResourceType};

use super::{PortChange, subports};
use crate::ledger::{self, Key};
use crate::network::port_row::UNBOUND;
use crate::network::{ipam, lookup, presence, reach, refresh, security_group};
use crate::pod::zone;
use crate::resource::assign;
use crate::{Error, Operation, Result};

const FAILED: &str = "binding_failed";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BindingChange {
    pub host: Option<Host>,
    pub vnic_type: Option<String>,
    pub profile: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Host {
    /// Empty to unbind the port.
    pub name: String,
    /// The pod that has the host. If none has, the binding fails, as it does in Neutron.
    pub pod: Option<PodId>,
}

pub(super) async fn apply(
    op: &Operation,
    network: &NetworkRow,
    row: &mut PortRow,
    change: &BindingChange,
) -> Result<()> {
    let Some(host) = apply_attributes(op, row, change)? else { return Ok(()) };
    if host.pod.is_some() && host.pod == row.pod_id {
        // The port's job watches a new binding closely at first.
        (row.host, row.placed_at) = (host.name.clone(), Some(op.tx.now()));
        return Ok(());
    }
    unplace(op, row, op.settings.copy_grace).await?;
    unbind(row);
    bind(op, network, row, host).await?;
    match host.pod {
        Some(pod) => place(op, network, row, pod).await,
        None => Ok(()),
    }
}

/// As [`apply`], for a port that is not stored yet. If that gives it a pod, [`enter`] must follow.
pub(super) async fn apply_to_new(
    op: &Operation,
    network: &NetworkRow,
    row: &mut PortRow,
    change: &BindingChange,
) -> Result<()> {
    match apply_attributes(op, row, change)? {
        Some(host) => bind(op, network, row, host).await,
        None => Ok(()),
    }
}

/// Applies all but the host, and returns that if the port is one that can be bound.
fn apply_attributes<'a>(
    op: &Operation,
    row: &mut PortRow,
    change: &'a BindingChange,
) -> Result<Option<&'a Host>> {
    if change.host.is_some() || change.profile.is_some() {
        op.caller.require_admin("set binding:host_id or binding:profile")?;
    }
    assign(&mut row.vnic_type, &change.vnic_type);
    assign(&mut row.profile.0, &change.profile);
    Ok(change
        .host
        .as_ref()
        .filter(|_| row.boot_id.is_none() && !row.is_subport() && row.is_tenants()))
}

async fn bind(op: &Operation, network: &NetworkRow, row: &mut PortRow, host: &Host) -> Result<()> {
    match host.pod {
        Some(pod) => reach::check(op, network, &zone::pod(op.db(), pod).await?).await?,
        None if host.name.is_empty() => {}
        None => row.vif_type = FAILED.into(),
    }
    row.host.clone_from(&host.name);
    (row.pod_id, row.placed_at) = (host.pod, host.pod.map(|_| op.tx.now()));
    Ok(())
}

/// Forgets what a pod has said about the port.
pub(crate) fn unbind(row: &mut PortRow) {
    row.host.clear();
    row.vif_type = UNBOUND.into();
    row.vif_details.0.clear();
    row.status = "DOWN".into();
}

pub(super) fn check_unbound(row: &PortRow) -> Result<()> {
    if row.pod_id.is_some() && (row.boot_id.is_some() || !row.host.is_empty()) {
        let message =
            format!("The MAC address of port {} cannot change while it is bound.", row.id);
        return Err(Error::conflict("PortBound", message));
    }
    Ok(())
}

impl PortChange {
    /// Whether it gives the port another device or binding.
    pub(super) fn alters_device(&self, row: &PortRow) -> bool {
        fn differs<T: PartialEq>(sent: Option<&T>, current: &T) -> bool {
            sent.is_some_and(|sent| sent != current)
        }
        let BindingChange { host, vnic_type, profile } = &self.binding;
        differs(self.device_id.as_ref(), &row.device_id)
            || differs(self.device_owner.as_ref(), &row.device_owner)
            || differs(host.as_ref().map(|host| &host.name), &row.host)
            || differs(vnic_type.as_ref(), &row.vnic_type)
            || differs(profile.as_ref(), &row.profile.0)
    }
}

/// While a server or a trunk has a port, the pod decides its device and its binding.
pub(super) fn check_keeps_device(row: &PortRow, change: &PortChange) -> Result<()> {
    if (row.boot_id.is_some() || row.is_subport()) && change.alters_device(row) {
        let holder = if row.is_subport() { "trunk" } else { "server" };
        let message = format!(
            "Port {} is attached to a {holder}. Detach it to change its device or binding.",
            row.id
        );
        return Err(Error::conflict("PortInUse", message));
    }
    Ok(())
}

/// Saves the port with its new pod, and asks for all that the pod needs for it.
pub(crate) async fn place(
    op: &Operation,
    network: &NetworkRow,
    port: &mut PortRow,
    pod: PodId,
) -> Result<()> {
    (port.pod_id, port.placed_at) = (Some(pod), Some(op.tx.now()));
    op.tx.save(port.clone()).await?;
    security_group::member_changed(op, port).await?;
    if port.role == PortRole::Tenant {
        ipam::require_unused_elsewhere(op.db(), port.id, pod).await?;
    }
    refresh::floating_ips_of(op, port).await?;
    enter(op, network, port, pod).await?;
    if let Some(trunk) = port.own_trunk() {
        Box::pin(subports::enter(op, trunk, pod)).await?;
    }
    Ok(())
}

/// Asks for what the pod needs for a port that is stored with it, besides its groups and
/// floating IPs.
pub(super) async fn enter(
    op: &Operation,
    network: &NetworkRow,
    port: &PortRow,
    pod: PodId,
) -> Result<()> {
    presence::want_network(op, network, pod).await?;
    let key = Key::new(ResourceType::Port, port.id, pod);
    ledger::want(&op.tx, key, &port.project_id, network.id).await?;
    refresh::port_moved(op, port, pod).await?;
    refresh::gateways_about(&op.tx, port, &network.project_id).await
}

/// Takes a port out of its pod, if it is in one, and saves it.
pub(crate) async fn unplace(op: &Operation, port: &mut PortRow, grace: Duration) -> Result<()> {
    let Some(pod) = port.pod_id.filter(|_| port.role != PortRole::Reservation) else {
        return Ok(());
    };
    security_group::member_changed(op, port).await?;
    (port.pod_id, port.placed_at) = (None, None);
    if port.role == PortRole::Interface {
        // What its last pod said of it no longer holds.
        port.status = "ACTIVE".into();
    }
    super::save_port(op, port).await?;
    if let Some(trunk) = port.own_trunk() {
        Box::pin(subports::leave(op, trunk, grace)).await?;
    }
    let network = lookup::network(op.db(), port.network_id).await?;
    presence::release_network(op, &network, pod, grace).await?;
    refresh::floating_ips_of(op, port).await?;
    refresh::port_moved(op, port, pod).await?;
    refresh::gateways_about(&op.tx, port, &network.project_id).await
}
