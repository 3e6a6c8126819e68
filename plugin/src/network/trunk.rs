//! Trunks: a parent port that carries other ports, each as a VLAN.

use std::collections::BTreeSet;

use trefoil_store::table::{PortRow, TrunkRow};
use trefoil_store::value::{
    Extension, NetworkType, PortId, PortRole, QuotaResource, ResourceType, TrunkId,
};

use super::lookup;
use super::port::{needs, save_port, subports};
use super::view::{Port, Trunk};
use crate::pod::extension;
use crate::resource::assign;
use crate::{Editable, Error, Managed, Operation, Record, Result, ledger};

/// The `device_owner` of a subport.
pub const SUBPORT: &str = "trunk:subport";

#[derive(Clone, Debug)]
pub struct NewTrunk {
    pub project_id: Option<String>,
    pub port_id: PortId,
    pub attributes: TrunkChange,
}

#[derive(Clone, Debug, Default)]
pub struct TrunkChange {
    pub name: Option<String>,
    pub description: Option<String>,
    pub admin_state_up: Option<bool>,
    pub add: Vec<SubportRequest>,
    pub remove: Vec<PortId>,
}

#[derive(Clone, Copy, Debug)]
pub struct SubportRequest {
    pub port_id: PortId,
    /// `None` takes that of the port's network.
    pub vlan: Option<i64>,
}

impl Managed for Trunk {
    type New = NewTrunk;

    async fn insert(op: &Operation, new: &NewTrunk) -> Result<TrunkRow> {
        extension::require_of_any(op.db(), Extension::Trunk).await?;
        let project_id = op.admit(new.project_id.as_deref(), QuotaResource::Trunk).await?;
        let mut parent = free_port(op, new.port_id).await?;
        if !can_change_while_bound(&parent) {
            let message =
                format!("Port {} is bound, and its zone trunks only unbound ports.", parent.id);
            return Err(Error::conflict("ParentPortInUse", message));
        }
        let change = &new.attributes;
        let row = TrunkRow {
            id: TrunkId::random(),
            project_id,
            name: change.name.clone().unwrap_or_default(),
            port_id: parent.id,
            admin_state_up: change.admin_state_up.unwrap_or(true),
            status: "DOWN".into(),
            description: change.description.clone().unwrap_or_default(),
            revision: 0,
            created_at: op.tx.now(),
            updated_at: op.tx.now(),
        };
        op.tx.insert(row.clone()).await?;
        parent.trunk_id = Some(row.id);
        // A server's own port would be deleted with it, from under the trunk.
        parent.role = PortRole::Tenant;
        op.tx.save(parent.clone()).await?;
        add(op, (row.id, &parent), &change.add).await?;
        Ok(row)
    }

    async fn remove(op: &Operation, row: TrunkRow) -> Result<()> {
        let parent = subports::reread(op, &lookup::port(op.db(), row.port_id).await?).await?;
        for subport in lookup::subports_of(op.db(), row.id).await? {
            detach(op, &subport).await?;
        }
        op.tx.save(PortRow { trunk_id: None, ..parent }).await?;
        ledger::refresh(&op.tx, ResourceType::Trunk, row.id).await?;
        Ok(op.tx.delete(row).await?)
    }

    async fn check_removal(op: &Operation, row: &TrunkRow) -> Result<()> {
        op.require_owner_of(row, "delete it")?;
        if !can_change_while_bound(&lookup::port(op.db(), row.port_id).await?) {
            let message = format!("Trunk {} is in use: its parent port is bound.", row.id);
            return Err(Error::conflict("TrunkInUse", message));
        }
        Ok(())
    }
}

impl Editable for Trunk {
    type Change = TrunkChange;

