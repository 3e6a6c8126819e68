//! Availability zones, and the hints that name them.

use std::collections::{BTreeSet, HashMap};

use sea_orm::sea_query::ExprTrait;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::Pod;
use trefoil_store::table::pod::{self, Column};
use trefoil_store::value::PodId;

use crate::scheduling::hosting_pods;
use crate::{Caller, Error, Plugin, Result};

impl Plugin {
    /// The zones that have a pod.
    pub async fn zones(&self, caller: &Caller) -> Result<BTreeSet<String>> {
        caller.require_reader()?;
        Ok(pods(self.db()).await?.into_iter().map(|pod| pod.az_name).collect())
    }
}

/// The pods that can host something, by region.
pub async fn pods(db: &Db) -> Result<Vec<Pod>> {
    let mut pods = hosting_pods(db).await?;
    pods.sort_by(|a, b| a.region_name.cmp(&b.region_name));
    Ok(pods)
}

/// Those of [`pods`] that any of `hints` names.
pub(crate) async fn named_by(db: &Db, hints: &[String]) -> Result<Vec<Pod>> {
    if hints.is_empty() {
        return Ok(Vec::new());
    }
    let ids = hints.iter().filter_map(|hint| hint.parse::<PodId>().ok());
    let by_name = Column::AzName.is_in(hints).or(Column::RegionName.is_in(hints));
    let named = pod::Entity::find().filter(by_name.or(Column::Id.is_in(ids)));
    Ok(named.filter(Column::AzName.ne("")).all(db).await?)
}

/// The zone of each of `pods`.
pub(crate) async fn names_of(db: &Db, pods: BTreeSet<PodId>) -> Result<HashMap<PodId, String>> {
    if pods.is_empty() {
        return Ok(HashMap::new());
    }
    let pods = pod::Entity::find().filter(Column::Id.is_in(pods)).all(db).await?;
    Ok(pods.into_iter().map(|pod| (pod.id, pod.az_name)).collect())
}

pub async fn pod(db: &Db, id: PodId) -> Result<Pod> {
    let missing = || Error::not_found("PodNotFound", format!("Pod {id} could not be found."));
    pod::Entity::find_by_id(id).one(db).await?.ok_or_else(missing)
}

/// Whether a resource with these hints may be in `pod`. No hints means anywhere.
pub(crate) fn covers(hints: &[String], pod: &Pod) -> bool {
    hints.is_empty() || hints.iter().any(|hint| names(hint, pod))
}

fn names(hint: &str, pod: &Pod) -> bool {
    hint == pod.az_name || hint == pod.region_name || hint.parse() == Ok(pod.id)
}

pub(crate) fn check_hints(hints: &[String], pods: &[Pod]) -> Result<()> {
    match hints.iter().find(|hint| !pods.iter().any(|pod| names(hint, pod))) {
        Some(hint) => Err(Error::not_found(
            "AvailabilityZoneNotFound",
            format!("AvailabilityZone {hint} could not be found."),
        )),
        None => Ok(()),
    }
}
