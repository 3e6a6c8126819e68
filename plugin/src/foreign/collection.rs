//! Which of a pod's counterparts are still needed.

use std::collections::BTreeSet;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::job::Job;
use trefoil_store::table::compute::server;
use trefoil_store::table::{Counterpart, adoption, copy, moves as move_table, pod_quota, policy};
use trefoil_store::value::{CounterpartKind, CounterpartState, JobKind, PodId};
use trefoil_store::{Db, DbErr, Tx};

use super::counterpart;
use crate::compute::flavor;
use crate::moves;
use crate::provenance::granted_in;
use crate::volume::catalog;

pub fn job(pod: PodId) -> Job {
    Job::new(JobKind::Counterparts, pod, pod)
}

/// Those that have something in the pod, or that something there is shared with.
pub async fn projects_in_use(db: &Db, pod: PodId) -> Result<BTreeSet<String>, DbErr> {
    let copies = copy::Entity::find().filter(copy::Column::PodId.eq(pod));
    let copied = copies.clone().select_only().column(copy::Column::TopId).into_query();
    let policies = policy::Entity::find().filter(policy::Column::ObjectId.in_subquery(copied));
    let adopted = adoption::Entity::find().filter(adoption::Column::PodId.eq(pod));
    let mut used = distinct(db, copies, copy::Column::ProjectId).await?;
    used.extend(distinct(db, servers(pod), server::Column::ProjectId).await?);
    used.extend(distinct(db, policies, policy::Column::TargetTenant).await?);
    used.extend(distinct(db, adopted, adoption::Column::ProjectId).await?);
    used.extend(distinct(db, moves::touching(pod), move_table::Column::ProjectId).await?);
    used.extend(flavor::all(db).await?.iter().flat_map(|it| granted_in(it, pod)));
    used.extend(catalog::all(db).await?.iter().flat_map(|it| granted_in(it, pod)));
    Ok(used)
}

/// Nova reads a server's image again to rebuild, rescue or migrate it.
pub async fn images_in_use(db: &Db, pod: PodId) -> Result<BTreeSet<String>, DbErr> {
    distinct(db, servers(pod), server::Column::ImageId).await
}

/// Whether a server may be reading an image that its record does not name.
pub async fn is_building(db: &Db, pod: PodId) -> Result<bool, DbErr> {
    let building = server::Column::Status.is_in(["BUILD", "REBUILD"]);
    Ok(servers(pod).filter(building).one(db).await?.is_some())
}

/// The pod has deleted it, and a project's stand-ins with it.
pub async fn deleted(tx: &Tx, row: &Counterpart) -> Result<(), DbErr> {
    let mut rows = vec![row.clone()];
    if row.kind == CounterpartKind::Project {
        rows.extend(counterpart::stand_ins_in(tx.db(), row).await?);
    }
    for row in rows {
        let gone = counterpart::change(tx, &row, |it| it.state = CounterpartState::Gone).await?;
        // Then no answer of the pod's can name it.
        if let Some(row) = gone.filter(|it| it.foreign_id.is_none()) {
            tx.delete(row).await?;
        }
    }
    Ok(())
}

/// The project's next counterpart starts with the pod's default limits.
pub async fn forget_quotas(tx: &Tx, project: &Counterpart) -> Result<(), DbErr> {
    let rows = pod_quota::Entity::delete_many().filter(pod_quota::Column::PodId.eq(project.pod_id));
    rows.filter(pod_quota::Column::ProjectId.eq(&project.top_id)).exec(tx.db()).await.map(drop)
}

fn servers(pod: PodId) -> Select<server::Entity> {
    server::Entity::find().filter(server::Column::PodId.eq(pod))
}

async fn distinct<E: EntityTrait>(
    db: &Db,
    rows: Select<E>,
    column: E::Column,
) -> Result<BTreeSet<String>, DbErr> {
    let values =
        rows.select_only().column(column).distinct().into_tuple::<String>().all(db).await?;
    Ok(values.into_iter().collect())
}
