//! Which pods need a network: those with a port or a segment on it, and an external or
//! adopted one's own.

use std::time::Duration;

use sea_orm::{ColumnTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{NetworkRow, Pod, PodCopy, port as ports};
use trefoil_store::value::{NetworkId, PodId, ResourceType, Timestamp};

use super::{lookup, reach, reservation};
use crate::ledger::{self, Key};
use crate::pod::zone;
use crate::{Error, Operation, Result};

/// Says that a pod needs the network, which must be locked.
pub(crate) async fn want_network(op: &Operation, network: &NetworkRow, pod: PodId) -> Result<()> {
    let key = Key::new(ResourceType::Network, network.id, pod);
    let copy = ledger::ensure(&op.tx, key, &network.project_id, Some(network.id)).await?;
    if copy.bottom_id.is_some() && copy.expires_at.is_none() {
        // Changes to subnets keep the addresses of such a copy reserved.
        return Ok(());
    }
    reservation::reserve_for_pod(op, network, pod).await?;
    if copy.expires_at.is_some() {
        ledger::set_expiry(op, &copy, None).await?;
    }
    ledger::enqueue(&op.tx, &copy);
    refresh_home(op, network, pod).await
}

/// To be called when `pod` gains or loses the network. The pod of an adopted one hands out addresses
/// only while it has it alone.
pub(crate) async fn refresh_home(op: &Operation, network: &NetworkRow, pod: PodId) -> Result<()> {
    match network.home_pod_id.filter(|&home| home != pod) {
        Some(home) => ledger::refresh_in(&op.tx, ResourceType::Network, network.id, home).await,
        None => Ok(()),
    }
}

/// Starts the grace period, unless the pod still needs the network.
pub(crate) async fn release_network(
    op: &Operation,
    network: &NetworkRow,
    pod: PodId,
    grace: Duration,
) -> Result<()> {
    let in_pod = lookup::ports_on(network.id).filter(ports::Column::PodId.eq(pod));
    if network.home_pod_id != Some(pod)
        && lookup::segments_in_pod(op.db(), network, pod).await?.is_empty()
        && in_pod.one(op.db()).await?.is_none()
        && let Some(copy) = network_copy(op.db(), network.id, pod).await?
    {
        expire_network(op, copy, op.tx.now() + grace).await?;
    }
    Ok(())
}

pub(crate) async fn expire_network(op: &Operation, copy: PodCopy, end: Timestamp) -> Result<()> {
    ledger::set_expiry(op, &copy, Some(end)).await?;
    match ledger::job_of(&copy) {
        Some(job) if end > op.tx.now() => op.tx.schedule(job, &copy.project_id, end),
        _ => ledger::enqueue(&op.tx, &copy),
    }
    Ok(())
}

pub(crate) async fn network_copy(db: &Db, id: NetworkId, pod: PodId) -> Result<Option<PodCopy>> {
    Key::new(ResourceType::Network, id, pod).find(db).await
}

/// The pod of an external network. One that was made external after its creation gets it now.
pub(super) async fn ensure_home(op: &Operation, network: &mut NetworkRow) -> Result<Pod> {
    if let Some(home) = network.home_pod_id {
        return zone::pod(op.db(), home).await;
    }
    let home = home_pod(op, &network.availability_zone_hints, &zone::pods(op.db()).await?)?;
    let home = zone::pod(op.db(), home).await?;
    reach::check(op, network, &home).await?;
    network.home_pod_id = Some(home.id);
    op.tx.save(network.clone()).await?;
    want_network(op, network, home.id).await?;
    Ok(home)
}

pub(super) fn home_pod(op: &Operation, hints: &[String], pods: &[Pod]) -> Result<PodId> {
    let hints = if hints.is_empty() { op.settings.default_external_pod.as_slice() } else { hints };
    let named: Vec<_> = pods.iter().filter(|pod| zone::covers(hints, pod)).collect();
    match named[..] {
        [pod] if !hints.is_empty() => Ok(pod.id),
        _ => Err(Error::invalid_input(
            "an external network is in one pod, so its availability zone hint must name exactly \
             one, by region or id",
        )),
    }
}
