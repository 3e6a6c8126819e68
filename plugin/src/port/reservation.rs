//! Addresses for a pod's own DHCP and metadata ports.
//!
//! A pod takes them from its copy's allocation pool without asking, so that pool is made of
//! addresses which the top has set aside. Each pod's are held by one port at the top. On a segment
//! the pod has the whole pool, and that port holds what the pod is seen to have taken.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{AllocatedIp, NetworkRow, PortRow, SubnetRow, port};
use trefoil_store::value::{NetworkId, NetworkType, PodId, PortId, PortRole};

use super::{Port, blank};
use crate::{Error, Operation, Result, ipam, subnet, zone};

/// Sets aside what the pod lacks on each subnet, and says whether that was anything.
pub(crate) async fn reserve_for_pod(
    op: &Operation,
    network: &NetworkRow,
    pod: PodId,
) -> Result<bool> {
    if network.driver == NetworkType::Adopted {
        return Ok(false);
    }
    let needed = zone::pod(op.db(), pod).await?.service_addresses;
    let held = reserved(op.db(), network.id, pod).await?;
    let mut holder = held.first().map(|ip| ip.port_id);
    let mut has_reserved = false;
    for mut subnet in subnet::of_network(op.db(), network.id).await?.into_iter().filter(needs_some)
    {
        // A pod takes addresses even where the top hands out none.
        subnet::fill_empty_pools(&mut subnet);
        for _ in held.iter().filter(|ip| ip.subnet_id == subnet.id).count() as i64..needed {
            let port = match holder {
                Some(port) => port,
                None => *holder.insert(create(op, network, pod).await?),
            };
            if !ipam::take_highest(&op.tx, &subnet, port).await? {
                let message = format!(
                    "No more IP addresses available on network {}: subnet {} has none left for \
                     the DHCP service of one more pod.",
                    network.id, subnet.id
                );
                return Err(Error::conflict("IpAddressGenerationFailure", message));
            }
            has_reserved = true;
        }
    }
    Ok(has_reserved)
}

/// Whether a pod that does not have the network yet could be given addresses on it.
pub(crate) async fn can_reserve(db: &Db, network: NetworkId) -> Result<bool> {
    for mut subnet in subnet::of_network(db, network).await?.into_iter().filter(needs_some) {
        subnet::fill_empty_pools(&mut subnet);
        if !ipam::has_free(db, &subnet).await? {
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

/// Gives back the addresses of a pod whose copy has gone.
pub(crate) async fn end_reservation(op: &Operation, network: NetworkId, pod: PodId) -> Result<()> {
    match find(op.db(), network, pod).await? {
        Some(port) => op.remove::<Port>(port).await,
        None => Ok(()),
    }
}

fn needs_some(subnet: &SubnetRow) -> bool {
    subnet.enable_dhcp && !subnet.is_automatic() && subnet.segment_id.is_none()
}

async fn find(db: &Db, network: NetworkId, pod: PodId) -> Result<Option<PortRow>> {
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
        ..blank(op, network, None).await?
    };
    op.tx.insert(row.clone()).await?;
    Ok(row.id)
}
