//! The one catalog of volume types and group types. It takes in what the pods have, and gives each
//! pod the rest.
//!
//! Each pod gives a type an id of its own, so types are matched by name when they first meet.

use std::collections::BTreeMap;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use trefoil_store::job::Job;
use trefoil_store::table::volume::{Family, VolumeType, record, volume_type};
use trefoil_store::table::{CatalogCopy, Pod};
use trefoil_store::value::{
    Attribute, JobKind, Json, PodId, Provenance, ResourceType, Text, Timestamp, TopId,
};
use trefoil_store::{Db, DbErr, Tx, Written};
use uuid::Uuid;

use super::survey_job;
use crate::pod::scheduling::{Constraint, Demand};
use crate::pod::zone;
use crate::provenance::{self, Attributes, Entry, Report};
use crate::{Caller, Error, Plugin, Result, catalog_copies};

/// The spec that limits a type to some zones. The top's are meant, so pods never get it.
pub const ZONES_SPEC: &str = "RESKEY:availability_zones";

pub(super) const LOCK: &str = "volume types";

/// The job that brings a pod's types in line with the catalog.
pub fn job(pod: PodId) -> Job {
    Job::new(JobKind::VolumeType, pod, pod)
}

/// The types of volumes.
pub async fn all(db: &Db) -> Result<Vec<VolumeType>, DbErr> {
    all_of(db, Family::Volume).await
}

/// Deleted ones too, oldest first.
pub async fn all_of(db: &Db, family: Family) -> Result<Vec<VolumeType>, DbErr> {
    use volume_type::{Column, Entity};
    let rows = Entity::find()
        .filter(Column::Family.eq(family))
        .order_by_asc(Column::CreatedAt)
        .order_by_asc(Column::Id);
    catalog_copies::load(db, rows.all(db).await?).await
}

pub async fn list(db: &Db, caller: &Caller, family: Family) -> Result<Vec<VolumeType>> {
    caller.require_reader()?;
    let is_visible = |it: &VolumeType| {
        !it.deleted
            && (it.is_public || it.projects.contains(&caller.project_id) || caller.sees_all())
    };
    Ok(all_of(db, family).await?.into_iter().filter(is_visible).collect())
}

pub async fn show(db: &Db, caller: &Caller, family: Family, id: &str) -> Result<VolumeType> {
    let found = list(db, caller, family).await?.into_iter().find(|it| it.id.to_string() == id);
    found.ok_or_else(|| missing(family, id))
}

/// The type that a request names, by id or by name.
pub async fn requested(
    db: &Db,
    caller: &Caller,
    family: Family,
    reference: &str,
) -> Result<VolumeType> {
    let is_meant = |it: &VolumeType| it.id.to_string() == reference || is_named(it, reference);
    list(db, caller, family)
        .await?
        .into_iter()
        .find(is_meant)
        .ok_or_else(|| missing(family, reference))
}

pub fn missing(family: Family, reference: &str) -> Error {
    let message = format!("{} {reference} could not be found.", label(family));
    Error::not_found("VolumeTypeNotFound", message)
}

fn label(family: Family) -> &'static str {
    match family {
        Family::Volume => "Volume type",
        Family::Group => "Group type",
    }
}

/// Pods' databases ignore case.
pub fn is_named(volume_type: &VolumeType, name: &str) -> bool {
    volume_type.name.to_lowercase() == name.to_lowercase()
}

/// The type of which `pod` has a copy with this id or name.
pub fn original<'a>(types: &'a [VolumeType], pod: PodId, copy: &str) -> Option<&'a VolumeType> {
    present(types, pod, |it| it.name == copy || it.id.as_deref() == Some(copy))
}

/// The type that `pod` gives to a volume that names none.
pub fn default_in(types: &[VolumeType], pod: PodId) -> Option<&VolumeType> {
    present(types, pod, |copy| copy.is_default)
}

fn present(
    types: &[VolumeType],
    pod: PodId,
    fits: impl Fn(&CatalogCopy) -> bool,
) -> Option<&VolumeType> {
    types.iter().find(|it| it.copies.get(&pod).is_some_and(|copy| copy.id.is_some() && fits(copy)))
}

