//! The ledger's entries for key pairs and server groups.
//!
//! A pod makes a server group only for the token's project, so these copies are made during a
//! boot with the user's token. A job removes them.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::job::Job;
use trefoil_store::table::compute::{KeyPair, ServerGroup, key_pair, server_group};
use trefoil_store::table::{PodCopy, copy};
use trefoil_store::value::{JobKind, PodId, Presence, ResourceType, Text, Timestamp};
use trefoil_store::{Db, Tx};
use uuid::Uuid;

use crate::ledger::{self, Key};
use crate::{Error, Plugin, Result};

/// The job that removes a pod's leftovers.
pub fn job(pod: PodId) -> Job {
    Job::new(JobKind::Leftovers, pod, pod)
}

pub fn of_key_pair(key: &KeyPair, pod: PodId) -> PodCopy {
    let own = Key::new(ResourceType::KeyPair, *key.id, pod).of(&key.user_id);
    own.named(&key.name).entry("", Timestamp::now())
}

/// A group has no description, so its name is what finds it after a lost reply.
pub fn of_group(group: &ServerGroup, pod: PodId) -> PodCopy {
    let own = Key::new(ResourceType::ServerGroup, *group.id, pod);
    own.named(&format!("trefoil:{}", group.id)).entry(&group.project_id, Timestamp::now())
}

/// Records that `new` is about to be made or, with its `bottom_id`, has been. Returns the pod's id
/// for it, which of two copies that were made at once is that of the first recorded.
pub async fn record(
    plugin: &Plugin,
    new: &PodCopy,
    bottom_id: Option<&str>,
) -> Result<Option<String>> {
    let record = async |tx: Tx| {
        tx.lock(&new.top_id).await?;
        let id = Text(new.top_id.parse::<Uuid>().unwrap_or_default());
        let has_original = match new.resource_type {
            ResourceType::KeyPair => key_pair::Entity::find_by_id(id).one(tx.db()).await?.is_some(),
            _ => server_group::Entity::find_by_id(id).one(tx.db()).await?.is_some(),
        };
        let known = match Key::from(new).find(tx.db()).await? {
            Some(known) => known,
            None => ledger::insert(&tx, new.clone()).await?,
        };
        let first = known.bottom_id.as_deref().or(bottom_id);
        let presence = match first {
            _ if !has_original => Presence::Doomed,
            Some(_) => Presence::Present,
            None => Presence::Uncertain,
        };
        Key::from(new).record(&tx, presence, first).await?;
        if !has_original {
            tx.enqueue(job(new.pod_id), "");
        }
        Ok::<_, Error>(has_original.then(|| first.map(String::from)))
    };
    let deleted = || format!("The {} has just been deleted.", new.resource_type);
    plugin.store().write(record).await?.value.ok_or_else(|| Error::conflict("Deleted", deleted()))
}

/// Enters a key pair that is made only to be removed, by `due` even if this process dies.
pub async fn record_scratch(
    plugin: &Plugin,
    user_id: &str,
    pod: PodId,
    due: Timestamp,
) -> Result<PodCopy> {
    let record = async |tx: Tx| {
        let id = Uuid::new_v4();
        let key =
            Key::new(ResourceType::KeyPair, id, pod).of(user_id).named(&format!("trefoil-{id}"));
        tx.schedule(job(pod), "", due);
        ledger::insert(&tx, PodCopy { presence: Presence::Doomed, ..key.entry("", tx.now()) }).await
    };
    Ok(plugin.store().write(record).await?.value)
}

pub async fn leftovers(db: &Db, pod: PodId) -> Result<Vec<PodCopy>> {
    let copies = ledger::in_pod(pod, &[ResourceType::KeyPair, ResourceType::ServerGroup]);
    Ok(copies.filter(copy::Column::Presence.eq(Presence::Doomed)).all(db).await?)
}

/// The copy is gone from its pod.
pub async fn forget(plugin: &Plugin, copy: &PodCopy) -> Result<()> {
    Ok(plugin.store().write(async |tx: Tx| tx.delete(copy.clone()).await).await.map(drop)?)
}

/// The original is being deleted.
pub(super) async fn abandon(tx: &Tx, kind: ResourceType, top_id: Uuid) -> Result<()> {
    tx.lock(top_id).await?;
    for copy in ledger::all(tx.db(), kind, top_id).await? {
        tx.enqueue(job(copy.pod_id), "");
        tx.save(PodCopy { presence: Presence::Doomed, ..copy }).await?;
    }
    Ok(())
}
