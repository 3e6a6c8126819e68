//! Availability zones: the pods that are in them, their names, and the hints that name them.
//!
//! A pod offers either each of its own zones, or all of itself as the one zone `az_name`. Pods
//! that offer the same name form one zone.

mod hints;
mod names;

use std::collections::{BTreeSet, HashMap};

use hints::is_whole_pod;
pub(crate) use hints::{covers, named_by, reached, read_hints};
pub use names::{
    Zone, accepted, all_names, label, of_server, of_volume, offered, resolve, shown, within,
};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select};
use trefoil_store::table::Pod;
use trefoil_store::table::pod::{self, Column, OwnZones};
use trefoil_store::table::scheduling::Workload;
use trefoil_store::value::{Json, PodId};
use trefoil_store::{Db, DbErr};

use crate::{Caller, Error, Operation, Plugin, Result};

impl Plugin {
    /// The zones that networks can be in.
    pub async fn zones(&self, caller: &Caller) -> Result<BTreeSet<String>> {
        caller.require_reader()?;
        Ok(pods(self.db()).await?.iter().flat_map(|pod| reached(&[], pod)).collect())
    }
}

/// Every pod but the top's own region, oldest first.
pub async fn hosting_pods(db: &Db) -> Result<Vec<Pod>, DbErr> {
    hosting().all(db).await
}

pub(super) fn hosting() -> Select<pod::Entity> {
    pod::Entity::find()
        .filter(Column::AzName.ne("").or(Column::OwnZones.eq(true)))
        .order_by_asc(Column::CreatedAt)
        .order_by_asc(Column::RegionName)
}

/// The pods that can host something, by region.
pub async fn pods(db: &Db) -> Result<Vec<Pod>> {
    let mut pods = hosting_pods(db).await?;
    pods.sort_by(|a, b| a.region_name.cmp(&b.region_name));
    Ok(pods)
}

pub(crate) async fn pods_by_id(db: &Db, ids: BTreeSet<PodId>) -> Result<HashMap<PodId, Pod>> {
    if ids.is_empty() {
        return Ok(HashMap::new());
    }
    let pods = pod::Entity::find().filter(Column::Id.is_in(ids)).all(db).await?;
    Ok(pods.into_iter().map(|pod| (pod.id, pod)).collect())
}

pub async fn pod(db: &Db, id: PodId) -> Result<Pod> {
    let missing = || Error::not_found("PodNotFound", format!("Pod {id} could not be found."));
    pod::Entity::find_by_id(id).one(db).await?.ok_or_else(missing)
}

/// The pods that may have got one of these zones, or enabled it, since they were last asked.
pub async fn worth_asking(db: &Db, names: &[String]) -> Result<Vec<Pod>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let own = pod::Entity::find().filter(Column::OwnZones.eq(true)).all(db).await?;
    if own.is_empty() {
        return Ok(own);
    }
    let pods = hosting_pods(db).await?;
    let is_known = |name: &String| {
        let zones =
            pods.iter().flat_map(|pod| Workload::ALL.iter().flat_map(|&it| offered(pod, it)));
        let states: Vec<_> =
            zones.filter(|it| it.name == *name).map(|it| it.is_available).collect();
        let is_open = !states.is_empty() && !states.contains(&false);
        is_open || pods.iter().any(|pod| is_whole_pod(name, pod))
    };
    Ok(if names.iter().all(is_known) { Vec::new() } else { own })
}

/// Records the zones that `pod` has been `seen` to have.
pub async fn record(op: &Operation, pod: &Pod, workload: Workload, seen: &OwnZones) -> Result<()> {
    let now = pod::Entity::find_by_id(pod.id).lock_exclusive().one(op.db()).await?;
    let Some(pod) = now.filter(|now| now.region_name == pod.region_name) else { return Ok(()) };
    let mut seen = seen.clone();
    if pod.own_zones && workload == Workload::Server {
        // Nova lists no zone that is without hosts. Networks and routers must not lose the pod then.
        for own in pod.zones_of(workload).into_iter().flat_map(OwnZones::keys) {
            if !seen.contains_key(own) && hints::is_hinted(op.db(), shown(&pod, own)).await? {
                seen.insert(own.clone(), false);
            }
        }
    }
    let mut zones = pod.zones.map(|zones| zones.0).unwrap_or_default();
    zones.insert(workload, seen);
    let update = pod::Entity::update_many().col_expr(Column::Zones, Expr::value(Json(zones)));
    update.filter(Column::Id.eq(pod.id)).exec(op.db()).await?;
    Ok(())
}
