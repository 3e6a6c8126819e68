//! The `availability_zone_hints` of networks and routers, which name zones, regions or pods' ids.

use sea_orm::sea_query::ExprTrait;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use trefoil_store::Db;
use trefoil_store::table::pod::{self, Column};
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::{Pod, network, router};
use trefoil_store::value::{Json, PodId};

use super::names::{offered, resolve};
use crate::{Error, Result};

/// At least the pods that any of `hints` names.
pub(crate) async fn named_by(db: &Db, hints: &[String]) -> Result<Vec<Pod>> {
    if hints.is_empty() {
        return Ok(Vec::new());
    }
    let ids = hints.iter().filter_map(|hint| hint.parse::<PodId>().ok());
    let by_name = Column::AzName.is_in(hints).or(Column::RegionName.is_in(hints));
    let likely = by_name.or(Column::Id.is_in(ids)).or(Column::OwnZones.eq(true));
    let mut pods = pod::Entity::find().filter(likely).all(db).await?;
    pods.retain(|pod| !pod.is_top());
    match hints.iter().all(|hint| pods.iter().any(|pod| names(hint, pod))) {
        true => Ok(pods),
        false => super::pods(db).await,
    }
}

/// The hints to store. A guest's name for a zone becomes the top's, since it may not stay unique.
pub(crate) fn read_hints(hints: &[String], pods: &[Pod]) -> Result<Vec<String>> {
    let is_known = |hint: &str| pods.iter().any(|pod| names(hint, pod));
    let mut stored = Vec::new();
    for hint in hints {
        if is_known(hint) {
            stored.push(hint.clone());
            continue;
        }
        let zone = resolve(pods, Workload::Server, hint).ok().filter(|zone| is_known(zone));
        let zone = zone.ok_or_else(|| {
            let message = format!("AvailabilityZone {hint} could not be found.");
            Error::not_found("AvailabilityZoneNotFound", message)
        })?;
        if !hints.contains(&zone) && !stored.contains(&zone) {
            stored.push(zone);
        }
    }
    Ok(stored)
}

/// Whether a resource with these hints may be in `pod`. No hints means anywhere.
pub(crate) fn covers(hints: &[String], pod: &Pod) -> bool {
    hints.is_empty() || hints.iter().any(|hint| names(hint, pod))
}

/// The zones that a resource with these hints serves from `pod`, which holds it.
pub(crate) fn reached(hints: &[String], pod: &Pod) -> Vec<String> {
    let is_all = !pod.own_zones || hints.is_empty() || hints.iter().any(|it| is_whole_pod(it, pod));
    let zones = offered(pod, Workload::Server).into_iter().map(|zone| zone.name);
    zones.filter(|zone| is_all || hints.contains(zone)).collect()
}

pub(super) fn is_whole_pod(hint: &str, pod: &Pod) -> bool {
    hint == pod.region_name || hint.parse() == Ok(pod.id)
}

fn names(hint: &str, pod: &Pod) -> bool {
    is_whole_pod(hint, pod) || offered(pod, Workload::Server).iter().any(|zone| zone.name == hint)
}

/// Whether any network or router has `zone` among its hints.
pub(super) async fn is_hinted(db: &Db, zone: &str) -> Result<bool> {
    type Hints = Vec<Json<Vec<String>>>;
    let networks = network::Entity::find().select_only().distinct();
    let networks = networks.column(network::Column::AvailabilityZoneHints);
    let routers = router::Entity::find().select_only().distinct();
    let routers = routers.column(router::Column::AvailabilityZoneHints);
    let of_networks: Hints = networks.into_tuple().all(db).await?;
    let of_routers: Hints = routers.into_tuple().all(db).await?;
    Ok(of_networks.iter().chain(&of_routers).any(|hints| hints.iter().any(|hint| hint == zone)))
}
