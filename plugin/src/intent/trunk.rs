//! A trunk's copy, which is in the pod of its parent.

use sea_orm::EntityTrait;
use trefoil_store::Db;
use trefoil_store::table::{PodCopy, PortRow, TrunkRow, trunk};
use trefoil_store::value::{PodId, ResourceType, TrunkId};

use super::port::is_kept_for_a_revert;
use crate::ledger::{self, Key};
use crate::network::lookup;
use crate::network::port::subports;
use crate::{Operation, Result};

pub struct TrunkIntent {
    pub copy: PodCopy,
    /// `None` if the copy is to go.
    pub wanted: Option<WantedTrunk>,
}

pub struct WantedTrunk {
    pub row: TrunkRow,
    pub parent: PortRow,
    pub subports: Vec<PortRow>,
}

/// `None` if the pod neither has nor needs the trunk, or is to leave it as it is.
pub async fn trunk_intent(db: &Db, id: TrunkId, pod: PodId) -> Result<Option<TrunkIntent>> {
    let Some(copy) = Key::new(ResourceType::Trunk, id, pod).find(db).await? else {
        return Ok(None);
    };
    let Some(row) = trunk::Entity::find_by_id(id).one(db).await? else {
        return Ok(Some(TrunkIntent { copy, wanted: None }));
    };
    let parent = lookup::port(db, row.port_id).await?;
    if parent.pod_id != Some(pod) {
        let stays = is_kept_for_a_revert(db, &parent, pod).await?;
        return Ok((!stays).then_some(TrunkIntent { copy, wanted: None }));
    }
    let subports = lookup::subports_of(db, id).await?;
    Ok(Some(TrunkIntent { copy, wanted: Some(WantedTrunk { row, parent, subports }) }))
}

/// Shows the copy's status at the top. Its subports come up and go down with it.
pub async fn trunk_realised(
    op: &Operation,
    wanted: &WantedTrunk,
    pod: PodId,
    status: &str,
) -> Result<()> {
    op.tx.lock(wanted.parent.network_id).await?;
    if super::port::placed(op.db(), wanted.parent.id, pod).await?.is_some() {
        subports::set_status(op, wanted.row.id, status).await?;
        for subport in &wanted.subports {
            ledger::refresh_in(&op.tx, ResourceType::Port, subport.id, pod).await?;
        }
    }
    Ok(())
}

pub async fn trunk_removed(op: &Operation, id: TrunkId, copy: &PodCopy) -> Result<()> {
    op.tx.lock(id).await?;
    let intent = trunk_intent(op.db(), id, copy.pod_id).await?;
    super::record_removal(op, copy, intent.is_some_and(|it| it.wanted.is_some())).await
}
