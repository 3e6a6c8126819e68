//! Ports on adopted networks. Each has a copy in the network's pod from the start, because the pod
//! chooses or confirms its addresses.

use trefoil_store::table::{NetworkRow, PortRow};
use trefoil_store::value::AddressClaim;

use super::addresses::{self, IpRequest, subnet_for};
use crate::network::{driver, ipam, lookup};
use crate::{Error, Operation, Result};

/// The pod is told all of a port's addresses or none, and without any it picks the subnets too.
pub(super) async fn assign(
    op: &Operation,
    row: &mut PortRow,
    requests: Option<&[IpRequest]>,
) -> Result<()> {
    let subnets = lookup::subnets_of(op.db(), row.network_id).await?;
    let (mut has_named, mut open) = (false, Vec::new());
    for &request in requests.into_iter().flatten() {
        let subnet = &subnets[subnet_for(op, row, &subnets, request).await?];
        has_named |= request.ip_address.is_some();
        open.extend((request.ip_address.is_none() && !subnet.is_automatic()).then_some(subnet));
    }
    if subnets.is_empty() || requests.is_some() && open.is_empty() {
        return addresses::assign(op, row, requests).await;
    }
    let usual: Vec<_> = subnets.iter().filter(|subnet| !subnet.is_automatic()).collect();
    let is_as_usual = open.len() == usual.len()
        && usual.iter().all(|subnet| {
            open.iter().filter(|other| other.ip_version == subnet.ip_version).eq([subnet])
        });
    if requests.is_some() && (has_named || !is_as_usual) {
        let cause = "on this adopted network, name every IP address or leave out fixed_ips";
        return Err(Error::invalid_input(cause));
    }
    row.address_claim = Some(AddressClaim::Open);
    Ok(())
}

/// Clients may send back the addresses that a port has.
pub(super) async fn check_keeps_addresses(
    op: &Operation,
    network: &NetworkRow,
    row: &PortRow,
    requests: &[IpRequest],
) -> Result<()> {
    let held = ipam::of_port(op.db(), row.id).await?;
    let is_same = requests.len() == held.len()
        && requests.iter().all(|request| held.iter().any(|ip| request.is_met_by(ip)))
        && held.iter().all(|ip| requests.iter().any(|request| request.is_met_by(ip)));
    if is_same { Ok(()) } else { driver::refuse_if_adopted(network, "ports' addresses") }
}
