//! Records that go to another project.
//!
//! While a pod is asked to accept a transfer, both projects count the volume: the giver by its
//! record, and the receiver by a reservation. Whoever first learns of the new owner ends that.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::copy;
use trefoil_store::table::volume::Record;
use trefoil_store::value::{QuotaService, TopId};

use super::record;
use super::reservation::{self, Terms};
use crate::{Error, Operation, Result};

/// Takes the receiver's quota for `goods`, which are a volume and the snapshots that go with it.
pub async fn reserve(
    op: &Operation,
    terms: &Terms,
    goods: &[Record],
    receiver: &str,
) -> Result<Vec<Record>> {
    let mut reserved = Vec::new();
    for item in goods.iter().filter(|it| it.project_id != receiver) {
        let blank = record::blank(item.kind, item.pod_id, receiver);
        let new = Record { size: item.size, type_id: item.type_id, ..blank };
        let source = item.bottom_id.as_deref().copied();
        reserved.push(reservation::reserve_from(op, terms, new, source).await.map_err(discreet)?);
    }
    Ok(reserved)
}

/// The caller's key is yet to be checked, so a refusal must not tell the volume's size or type.
fn discreet(error: Error) -> Error {
    let message = "Quota exceeded: the project has no room for what this transfer brings.";
    match error {
        Error::OverQuota(..) => Error::over_quota(QuotaService::Volume, message.to_owned()),
        other => other,
    }
}

/// The pod has accepted the transfer. A look at it may have been quicker to say so.
pub async fn complete(op: &Operation, goods: &[Record], receiver: &str) -> Result<()> {
    for item in goods {
        let now = record::lock(op, item).await?;
        if let Some(now) = now.filter(|now| now.project_id == item.project_id) {
            hand_over(op, Record { project_id: receiver.into(), ..now }).await?;
        }
    }
    Ok(())
}

/// Saves a record that names a new project. The old one must be locked.
pub(super) async fn hand_over(op: &Operation, new: Record) -> Result<()> {
    op.lock_project(&new.project_id).await?;
    let id = new.bottom_id.as_deref().copied();
    for reserved in record::reserved(op.db(), new.pod_id, &new.project_id).await? {
        if id.is_some() && reserved.claims.iter().any(|claim| claim.source == id) {
            record::forget(op, &reserved).await?;
        }
    }
    copy::Entity::update_many()
        .col_expr(copy::Column::ProjectId, new.project_id.clone().into())
        .filter(copy::Column::TopId.eq(TopId::from(*new.id)))
        .filter(copy::Column::PodId.eq(new.pod_id))
        .exec(op.db())
        .await?;
    Ok(op.tx.save(new).await?)
}
