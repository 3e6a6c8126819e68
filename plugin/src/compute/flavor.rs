//! The one catalog of flavors. It starts as what the pods have, and from then on they follow it.

use sea_orm::{EntityTrait, QueryOrder};
use trefoil_store::job::Job;
use trefoil_store::table::compute::{Flavor, FlavorCopy, flavor};
use trefoil_store::value::{JobKind, PodId};
use trefoil_store::{Db, DbErr, Tx, Written};

use crate::zone::hosting_pods;
use crate::{Caller, Error, Plugin, Result};

const LOCK: &str = "flavors";

/// The job that brings a pod's flavors in line with the catalog.
pub fn job(pod: PodId) -> Job {
    Job::new(JobKind::Flavor, pod, pod)
}

/// Deleted ones too, ordered by id.
pub async fn all(db: &Db) -> Result<Vec<Flavor>, DbErr> {
    flavor::Entity::find().order_by_asc(flavor::Column::Id).all(db).await
}

pub async fn list(db: &Db, caller: &Caller) -> Result<Vec<Flavor>> {
    caller.require_reader()?;
    Ok(all(db).await?.into_iter().filter(|flavor| is_visible(flavor, caller)).collect())
}

pub async fn show(db: &Db, caller: &Caller, id: &str) -> Result<Flavor> {
    caller.require_reader()?;
    let flavor = flavor::Entity::find_by_id(id).one(db).await?;
    let missing = || Error::not_found("FlavorNotFound", format!("Flavor {id} could not be found."));
    flavor.filter(|flavor| is_visible(flavor, caller)).ok_or_else(missing)
}

fn is_visible(flavor: &Flavor, caller: &Caller) -> bool {
    let is_shared = flavor.is_public || flavor.projects.contains(&caller.project_id);
    !flavor.deleted && (is_shared || caller.is_admin())
}

pub async fn create(plugin: &Plugin, caller: &Caller, new: &Flavor) -> Result<Written<Flavor>> {
    caller.require_admin("create flavors")?;
    let create = async |tx: Tx| {
        tx.lock(LOCK).await?;
        let mut flavor = new.clone();
        for other in all(tx.db()).await? {
            let taken =
                |what| Error::conflict("FlavorExists", format!("Flavor {what} already exists."));
            match (other.deleted, other.id == new.id) {
                (false, true) => return Err(taken(format!("with ID {}", new.id))),
                (false, false) if is_namesake(&other, new) => {
                    return Err(taken(format!("with name {}", new.name)));
                }
                // Pods that have not deleted the old one yet must replace it.
                (true, true) => {
                    flavor.copies = other.copies.clone();
                    tx.delete(other).await?;
                }
                _ => {}
            }
        }
        tx.insert(flavor.clone()).await?;
        publish(&tx, None).await?;
        Ok(flavor)
    };
    plugin.store().write(create).await
}

/// Deleting a flavor is a change too.
pub async fn change(
    plugin: &Plugin,
    caller: &Caller,
    id: &str,
    edit: &(dyn Fn(&mut Flavor) -> Result<()> + Sync),
) -> Result<Written<Flavor>> {
    caller.require_admin("change flavors")?;
    let change = async |tx: Tx| {
        tx.lock(LOCK).await?;
        let mut flavor = show(tx.db(), caller, id).await?;
        edit(&mut flavor)?;
        tx.save(flavor.clone()).await?;
        publish(&tx, None).await?;
        Ok(flavor)
    };
    plugin.store().write(change).await
}

/// Takes into the catalog those of a pod's flavors whose id and name are new to it.
pub async fn adopt(tx: &Tx, pod: PodId, found: &[Flavor]) -> Result<(), DbErr> {
    tx.lock(LOCK).await?;
    let known = all(tx.db()).await?;
    let clashes = |a: &Flavor, b: &Flavor| a.id == b.id || !a.deleted && is_namesake(a, b);
    let new = found.iter().filter(|found| !known.iter().any(|known| clashes(known, found)));
    let mut new: Vec<_> = new.cloned().collect();
    if new.is_empty() {
        return Ok(());
    }
    for flavor in &mut new {
        flavor.copies.0.insert(pod, FlavorCopy::Ours);
    }
    tx.insert_all(new).await?;
    publish(tx, Some(pod)).await
}

pub async fn record_copy(
    tx: &Tx,
    id: &str,
    pod: PodId,
    copy: Option<FlavorCopy>,
) -> Result<(), DbErr> {
    tx.lock(LOCK).await?;
    let Some(mut flavor) = flavor::Entity::find_by_id(id).one(tx.db()).await? else {
        return Ok(());
    };
    flavor.copies.0.remove(&pod);
    flavor.copies.0.extend(copy.map(|copy| (pod, copy)));
    tx.save(flavor).await
}

/// Pods' databases ignore case.
pub fn is_namesake(a: &Flavor, b: &Flavor) -> bool {
    a.name.to_lowercase() == b.name.to_lowercase()
}

async fn publish(tx: &Tx, source: Option<PodId>) -> Result<(), DbErr> {
    for pod in hosting_pods(tx.db()).await?.iter().filter(|pod| Some(pod.id) != source) {
        tx.enqueue(job(pod.id), "");
    }
    Ok(())
}
