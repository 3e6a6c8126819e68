//! Ports on routed networks. All of a port's addresses are on one segment, which its host reaches.
//!
//! The segment's pod allocates from the same subnets, so a port with an address has a copy there
//! even while it is not bound.

use std::collections::BTreeSet;

use trefoil_store::table::{NetworkRow, PortRow, SubnetRow};
use trefoil_store::value::{
    AddressClaim, IpAllocation, NetworkType, PodId, PortRole, ResourceType, SegmentId,
};

use super::addresses::{self, IpRequest, announce, subnet_for};
use super::{PortChange, binding};
use crate::network::supply::{self, Supply};
use crate::network::{ipam, lookup};
use crate::{Error, Operation, Result, ledger};

/// Gives a new port its addresses, if it asks for some or has a host.
pub(super) async fn assign(
    op: &Operation,
    network: &NetworkRow,
    supplies: &[Supply],
    row: &mut PortRow,
    change: &PortChange,
) -> Result<()> {
    let (host, requests) = (host(row, change), change.fixed_ips.as_deref());
    let reached = reached(supplies, row, &host)?;
    let supply = match requests {
        Some(requests @ [_, ..]) => requested(op, row, &reached, requests).await?,
        _ if !host.is_empty() => roomiest(&reached),
        Some(_) => return Ok(()),
        None => {
            row.ip_allocation = IpAllocation::Deferred;
            return Ok(());
        }
    };
    addresses::assign_from(op, row, supply.subnets.clone(), requests).await?;
    check_promises(op, network, supply).await
}

/// Follows a change of a port's fixed IPs, MAC or host.
pub(super) async fn revise(
    op: &Operation,
    network: &NetworkRow,
    supplies: &[Supply],
    row: &mut PortRow,
    change: &PortChange,
    has_new_mac: bool,
) -> Result<()> {
    let (host, requests) = (host(row, change), change.fixed_ips.as_deref());
    if requests.is_some() {
        row.address_claim = None;
    }
    if let Some(requests @ [_, ..]) = requests {
        let supply = requested(op, row, &reached(supplies, row, &host)?, requests).await?;
        addresses::reassign_from(op, row, supply.subnets.clone(), Some(requests)).await?;
        return check_promises(op, network, supply).await;
    }
    if requests.is_some() || has_new_mac {
        let own = own(op, supplies, row).await?.map(|supply| supply.subnets.clone());
        addresses::reassign_from(op, row, own.unwrap_or_default(), requests).await?;
    }
    if host.is_empty() || host == row.host {
        return Ok(());
    }

    let reached = reached(supplies, row, &host)?;
    match own(op, supplies, row).await? {
        Some(own) if !own.hosts.contains(&host) => Err(Error::conflict(
            "HostNotCompatibleWithFixedIps",
            format!("Host {host} does not reach the segment of port {}'s addresses.", row.id),
        )),
        None if row.ip_allocation == IpAllocation::Deferred && requests.is_none() => {
            let supply = roomiest(&reached);
            take_from(op, row, supply.subnets.clone()).await?;
            check_promises(op, network, supply).await
        }
        _ => Ok(()),
    }
}

/// Promises a server's port an address.
pub(crate) async fn claim(op: &Operation, row: &mut PortRow, choice: Choice) -> Result<()> {
    row.address_claim = Some(match choice {
        Choice::LeaveToPod => AddressClaim::Open,
        Choice::Pin(segment) => {
            let mut subnets = lookup::subnets_of(op.db(), row.network_id).await?;
            subnets.retain(|subnet| subnet.segment_id == Some(segment));
            take_from(op, row, subnets).await?;
            AddressClaim::Pinned
        }
    });
    super::save_port(op, row).await
}

/// A port that has not been bound after all gives back what it was promised.
pub(crate) async fn end_claim(op: &Operation, row: &mut PortRow) -> Result<()> {
    if row.address_claim.take() == Some(AddressClaim::Pinned) {
        for held in ipam::of_port(op.db(), row.id).await? {
            ipam::release(&op.tx, held).await?;
        }
    }
    Ok(())
}

/// Puts a port into the pod of its addresses, or out of its pod if nothing keeps it there.
pub(crate) async fn keep_with_addresses(
    op: &Operation,
    network: &NetworkRow,
    row: &mut PortRow,
) -> Result<()> {
    let pod = match network.driver {
        NetworkType::Routed if row.role == PortRole::Interface => return Ok(()),
        NetworkType::Routed => {
            let supplies = supply::supplies(op.db(), network).await?;
            let is_bound = row.boot_id.is_some() || !row.host.is_empty();
            let pod = own(op, &supplies, row).await?.map(|supply| supply.pod);
            pod.or(row.pod_id.filter(|_| is_bound))
        }
        NetworkType::Adopted if row.is_tenants() => network.home_pod_id,
        _ if row.pod_id.is_none() && network.home_pod_id.is_some() => adopting_pod(op, row).await?,
        _ => return Ok(()),
    };
    if pod != row.pod_id {
        binding::unplace(op, row, op.settings.copy_grace).await?;
        if let Some(pod) = pod {
            binding::place(op, network, row, pod).await?;
        }
    }
    Ok(())
}

