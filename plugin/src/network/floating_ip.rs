//! Floating IPs. Each holds its address with a port on the external network, whose lock guards it.

use std::net::IpAddr;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::floating_ip::{Column, Entity};
use trefoil_store::table::{FloatingIpRow, NetworkRow, PortRow};
use trefoil_store::value::{
    Extension, FloatingIpId, NetworkId, NetworkType, PortId, QosPolicyId, QuotaResource, Text,
};

use super::port::addresses::{self, IpRequest};
use super::port::create_external;
use super::view::{FloatingIp, Network, Port};
use super::{association, ipam, lookup, presence, qos_use, refresh};
use crate::pod::extension::Need;
use crate::resource::assign;
use crate::{Editable, Managed, Operation, Result};

#[derive(Clone, Debug)]
pub struct NewFloatingIp {
    pub project_id: Option<String>,
    pub floating_network_id: NetworkId,
    /// The default is any free IPv4 address.
    pub address: IpRequest,
    pub attributes: FloatingIpChange,
}

#[derive(Clone, Debug, Default)]
pub struct FloatingIpChange {
    pub description: Option<String>,
    /// `Some(None)` ends the association.
    pub port_id: Option<Option<PortId>>,
    pub fixed_ip_address: Option<IpAddr>,
    pub qos_policy_id: Option<Option<QosPolicyId>>,
}

impl Managed for FloatingIp {
    type New = NewFloatingIp;

    async fn insert(op: &Operation, new: &NewFloatingIp) -> Result<FloatingIpRow> {
        if new.address.ip_address.is_some() {
            op.caller.require_admin("set floating_ip_address")?;
        }
        let project_id = op.admit(new.project_id.as_deref(), QuotaResource::FloatingIp).await?;
        let mut network = op.lock::<Network>(new.floating_network_id).await?;
        if !network.external {
            return Err(association::bad_request(format!(
                "network {} is not a valid external network",
                network.id
            )));
        }
        presence::ensure_home(op, &mut network).await?;

        let id = FloatingIpId::random();
        let holder = create_external(op, &network, "network:floatingip", id.into()).await?;
        let row = FloatingIpRow {
            id,
            project_id,
            floating_network_id: network.id,
            floating_port_id: holder.id,
            floating_ip_address: take_address(op, &network, &holder, new.address).await?,
            subnet_id: new.address.subnet_id,
            status: association::DOWN.into(),
            port_id: None,
            fixed_ip_address: None,
            router_id: None,
            qos_policy_id: None,
            description: String::new(),
            revision: 0,
            created_at: op.tx.now(),
            updated_at: op.tx.now(),
        };
        op.tx.insert(row.clone()).await?;
        Self::edit(op, row, &new.attributes).await
    }

    async fn remove(op: &Operation, row: FloatingIpRow) -> Result<()> {
        refresh::floating_ip_changed(op, &row).await?;
        refresh::forwarding_targets(op, &row).await?;
        qos_use::release(op, row.qos_policy_id).await?;
        let holder = lookup::port(op.db(), row.floating_port_id).await?;
        op.tx.delete(row).await?;
        op.remove::<Port>(holder).await
    }
}

impl Editable for FloatingIp {
    type Change = FloatingIpChange;

    async fn edit(
        op: &Operation,
        mut row: FloatingIpRow,
        change: &FloatingIpChange,
    ) -> Result<FloatingIpRow> {
        assign(&mut row.description, &change.description);
        match (change.port_id, change.fixed_ip_address) {
            (Some(Some(port)), address) => association::begin(op, &mut row, port, address).await?,
            (_, Some(_)) => {
                return Err(association::bad_request("fixed_ip_address needs a port_id"));
            }
            (Some(None), None) if !row.has_forwardings() => association::end(&mut row),
            (_, None) => {}
        }
        if qos_use::assign(op, &mut row.qos_policy_id, change.qos_policy_id).await?
            && row.qos_policy_id.is_some()
        {
            require_of_hub(op, &row, Extension::FloatingIpQos, "a QoS policy").await?;
        }
        association::save(op, &row).await?;
        Ok(row)
    }
}

/// Fails unless the pod of the floating IP's network can give it `what`.
pub(super) async fn require_of_hub(
    op: &Operation,
    row: &FloatingIpRow,
    extension: Extension,
    what: &str,
) -> Result<()> {
    let need = Need::new(extension, format!("floating IP {} is to have {what}", row.id));
    match lookup::network(op.db(), row.floating_network_id).await?.home_pod_id {
        Some(hub) => need.require_of(op.db(), hub).await,
        None => Ok(()),
    }
}

/// Those that lead nowhere go with their network.
pub(super) async fn remove_idle(op: &Operation, network: NetworkId) -> Result<()> {
    let of_network = Entity::find().filter(Column::FloatingNetworkId.eq(network));
    for row in of_network.filter(Column::RouterId.is_null()).all(op.db()).await? {
        op.remove::<FloatingIp>(row).await?;
    }
    Ok(())
}

/// `None` where the pod of an adopted network is to choose.
async fn take_address(
    op: &Operation,
    network: &NetworkRow,
    holder: &PortRow,
    request: IpRequest,
) -> Result<Option<Text<IpAddr>>> {
    let mut subnets = lookup::subnets_of(op.db(), network.id).await?;
    if request != IpRequest::default() {
        let named = addresses::subnet_for(op, holder, &subnets, request).await?;
        subnets = vec![subnets.swap_remove(named)];
    }
    if !subnets.iter().any(|subnet| subnet.ip_version == 4) {
        return Err(association::bad_request(format!(
            "it needs an IPv4 subnet of network {}",
            network.id
        )));
    }
    match request.ip_address {
        Some(_) => addresses::add(op, holder, request).await?,
        None if network.driver == NetworkType::Adopted => {}
        None => addresses::take_any(op, holder, &mut subnets, 4).await?,
    }
    Ok(ipam::of_port(op.db(), holder.id).await?.first().map(|ip| ip.address))
}
