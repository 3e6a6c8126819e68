//! Ports. One that is in no pod exists only at the top.

pub(crate) mod addresses;
pub(crate) mod needs;
pub(crate) mod subports;

mod adopted;
mod binding;
mod routed;
mod security;
mod service;

pub use addresses::IpRequest;
pub use binding::{BindingChange, Host};
pub(crate) use binding::{place, unbind, unplace};
pub(crate) use routed::{Choice, claim, end_claim, keep_with_addresses};
pub use security::PairRequest;
use serde::{Deserialize, Deserializer, Serialize};
pub(crate) use service::create_external;
use trefoil_store::table::{NetworkRow, PortRow};
use trefoil_store::value::{
    DhcpOption, GroupId, IpAllocation, Mac, NetworkId, NetworkType, PodId, QosPolicyId,
    QuotaResource, ResourceType,
};

use super::view::{Network, Port};
use super::{
    association, dns, ipam, lookup, port_row, qos_use, refresh, reservation, security_group, supply,
};
use crate::resource::assign;
use crate::{Error, Managed, Operation, Reason, Record, Result, ledger, limits, quota};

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
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub qos_policy_id: Option<Option<QosPolicyId>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dns_name: Option<String>,
}

/// Keeps a null, which unsets, apart from a value that is left out.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    value: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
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
        // Before the network is read, which would otherwise be read again under its lock.
        op.tx.lock_to_add(quota::project_lock(&project_id), new.network_id).await?;
        op.require_room(&project_id, QuotaResource::Port, 1).await?;
        let network = op.lock::<Network>(new.network_id).await?;
        if !lookup::may_use(op.db(), &op.caller, &network).await? {
            let message = format!("Network {} is not shared with this project.", network.id);
            return Err(Error::Forbidden(Reason::new("HTTPForbidden", message)));
        }
        check_access(op, &network, change)?;
        check_address_count(op, change, 0)?;

        let mut row = port_row::blank(op, &network, change.mac_address).await?;
        row.project_id = project_id;
        row.port_security_enabled = network.port_security_enabled;
        if change.fixed_ips.as_ref().is_some_and(Vec::is_empty) {
            row.ip_allocation = IpAllocation::None;
        }
        let port_security_enabled =
            is_trusted(change).then_some(false).or(change.port_security_enabled);
        apply(&mut row, &PortChange { port_security_enabled, ..change.clone() })?;
        qos_use::assign(op, &mut row.qos_policy_id, change.qos_policy_id).await?;
        if let Some(name) = &change.dns_name {
            dns::name_port(op, &mut row, name).await?;
        }
        match &supply::supplies(op.db(), &network).await?[..] {
            [] if network.driver == NetworkType::Adopted => {
                adopted::assign(op, &mut row, change.fixed_ips.as_deref()).await?
            }
            [] => addresses::assign(op, &row, change.fixed_ips.as_deref()).await?,
            supplies => routed::assign(op, &network, supplies, &mut row, change).await?,
        }
        binding::apply_to_new(op, &network, &mut row, &change.binding).await?;
        let inserted = row.clone();
        op.tx.insert(row.clone()).await?;
        security::enrol(op, &row, change).await?;
        refresh::paired_floating_ips(op, &row).await?;
        if let Some(pod) = row.pod_id {
            binding::enter(op, &network, &row, pod).await?;
        }
        keep_with_addresses(op, &network, &mut row).await?;
        if change.security_groups.is_some() || row.qos_policy_id.is_some() || row.has_own_dns_name {
            needs::check(op, &row).await?;
        }
        // Whatever has put it into a pod has asked for its job too.
        if row != inserted {
            op.tx.save(row.clone()).await?;
        }
        Ok(row)
    }

    async fn remove(op: &Operation, mut row: PortRow) -> Result<()> {
        subports::refuse_removal(&row)?;
        binding::unplace(op, &mut row, op.settings.copy_grace).await?;
        qos_use::release(op, row.qos_policy_id).await?;
        security_group::set_memberships(op, &row, &[]).await?;
        for allocation in ipam::of_port(op.db(), row.id).await? {
            ipam::release(&op.tx, allocation).await?;
        }
        association::drop_stale(op, row.id).await?;
        ipam::release_mac(&op.tx, &row).await?;
        ipam::free_unless_copied(op, row.id).await?;
        Ok(op.tx.delete(row).await?)
    }

    async fn delete(op: &Operation, row: PortRow) -> Result<()> {
        reservation::hand_on(op, &row).await?;
        op.remove::<Self>(row).await
    }

    async fn check_removal(op: &Operation, row: &PortRow) -> Result<()> {
        require_owner_of_part(op, row, row.network_id, "delete a port").await?;
        service::check_removal(row)
    }
}

