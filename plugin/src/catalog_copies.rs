//! The ledger's entries for flavors and volume types.

use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, ModelTrait, QueryFilter};
use trefoil_store::job::Job;
use trefoil_store::table::{CatalogCopy, PodCopy, copy};
use trefoil_store::value::{Holding, Origin, PodId, Presence};
use trefoil_store::{Db, DbErr, Tx};

use crate::ledger::{self, Key};
use crate::pod::zone::hosting_pods;
use crate::provenance::Entry;
use crate::query;

/// Fills in the copies of entries that have just been read.
pub(crate) async fn load<E: Entry>(db: &Db, mut entries: Vec<E>) -> Result<Vec<E>, DbErr> {
    let ids = Vec::from_iter(entries.iter().map(E::top_id));
    let of_kind = copy::Entity::find().filter(copy::Column::ResourceType.eq(E::KIND));
    let mut all =
        query::grouped(db, of_kind, copy::Column::TopId, &ids, |it| it.top_id.clone()).await?;
    for entry in &mut entries {
        for PodCopy { pod_id, bottom_id: id, name, is_default, obstacle, .. } in
            all.take(entry.top_id())
        {
            entry.copies_mut().insert(pod_id, CatalogCopy { id, name, is_default, obstacle });
        }
    }
    Ok(entries)
}

/// Writes what `entry` says of its copy in one pod.
pub(crate) async fn save<E: Entry>(tx: &Tx, entry: &E, pod: PodId) -> Result<(), DbErr> {
    let key = Key::new(E::KIND, entry.top_id(), pod);
    key.forget(tx).await?;
    let Some(copy) = entry.copies().get(&pod).cloned() else { return Ok(()) };
    let CatalogCopy { id: bottom_id, name, is_default, obstacle } = copy;
    let presence = match (&bottom_id, &obstacle) {
        (Some(_), _) => Presence::Present,
        (None, Some(_)) => Presence::Absent,
        (None, None) => Presence::Uncertain,
    };
    let origin = match entry.provenance().pods.get(&pod) {
        Some(Holding::Made { .. }) => Origin::Made,
        _ => Origin::Adopted,
    };
    let blank = key.entry("", tx.now());
    let copy = PodCopy { bottom_id, presence, origin, name, is_default, obstacle, ..blank };
    ledger::insert(tx, copy).await.map(drop)
}

/// Has every pod but the change's `source` follow the catalog.
pub(crate) async fn publish(
    tx: &Tx,
    job: fn(PodId) -> Job,
    source: Option<PodId>,
) -> Result<(), DbErr> {
    for pod in hosting_pods(tx.db()).await?.iter().filter(|pod| Some(pod.id) != source) {
        tx.enqueue(job(pod.id), "");
    }
    Ok(())
}

/// A pod that has been unregistered decides nothing any more.
pub(crate) async fn forget_unregistered_pods<E>(tx: &Tx, entries: Vec<E>) -> Result<(), DbErr>
where
    E: Entry + ModelTrait + IntoActiveModel<<E::Entity as EntityTrait>::ActiveModel>,
{
    let pods = hosting_pods(tx.db()).await?;
    for mut entry in entries {
        let is_gone = |id: &PodId, _: &mut _| pods.iter().all(|pod| pod.id != *id);
        if entry.provenance_mut().pods.extract_if(.., is_gone).count() > 0 {
            tx.save(entry).await?;
        }
    }
    Ok(())
}
