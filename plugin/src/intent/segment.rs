//! What a pod says of its segments and of the addresses on them.
//!
//! The pod and the top both allocate on a segment's subnets, and the pod is the authority. If it
//! has given away an address that a port at the top was about to get, that port gets another.

use std::net::IpAddr;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use trefoil_store::table::{
    AllocatedIp, PortRow, SegmentHost, SubnetRow, mac_allocation, network, segment, segment_host,
};
use trefoil_store::value::{AddressClaim, Mac, NetworkId, PodId, PortId, PortRole, SegmentId};

use crate::network::port::{self, addresses};
use crate::network::{ipam, lookup, reservation, supply, view};
use crate::{Error, Operation, Record, Result};

pub struct SegmentState {
    pub id: SegmentId,
    pub segmentation_id: Option<i64>,
    /// By name.
    pub hosts: Vec<SegmentHost>,
    /// Otherwise what is known of the hosts as compute hosts stands.
    pub has_heard_nova: bool,
}

/// Any port of a network's copy, whether or not it is a copy itself.
pub struct PodPort {
    pub mac: Mac,
    pub has_marker: bool,
    pub addresses: Vec<IpAddr>,
}

/// Records what the pod has made of a segment. Returns what the operator should be warned of.
pub async fn segment_realised(
    op: &Operation,
    network: NetworkId,
    seen: &SegmentState,
) -> Result<Vec<&'static str>> {
    op.tx.lock(network).await?;
    let Some(mut row) = segment::Entity::find_by_id(seen.id).one(op.db()).await? else {
        return Ok(Vec::new());
    };
    if row.segmentation_id != seen.segmentation_id {
        row.segmentation_id = seen.segmentation_id;
        op.tx.save(row).await?;
    }
    let own = segment_host::Column::SegmentId.eq(seen.id);
    let known = segment_host::Entity::find().filter(own.clone());
    let known = known.order_by_asc(segment_host::Column::Host).all(op.db()).await?;
    let mut hosts = seen.hosts.clone();
    for host in hosts.iter_mut().filter(|_| !seen.has_heard_nova) {
        if let Some(old) = known.iter().find(|old| old.host == host.host) {
            (host.runs_servers, host.is_up) = (old.runs_servers, old.is_up);
        }
    }
    if known != hosts {
        segment_host::Entity::delete_many().filter(own).exec(op.db()).await?;
        op.tx.insert_all(hosts.clone()).await?;
    }
    let mut subnets = lookup::subnets_of(op.db(), network).await?;
    subnets.retain(|subnet| subnet.segment_id == Some(seen.id));
    Ok(view::warnings(&hosts, &subnets))
}

/// Records the addresses that the pod has chosen. Those of its own ports, such as for DHCP, go
/// to its reservation.
pub async fn addresses_seen(
    op: &Operation,
    id: NetworkId,
    pod: PodId,
    seen: &[PodPort],
) -> Result<()> {
    op.tx.lock(id).await?;
    let Some(network) = network::Entity::find_by_id(id).one(op.db()).await? else {
        return Ok(());
    };
    let mut supplies = supply::supplies(op.db(), &network).await?;
    supplies.retain(|supply| supply.pod == pod);
    let subnets: Vec<_> = supplies.into_iter().flat_map(|supply| supply.subnets).collect();
    if subnets.is_empty() {
        return Ok(());
    }
    let ours = mac_allocation::Entity::find().filter(mac_allocation::Column::NetworkId.eq(id));
    let ours: std::collections::HashSet<_> =
        ours.all(op.db()).await?.into_iter().map(|row| row.address).collect();
    // A copy may have been deleted, and its MAC freed, since the pod was asked.
    let foreign = seen.iter().filter(|port| !ours.contains(&port.mac) && !port.has_marker);
    let foreign: Vec<_> = foreign.flat_map(|port| &port.addresses).copied().collect();

    for held in reservation::reserved(op.db(), id, pod).await? {
        if !foreign.contains(&held.address) {
            op.tx.delete(held).await?;
        }
    }
    let mut displaced = Vec::new();
    if !foreign.is_empty() {
        let reservation = reservation::reservation_of(op, &network, pod).await?;
        displaced.extend(grant(op, reservation, &foreign, &subnets).await?);
    }
    let open = lookup::ports_on(id)
        .filter(trefoil_store::table::port::Column::PodId.eq(pod))
        .filter(trefoil_store::table::port::Column::AddressClaim.eq(AddressClaim::Open));
    for mut row in open.all(op.db()).await? {
        if let Some(copy) = seen.iter().find(|copy| copy.mac == row.mac_address)
            && !copy.addresses.is_empty()
        {
            displaced.extend(meet_claim(op, &mut row, &copy.addresses, &subnets).await?);
            row.touch(op.tx.now());
            op.tx.save(row).await?;
        }
    }
    // Last, so that none of them is given an address that the pod has just been seen to use.
    replace_addresses(op, displaced, &subnets).await
}

