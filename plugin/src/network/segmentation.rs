//! The pools of VLAN ids and VNIs.

use std::ops::RangeInclusive;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use trefoil_store::table::segment_allocation::{Column, Entity};
use trefoil_store::table::{AllocatedNumber, NetworkRow, Pod, copy, network};
use trefoil_store::value::{NetworkId, NetworkType, VlanRange, VniRange};
use trefoil_store::{Db, Tx};

use super::driver::{Claim, Provider};
use super::ipam::{Search, Span};
use crate::pod::withheld::{self, Pool, Restraint};
use crate::{Error, Operation, Reason, Result};

pub(crate) async fn allocate(
    op: &Operation,
    network_id: NetworkId,
    claim: &Claim,
    pods: &[Pod],
) -> Result<Provider> {
    let (pool, number) = match claim {
        Claim::Exactly(pool, number) => {
            check(op.db(), network_id, pool, *number, pods).await?;
            Restraint::on(op.db(), pool).await?.require_checked_for(pool)?;
            (pool, *number)
        }
        Claim::AnyOf(ranges) => find_free(&op.tx, ranges).await?,
    };
    let row = AllocatedNumber { pool: pool.to_string(), number: number.into(), network_id };
    op.tx.insert(row).await?;
    let physical_network = match pool {
        Pool::Vlan(physnet) => Some(physnet.clone()),
        Pool::Vni => None,
    };
    Ok(Provider { network_type: None, physical_network, segmentation_id: Some(number) })
}

/// Returns a deleted network's number to its pool, once no pod holds anything of the network.
pub(crate) async fn release_if_unused(tx: &Tx, id: NetworkId) -> Result<()> {
    let copies = copy::Entity::find().filter(copy::Column::NetworkId.eq(id));
    if network::Entity::find_by_id(id).one(tx.db()).await?.is_none()
        && copies.one(tx.db()).await?.is_none()
    {
        release_numbers(tx, id).await?;
    }
    Ok(())
}

async fn release_numbers(tx: &Tx, id: NetworkId) -> Result<()> {
    Entity::delete_many().filter(Column::NetworkId.eq(id)).exec(tx.db()).await?;
    Ok(())
}

/// Keeps a segment's VLAN from other networks, if it is on a trunk that the top allocates on.
pub(crate) async fn hold_vlan(
    op: &Operation,
    id: NetworkId,
    physnet: &str,
    tag: u32,
) -> Result<()> {
    if op.settings.vlan_ranges.iter().all(|range| range.physnet != physnet) {
        return Ok(());
    }
    let pool = Pool::Vlan(physnet.into());
    let holder = Entity::find_by_id((pool.to_string(), i64::from(tag))).one(op.db()).await?;
    if holder.is_none_or(|holder| holder.network_id != id) {
        allocate(op, id, &Claim::Exactly(pool, tag), &[]).await?;
    }
    Ok(())
}

/// Keeps a VNI that a pod has chosen from the top's networks, if none has it yet.
pub(crate) async fn hold_vni(op: &Operation, network_id: NetworkId, vni: u32) -> Result<()> {
    let row = AllocatedNumber { pool: Pool::Vni.to_string(), number: vni.into(), network_id };
    if op.settings.vni_ranges.iter().any(|range| range.0.contains(&vni))
        && Entity::find_by_id((row.pool.clone(), row.number)).one(op.db()).await?.is_none()
    {
        op.tx.insert(row).await?;
    }
    Ok(())
}

/// The top's network that has a VLAN.
pub(crate) async fn vlan_holder(db: &Db, physnet: &str, tag: u32) -> Result<Option<NetworkId>> {
    let key = (Pool::Vlan(physnet.into()).to_string(), i64::from(tag));
    let Some(held) = Entity::find_by_id(key).one(db).await? else { return Ok(None) };
    Ok(network::Entity::find_by_id(held.network_id).one(db).await?.map(|it| it.id))
}

