//! An address group's copy, which a pod has while a security group's copy there names it.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{AddressGroupRow, PodCopy, address_group, copy};
use trefoil_store::value::{AddressGroupId, Origin, PodId, Presence, ResourceType};

use crate::ledger::{self, Key};
use crate::network::address_group::dependants;
use crate::{Operation, Result};

pub async fn address_group(db: &Db, id: AddressGroupId) -> Result<Option<AddressGroupRow>> {
    Ok(address_group::Entity::find_by_id(id).one(db).await?)
}

/// `None` if the copy is to go.
pub async fn wanted_address_group(
    db: &Db,
    id: AddressGroupId,
    pod: PodId,
) -> Result<Option<AddressGroupRow>> {
    let is_named = dependants(db, id).filter(copy::Column::PodId.eq(pod)).one(db).await?.is_some();
    let copy = Key::new(ResourceType::AddressGroup, id, pod).find(db).await?;
    let is_adopted = copy.is_some_and(|it| it.origin == Origin::Adopted);
    Ok(address_group(db, id).await?.filter(|_| is_named || is_adopted))
}

pub async fn want_address_group(op: &Operation, row: &AddressGroupRow, pod: PodId) -> Result<()> {
    op.tx.lock(row.id).await?;
    let key = Key::new(ResourceType::AddressGroup, row.id, pod);
    let copy = ledger::ensure(&op.tx, key, &row.project_id, None).await?;
    if copy.presence != Presence::Present {
        ledger::enqueue(&op.tx, &copy);
    }
    Ok(())
}

pub async fn address_group_removed(
    op: &Operation,
    id: AddressGroupId,
    copy: &PodCopy,
) -> Result<()> {
    op.tx.lock(id).await?;
    let is_wanted = wanted_address_group(op.db(), id, copy.pod_id).await?.is_some();
    super::record_removal(op, copy, is_wanted).await
}
