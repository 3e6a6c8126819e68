//! Which fixed IPs a port gets.

use std::net::IpAddr;

use sea_orm::{Condition, QueryFilter};
use serde::{Deserialize, Serialize};
use trefoil_store::table::{AllocatedIp, PortRow, SubnetRow};
use trefoil_store::value::{PortRole, SubnetId};

use crate::network::view::{self, Port, Subnet};
use crate::network::{association, ipam, lookup, refresh, security_group};
use crate::resource::find;
use crate::{Error, Operation, Record, Result};

/// One entry of `fixed_ips`, with either field or both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IpRequest {
    pub subnet_id: Option<SubnetId>,
    pub ip_address: Option<IpAddr>,
}

/// Gives a new port its addresses. Unless it asks for some, it gets one of each IP version that
/// the network has.
pub(crate) async fn assign(
    op: &Operation,
    port: &PortRow,
    requests: Option<&[IpRequest]>,
) -> Result<()> {
    assign_from(op, port, lookup::subnets_of(op.db(), port.network_id).await?, requests).await
}

/// As [`assign`], as though the network had only `subnets`.
pub(super) async fn assign_from(
    op: &Operation,
    port: &PortRow,
    mut subnets: Vec<SubnetRow>,
    requests: Option<&[IpRequest]>,
) -> Result<()> {
    match requests {
        Some(requests) => take_requested(op, port, &mut subnets, requests).await?,
        None => {
            take_any(op, port, &mut subnets, 4).await?;
            take_any(op, port, &mut subnets, 6).await?;
        }
    }
    for subnet in subnets.iter().filter(|subnet| gets_unasked(port, subnet)) {
        take_automatic(op, port, subnet).await?;
    }
    Ok(())
}

/// Changes a port's addresses to `requests`, keeping those that fit one. Addresses that follow
/// from the MAC stay in any case, and follow a new MAC.
pub(crate) async fn reassign(
    op: &Operation,
    port: &PortRow,
    requests: Option<&[IpRequest]>,
) -> Result<()> {
    reassign_from(op, port, lookup::subnets_of(op.db(), port.network_id).await?, requests).await
}

/// As [`reassign`], as though the network had only `subnets`.
pub(super) async fn reassign_from(
    op: &Operation,
    port: &PortRow,
    mut subnets: Vec<SubnetRow>,
    requests: Option<&[IpRequest]>,
) -> Result<()> {
    let is_automatic =
        |id| subnets.iter().any(|subnet| subnet.id == id && gets_unasked(port, subnet));
    let mut spare = ipam::of_port(op.db(), port.id).await?;
    let mut unmet = Vec::new();
    let (exact, loose): (Vec<&IpRequest>, _) =
        requests.into_iter().flatten().partition(|request| request.ip_address.is_some());
    let (automatic, manual): (Vec<_>, Vec<_>) =
        spare.iter().cloned().partition(|ip| is_automatic(ip.subnet_id));
    for request in exact.into_iter().chain(loose) {
        match spare.iter().position(|ip| request.is_met_by(ip)) {
            Some(index) => drop(spare.remove(index)),
            None => unmet.push(*request),
        }
    }

    let dropped = manual.into_iter().filter(|ip| requests.is_some() && spare.contains(ip));
    for allocation in dropped.chain(automatic).collect::<Vec<_>>() {
        ipam::release(&op.tx, allocation).await?;
    }
    take_requested(op, port, &mut subnets, &unmet).await?;
    for subnet in subnets.iter().filter(|subnet| gets_unasked(port, subnet)) {
        take_automatic(op, port, subnet).await?;
    }
    announce(op, port).await
}

/// Gives a port one more address.
pub(crate) async fn add(op: &Operation, port: &PortRow, request: IpRequest) -> Result<()> {
    let mut subnets = lookup::subnets_of(op.db(), port.network_id).await?;
    take_requested(op, port, &mut subnets, &[request]).await?;
    announce(op, port).await
}

/// Every host of a network, or of a segment, has an address on each subnet there where hosts pick
/// their own.
pub(crate) async fn give_automatic_addresses(op: &Operation, subnet: &SubnetRow) -> Result<()> {
    let on_segment = subnet.segment_id.map(|segment| view::on_segments([segment]));
    let ports = lookup::ports_on(subnet.network_id).filter(Condition::all().add_option(on_segment));
    let ports = ports.all(op.db()).await?;
    for mut port in ports.into_iter().filter(PortRow::is_tenants) {
        take_automatic(op, &port, subnet).await?;
        port.touch(op.tx.now());
        super::save_port(op, &port).await?;
        announce(op, &port).await?;
    }
    Ok(())
}

