//! The addresses that a pod's ports have.
//!
//! While an adopted network is in one pod, both that pod and the top hand out addresses on it, and
//! the pod is the authority.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use sea_orm::EntityTrait;
use trefoil_store::table::{
    AllocatedIp, AllocatedMac, NetworkRow, PodCopy, PortRow, copy, mac_allocation as macs, port,
};
use trefoil_store::value::{
    AdoptionState, Mac, NetworkId, NetworkType, PortId, PortRole, ResourceType,
};

use super::{Intake, locked};
use crate::adoption::estate::{FixedIp, Part, Port, Purpose};
use crate::ledger::{self, Key};
use crate::network::view::Network;
use crate::network::{ipam, lookup, reservation};
use crate::query::BATCH;
use crate::{Error, Result, intent};

/// Gives ports addresses of one network, which must be locked. A port that a boot has just made with
/// one of them, and that is in no pod yet, gets another.
pub(super) async fn claim(
    intake: &Intake<'_>,
    network: NetworkId,
    claims: &[(PortId, FixedIp)],
) -> Result<()> {
    let (op, mut displaced) = (intake.op, Vec::new());
    let may_have_holders = may_have_holders(intake, network);
    let subnets = lookup::subnets_of(op.db(), network).await?;
    let mut rows = Vec::new();
    for &(port, FixedIp { subnet_id, ip_address }) in claims {
        // Otherwise the top is deleting the subnet.
        let subnet = subnets.iter().find(|subnet| subnet.id == intake.top(subnet_id));
        rows.extend(subnet.map(|subnet| ipam::allocation(subnet, port, ip_address)));
    }
    for row in rows.iter().filter(|_| may_have_holders) {
        let Some(held) = ipam::holder(op.db(), network, *row.address).await? else { continue };
        if held.port_id != row.port_id && !held.released {
            if is_in_use(intake, held.port_id).await? {
                return Err(collision(&held.address, row.port_id, held.port_id));
            }
            displaced.push(held.clone());
        }
        op.tx.delete(held).await?;
    }
    op.tx.insert_all(rows).await?;
    intent::replace_addresses(op, displaced, &subnets).await
}

pub(super) async fn claim_macs(
    intake: &Intake<'_>,
    network_id: NetworkId,
    claims: &[(PortId, Mac)],
) -> Result<()> {
    let op = intake.op;
    let may_have_holders = may_have_holders(intake, network_id);
    for &(port, mac) in claims.iter().filter(|_| may_have_holders) {
        let held = macs::Entity::find_by_id((network_id, mac)).one(op.db()).await?;
        let Some(held) = held else { continue };
        let holder = port::Entity::find_by_id(held.port_id).one(op.db()).await?;
        let is_free = held.released || held.port_id == port;
        if let Some(holder) = holder.filter(|it| !is_free && it.role != PortRole::Reservation) {
            return Err(collision(&held.address, port, holder.id));
        }
        op.tx.delete(held).await?;
    }
    let row = |&(port_id, address)| AllocatedMac { network_id, address, port_id, released: false };
    Ok(op.tx.insert_all(Vec::from_iter(claims.iter().map(row))).await?)
}

/// Holders are looked up one by one, since PostgreSQL may scan the whole network for a list. A
/// network that this look has just recorded needs none of that. Should its listing have an address
/// twice, the insert fails, and the next look knows the network.
fn may_have_holders(intake: &Intake<'_>, network: NetworkId) -> bool {
    !(intake.is_hidden && intake.review.new_networks.contains(&network))
}

async fn is_in_use(intake: &Intake<'_>, holder: PortId) -> Result<bool> {
    let db = intake.op.db();
    let row = lookup::port(db, holder).await?;
    Ok(match row.role {
        PortRole::Reservation => row.pod_id != Some(intake.pod()),
        PortRole::Server => ledger::all(db, ResourceType::Port, holder)
            .await?
            .iter()
            .any(|it| it.bottom_id.is_some()),
        _ => true,
    })
}