/// An adopted port keeps its id in its pod for as long as no other pod needs it. A new one goes
/// there too while that pod has all of the network, and so could give its address away.
async fn adopting_pod(op: &Operation, row: &PortRow) -> Result<Option<PodId>> {
    let copies = ledger::all(op.db(), ResourceType::Port, row.id).await?;
    if let Some(own) = copies.iter().find(|it| it.is_original() && !it.is_doomed()) {
        return Ok(Some(own.pod_id));
    }
    Ok(match &ledger::all(op.db(), ResourceType::Network, row.network_id).await?[..] {
        [only] if only.is_original() && row.role == PortRole::Tenant => Some(only.pod_id),
        _ => None,
    })
}

/// The host that the port has after `change`.
fn host(row: &PortRow, change: &PortChange) -> String {
    change.binding.host.as_ref().map_or(&row.host, |host| &host.name).clone()
}

/// The segments that the port could be on. Not empty if it has a host.
fn reached<'a>(supplies: &'a [Supply], row: &PortRow, host: &str) -> Result<Vec<&'a Supply>> {
    let is_reached = |supply: &&Supply| match host {
        "" => row.boot_id.is_none() || row.pod_id == Some(supply.pod),
        host => supply.hosts.contains(host),
    };
    let reached: Vec<_> = supplies.iter().filter(is_reached).collect();
    if reached.is_empty() {
        let network = row.network_id;
        let message =
            format!("The port's host reaches no segment of network {network} that has a subnet.");
        return Err(Error::conflict("HostNotConnectedToAnySegment", message));
    }
    Ok(reached)
}

fn roomiest<'a>(reached: &[&'a Supply]) -> &'a Supply {
    reached.iter().rev().max_by_key(|supply| supply.room).expect("a host reaches a segment")
}

/// The one segment that all of `requests` are on.
async fn requested<'a>(
    op: &Operation,
    row: &PortRow,
    reached: &[&'a Supply],
    requests: &[IpRequest],
) -> Result<&'a Supply> {
    let subnets: Vec<_> = reached.iter().flat_map(|supply| supply.subnets.clone()).collect();
    let mut segments = BTreeSet::new();
    for &request in requests {
        if let Some(id) = request.subnet_id.filter(|&id| subnets.iter().all(|it| it.id != id))
            && lookup::subnets_of(op.db(), row.network_id).await?.iter().any(|it| it.id == id)
        {
            let cause = format!("subnet {id} is on a segment that the port's host does not reach");
            return Err(Error::invalid_input(cause));
        }
        segments.extend(subnets[subnet_for(op, row, &subnets, request).await?].segment_id);
    }
    let only = reached.iter().find(|supply| segments.iter().eq([&supply.segment]));
    only.copied().ok_or_else(|| {
        let message = "A port cannot have addresses on different segments.";
        Error::invalid("FixedIpsSubnetsNotOnSameSegment", message)
    })
}

async fn own<'a>(
    op: &Operation,
    supplies: &'a [Supply],
    row: &PortRow,
) -> Result<Option<&'a Supply>> {
    let held = ipam::of_port(op.db(), row.id).await?;
    let is_held = |subnet: &SubnetRow| held.iter().any(|ip| ip.subnet_id == subnet.id);
    Ok(supplies.iter().find(|supply| supply.subnets.iter().any(is_held)))
}

async fn take_from(op: &Operation, row: &PortRow, subnets: Vec<SubnetRow>) -> Result<()> {
    addresses::assign_from(op, row, subnets, None).await?;
    announce(op, row).await
}

/// Fails if what has just been taken from a segment was promised to a boot or to DHCP.
async fn check_promises(op: &Operation, network: &NetworkRow, before: &Supply) -> Result<()> {
    let mut now = supply::supplies(op.db(), network).await?.into_iter();
    match now.find(|supply| supply.segment == before.segment) {
        Some(now) if now.room < before.room.min(0) => Err(ipam::exhausted(network.id)),
        _ => Ok(()),
    }
}

/// What is to be done for an interface that has no address yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    LeaveToPod,
    Pin(SegmentId),
}