/// Why `pod` cannot make volumes of a type, in words for tenants.
pub fn obstacle(volume_type: &VolumeType, pod: &Pod) -> Option<String> {
    if let Some((zones, reason)) = zone_limit(volume_type)
        && zone::all_names(pod).iter().all(|own| !zones.contains(own))
    {
        return Some(reason);
    }
    Some(barred_for(volume_type, volume_type.copies.get(&pod.id)?.obstacle.as_ref()?))
}

fn barred_for(volume_type: &VolumeType, reason: &str) -> String {
    format!("{} type {} is not available there ({reason})", volume_type.family, volume_type.name)
}

/// The only zones that a type is for, and how to say so.
pub fn zone_limit(volume_type: &VolumeType) -> Option<(Vec<String>, String)> {
    let zones = volume_type.extra_specs.get(ZONES_SPEC)?;
    let reason = format!("volume type {} is limited to {zones}", volume_type.name);
    Some((zones.split(',').map(|zone| zone.trim().into()).collect(), reason))
}

/// Adds what a type means for the choice among `pods`.
pub fn narrow(demand: &mut Demand, volume_type: &VolumeType, pods: &[Pod]) {
    demand.match_extra_specs(volume_type.extra_specs.iter().map(|(key, value)| (&**key, &**value)));
    let barred = |pod: &Pod| Some(Constraint::except([pod.id], obstacle(volume_type, pod)?));
    demand.constraints.extend(pods.iter().filter_map(barred));
    let closed = provenance::closed_to(volume_type, &demand.project_id);
    demand
        .constraints
        .push(Constraint::except(closed, barred_for(volume_type, provenance::CLOSED)));
}

pub fn blank(family: Family, name: &str) -> VolumeType {
    VolumeType {
        id: Text(Uuid::new_v4()),
        family,
        name: name.into(),
        description: None,
        is_public: true,
        is_portable: true,
        extra_specs: Json::default(),
        edited_specs: Json::default(),
        encryption: Json::default(),
        qos: Json::default(),
        projects: Json::default(),
        copies: BTreeMap::new(),
        provenance: Json::default(),
        deleted: false,
        created_at: Timestamp::now(),
    }
}

pub async fn create(plugin: &Plugin, caller: &Caller, new: &VolumeType) -> Result<Written<()>> {
    caller.require_admin("create volume types")?;
    let create = async |tx: Tx| {
        tx.lock(LOCK).await?;
        require_free_name(tx.db(), new).await?;
        let edited_specs = Json(new.extra_specs.keys().cloned().collect());
        let mut new = VolumeType { edited_specs, ..new.clone() };
        provenance::note_creation(&mut new);
        tx.insert(new).await?;
        Ok(catalog_copies::publish(&tx, job, None).await?)
    };
    plugin.store().write(create).await
}

/// Deleting a type is a change too. As in Cinder, a volume type in use keeps its specs and its
/// encryption.
pub async fn change(
    plugin: &Plugin,
    caller: &Caller,
    (family, id): (Family, &str),
    edit: &(dyn Fn(&mut VolumeType) -> Result<()> + Sync),
) -> Result<Written<VolumeType>> {
    caller.require_admin("change volume types")?;
    let change = async |tx: Tx| {
        tx.lock(LOCK).await?;
        let old = show(tx.db(), caller, family, id).await?;
        let mut new = old.clone();
        edit(&mut new)?;
        provenance::note_edits(&mut new, &old.attributes());
        require_free_name(tx.db(), &new).await?;
        if new.deleted && is_a_default(&new) {
            return Err(Error::invalid_input(format!("{} is a pod's default type", new.name)));
        }
        // A volume that names no type does not wait for its pod to follow the catalog.
        if new.encryption != old.encryption && is_a_default(&new) {
            let cause = format!("{} is a pod's default type, so set that in each pod", new.name);
            return Err(Error::invalid_input(cause));
        }
        let alters_volumes = family == Family::Volume
            && (&new.extra_specs, &new.encryption) != (&old.extra_specs, &old.encryption);
        if (new.deleted || alters_volumes) && is_in_use(tx.db(), &old).await? {
            let message = format!("{} is currently in use.", label(family));
            return Err(Error::invalid("VolumeTypeInUse", message));
        }
        tx.save(new.clone()).await?;
        catalog_copies::publish(&tx, job, None).await?;
        Ok(new)
    };
    plugin.store().write(change).await
}

