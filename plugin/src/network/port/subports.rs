//! A trunk and its subports are in the pod of its parent, and follow that from pod to pod.

use std::time::Duration;

use sea_orm::EntityTrait;
use trefoil_store::table::{PortRow, port, trunk};
use trefoil_store::value::{PodId, PortId, ResourceType, TrunkId};

use super::{keep_with_addresses, place, unbind, unplace};
use crate::ledger::{self, Key};
use crate::network::lookup;
use crate::{Error, Operation, Record, Result};

/// To be called when the parent enters `pod`, or the trunk gains subports while it is there.
pub(crate) async fn enter(op: &Operation, id: TrunkId, pod: PodId) -> Result<()> {
    op.tx.lock(id).await?;
    let Some(trunk) = trunk::Entity::find_by_id(id).one(op.db()).await? else { return Ok(()) };
    for subport in lookup::subports_of(op.db(), id).await? {
        if subport.pod_id != Some(pod) {
            let mut row = reread(op, &subport).await?;
            unplace(op, &mut row, op.settings.copy_grace).await?;
            unbind(&mut row);
            place(op, &lookup::network(op.db(), row.network_id).await?, &mut row, pod).await?;
        }
    }
    let key = Key::new(ResourceType::Trunk, id, pod);
    ledger::enqueue(&op.tx, &ledger::ensure(&op.tx, key, &trunk.project_id, None).await?);
    Ok(())
}

/// To be called when the parent has left its pod.
pub(super) async fn leave(op: &Operation, id: TrunkId, grace: Duration) -> Result<()> {
    for subport in lookup::subports_of(op.db(), id).await? {
        let_go(op, reread(op, &subport).await?, grace).await?;
    }
    set_status(op, id, "DOWN").await?;
    ledger::refresh(&op.tx, ResourceType::Trunk, id).await
}

/// Saves a port that its parent no longer keeps in a pod.
pub(crate) async fn let_go(op: &Operation, mut row: PortRow, grace: Duration) -> Result<()> {
    unplace(op, &mut row, grace).await?;
    unbind(&mut row);
    row.profile.0.clear();
    keep_with_addresses(op, &lookup::network(op.db(), row.network_id).await?, &mut row).await?;
    Ok(op.tx.save(row).await?)
}

pub(crate) async fn set_status(op: &Operation, id: TrunkId, status: &str) -> Result<()> {
    op.tx.lock(id).await?;
    let known = trunk::Entity::find_by_id(id).one(op.db()).await?;
    let Some(mut row) = known.filter(|row| row.status != status) else { return Ok(()) };
    row.status = status.into();
    row.touch(op.tx.now());
    Ok(op.tx.save(row).await?)
}

/// Has every copy of a port brought up to date, with those of its trunk and its subports.
pub(crate) async fn refresh_with_parent(op: &Operation, id: PortId) -> Result<()> {
    if let Some(trunk) =
        port::Entity::find_by_id(id).one(op.db()).await?.and_then(|it| it.own_trunk())
    {
        ledger::refresh(&op.tx, ResourceType::Trunk, trunk).await?;
        for subport in lookup::subports_of(op.db(), trunk).await? {
            ledger::refresh(&op.tx, ResourceType::Port, subport.id).await?;
        }
    }
    ledger::refresh(&op.tx, ResourceType::Port, id).await
}

pub(super) fn refuse_removal(port: &PortRow) -> Result<()> {
    let Some(trunk) = port.trunk_id else { return Ok(()) };
    let (code, part) = match port.is_subport() {
        true => ("PortInUseAsSubPort", "a subport"),
        false => ("PortInUseAsTrunkParent", "the parent"),
    };
    Err(Error::conflict(code, format!("Port {} is {part} of trunk {trunk}.", port.id)))
}

/// Reads a port again under its lock, and starts its next revision.
pub(crate) async fn reread(op: &Operation, port: &PortRow) -> Result<PortRow> {
    op.tx.lock(port.network_id).await?;
    let mut row = lookup::port(op.db(), port.id).await?;
    row.touch(op.tx.now());
    Ok(row)
}