    async fn edit(op: &Operation, mut row: TrunkRow, change: &TrunkChange) -> Result<TrunkRow> {
        assign(&mut row.name, &change.name);
        assign(&mut row.description, &change.description);
        assign(&mut row.admin_state_up, &change.admin_state_up);
        op.tx.save(row.clone()).await?;
        ledger::refresh(&op.tx, ResourceType::Trunk, row.id).await?;
        if change.add.is_empty() && change.remove.is_empty() {
            return Ok(row);
        }
        if !row.admin_state_up {
            return Err(Error::conflict("TrunkDisabled", format!("Trunk {} is disabled.", row.id)));
        }
        let parent = subports::reread(op, &lookup::port(op.db(), row.port_id).await?).await?;
        let own = lookup::subports_of(op.db(), row.id).await?;
        for &id in &change.remove {
            let missing = format!("Trunk {} has no subport {id}.", row.id);
            let found = own.iter().find(|it| it.id == id);
            detach(op, found.ok_or_else(|| Error::not_found("SubPortNotFound", missing))?).await?;
        }
        add(op, (row.id, &parent), &change.add).await?;
        Ok(row)
    }
}

/// OVN can trunk a port that a server has. Open vSwitch's agent cannot.
fn can_change_while_bound(parent: &PortRow) -> bool {
    let drivers = parent.vif_details.get("bound_drivers").and_then(|it| it.as_object());
    parent.boot_id.is_none() && parent.host.is_empty()
        || drivers.is_some_and(|drivers| drivers.values().any(|driver| driver == "ovn"))
}

/// A port of the caller's that is in no trunk, at its next revision.
async fn free_port(op: &Operation, id: PortId) -> Result<PortRow> {
    let mut port = op.lock::<Port>(id).await?;
    op.require_owner_of(&port, "put a port into a trunk")?;
    if !port.is_tenants() {
        let message = format!("Port {id} is part of a network's own services.");
        return Err(Error::conflict("ServicePortInUse", message));
    }
    if let Some(trunk) = port.trunk_id {
        let code = if port.is_subport() { "TrunkPortInUse" } else { "ParentPortInUse" };
        return Err(Error::conflict(code, format!("Port {id} is in use by trunk {trunk}.")));
    }
    port.touch(op.tx.now());
    Ok(port)
}

async fn add(
    op: &Operation,
    (trunk, parent): (TrunkId, &PortRow),
    requests: &[SubportRequest],
) -> Result<()> {
    let mtu = lookup::network(op.db(), parent.network_id).await?.mtu;
    let own = lookup::subports_of(op.db(), trunk).await?;
    let mut vlans = BTreeSet::from_iter(own.iter().filter_map(|it| it.trunk_vlan));
    for &SubportRequest { port_id: id, vlan } in requests {
        let port = free_port(op, id).await?;
        if port.boot_id.is_some() || !port.device_id.is_empty() {
            return Err(Error::conflict("PortInUse", format!("Port {id} is still in use.")));
        }
        let network = lookup::network(op.db(), port.network_id).await?;
        if network.driver == NetworkType::Routed {
            let cause =
                format!("port {id} is on a routed network, and so cannot follow its parent");
            return Err(Error::invalid_input(cause));
        }
        if network.mtu > mtu {
            let message =
                format!("Port {id} has an MTU of {}, above its trunk's {mtu}.", network.mtu);
            return Err(Error::conflict("SubPortMtuGreaterThanTrunkPortMtu", message));
        }
        let inherited = network.segmentation_id.filter(|_| network.network_type == "vlan");
        let vlan = vlan.or(inherited).ok_or_else(|| {
            Error::invalid_input(format!("the network of port {id} has no VLAN to inherit"))
        })?;
        if !vlans.insert(vlan) {
            let message = format!("Trunk {trunk} has VLAN {vlan} already.");
            return Err(Error::conflict("DuplicateSubPort", message));
        }
        save_port(op, &as_subport(port, trunk, vlan)).await?;
    }
    let Some(pod) = parent.pod_id else { return Ok(()) };
    needs::check(op, parent).await?;
    subports::enter(op, trunk, pod).await
}

pub(crate) fn as_subport(port: PortRow, trunk: TrunkId, vlan: i64) -> PortRow {
    PortRow {
        trunk_id: Some(trunk),
        trunk_vlan: Some(vlan),
        device_id: trunk.to_string(),
        device_owner: SUBPORT.into(),
        ..port
    }
}

pub(crate) async fn detach(op: &Operation, subport: &PortRow) -> Result<()> {
    let mut port = subports::reread(op, subport).await?;
    (port.trunk_id, port.trunk_vlan, port.device_id, port.device_owner) = Default::default();
    subports::let_go(op, port, op.settings.copy_grace).await
}
