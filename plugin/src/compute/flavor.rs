//! The one catalog of flavors. It takes in what the pods have, and gives each pod the rest.

use std::collections::BTreeMap;

use sea_orm::{EntityTrait, QueryOrder};
use trefoil_store::job::Job;
use trefoil_store::table::CatalogCopy;
use trefoil_store::table::compute::{Flavor, flavor};
use trefoil_store::value::{Attribute, Holding, JobKind, PodId, Provenance, ResourceType, TopId};
use trefoil_store::{Db, DbErr, Tx, Written};

use crate::ledger::Key;
use crate::provenance::{self, Attributes, Entry, Report};
use crate::{Caller, Error, Plugin, Result, catalog_copies};

const LOCK: &str = "flavors";

/// The job that brings a pod's flavors in line with the catalog.
pub fn job(pod: PodId) -> Job {
    Job::new(JobKind::Flavor, pod, pod)
}

/// Deleted ones too, ordered by id.
pub async fn all(db: &Db) -> Result<Vec<Flavor>, DbErr> {
    let rows = flavor::Entity::find().order_by_asc(flavor::Column::Id).all(db).await?;
    catalog_copies::load(db, rows).await
}

async fn get(db: &Db, id: &str) -> Result<Option<Flavor>, DbErr> {
    Ok(catalog_copies::load(db, flavor::Entity::find_by_id(id).all(db).await?).await?.pop())
}

pub async fn list(db: &Db, caller: &Caller) -> Result<Vec<Flavor>> {
    caller.require_reader()?;
    Ok(all(db).await?.into_iter().filter(|flavor| is_visible(flavor, caller)).collect())
}

pub async fn show(db: &Db, caller: &Caller, id: &str) -> Result<Flavor> {
    caller.require_reader()?;
    let flavor = get(db, id).await?;
    let missing = || Error::not_found("FlavorNotFound", format!("Flavor {id} could not be found."));
    flavor.filter(|flavor| is_visible(flavor, caller)).ok_or_else(missing)
}

fn is_visible(flavor: &Flavor, caller: &Caller) -> bool {
    let is_shared = flavor.is_public || flavor.projects.contains(&caller.project_id);
    !flavor.deleted && (is_shared || caller.sees_all())
}

pub async fn create(plugin: &Plugin, caller: &Caller, new: &Flavor) -> Result<Written<Flavor>> {
    caller.require_admin("create flavors")?;
    let create = async |tx: Tx| {
        tx.lock(LOCK).await?;
        let mut flavor = new.clone();
        provenance::note_creation(&mut flavor);
        for other in all(tx.db()).await? {
            let taken =
                |what| Error::conflict("FlavorExists", format!("Flavor {what} already exists."));
            match (other.deleted, other.id == new.id) {
                (false, true) => return Err(taken(format!("with ID {}", new.id))),
                (false, false) if is_namesake(&other, new) => {
                    return Err(taken(format!("with name {}", new.name)));
                }
                (true, true) => replace(&tx, other, &mut flavor).await?,
                _ => {}
            }
        }
        tx.insert(flavor.clone()).await?;
        catalog_copies::publish(&tx, job, None).await?;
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
        let before = flavor.attributes();
        edit(&mut flavor)?;
        provenance::note_edits(&mut flavor, &before);
        tx.save(flavor.clone()).await?;
        catalog_copies::publish(&tx, job, None).await?;
        Ok(flavor)
    };
    plugin.store().write(change).await
}

/// Takes into the catalog those of a pod's flavors whose id and name are free there.
pub async fn adopt(tx: &Tx, pod: PodId, found: &[Flavor]) -> Result<(), DbErr> {
    tx.lock(LOCK).await?;
    let known = all(tx.db()).await?;
    let clashes = |known: &Flavor, found: &Flavor| match known.deleted {
        true => known.id == found.id && pods_to_clear(known).contains(&pod),
        false => known.id == found.id || is_namesake(known, found),
    };
    let new = found.iter().filter(|found| !known.iter().any(|known| clashes(known, found)));
    let mut new: Vec<_> = new.cloned().collect();
    if new.is_empty() {
        return Ok(());
    }
    for flavor in &mut new {
        if let Some(deleted) = known.iter().find(|known| known.id == flavor.id) {
            replace(tx, deleted.clone(), flavor).await?;
        }
        let report = Report::Present { has: flavor.attributes(), given: None };
        provenance::note(flavor, pod, Some(present(flavor)), &report);
        catalog_copies::save(tx, flavor, pod).await?;
    }
    tx.insert_all(new).await?;
    catalog_copies::publish(tx, job, Some(pod)).await
}

