//! The record of how full pods are, which the capacity job keeps up to date.

use std::collections::BTreeMap;
use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::job::Job;
use trefoil_store::table::scheduling::capacity::{Column, Entity};
use trefoil_store::table::scheduling::{Capacity, Usages, Workload};
use trefoil_store::value::{JobKind, Json, PodId};
use trefoil_store::{Db, DbErr, Tx};

/// Long enough for a pod's scheduler to have claimed what a request needs.
const CLAIM_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Reading {
    /// Of the whole pod and, if it offers several zones, of each.
    Usage(Usages, BTreeMap<String, Usages>),
    /// The catalog has no service for the workload in this pod.
    NotOffered,
    /// The last figures stand.
    Failed(String),
}

pub async fn all(db: &Db) -> Result<Vec<Capacity>, DbErr> {
    Entity::find().all(db).await
}

pub async fn record(
    tx: &Tx,
    pod_id: PodId,
    workload: Workload,
    reading: Reading,
) -> Result<(), DbErr> {
    let earlier = Entity::find_by_id((pod_id, workload)).one(tx.db()).await?;
    let blank = Capacity {
        pod_id,
        workload,
        offered: true,
        usage: Json::default(),
        zone_usage: None,
        read_at: None,
        error: None,
    };
    let row = match reading {
        Reading::Usage(usage, zones) => Capacity {
            usage: Json(usage),
            zone_usage: (!zones.is_empty()).then_some(Json(zones)),
            read_at: Some(tx.now()),
            ..blank
        },
        Reading::NotOffered => Capacity { offered: false, read_at: Some(tx.now()), ..blank },
        Reading::Failed(error) => Capacity {
            offered: true,
            error: Some(error.replace('\0', "")),
            ..earlier.clone().unwrap_or(blank)
        },
    };
    if earlier.is_some() { tx.save(row).await } else { tx.insert(row).await }
}

/// For a pod that now stands for another cloud.
pub(crate) async fn forget(tx: &Tx, pod: PodId) -> Result<(), DbErr> {
    Entity::delete_many().filter(Column::PodId.eq(pod)).exec(tx.db()).await.map(drop)
}

/// Requests merge, so a burst of boots costs one reading every [`CLAIM_TIME`].
pub(super) fn read_soon(tx: &Tx, pod: PodId) {
    tx.schedule(Job::new(JobKind::Capacity, pod, pod), "", tx.now() + CLAIM_TIME);
}
