//! A network's copy in one pod, from first need to removal.
//!
//! The ledger entry's `expires_at` says whether the copy is wanted. It is empty while the pod has a
//! port on the network, and otherwise the end of the grace period.

use std::collections::BTreeSet;
use std::net::IpAddr;

use sea_orm::EntityTrait;
use trefoil_store::Db;
use trefoil_store::job::Job;
use trefoil_store::table::{NetworkRow, PodCopy, Segment, SubnetRow, network};
use trefoil_store::value::{
    Grant, IpRange, JobKind, NetworkId, NetworkType, Origin, PodId, ResourceType, SubnetId,
    Timestamp,
};

use super::{PORTS, topology};
use crate::ledger::{self, Key};
use crate::network::driver::{Provider, driver};
use crate::network::{grants, lookup, port, presence, qos_use, reservation, segment, segmentation};
use crate::pod::withheld;
use crate::{Operation, Record, Result};

pub enum NetworkIntent {
    Keep(Box<WantedNetwork>),
    /// The segment is gone already, so the gateway's job will let go of the copy.
    Remove(Box<PodCopy>),
    /// There is no copy, or it must outlast ports that are still being deleted.
    Nothing,
}

pub struct WantedNetwork {
    pub copy: PodCopy,
    pub network: NetworkRow,
    pub provider: Provider,
    /// Another pod may have its VLAN for a network that a restored database has forgotten.
    pub is_vlan_in_doubt: bool,
    /// Those of a routed network that are in this pod. The copy is made with the first.
    pub segments: Vec<Segment>,
    pub subnets: Vec<SubnetIntent>,
    /// The fewest addresses that the pod has on a subnet where it needs some for DHCP.
    pub service_addresses: Option<usize>,
    /// The ledger entries of deleted subnets.
    pub stale_subnets: Vec<PodCopy>,
    /// Each RBAC action with its target.
    pub grants: BTreeSet<(Grant, String)>,
}

pub struct SubnetIntent {
    pub copy: PodCopy,
    pub subnet: SubnetRow,
    /// The subnet's own, unless the pod routes by itself.
    pub gateway_ip: Option<IpAddr>,
    /// All that the pod may allocate by itself.
    pub pools: Vec<IpRange>,
}

/// Enters new subnets in the ledger, and takes away the segment of a copy that is to go.
pub async fn prepare_network(op: &Operation, id: NetworkId, pod: PodId) -> Result<NetworkIntent> {
    op.tx.lock(id).await?;
    let Some(copy) = presence::network_copy(op.db(), id, pod).await? else {
        return Ok(NetworkIntent::Nothing);
    };
    // Addresses are reserved only for pods in use, so an idle one waits for its next port.
    if copy.expires_at.is_none()
        && let Some(network) = network_if_wanted(op.db(), &copy, id).await?
    {
        let segments = lookup::segments_in_pod(op.db(), &network, pod).await?;
        for subnet in subnets_on(op.db(), id, &segments).await? {
            let key = Key::new(ResourceType::Subnet, subnet.id, pod);
            ledger::ensure(&op.tx, key, &subnet.project_id, Some(id)).await?;
        }
    }
    let intent = network_intent(op.db(), id, pod).await?;
    if !matches!(intent, NetworkIntent::Keep(_)) {
        segment::drop_segment(op, id, pod, &copy.project_id).await?;
    }
    Ok(intent)
}

pub async fn network_intent(db: &Db, id: NetworkId, pod: PodId) -> Result<NetworkIntent> {
    let Some(copy) = presence::network_copy(db, id, pod).await? else {
        return Ok(NetworkIntent::Nothing);
    };
    if let Some(network) = network_if_wanted(db, &copy, id).await? {
        return Ok(NetworkIntent::Keep(Box::new(describe(db, network, copy).await?)));
    }
    Ok(match ledger::within(id, pod, &PORTS).one(db).await? {
        Some(_) => NetworkIntent::Nothing,
        None => NetworkIntent::Remove(copy.into()),
    })
}

/// Records what the pod has made of the network.
pub async fn network_realised(
    op: &Operation,
    id: NetworkId,
    pod: PodId,
    bottom: &Provider,
    mtu: i64,
) -> Result<()> {
    op.tx.lock(id).await?;
    let Some(known) = network::Entity::find_by_id(id).one(op.db()).await? else {
        return Ok(());
    };
    if driver(known.driver).uses_gateways() {
        return segment::register_segment(op, &known, pod, bottom).await;
    }
    let mut network = NetworkRow {
        network_type: bottom.network_type.clone().unwrap_or_default(),
        physical_network: bottom.physical_network.clone(),
        segmentation_id: bottom.segmentation_id.map(i64::from),
        mtu: if known.mtu == 0 { mtu } else { known.mtu },
        ..known.clone()
    };
    if known.driver == NetworkType::Provider && network != known {
        network.touch(op.tx.now());
        op.tx.save(network).await?;
    }
    Ok(())
}

/// Sets aside up to `needed` addresses of each subnet for the pod's own ports, and has the
/// copy's pools follow. Returns a subnet that does not have enough.
pub async fn widen_pools(
    op: &Operation,
    id: NetworkId,
    pod: PodId,
    needed: usize,
) -> Result<Option<SubnetId>> {
    op.tx.lock(id).await?;
    let copy = presence::network_copy(op.db(), id, pod).await?.filter(|it| it.expires_at.is_none());
    let network = network::Entity::find_by_id(id).one(op.db()).await?;
    let Some((copy, network)) = copy.zip(network) else { return Ok(None) };
    let outcome = reservation::widen_reservation(op, &network, pod, needed).await?;
    if outcome.has_grown {
        ledger::enqueue(&op.tx, &copy);
    }
    Ok(outcome.shortest.map(|(_, subnet)| subnet))
}