/// Frees a deleted flavor's id for `new`. Pods that still have the old one must replace it.
async fn replace(tx: &Tx, deleted: Flavor, new: &mut Flavor) -> Result<(), DbErr> {
    let obsolete = pods_to_clear(&deleted).into_iter().map(|pod| (pod, Holding::Obsolete));
    new.provenance.0.pods.extend(obsolete);
    for &pod in deleted.copies.keys() {
        Key::new(Flavor::KIND, deleted.top_id(), pod).forget(tx).await?;
    }
    tx.delete(deleted).await
}

/// A flavor has the same id in every pod, unless it is borrowed.
pub fn present(flavor: &Flavor) -> CatalogCopy {
    CatalogCopy { id: Some(flavor.id.clone()), name: flavor.name.clone(), ..CatalogCopy::default() }
}

/// The pods that a deletion of the flavor has to reach.
pub fn pods_to_clear(flavor: &Flavor) -> Vec<PodId> {
    let holdings = &flavor.provenance.pods;
    let held = holdings.iter().filter(|(_, it)| **it != Holding::Withdrawn).map(|(&pod, _)| pod);
    held.chain(flavor.holders())
        .filter(|pod| holdings.get(pod) != Some(&Holding::Borrowed))
        .collect()
}

pub async fn forget_unregistered_pods(tx: &Tx) -> Result<(), DbErr> {
    tx.lock(LOCK).await?;
    catalog_copies::forget_unregistered_pods(tx, all(tx.db()).await?).await
}

/// Returns the flavor as it is afterwards.
pub async fn record_copy(
    tx: &Tx,
    id: &str,
    pod: PodId,
    copy: Option<CatalogCopy>,
    report: &Report,
) -> Result<Option<Flavor>, DbErr> {
    tx.lock(LOCK).await?;
    let Some(mut flavor) = get(tx.db(), id).await? else {
        return Ok(None);
    };
    let before = (flavor.attributes(), flavor.deleted);
    provenance::note(&mut flavor, pod, copy, report);
    if before != (flavor.attributes(), flavor.deleted) {
        catalog_copies::publish(tx, job, Some(pod)).await?;
    }
    tx.save(flavor.clone()).await?;
    catalog_copies::save(tx, &flavor, pod).await?;
    Ok(Some(flavor))
}

/// As a server shows it, from microversion 2.47 on.
pub fn embedded(flavor: &Flavor) -> serde_json::Value {
    let size = &flavor.size;
    serde_json::json!({
        "original_name": flavor.name,
        "vcpus": size.vcpus,
        "ram": size.ram,
        "disk": size.disk,
        "ephemeral": size.ephemeral,
        "swap": size.swap,
        "extra_specs": *flavor.extra_specs,
    })
}

/// Pods' databases ignore case.
pub fn is_namesake(a: &Flavor, b: &Flavor) -> bool {
    a.name.to_lowercase() == b.name.to_lowercase()
}

/// A flavor's name, size and visibility never change.
impl Entry for Flavor {
    const KIND: ResourceType = ResourceType::Flavor;

    fn top_id(&self) -> TopId {
        TopId::of_flavor(&self.id)
    }

    fn attributes(&self) -> Attributes {
        let mut all = provenance::common(self.description.as_ref(), self.is_public, &self.projects);
        let specs = self.extra_specs.0.clone().into_iter();
        all.extend(specs.map(|(key, value)| (Attribute::Spec(key), value)));
        all
    }

    fn set_attributes(&mut self, attributes: &Attributes) {
        let specs = attributes.iter().filter_map(|(key, value)| match key {
            Attribute::Spec(key) => Some((key.clone(), value.clone())),
            _ => None,
        });
        self.extra_specs.0 = specs.collect();
        self.description = attributes.get(&Attribute::Description).cloned();
        self.projects.0 = provenance::projects(attributes);
    }

    provenance::shared_fields!();
}