/// Follows a server's port that its pod has bound. The caller saves it.
pub(super) async fn claim_bound(
    op: &Operation,
    row: &mut PortRow,
    addresses: &[IpAddr],
) -> Result<()> {
    if row.address_claim != Some(AddressClaim::Open) {
        row.address_claim = None;
        return Ok(());
    }
    let subnets = lookup::subnets_of(op.db(), row.network_id).await?;
    let displaced = meet_claim(op, row, addresses, &subnets).await?;
    replace_addresses(op, displaced, &subnets).await
}

async fn meet_claim(
    op: &Operation,
    row: &mut PortRow,
    addresses: &[IpAddr],
    subnets: &[SubnetRow],
) -> Result<Vec<AllocatedIp>> {
    if addresses.is_empty() {
        return Ok(Vec::new());
    }
    row.address_claim = None;
    let displaced = grant(op, row.id, addresses, subnets).await?;
    addresses::announce(op, row).await?;
    Ok(displaced)
}

/// Gives a port addresses, whoever had them. Returns what other ports have lost by that.
async fn grant(
    op: &Operation,
    port: PortId,
    addresses: &[IpAddr],
    subnets: &[SubnetRow],
) -> Result<Vec<AllocatedIp>> {
    let mut displaced = Vec::new();
    for &ip in addresses {
        let Some(subnet) = subnets.iter().find(|it| it.cidr.contains(&ip)) else { continue };
        match ipam::holder(op.db(), subnet.network_id, ip).await? {
            Some(held) if held.port_id == port && !held.released => continue,
            Some(held) => {
                op.tx.delete(held.clone()).await?;
                displaced.extend((!held.released).then_some(held));
            }
            None => {}
        }
        ipam::record(&op.tx, subnet, port, ip).await?;
    }
    Ok(displaced)
}

/// Gives ports other addresses on the same segment, as far as there are any.
pub(crate) async fn replace_addresses(
    op: &Operation,
    lost: Vec<AllocatedIp>,
    subnets: &[SubnetRow],
) -> Result<()> {
    for lost in lost {
        let mut row = lookup::port(op.db(), lost.port_id).await?;
        let Some(old) = subnets.iter().find(|subnet| subnet.id == lost.subnet_id) else {
            continue;
        };
        if row.role == PortRole::Reservation {
            continue;
        }
        let mut beside = lookup::subnets_of(op.db(), row.network_id).await?;
        beside.retain(|subnet| subnet.segment_id == old.segment_id);
        beside.sort_by_key(|subnet| subnet.id != old.id);
        match addresses::take_any(op, &row, &mut beside, old.ip_version).await {
            Ok(()) | Err(Error::NoAddress(_)) => {}
            Err(error) => return Err(error),
        }
        row.touch(op.tx.now());
        port::save_port(op, &row).await?;
        addresses::announce(op, &row).await?;
    }
    Ok(())
}
