//! Subnets.

mod carving;
mod routed;
mod rules;
mod usage;

use std::net::IpAddr;

use ipnet::IpNet;
use trefoil_store::table::{NetworkRow, SubnetRow};
use trefoil_store::value::{
    HostRoute, IpRange, Ipv6Mode, Json, NetworkId, PortRole, QuotaResource, ResourceType,
    SegmentId, SubnetId, SubnetPoolId, Text,
};
pub use usage::SubnetUsage;

use super::port::{self, addresses};
use super::view::{Network, Subnet};
use super::{driver, ipam, lookup, reservation};
use crate::resource::assign;
use crate::{Editable, Error, Managed, Operation, Result, ledger};

#[derive(Clone, Debug)]
pub struct NewSubnet {
    pub project_id: Option<String>,
    pub network_id: NetworkId,
    pub ip_version: i64,
    /// Host bits are dropped.
    pub cidr: Option<IpNet>,
    pub prefixlen: Option<u8>,
    pub subnetpool_id: Option<SubnetPoolId>,
    pub use_default_subnetpool: bool,
    pub ipv6_ra_mode: Option<Ipv6Mode>,
    pub ipv6_address_mode: Option<Ipv6Mode>,
    pub attributes: SubnetChange,
}

impl NewSubnet {
    /// With nothing else asked for.
    pub fn on(network_id: NetworkId, ip_version: i64) -> Self {
        Self {
            project_id: None,
            network_id,
            ip_version,
            cidr: None,
            prefixlen: None,
            subnetpool_id: None,
            use_default_subnetpool: false,
            ipv6_ra_mode: None,
            ipv6_address_mode: None,
            attributes: SubnetChange::default(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct SubnetChange {
    pub name: Option<String>,
    pub description: Option<String>,
    /// `Some(None)` asks for no gateway.
    pub gateway_ip: Option<Option<IpAddr>>,
    pub enable_dhcp: Option<bool>,
    pub allocation_pools: Option<Vec<IpRange>>,
    pub dns_nameservers: Option<Vec<IpAddr>>,
    pub host_routes: Option<Vec<HostRoute>>,
    pub segment_id: Option<Option<SegmentId>>,
}

impl Managed for Subnet {
    type New = NewSubnet;

    async fn insert(op: &Operation, new: &NewSubnet) -> Result<SubnetRow> {
        let project_id = op.admit(new.project_id.as_deref(), QuotaResource::Subnet).await?;
        let network = op.lock::<Network>(new.network_id).await?;
        op.caller.require_owner(&network.project_id, "add a subnet to a network")?;
        driver::refuse_if_adopted(&network, "subnets")?;
        let (cidr, subnetpool_id) = carving::choose_prefix(op, &project_id, new).await?;

        let gateway = Some(rules::default_gateway(cidr, new.cidr.is_none()));
        let mut row = SubnetRow {
            id: SubnetId::random(),
            project_id,
            name: String::new(),
            network_id: network.id,
            segment_id: new.attributes.segment_id.flatten(),
            ip_version: new.ip_version,
            cidr: Text(cidr),
            gateway_ip: gateway.map(Text),
            enable_dhcp: true,
            allocation_pools: Json::default(),
            dns_nameservers: Json::default(),
            host_routes: Json::default(),
            ipv6_ra_mode: new.ipv6_ra_mode,
            ipv6_address_mode: new.ipv6_address_mode,
            subnetpool_id,
            last_allocated: None,
            description: String::new(),
            revision: 0,
            created_at: op.tx.now(),
            updated_at: op.tx.now(),
        };
        apply(&mut row, &new.attributes);
        ipam::fill_empty_pools(&mut row);
        let others = lookup::subnets_of(op.db(), network.id).await?;
        routed::check_segment(op, &network, &row, &others).await?;
        routed::add_routes(&mut row, &others);
        rules::check(&op.settings, &row, None)?;
        rules::check_neighbours(&row, &others)?;
        super::scoping::check_subnet(op.db(), &row, &others).await?;
        op.tx.insert(row.clone()).await?;
        routed::reroute_others(op, &row).await?;
        if row.is_automatic() {
            addresses::give_automatic_addresses(op, &row).await?;
        }
        spread(op, network).await?;
        Ok(row)
    }

    async fn remove(op: &Operation, row: SubnetRow) -> Result<()> {
        for allocation in ipam::of_subnet(op.db(), row.id).await? {
            let holder = lookup::port(op.db(), allocation.port_id).await?;
            let has_it_unasked = row.is_automatic() && holder.is_tenants();
            if holder.role != PortRole::Reservation && !has_it_unasked {
                let message =
                    format!("Port {} still has an address in subnet {}.", holder.id, row.id);
                return Err(Error::conflict("SubnetInUse", message));
            }
            addresses::withdraw_address(op, holder, allocation).await?;
        }
        let network = lookup::network(op.db(), row.network_id).await?;
        op.tx.delete(row.clone()).await?;
        routed::reroute_others(op, &row).await?;
        revise(op, network).await
    }

    async fn check_removal(op: &Operation, row: &SubnetRow) -> Result<()> {
        port::require_owner_of_part(op, row, row.network_id, "delete a subnet").await?;
        routed::check_removal(op, row).await?;
        driver::refuse_if_adopted(&lookup::network(op.db(), row.network_id).await?, "subnets")
    }
}

impl Editable for Subnet {
    type Change = SubnetChange;

    async fn edit(op: &Operation, mut row: SubnetRow, change: &SubnetChange) -> Result<SubnetRow> {
        let network = lookup::network(op.db(), row.network_id).await?;
        driver::refuse_if_adopted(&network, "subnets")?;
        if let Some(segment) = change.segment_id {
            routed::associate(op, &network, &mut row, segment).await?;
        }
        let (old, subnets) = (row.clone(), lookup::subnets_of(op.db(), network.id).await?);
        apply(&mut row, change);
        if row.gateway_ip != old.gateway_ip {
            routed::drop_routes(&mut row, &old, &subnets);
            check_not_held(op, &row, old.gateway_ip, &[PortRole::Interface]).await?;
            check_not_held(op, &row, row.gateway_ip, &[PortRole::Reservation, PortRole::Leg])
                .await?;
        }
        routed::add_routes(&mut row, &subnets);
        rules::check(&op.settings, &row, Some(&old))?;
        op.tx.save(row.clone()).await?;
        spread(op, network).await?;
        Ok(row)
    }
}

/// Fails if a port with one of `roles` has `gateway`.
async fn check_not_held(
    op: &Operation,
    subnet: &SubnetRow,
    gateway: Option<Text<IpAddr>>,
    roles: &[PortRole],
) -> Result<()> {
    if let Some(gateway) = gateway
        && let Some(taken) = ipam::holder(op.db(), subnet.network_id, *gateway).await?
        && !taken.released
        && roles.contains(&lookup::port(op.db(), taken.port_id).await?.role)
    {
        let message = format!("Gateway IP {gateway} is in use by port {}.", taken.port_id);
        return Err(Error::conflict("GatewayIpInUse", message));
    }
    Ok(())
}

fn apply(row: &mut SubnetRow, change: &SubnetChange) {
    assign(&mut row.name, &change.name);
    assign(&mut row.description, &change.description);
    assign(&mut row.gateway_ip, &change.gateway_ip.map(|gateway| gateway.map(Text)));
    assign(&mut row.enable_dhcp, &change.enable_dhcp);
    assign(&mut row.allocation_pools.0, &change.allocation_pools);
    assign(&mut row.dns_nameservers.0, &change.dns_nameservers);
    assign(&mut row.host_routes.0, &change.host_routes);
}

/// Carries a new or changed subnet to the pods that hold its network.
async fn spread(op: &Operation, network: NetworkRow) -> Result<()> {
    for copy in ledger::all(op.db(), ResourceType::Network, network.id).await? {
        if copy.expires_at.is_none() {
            reservation::reserve_for_pod(op, &network, copy.pod_id).await?;
        }
    }
    revise(op, network).await
}

async fn revise(op: &Operation, network: NetworkRow) -> Result<()> {
    ledger::refresh(&op.tx, ResourceType::Network, network.id).await?;
    revise_network(op, network).await
}

/// Starts a network's next revision, because one of its parts has changed.
pub(super) async fn revise_network(op: &Operation, mut network: NetworkRow) -> Result<()> {
    crate::Record::touch(&mut network, op.tx.now());
    Ok(op.tx.save(network).await?)
}
