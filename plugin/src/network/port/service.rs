//! Ports that belong to routers and floating IPs, and change only through those.

use trefoil_store::table::{NetworkRow, PortRow};
use trefoil_store::value::{PortRole, ResourceType};
use uuid::Uuid;

use super::PortChange;
use crate::ledger::{self, Key};
use crate::network::{lookup, port_row};
use crate::{Error, Operation, Result};

/// A port, as yet without addresses, for the gateway or floating IP `device`. As in Neutron it
/// belongs to no project.
pub(crate) async fn create_external(
    op: &Operation,
    network: &NetworkRow,
    device_owner: &str,
    device: Uuid,
) -> Result<PortRow> {
    let port = PortRow {
        project_id: String::new(),
        role: PortRole::External,
        device_id: device.to_string(),
        device_owner: device_owner.into(),
        status: "ACTIVE".into(),
        ..port_row::blank(op, network, None).await?
    };
    op.tx.insert(port.clone()).await?;
    hold_externally(op, &port, device).await?;
    Ok(port)
}

pub(super) fn check_removal(port: &PortRow) -> Result<()> {
    match port.role {
        PortRole::Tenant | PortRole::Server | PortRole::Reservation => Ok(()),
        _ => Err(in_use(port)),
    }
}

/// An interface can be renamed and given other addresses, and an external port renamed.
pub(super) fn check_change(port: &PortRow, change: &PortChange) -> Result<()> {
    let is_more = change.alters_device(port)
        || change.mac_address.is_some_and(|mac| mac != port.mac_address)
        || change.admin_state_up == Some(false)
        || change.port_security_enabled == Some(true)
        || change.qos_policy_id.flatten().is_some()
        || change.dns_name.as_ref().is_some_and(|name| !name.is_empty())
        || !change.extra_dhcp_opts.is_empty();
    match port.role {
        PortRole::Tenant | PortRole::Server => Ok(()),
        PortRole::Interface if !is_more => Ok(()),
        PortRole::External if !is_more && change.fixed_ips.is_none() => Ok(()),
        _ => Err(in_use(port)),
    }
}

fn in_use(PortRow { id, device_owner, .. }: &PortRow) -> Error {
    let message =
        format!("Port {id} has device owner {device_owner}, and is managed through that.");
    Error::conflict("ServicePortInUse", message)
}

/// Keeps a port's addresses taken until the job of `parent` has seen the pod let go of them.
async fn hold_externally(op: &Operation, port: &PortRow, parent: Uuid) -> Result<()> {
    let network = lookup::network(op.db(), port.network_id).await?;
    if let Some(pod) = network.home_pod_id {
        let key = Key::new(ResourceType::ExternalPort, port.id, pod).of(parent);
        ledger::ensure(&op.tx, key, &network.project_id, Some(network.id)).await?;
    }
    Ok(())
}
