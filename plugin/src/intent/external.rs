//! Ports on external networks, which a pod makes by itself for a gateway or a floating IP.

use std::net::IpAddr;

use trefoil_store::table::PodCopy;
use trefoil_store::value::PortId;

use super::topology::Attachment;
use crate::network::{ipam, lookup};
use crate::{Error, Operation, Result};

pub async fn external_port_removed(op: &Operation, copy: &PodCopy) -> Result<()> {
    super::record_removal(op, copy, false).await?;
    match copy.top_id.parse::<PortId>() {
        Ok(port) => ipam::free_unless_copied(op, port).await,
        Err(_) => Ok(()),
    }
}

/// Gives a port the addresses that its pod shows, and no others.
pub(super) async fn mirror_addresses(
    op: &Operation,
    own: &Attachment,
    addresses: &[IpAddr],
) -> Result<()> {
    let port = own.port.id;
    for held in ipam::of_port(op.db(), port).await? {
        if !addresses.contains(&held.address) {
            ipam::release(&op.tx, held).await?;
        }
    }
    let subnets = lookup::subnets_of(op.db(), own.network.id).await?;
    for &address in addresses.iter().filter(|&ip| !own.addresses.iter().any(|(_, had)| had == ip)) {
        let subnet = subnets.iter().find(|subnet| subnet.cidr.contains(&address));
        let unknown = || Error::conflict("SubnetNotFound", format!("{address} is on a new subnet"));
        // That the pod has handed it out shows that its former holder has let go.
        if let Some(former) = ipam::holder(op.db(), own.network.id, address).await?
            && former.released
        {
            op.tx.delete(former).await?;
        }
        ipam::record(&op.tx, subnet.ok_or_else(unknown)?, port, address).await?;
    }
    ipam::free_released(&op.tx, port, (None, addresses)).await
}