fn is_a_default(volume_type: &VolumeType) -> bool {
    volume_type.copies.values().any(|copy| copy.is_default)
}

async fn is_in_use(db: &Db, volume_type: &VolumeType) -> Result<bool, DbErr> {
    let users = record::Entity::find().filter(record::Column::TypeId.eq(volume_type.id));
    Ok(users.one(db).await?.is_some())
}

async fn is_name_taken(db: &Db, new: &VolumeType) -> Result<bool, DbErr> {
    let known = all_of(db, new.family).await?;
    Ok(known.iter().any(|it| !it.deleted && it.id != new.id && is_named(it, &new.name)))
}

async fn require_free_name(db: &Db, new: &VolumeType) -> Result<()> {
    if is_name_taken(db, new).await? {
        let message = format!("{} {} already exists.", label(new.family), new.name);
        return Err(Error::conflict("VolumeTypeExists", message));
    }
    Ok(())
}

/// Takes a type of `pod` into the catalog, unless its name has got there first.
pub async fn adopt(tx: &Tx, pod: PodId, mut found: VolumeType) -> Result<(), DbErr> {
    tx.lock(LOCK).await?;
    let known = all_of(tx.db(), found.family).await?;
    if known.iter().any(|it| !it.deleted && is_named(it, &found.name)) {
        return Ok(());
    }
    if volume_type::Entity::find_by_id(found.id).one(tx.db()).await?.is_some() {
        found.id = Text(Uuid::new_v4());
    }
    let report = Report::Present { has: found.attributes(), given: None };
    provenance::note_holding(&mut found, pod, &report);
    catalog_copies::save(tx, &found, pod).await?;
    tx.insert(found).await?;
    tx.enqueue(survey_job(pod), "");
    catalog_copies::publish(tx, job, Some(pod)).await
}

pub async fn forget_unregistered_pods(tx: &Tx, family: Family) -> Result<(), DbErr> {
    tx.lock(LOCK).await?;
    catalog_copies::forget_unregistered_pods(tx, all_of(tx.db(), family).await?).await
}

/// Returns the type as it is afterwards.
pub async fn record_copy(
    tx: &Tx,
    id: Uuid,
    pod: PodId,
    copy: Option<CatalogCopy>,
    report: &Report,
) -> Result<Option<VolumeType>, DbErr> {
    tx.lock(LOCK).await?;
    let found = volume_type::Entity::find_by_id(Text(id)).all(tx.db()).await?;
    let Some(old) = catalog_copies::load(tx.db(), found).await?.pop() else {
        return Ok(None);
    };
    // The pod may have volumes of a type that has only now been recognised.
    if !old.copies.contains_key(&pod) && copy.as_ref().is_some_and(|it| it.id.is_some()) {
        tx.enqueue(survey_job(pod), "");
    }
    let mut new = old.clone();
    provenance::note(&mut new, pod, copy, report);
    if new.name != old.name && is_name_taken(tx.db(), &new).await? {
        new.name.clone_from(&old.name);
    }
    if new.deleted && (is_a_default(&new) || is_in_use(tx.db(), &new).await?) {
        new.deleted = old.deleted;
    }
    if (new.attributes(), new.deleted) != (old.attributes(), old.deleted) {
        catalog_copies::publish(tx, job, Some(pod)).await?;
    }
    tx.save(new.clone()).await?;
    catalog_copies::save(tx, &new, pod).await?;
    Ok(Some(new))
}

/// Extra specs are left out: they name a pod's back ends, so no pod follows another's.
impl Entry for VolumeType {
    const KIND: ResourceType = ResourceType::VolumeType;

    fn top_id(&self) -> TopId {
        (*self.id).into()
    }

    fn attributes(&self) -> Attributes {
        let mut all = provenance::common(self.description.as_ref(), self.is_public, &self.projects);
        all.insert(Attribute::Name, self.name.clone());
        all
    }

    fn set_attributes(&mut self, attributes: &Attributes) {
        self.name = attributes.get(&Attribute::Name).unwrap_or(&self.name).clone();
        self.description = attributes.get(&Attribute::Description).cloned();
        self.is_public = attributes.contains_key(&Attribute::Public);
        self.projects.0 = provenance::projects(attributes);
    }

    provenance::shared_fields!();
}
