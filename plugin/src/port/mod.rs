//! Ports. One that is in no pod exists only at the top.

pub(crate) mod addresses;
mod adopted;
mod binding;
mod parts;
mod reservation;
mod routed;
mod security;
mod service;
mod undo;
mod view;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use trefoil_store::table::{NetworkRow, PortRow, port};
use trefoil_store::value::{
    DhcpOption, GroupId, IpAllocation, Json, Mac, NetworkId, NetworkType, PortId, PortRole,
    QuotaResource, ResourceType,
};

pub use addresses::IpRequest;
pub(crate) use addresses::{give_automatic_addresses, withdraw_address};
pub use binding::{BindingChange, Host};
pub(crate) use binding::{UNBOUND, unbind};
pub(crate) use reservation::{
    can_reserve, end_reservation, reservation_of, reserve_for_pod, reserved, takes_reservation,
    widen_reservation,
};
pub(crate) use routed::{claim, end_claim, keep_with_addresses};
pub use security::PairRequest;
pub(crate) use security::single_address;
pub(crate) use service::create_external;
pub(crate) use undo::restore;
pub use view::{FixedIp, Port};

use crate::network::Network;
use crate::resource::assign;
use crate::{
    Editable, Error, Managed, Operation, Reason, Result, copy, floating_ip, ipam, provisional,
    router, security_group, segment, sharing,
};