/// Applies all of `change` but the addresses of a router's interface, which are the router's to check.
pub(super) async fn update(
    op: &Operation,
    mut row: PortRow,
    change: &PortChange,
) -> Result<PortRow> {
    service::check_change(&row, change)?;
    let network = lookup::network(op.db(), row.network_id).await?;
    check_access(op, &network, change)?;
    if network.driver == NetworkType::Routed {
        lookup::refuse_if_provisional(op, &row).await?;
    }
    binding::check_keeps_device(&row, change)?;
    if change.mac_address.is_some() {
        op.caller.require_admin("change a port's MAC address")?;
    }
    if let Some(requests) = &change.fixed_ips {
        op.caller.require_owner(&network.project_id, "change fixed IPs on a network")?;
        check_address_count(op, change, ipam::of_port(op.db(), row.id).await?.len())?;
        if network.driver == NetworkType::Adopted {
            adopted::check_keeps_addresses(op, &network, &row, requests).await?;
        }
    }

    let was_placed = row.pod_id.is_some();
    let new_mac = change.mac_address.filter(|&mac| mac != row.mac_address);
    if new_mac.is_some() {
        binding::check_unbound(&row)?;
        ipam::release_mac(&op.tx, &row).await?;
        row.mac_address = ipam::take_mac(&op.tx, network.id, row.id, new_mac).await?;
    }
    apply(&mut row, change)?;
    let has_other_policy =
        qos_use::assign(op, &mut row.qos_policy_id, change.qos_policy_id).await?;
    if let Some(name) = &change.dns_name {
        dns::name_port(op, &mut row, name).await?;
    }
    let supplies = supply::supplies(op.db(), &network).await?;
    if !supplies.is_empty() && row.is_tenants() {
        routed::revise(op, &network, &supplies, &mut row, change, new_mac.is_some()).await?;
    } else if row.is_tenants() && (change.fixed_ips.is_some() || new_mac.is_some()) {
        addresses::reassign(op, &row, change.fixed_ips.as_deref()).await?;
    }
    security::revise(op, &row, change).await?;
    binding::apply(op, &network, &mut row, &change.binding).await?;
    keep_with_addresses(op, &network, &mut row).await?;
    let has_other_needs =
        has_other_policy || change.security_groups.is_some() || change.dns_name.is_some();
    if has_other_needs || change.binding.host.is_some() {
        needs::check(op, &row).await?;
    }
    save_port(op, &row).await?;
    if change.allowed_address_pairs.is_some() {
        refresh::paired_floating_ips(op, &row).await?;
    }
    if was_placed && (change.allowed_address_pairs.is_some() || new_mac.is_some()) {
        refresh::gateways(&op.tx, network.id, &network.project_id).await?;
    }
    Ok(row)
}

/// Saves a port and has its copies follow.
pub(crate) async fn save_port(op: &Operation, row: &PortRow) -> Result<()> {
    op.tx.save(row.clone()).await?;
    ledger::refresh(&op.tx, ResourceType::Port, row.id).await
}

fn apply(row: &mut PortRow, change: &PortChange) -> Result<()> {
    assign(&mut row.name, &change.name);
    assign(&mut row.description, &change.description);
    assign(&mut row.admin_state_up, &change.admin_state_up);
    assign(&mut row.device_id, &change.device_id);
    assign(&mut row.device_owner, &change.device_owner);
    let size_before = limits::stored_size(&row.extra_dhcp_opts.0);
    for OptionChange { opt_name, opt_value, ip_version } in change.extra_dhcp_opts.iter().cloned() {
        let options = &mut row.extra_dhcp_opts.0;
        options.retain(|old| (&old.opt_name, old.ip_version) != (&opt_name, ip_version));
        options.extend(opt_value.map(|opt_value| DhcpOption { opt_name, opt_value, ip_version }));
    }
    limits::check_size("DHCP options", &row.extra_dhcp_opts.0, size_before)?;
    security::apply(row, change)
}

/// A port that has more already may keep them.
fn check_address_count(op: &Operation, change: &PortChange, held: usize) -> Result<()> {
    let most = op.settings.max_fixed_ips_per_port;
    if change.fixed_ips.as_ref().is_some_and(|requests| requests.len() > most.max(held)) {
        return Err(Error::invalid_input(format!("a port can have at most {most} fixed IPs")));
    }
    Ok(())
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

/// A network's owner may also clear away what others have put on it.
pub(super) async fn require_owner_of_part(
    op: &Operation,
    row: &impl Record,
    network: NetworkId,
    what: &str,
) -> Result<()> {
    let network = lookup::network(op.db(), network).await?;
    op.require_owner_of(row, what).or_else(|_| op.require_owner_of(&network, what))
}

/// Gives back the addresses of a pod whose copy has gone.
pub(crate) async fn end_reservation(op: &Operation, network: NetworkId, pod: PodId) -> Result<()> {
    match reservation::find(op.db(), network, pod).await? {
        Some(port) => op.remove::<Port>(port).await,
        None => Ok(()),
    }
}
