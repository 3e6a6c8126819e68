//! Availability zones, and the hints that name them.

use std::collections::{BTreeSet, HashMap};

use sea_orm::EntityTrait;
use trefoil_store::Db;
use trefoil_store::table::{Pod, pod};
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

pub(crate) async fn names_by_pod(db: &Db) -> Result<HashMap<PodId, String>> {
    Ok(pods(db).await?.into_iter().map(|pod| (pod.id, pod.az_name)).collect())
}

pub async fn pod(db: &Db, id: PodId) -> Result<Pod> {
    let missing = || Error::not_found("PodNotFound", format!("Pod {id} could not be found."));
    pod::Entity::find_by_id(id).one(db).await?.ok_or_else(missing)
}

/// Whether a resource with these hints may be in `pod`. No hints means anywhere.
pub fn covers(hints: &[String], pod: &Pod) -> bool {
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
