//! What a pod holds in the top's name, though the top has no record of it.
//!
//! That comes about in two ways. A pod carries out a call long after the top has given up on it,
//! and the result is of no use to anybody. Or the database has been restored from a backup, and
//! has forgotten what tenants are still using.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::orphan::{Column, Entity};
use trefoil_store::table::{OrphanRow, network};
use trefoil_store::value::{NetworkId, PodId, ResourceType, Timestamp};

use crate::ledger::Key;
use crate::network::driver::driver;
use crate::network::{ipam, presence};
use crate::{Operation, Result};

/// How long after it was sent a call is still taken to be capable of an effect.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);

/// A collection, and the top id in the marker.
pub type Name<'a> = (&'a str, &'a str);

pub async fn find(
    db: &Db,
    pod: PodId,
    (collection, top_id): Name<'_>,
) -> Result<Option<OrphanRow>> {
    Ok(Entity::find_by_id((pod, collection.to_owned(), top_id.to_owned())).one(db).await?)
}

pub async fn in_pod(db: &Db, pod: PodId) -> Result<Vec<OrphanRow>> {
    Ok(Entity::find().filter(Column::PodId.eq(pod)).all(db).await?)
}

/// The pod's id for a network's copy that is due to go only because no known port needs it.
pub async fn idle_copy(db: &Db, id: NetworkId, pod: PodId) -> Result<Option<String>> {
    let copy = Key::new(ResourceType::Network, id, pod).find(db).await?;
    let due = copy.filter(|it| it.expires_at.is_some_and(|end| end <= Timestamp::now()));
    let Some(bottom_id) = due.and_then(|copy| copy.bottom_id) else { return Ok(None) };
    Ok(network::Entity::find_by_id(id).one(db).await?.map(|_| bottom_id))
}

pub async fn expect_orphan(op: &Operation, pod: PodId, name: Name<'_>) -> Result<()> {
    let row = OrphanRow { is_expected: true, ..orphan(op, pod, name) };
    match find(op.db(), pod, name).await? {
        Some(_) => Ok(op.tx.save(row).await?),
        None => Ok(op.tx.insert(row).await?),
    }
}

/// Brings the pod's records in line with its orphans, each with whether it is in use.
pub async fn note_orphans(
    op: &Operation,
    pod: PodId,
    seen: &BTreeMap<Name<'_>, bool>,
) -> Result<Vec<OrphanRow>> {
    let mut rows = Vec::new();
    for mut row in in_pod(op.db(), pod).await? {
        let is_in_use = seen.get(&(&*row.collection, &*row.top_id)).copied();
        let is_awaited = row.is_expected && op.tx.now().since(row.since) < PATIENCE;
        match is_in_use {
            Some(is_in_use) => {
                if is_in_use {
                    row.since = op.tx.now();
                    op.tx.save(row.clone()).await?;
                }
                rows.push(row);
            }
            None if is_awaited => {}
            None => forget_orphan(op, row).await?,
        }
    }
    let known: BTreeSet<Name> = rows.iter().map(|it| (&*it.collection, &*it.top_id)).collect();
    let new = seen.keys().filter(|name| !known.contains(*name));
    let new: Vec<_> = new.map(|&name| orphan(op, pod, name)).collect();
    op.tx.insert_all(new.clone()).await?;
    Ok([rows, new].concat())
}

/// For a pod that is being deleted.
pub(crate) async fn forget_orphans(op: &Operation, pod: PodId) -> Result<()> {
    for row in in_pod(op.db(), pod).await? {
        forget_orphan(op, row).await?;
    }
    Ok(())
}

async fn forget_orphan(op: &Operation, row: OrphanRow) -> Result<()> {
    // An older database holds such a port's addresses as released allocations.
    if let ("ports", Ok(id)) = (&*row.collection, row.top_id.parse()) {
        ipam::free_unless_copied(op, id).await?;
    }
    Ok(op.tx.delete(row).await?)
}

/// Takes back a copy of one of the top's networks. It stays if it turns out to have servers.
pub async fn readmit_copy(op: &Operation, id: NetworkId, pod: PodId, time: Duration) -> Result<()> {
    op.tx.lock(id).await?;
    let network = network::Entity::find_by_id(id).one(op.db()).await?;
    let known = Key::new(ResourceType::Network, id, pod).find(op.db()).await?;
    let Some(network) = network.filter(|it| driver(it.driver).uses_gateways() && known.is_none())
    else {
        return Ok(());
    };
    presence::want_network(op, &network, pod).await?;
    presence::release_network(op, &network, pod, time).await
}

/// Gives an idle copy of a network more time.
pub async fn prolong_copy(op: &Operation, id: NetworkId, pod: PodId, time: Duration) -> Result<()> {
    op.tx.lock(id).await?;
    match Key::new(ResourceType::Network, id, pod).find(op.db()).await? {
        Some(copy) if copy.expires_at.is_some() => {
            presence::expire_network(op, copy, op.tx.now() + time).await
        }
        _ => Ok(()),
    }
}

fn orphan(op: &Operation, pod_id: PodId, (collection, top_id): Name) -> OrphanRow {
    let (collection, top_id) = (collection.into(), top_id.into());
    OrphanRow { pod_id, collection, top_id, is_expected: false, since: op.tx.now() }
}