#[derive(Clone, Debug)]
pub struct NewPort {
    pub project_id: Option<String>,
    pub network_id: NetworkId,
    pub attributes: PortChange,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PortChange {
    pub name: Option<String>,
    pub description: Option<String>,
    pub admin_state_up: Option<bool>,
    pub mac_address: Option<Mac>,
    pub fixed_ips: Option<Vec<IpRequest>>,
    pub device_id: Option<String>,
    pub device_owner: Option<String>,
    pub port_security_enabled: Option<bool>,
    pub security_groups: Option<Vec<GroupId>>,
    pub allowed_address_pairs: Option<Vec<PairRequest>>,
    /// Options that are not named stay as they are.
    pub extra_dhcp_opts: Vec<OptionChange>,
    pub binding: BindingChange,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OptionChange {
    pub opt_name: String,
    /// `None` removes the option.
    pub opt_value: Option<String>,
    pub ip_version: u8,
}

impl Managed for Port {
    type New = NewPort;

    async fn insert(op: &Operation, new: &NewPort) -> Result<PortRow> {
        let change = &new.attributes;
        let project_id = op.caller.owner_of_new(new.project_id.as_deref())?;
        // Before anything is read, so that both locks go in one statement.
        op.lock_project(&project_id).await?;
        op.tx.lock(new.network_id).await?;
        op.require_room(&project_id, QuotaResource::Port, 1).await?;
        let network = op.lock::<Network>(new.network_id).await?;
        if !sharing::may_use(op.db(), &op.caller, &network).await? {
            let message = format!("Network {} is not shared with this project.", network.id);
            return Err(Error::Forbidden(Reason::new("HTTPForbidden", message)));
        }
        check_access(op, &network, change)?;

        let mut row = blank(op, &network, change.mac_address).await?;
        row.project_id = project_id;
        row.port_security_enabled = network.port_security_enabled;
        if change.fixed_ips.as_ref().is_some_and(Vec::is_empty) {
            row.ip_allocation = IpAllocation::None;
        }
        let port_security_enabled =
            is_trusted(change).then_some(false).or(change.port_security_enabled);
        apply(&mut row, &PortChange { port_security_enabled, ..change.clone() })?;
        match &segment::supplies(op.db(), &network).await?[..] {
            [] if network.driver == NetworkType::Adopted => {
                adopted::assign(op, &mut row, change.fixed_ips.as_deref()).await?
            }
            [] => addresses::assign(op, &row, change.fixed_ips.as_deref()).await?,
            supplies => routed::assign(op, &network, supplies, &mut row, change).await?,
        }
        let inserted = row.clone();
        op.tx.insert(row.clone()).await?;
        security::enrol(op, &row, change).await?;
        op.refresh_paired_floating_ips(&row).await?;
        binding::apply(op, &network, &mut row, &change.binding).await?;
        keep_with_addresses(op, &network, &mut row).await?;
        if row != inserted || row.pod_id.is_some() {
            op.save_port(&row).await?;
        }
        Ok(row)
    }

    async fn remove(op: &Operation, mut row: PortRow) -> Result<()> {
        op.unplace(&mut row, op.settings.copy_grace).await?;
        security_group::set_memberships(op, &row, &[]).await?;
        for allocation in ipam::of_port(op.db(), row.id).await? {
            ipam::release(&op.tx, allocation).await?;
        }
        floating_ip::drop_stale(op, row.id).await?;
        ipam::release_mac(&op.tx, &row).await?;
        op.free_unless_copied(row.id).await?;
        Ok(op.tx.delete(row).await?)
    }

    async fn delete(op: &Operation, row: PortRow) -> Result<()> {
        reservation::hand_on(op, &row).await?;
        op.remove::<Self>(row).await
    }

    async fn check_removal(op: &Operation, row: &PortRow) -> Result<()> {
        op.require_owner_of_part(row, row.network_id, "delete a port").await?;
        service::check_removal(row)
    }
}

impl Editable for Port {
    type Change = PortChange;

    async fn edit(op: &Operation, mut row: PortRow, change: &PortChange) -> Result<PortRow> {
        service::check_change(&row, change)?;
        let network = op.network(row.network_id).await?;
        check_access(op, &network, change)?;
        if network.driver == NetworkType::Routed {
            provisional::check_none(op, &row).await?;
        }
        binding::check_server_keeps_port(&row, change)?;
        if change.mac_address.is_some() {
            op.caller.require_admin("change a port's MAC address")?;
        }
        if let Some(requests) = &change.fixed_ips {
            op.caller.require_owner(&network.project_id, "change fixed IPs on a network")?;
            if network.driver == NetworkType::Adopted {
                adopted::check_keeps_addresses(op, &network, &row, requests).await?;
            }
        }

        let new_mac = change.mac_address.filter(|&mac| mac != row.mac_address);
        if new_mac.is_some() {
            binding::check_unbound(&row)?;
            ipam::release_mac(&op.tx, &row).await?;
            row.mac_address = ipam::take_mac(&op.tx, network.id, row.id, new_mac).await?;
        }
        apply(&mut row, change)?;
        let supplies = segment::supplies(op.db(), &network).await?;
        if !supplies.is_empty() {
            routed::revise(op, &network, &supplies, &mut row, change, new_mac.is_some()).await?;
        } else if let (PortRole::Interface, Some(requests)) = (row.role, &change.fixed_ips) {
            router::readdress(op, &row, requests).await?;
        } else if change.fixed_ips.is_some() || new_mac.is_some() {
            addresses::reassign(op, &row, change.fixed_ips.as_deref()).await?;
        }
        security::revise(op, &row, change).await?;
        binding::apply(op, &network, &mut row, &change.binding).await?;
        keep_with_addresses(op, &network, &mut row).await?;
        op.save_port(&row).await?;
        if change.allowed_address_pairs.is_some() {
            op.refresh_paired_floating_ips(&row).await?;
        }
        if row.pod_id.is_some() && change.allowed_address_pairs.is_some() {
            copy::refresh_gateways(&op.tx, network.id, &network.project_id).await?;
        }
        Ok(row)
    }
}

impl Operation {
    /// Saves a port and has its copies follow.
    pub(crate) async fn save_port(&self, row: &PortRow) -> Result<()> {
        self.tx.save(row.clone()).await?;
        copy::refresh(&self.tx, ResourceType::Port, row.id).await
    }

    /// Frees the addresses that a port has released, if no pod can have them.
    pub(crate) async fn free_unless_copied(&self, port: PortId) -> Result<()> {
        if !copy::is_copied(self.db(), port).await? {
            ipam::free_released(&self.tx, port, (None, &[])).await?;
        }
        Ok(())
    }
}

/// The ports of a network that are more than reservations.
pub(crate) fn on_network(network: NetworkId) -> sea_orm::Select<port::Entity> {
    port::Entity::find()
        .filter(port::Column::NetworkId.eq(network))
        .filter(port::Column::Role.ne(PortRole::Reservation))
}

/// A port that is yet to be inserted. Its MAC is taken already.
pub(crate) async fn blank(
    op: &Operation,
    network: &NetworkRow,
    mac: Option<Mac>,
) -> Result<PortRow> {
    let (id, now) = (PortId::random(), op.tx.now());
    let mac_address = ipam::take_mac(&op.tx, network.id, id, mac).await?;
    Ok(PortRow {
        id,
        project_id: network.project_id.clone(),
        name: String::new(),
        network_id: network.id,
        role: PortRole::Tenant,
        mac_address,
        admin_state_up: true,
        status: "DOWN".into(),
        device_id: String::new(),
        device_owner: String::new(),
        ip_allocation: IpAllocation::Immediate,
        address_claim: None,
        port_security_enabled: false,
        allowed_address_pairs: Json::default(),
        extra_dhcp_opts: Json::default(),
        host: String::new(),
        vnic_type: "normal".into(),
        vif_type: UNBOUND.into(),
        vif_details: Json::default(),
        profile: Json::default(),
        pod_id: None,
        placed_at: None,
        boot_id: None,
        description: String::new(),
        revision: 1,
        created_at: now,
        updated_at: now,
    })
}

fn apply(row: &mut PortRow, change: &PortChange) -> Result<()> {
    assign(&mut row.name, &change.name);
    assign(&mut row.description, &change.description);
    assign(&mut row.admin_state_up, &change.admin_state_up);
    assign(&mut row.device_id, &change.device_id);
    assign(&mut row.device_owner, &change.device_owner);
    for OptionChange { opt_name, opt_value, ip_version } in change.extra_dhcp_opts.iter().cloned() {
        let options = &mut row.extra_dhcp_opts.0;
        options.retain(|old| (&old.opt_name, old.ip_version) != (&opt_name, ip_version));
        options.extend(opt_value.map(|opt_value| DhcpOption { opt_name, opt_value, ip_version }));
    }
    security::apply(row, change)
}

/// Whether the port is to belong to the network's own machinery, which is not filtered.
fn is_trusted(change: &PortChange) -> bool {
    change.device_owner.as_ref().is_some_and(|owner| owner.starts_with("network:"))
}

/// A guest on a shared network gets nothing that would let it pose as somebody else.
fn check_access(op: &Operation, network: &NetworkRow, change: &PortChange) -> Result<()> {
    let names_address = change.fixed_ips.iter().flatten().any(|ip| ip.ip_address.is_some());
    let reserved = [
        (names_address, "fixed IP addresses"),
        (change.mac_address.is_some(), "mac_address"),
        (change.port_security_enabled.is_some(), "port_security_enabled"),
        (change.allowed_address_pairs.is_some(), "allowed_address_pairs"),
        (is_trusted(change), "a network: device_owner"),
    ];
    match reserved.into_iter().find(|(is_set, _)| *is_set) {
        Some((_, what)) => {
            op.caller.require_owner(&network.project_id, &format!("set {what} on a network"))
        }
        None => Ok(()),
    }
}
