//! Addresses for a pod's own DHCP and metadata ports.
//!
//! A pod takes them from its copy's allocation pool without asking, so that pool is made of
//! addresses which the top has set aside. Each pod's are held by one port at the top. On a segment
//! the pod has the whole pool, and that port holds what the pod is seen to have taken.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{AllocatedIp, NetworkRow, PortRow, SubnetRow, port};
use trefoil_store::value::{NetworkId, NetworkType, PodId, PortId, PortRole, SubnetId};

use super::{ipam, lookup, port_row};
use crate::pod::zone;
use crate::{Error, Operation, Result};

#[derive(Default)]
pub(crate) struct Widening {
    pub(crate) has_grown: bool,
    /// Of the subnets that have run out, the one where the pod has the fewest, with their number.
    pub(crate) shortest: Option<(usize, SubnetId)>,
}

/// Sets aside what the pod lacks on each subnet.
pub(super) async fn reserve_for_pod(
    op: &Operation,
    network: &NetworkRow,
    pod: PodId,
) -> Result<()> {
    if network.driver == NetworkType::Adopted {
        return Ok(());
    }
    let declared = zone::pod(op.db(), pod).await?.service_addresses as usize;
    match widen_reservation(op, network, pod, declared).await? {
        Widening { shortest: Some((count, subnet)), .. } if count < declared => {
            let message = format!(
                "No more IP addresses available on network {}: subnet {subnet} has none left for \
                 the DHCP service of one more pod.",
                network.id
            );
            Err(Error::no_address(message))
        }
        _ => Ok(()),
    }
}

/// Gives the pod `at_least` so many addresses of each subnet, as far as they last. A new subnet
/// gets as many as the others have, since the same DHCP agents will serve it.
pub(crate) async fn widen_reservation(
    op: &Operation,
    network: &NetworkRow,
    pod: PodId,
    at_least: usize,
) -> Result<Widening> {
    let held = reserved(op.db(), network.id, pod).await?;
    let held_on = |subnet| held.iter().filter(|ip| ip.subnet_id == subnet).count();
    let mut subnets = lookup::subnets_of(op.db(), network.id).await?;
    subnets.retain(takes_reservation);
    let needed = match network.home_pod_id == Some(pod) && !network.external {
        // On an adopted network it also holds other projects' addresses.
        true => at_least,
        false => subnets.iter().map(|subnet| held_on(subnet.id)).fold(at_least, usize::max),
    };

    let (mut holder, mut outcome) = (held.first().map(|ip| ip.port_id), Widening::default());
    for mut subnet in subnets {
        // A pod takes addresses even where the top hands out none.
        ipam::fill_empty_pools(&mut subnet);
        for count in held_on(subnet.id)..needed {
            let port = match holder {
                Some(port) => port,
                None => *holder.insert(reservation_of(op, network, pod).await?),
            };
            if !ipam::take_highest(&op.tx, &subnet, port).await? {
                let short = (count, subnet.id);
                outcome.shortest = Some(outcome.shortest.map_or(short, |other| other.min(short)));
                break;
            }
            outcome.has_grown = true;
        }
    }
    Ok(outcome)
}

/// Whether a pod that does not have the network yet could be given addresses on it.
pub(crate) async fn can_reserve(db: &Db, network: NetworkId) -> Result<bool> {
    for mut subnet in lookup::subnets_of(db, network).await?.into_iter().filter(takes_reservation) {
        ipam::fill_empty_pools(&mut subnet);
        if ipam::highest_free(db, &subnet).await?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(crate) async fn reserved(db: &Db, network: NetworkId, pod: PodId) -> Result<Vec<AllocatedIp>> {
    match find(db, network, pod).await? {
        Some(port) => ipam::of_port(db, port.id).await,
        None => Ok(Vec::new()),
    }
}

/// The port that holds a pod's addresses, which is made if need be.
pub(crate) async fn reservation_of(
    op: &Operation,
    network: &NetworkRow,
    pod: PodId,
) -> Result<PortId> {
    match find(op.db(), network.id, pod).await? {
        Some(port) => Ok(port.id),
        None => create(op, network, pod).await,
    }
}

/// Moves the addresses of a reservation that a caller deletes to a new one, since the pod goes on
/// using them. Neutron's DHCP agent, too, answers the loss of its port by making another.
pub(super) async fn hand_on(op: &Operation, port: &PortRow) -> Result<()> {
    let Some(pod) = port.pod_id.filter(|_| port.role == PortRole::Reservation) else {
        return Ok(());
    };
    let heir = create(op, &lookup::network(op.db(), port.network_id).await?, pod).await?;
    for held in ipam::of_port(op.db(), port.id).await? {
        op.tx.save(AllocatedIp { port_id: heir, ..held }).await?;
    }
    Ok(())
}

pub(crate) fn takes_reservation(subnet: &SubnetRow) -> bool {
    subnet.enable_dhcp && !subnet.is_automatic() && subnet.segment_id.is_none()
}

pub(crate) async fn find(db: &Db, network: NetworkId, pod: PodId) -> Result<Option<PortRow>> {
    let reservation = port::Entity::find()
        .filter(port::Column::NetworkId.eq(network))
        .filter(port::Column::PodId.eq(pod))
        .filter(port::Column::Role.eq(PortRole::Reservation));
    Ok(reservation.one(db).await?)
}

async fn create(op: &Operation, network: &NetworkRow, pod: PodId) -> Result<PortId> {
    let row = PortRow {
        role: PortRole::Reservation,
        device_id: "reserved_dhcp_port".into(),
        device_owner: "network:dhcp".into(),
        pod_id: Some(pod),
        ..port_row::blank(op, network, None).await?
    };
    op.tx.insert(row.clone()).await?;
    Ok(row.id)
}