fn collision(address: &impl std::fmt::Display, pods: PortId, tops: PortId) -> Error {
    let message = format!(
        "Port {pods} in the pod has {address}, which is port {tops}'s at the top. Give \
         either of them another."
    );
    Error::conflict("AddressInUse", message)
}

/// Has the pod's reservation hold what the network's other ports have, and notes whether any of
/// those is a project's. Such a project still takes its addresses from the pod.
pub(super) async fn reserve(intake: &Intake<'_>, id: NetworkId) -> Result<()> {
    let (op, pod) = (intake.op, intake.pod());
    let Some(network) = locked::<Network>(op, id).await? else { return Ok(()) };
    let Some(entry) = Key::new(ResourceType::Network, id, pod).find(op.db()).await? else {
        return Ok(());
    };
    if network.driver == NetworkType::Routed {
        // Its own job does this, and learns its segments' hosts. A release waits for all jobs.
        if intake.adoption.state != AdoptionState::Releasing {
            ledger::enqueue(&op.tx, &entry);
        }
        return Ok(());
    }
    let occupants = strangers(intake, id).await?;
    let neighbour = occupants.iter().find(|it| it.purpose != Purpose::Service);
    let obstacle = neighbour.map(|_| "has ports that are not adopted".to_owned());
    if obstacle != entry.obstacle {
        op.tx.save_column(PodCopy { obstacle, ..entry }, copy::Column::Obstacle).await?;
    }

    let mut missing: BTreeMap<_, _> =
        occupants.iter().flat_map(|it| &it.fixed_ips).map(|ip| (ip.ip_address, *ip)).collect();
    let whole = intent::whole_subnets(op.db(), id, pod).await?;
    for held in reservation::reserved(op.db(), id, pod).await? {
        if missing.remove(&held.address).is_none() && whole.contains(&held.subnet_id) {
            op.tx.delete::<AllocatedIp>(held).await?;
        }
    }
    let services = Vec::from_iter(occupants.iter().filter(|it| it.purpose == Purpose::Service));
    if missing.is_empty() && services.is_empty() {
        return Ok(());
    }
    let holder = holder(intake, &network, services.first().map(|it| **it)).await?;
    let addresses = Vec::from_iter(missing.into_values().map(|ip| (holder, ip)));
    claim(intake, id, &addresses).await?;
    let macs = BTreeSet::from_iter(services.iter().map(|it| (holder, it.mac_address)));
    claim_macs(intake, id, &Vec::from_iter(macs)).await
}

/// The occupants that the top has not taken in for their own project.
async fn strangers<'a>(intake: &Intake<'a>, network: NetworkId) -> Result<Vec<&'a Port>> {
    let all = &intake.review.estate.occupants;
    let start = all.partition_point(|it| NetworkId::from(it.network_id) < network);
    let own = all[start..].iter().take_while(|it| NetworkId::from(it.network_id) == network);
    let (mut own, mut adopted) = (Vec::from_iter(own), HashSet::new());
    for batch in own.chunks(BATCH) {
        let ids = Vec::from_iter(batch.iter().map(|it| it.id().to_string()));
        let entries = ledger::by_bottom_ids(intake.op.db(), intake.pod(), &ids).await?;
        adopted.extend(entries.into_iter().filter_map(|it| it.bottom_id));
    }
    own.retain(|it| !adopted.contains(&it.id().to_string()));
    Ok(own)
}

/// A new reservation stands for the pod's first DHCP or metadata port, which clients may know.
async fn holder(intake: &Intake<'_>, network: &NetworkRow, first: Option<&Port>) -> Result<PortId> {
    let (op, pod) = (intake.op, intake.pod());
    match (reservation::find(op.db(), network.id, pod).await?, first) {
        (None, Some(port)) => {
            op.tx.insert(PortRow { role: PortRole::Reservation, ..port.row(intake) }).await?;
            Ok(port.id().into())
        }
        _ => reservation::reservation_of(op, network, pod).await,
    }
}