/// Takes an address from a port because its subnet is going.
pub(crate) async fn withdraw_address(
    op: &Operation,
    mut port: PortRow,
    allocation: AllocatedIp,
) -> Result<()> {
    ipam::release(&op.tx, allocation).await?;
    if port.role == PortRole::Reservation && ipam::of_port(op.db(), port.id).await?.is_empty() {
        return op.remove::<Port>(port).await;
    }
    port.touch(op.tx.now());
    super::save_port(op, &port).await?;
    announce(op, &port).await
}

/// Tells everything that depends on a port's addresses that they have changed.
pub(crate) async fn announce(op: &Operation, port: &PortRow) -> Result<()> {
    ipam::free_unless_copied(op, port.id).await?;
    association::drop_stale(op, port.id).await?;
    security_group::member_changed(op, port).await?;
    if port.pod_id.is_some() {
        refresh::gateways_about(&op.tx, port, &port.project_id).await?;
    }
    Ok(())
}

impl IpRequest {
    pub(super) fn is_met_by(&self, held: &AllocatedIp) -> bool {
        *self != Self::default()
            && self.subnet_id.is_none_or(|id| id == held.subnet_id)
            && self.ip_address.is_none_or(|address| address == *held.address)
    }
}

async fn take_requested(
    op: &Operation,
    port: &PortRow,
    subnets: &mut [SubnetRow],
    requests: &[IpRequest],
) -> Result<()> {
    // Named addresses go first, so that none of them is handed out as the next free one.
    let mut requests = requests.to_vec();
    requests.sort_by_key(|request| request.ip_address.is_none());
    for request in requests {
        let subnet = &mut subnets[subnet_for(op, port, subnets, request).await?];
        match (request.ip_address, gets_unasked(port, subnet)) {
            (None, true) => {}
            (Some(ip), true) => {
                let message = format!("{ip} cannot be chosen: subnet {} uses SLAAC.", subnet.id);
                return Err(Error::invalid("AllocationOnAutoAddressSubnet", message));
            }
            (Some(ip), false) => ipam::take(&op.tx, subnet, port.id, ip).await?,
            (None, false) if subnet.is_automatic() => take_automatic(op, port, subnet).await?,
            (None, false) if ipam::take_next(&op.tx, subnet, port.id).await? => {}
            (None, false) => return Err(ipam::exhausted(subnet.network_id)),
        }
    }
    Ok(())
}

/// The index of the subnet that a request is about.
pub(crate) async fn subnet_for(
    op: &Operation,
    port: &PortRow,
    subnets: &[SubnetRow],
    request: IpRequest,
) -> Result<usize> {
    match (request.subnet_id, request.ip_address) {
        _ if subnets.is_empty() => Err(Error::invalid_input("the network has no subnets")),
        (None, None) => Err(Error::invalid_input("a fixed IP needs a subnet_id or an ip_address")),
        (None, Some(ip)) => {
            subnets.iter().position(|subnet| may_have(port, subnet, ip)).ok_or_else(|| {
                let message = format!("{ip} is not a valid IP for any subnet of the network.");
                Error::invalid("InvalidIpForNetwork", message)
            })
        }
        (Some(id), ip) => match subnets.iter().position(|subnet| subnet.id == id) {
            Some(index) => match ip.filter(|&ip| !may_have(port, &subnets[index], ip)) {
                Some(ip) => {
                    let message = format!("{ip} is not a valid IP for subnet {id}.");
                    Err(Error::invalid("InvalidIpForSubnet", message))
                }
                None => Ok(index),
            },
            None => {
                find::<Subnet>(op.db(), &op.caller, id).await?;
                let cause = format!("subnet {id} is not on network {}", port.network_id);
                Err(Error::invalid_input(cause))
            }
        },
    }
}

pub(crate) async fn take_any(
    op: &Operation,
    port: &PortRow,
    subnets: &mut [SubnetRow],
    ip_version: i64,
) -> Result<()> {
    let mut outcome = Ok(());
    for subnet in subnets.iter_mut().filter(|s| s.ip_version == ip_version && !s.is_automatic()) {
        if ipam::take_next(&op.tx, subnet, port.id).await? {
            return Ok(());
        }
        outcome = Err(ipam::exhausted(subnet.network_id));
    }
    outcome
}

async fn take_automatic(op: &Operation, port: &PortRow, subnet: &SubnetRow) -> Result<()> {
    ipam::take(&op.tx, subnet, port.id, ipam::eui64(*subnet.cidr, port.mac_address)).await
}

/// Hosts pick their own addresses on a SLAAC subnet, and routers do not.
fn gets_unasked(port: &PortRow, subnet: &SubnetRow) -> bool {
    subnet.is_automatic() && port.is_tenants()
}

/// An IPv6 subnet's own address is for routers (RFC 4291).
fn may_have(port: &PortRow, subnet: &SubnetRow, ip: IpAddr) -> bool {
    ipam::is_host(*subnet.cidr, ip)
        || ip.is_ipv6() && ip == subnet.cidr.network() && !port.is_tenants()
}