/// After a restore, a network that had been deleted can be back with a VLAN that is another's now.
pub(crate) async fn require_own_vlan(db: &Db, network: &NetworkRow) -> Result<()> {
    if network.driver == NetworkType::Vlan
        && let Some((physnet, tag)) = network.physical_network.clone().zip(network.segmentation_id)
        && is_anothers(db, network.id, &Pool::Vlan(physnet), tag).await?
    {
        let message = format!(
            "A pod uses VLAN {tag} for a network that the database has no record of, so network {} cannot have it.",
            network.id
        );
        return Err(Error::conflict("VlanIdInUse", message));
    }
    Ok(())
}

async fn is_anothers(db: &Db, id: NetworkId, pool: &Pool, number: i64) -> Result<bool> {
    let uses = withheld::uses(db, pool.to_string(), number.to_string()).await?;
    Ok(uses.iter().any(|it| it.network_id != id))
}

async fn check(db: &Db, id: NetworkId, pool: &Pool, number: u32, pods: &[Pod]) -> Result<()> {
    let (valid, code) = match pool {
        Pool::Vlan(_) => (VlanRange::VALID, "VlanIdInUse"),
        Pool::Vni => (VniRange::VALID, "TunnelIdInUse"),
    };
    if !valid.contains(&number) {
        let (least, most) = valid.into_inner();
        return Err(Error::invalid_input(format!("segmentation_id must be {least} to {most}")));
    }
    if let Some(pod) = pods.iter().find(|pod| pool.is_used_by(pod, number)) {
        let cause = format!("pod {} allocates segmentation_id {number} itself", pod.region_name);
        return Err(Error::invalid_input(cause));
    }
    let holder = Entity::find_by_id((pool.to_string(), i64::from(number))).one(db).await?;
    if holder.is_some() || is_anothers(db, id, pool, number.into()).await? {
        return Err(Error::conflict(code, format!("The segmentation_id {number} is in use.")));
    }
    Ok(())
}

/// Starts at random, so that concurrent searches rarely meet and a freed number rests a while.
async fn find_free<'a>(
    tx: &Tx,
    ranges: &'a [(Pool, RangeInclusive<u32>)],
) -> Result<(&'a Pool, u32)> {
    for (pool, range) in ranges {
        let span = Span { first: (*range.start()).into(), last: (*range.end()).into() };
        let mut search = Search::upward(&[span], rand::random_range(range.clone()).into());
        let restraint = Restraint::on(tx.db(), pool).await?;
        search.leave_out(restraint.items());
        // A random VNI is usually free. If not, its key has the transaction run again.
        let is_guess = *pool == Pool::Vni && tx.is_first_attempt();
        while let Some(Span { first, last }) = search.next_question() {
            let taken = Entity::find().filter(Column::Pool.eq(pool.to_string()));
            let taken = taken.filter(Column::Number.between(first as i64, last as i64));
            let taken = taken.order_by_asc(Column::Number).limit(search.page());
            let taken = if is_guess { Vec::new() } else { taken.all(tx.db()).await? };
            if let Some(free) = search.answer(taken.iter().map(|row| row.number as u128)) {
                return restraint.require_checked_for(pool).map(|()| (pool, free as u32));
            }
        }
    }
    let message = "Unable to create the network: no VLAN id or VNI is left for its type.";
    Err(Error::Exhausted(Reason::new("NoNetworkAvailable", message)))
}

impl Pool {
    fn is_used_by(&self, pod: &Pod, number: u32) -> bool {
        match self {
            Self::Vlan(physnet) => {
                let vlan = VlanRange { physnet: physnet.clone(), ids: Some(number..=number) };
                pod.vlan_ranges.iter().any(|range| range.overlaps(&vlan))
            }
            Self::Vni => pod.vni_ranges.iter().any(|range| range.0.contains(&number)),
        }
    }
}
