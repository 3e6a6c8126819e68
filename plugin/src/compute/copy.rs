//! The record of which pods have a key pair or server group.
//!
//! A pod makes a server group only for the token's project, so these copies are made during a
//! boot with the user's token. A job removes them.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::job::Job;
use trefoil_store::table::compute::{CopyKind, PodCopy, copy, key_pair, server_group};
use trefoil_store::value::{JobKind, PodId, Text, Timestamp};
use trefoil_store::{Db, DbErr, Tx};
use uuid::Uuid;

use crate::{Error, Plugin, Result};

/// The job that removes a pod's leftovers.
pub fn job(pod: PodId) -> Job {
    Job::new(JobKind::Leftovers, pod, pod)
}

pub async fn find(db: &Db, top_id: Uuid, pod: PodId) -> Result<Option<PodCopy>, DbErr> {
    copy::Entity::find_by_id((Text(top_id), pod)).one(db).await
}

/// Records that `new` is about to be made or, with its `bottom_id`, has been. Of two copies that
/// were made at once, the first recorded is the one returned.
pub async fn record(plugin: &Plugin, new: &PodCopy) -> Result<PodCopy> {
    let record = async |tx: Tx| {
        tx.lock(new.top_id).await?;
        let has_original = match new.kind {
            CopyKind::KeyPair => {
                key_pair::Entity::find_by_id(new.top_id).one(tx.db()).await?.is_some()
            }
            CopyKind::ServerGroup => {
                server_group::Entity::find_by_id(new.top_id).one(tx.db()).await?.is_some()
            }
        };
        let known = find(tx.db(), *new.top_id, new.pod_id).await?;
        let bottom_id =
            known.as_ref().and_then(|it| it.bottom_id.clone()).or(new.bottom_id.clone());
        let copy = PodCopy { bottom_id, is_leftover: !has_original, ..new.clone() };
        match known {
            Some(_) => tx.save(copy.clone()).await?,
            None => tx.insert(copy.clone()).await?,
        }
        if copy.is_leftover {
            tx.enqueue(job(copy.pod_id), "");
        }
        Ok::<_, DbErr>(copy)
    };
    match plugin.store().write(record).await?.value {
        copy if copy.is_leftover => {
            Err(Error::conflict("Deleted", format!("The {} has just been deleted.", copy.kind)))
        }
        copy => Ok(copy),
    }
}

/// Has a copy that is about to be made removed by `due`, even if this process dies.
pub async fn record_scratch(plugin: &Plugin, scratch: &PodCopy, due: Timestamp) -> Result<()> {
    let record = async |tx: Tx| {
        tx.schedule(job(scratch.pod_id), "", due);
        tx.insert(scratch.clone()).await
    };
    Ok(plugin.store().write(record).await.map(drop)?)
}

pub async fn leftovers(db: &Db, pod: PodId) -> Result<Vec<PodCopy>, DbErr> {
    let in_pod = copy::Entity::find().filter(copy::Column::PodId.eq(pod));
    in_pod.filter(copy::Column::IsLeftover.eq(true)).all(db).await
}

/// The copy is gone from its pod.
pub async fn forget(plugin: &Plugin, copy: &PodCopy) -> Result<(), DbErr> {
    plugin.store().write(async |tx: Tx| tx.delete(copy.clone()).await).await.map(drop)
}

/// The original is being deleted.
pub(super) async fn abandon(tx: &Tx, top_id: Uuid) -> Result<(), DbErr> {
    tx.lock(top_id).await?;
    let copies = copy::Entity::find().filter(copy::Column::TopId.eq(Text(top_id)));
    for copy in copies.all(tx.db()).await? {
        tx.enqueue(job(copy.pod_id), "");
        tx.save(PodCopy { is_leftover: true, ..copy }).await?;
    }
    Ok(())
}