/// Records that the copy has gone, and its subnets with it.
pub async fn network_removed(op: &Operation, id: NetworkId, pod: PodId) -> Result<()> {
    op.tx.lock(id).await?;
    let Some(copy) = presence::network_copy(op.db(), id, pod).await? else { return Ok(()) };
    for subnet in ledger::within(id, pod, &[ResourceType::Subnet]).all(op.db()).await? {
        super::record_removal(op, &subnet, false).await?;
    }
    // A port may have come and gone meanwhile. Its ledger entry must not outlive the network's.
    let is_wanted = network_if_wanted(op.db(), &copy, id).await?.is_some()
        || ledger::within(id, pod, &PORTS).one(op.db()).await?.is_some();
    if !is_wanted {
        port::end_reservation(op, id, pod).await?;
        if let Some(network) = network::Entity::find_by_id(id).one(op.db()).await? {
            presence::refresh_home(op, &network, pod).await?;
            qos_use::release(op, network.qos_policy_id).await?;
        }
    }
    super::record_removal(op, &copy, is_wanted).await
}

/// Lets an expired copy go, now that a port has.
pub(super) async fn wake_if_expired(op: &Operation, id: NetworkId, pod: PodId) -> Result<()> {
    if let Some(copy) = presence::network_copy(op.db(), id, pod).await?
        && copy.expires_at.is_some_and(|end| end <= Timestamp::now())
    {
        op.tx.enqueue(Job::new(JobKind::Network, id, pod), &copy.project_id);
    }
    Ok(())
}

async fn network_if_wanted(db: &Db, copy: &PodCopy, id: NetworkId) -> Result<Option<NetworkRow>> {
    // Not the transaction's time: it may have waited for the lock since before the expiry.
    let is_wanted = copy.expires_at.is_none_or(|end| end > Timestamp::now());
    Ok(network::Entity::find_by_id(id).one(db).await?.filter(|_| is_wanted))
}

async fn describe(db: &Db, network: NetworkRow, copy: PodCopy) -> Result<WantedNetwork> {
    let (id, pod) = (network.id, copy.pod_id);
    // In this order, since a pod's check ends together with the record of what it uses.
    let is_vlan_in_doubt =
        network.driver == NetworkType::Vlan && withheld::is_another_unchecked(db, pod).await?;
    segmentation::require_own_vlan(db, &network).await?;
    let reserved = reservation::reserved(db, id, pod).await?;
    let mut stale_subnets = ledger::within(id, pod, &[ResourceType::Subnet]).all(db).await?;
    let mut subnets = Vec::new();
    let segments = lookup::segments_in_pod(db, &network, pod).await?;
    let rows = subnets_on(db, id, &segments).await?;
    let local = topology::local_gateways(db, id, pod, &rows).await?;
    let whole = match copy.origin {
        Origin::Adopted => whole_subnets(db, id, pod).await?,
        _ => BTreeSet::new(),
    };
    for subnet in rows {
        let own = stale_subnets.extract_if(.., |it| it.top_id == subnet.id.into()).next();
        let pool = reserved.iter().filter(|ip| ip.subnet_id == subnet.id);
        let pools = match subnet.segment_id.is_some() || whole.contains(&subnet.id) {
            true => subnet.allocation_pools.0.clone(),
            false => pool.map(|ip| IpRange { start: *ip.address, end: *ip.address }).collect(),
        };
        if let Some(copy) = own.filter(|_| copy.expires_at.is_none()) {
            let gateway_ip = local.get(&subnet.id).or(subnet.gateway_ip.as_deref()).copied();
            subnets.push(SubnetIntent { copy, subnet, gateway_ip, pools });
        }
    }
    let first_segment = segments.first().map(|first| Provider {
        network_type: Some(first.network_type.clone()),
        physical_network: Some(lookup::physnet(first).into()),
        segmentation_id: first.segmentation_id.and_then(|id| id.try_into().ok()),
    });
    let served = subnets.iter().filter(|it| reservation::takes_reservation(&it.subnet));
    let served = served.filter(|it| !whole.contains(&it.subnet.id));
    Ok(WantedNetwork {
        provider: first_segment.unwrap_or_else(|| driver(network.driver).bottom(&network)),
        is_vlan_in_doubt,
        segments,
        service_addresses: served.map(|it| it.pools.len()).min(),
        grants: grants::of(db, id).await?,
        copy,
        network,
        subnets,
        stale_subnets,
    })
}

/// The adopted subnets of a network that is in no other pod. Their pod keeps its allocation pools.
pub(crate) async fn whole_subnets(
    db: &Db,
    id: NetworkId,
    pod: PodId,
) -> Result<BTreeSet<SubnetId>> {
    if ledger::all(db, ResourceType::Network, id).await?.len() > 1 {
        return Ok(BTreeSet::new());
    }
    let subnets = ledger::within(id, pod, &[ResourceType::Subnet]).all(db).await?;
    let adopted = subnets.iter().filter(|it| it.origin == Origin::Adopted);
    Ok(adopted.filter_map(|it| it.top_id.parse().ok()).collect())
}

/// Leaves out those on other pods' segments.
async fn subnets_on(db: &Db, id: NetworkId, segments: &[Segment]) -> Result<Vec<SubnetRow>> {
    let mut rows = lookup::subnets_of(db, id).await?;
    rows.retain(|row| row.segment_id.is_none_or(|id| segments.iter().any(|it| it.id == id)));
    Ok(rows)
}
