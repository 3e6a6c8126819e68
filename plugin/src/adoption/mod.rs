//! Taking over what a project has in a pod, and giving it back.
//!
//! What the pod had becomes the top's under the same id. Its ledger entry calls it an *original*,
//! and keeps a *baseline*: how it last looked in the pod. Whatever differs from that has been
//! changed there directly, and is taken in. So the first adoption, a repeated one and the recovery
//! from a crash are the same code.

pub mod estate;
pub mod intake;
pub mod quota;
pub mod release;
pub mod review;

mod baseline;

pub use baseline::{Known, set_baseline};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::Deserialize;
use serde_json::json;
use trefoil_admin::AdoptionReport;
use trefoil_store::Db;
use trefoil_store::table::Adoption;
use trefoil_store::table::adoption::{Column, Entity};
use trefoil_store::value::{AdoptionId, AdoptionState, Json, PodId};

use crate::{Operation, Result};

pub async fn get(db: &Db, id: AdoptionId) -> Result<Option<Adoption>> {
    Ok(Entity::find_by_id(id).one(db).await?)
}

pub async fn find(db: &Db, pod: PodId, project_id: &str) -> Result<Option<Adoption>> {
    Ok(of_project(db, project_id).await?.into_iter().find(|it| it.pod_id == pod))
}

pub async fn of_project(db: &Db, project_id: &str) -> Result<Vec<Adoption>> {
    Ok(Entity::find().filter(Column::ProjectId.eq(project_id)).all(db).await?)
}

pub async fn in_pod(db: &Db, pod: PodId) -> Result<Vec<Adoption>> {
    Ok(Entity::find().filter(Column::PodId.eq(pod)).all(db).await?)
}

pub fn report_of(adoption: &Adoption) -> AdoptionReport {
    AdoptionReport::deserialize(&*adoption.report).unwrap_or_default()
}

/// Records a report and the next state. False if an operator has changed the state meanwhile.
pub async fn advance(
    op: &Operation,
    adoption: &Adoption,
    state: AdoptionState,
    report: &AdoptionReport,
) -> Result<bool> {
    op.lock_project(&adoption.project_id).await?;
    let now = get(op.db(), adoption.id).await?.filter(|now| now.state == adoption.state);
    let Some(now) = now else { return Ok(false) };
    op.tx
        .save(Adoption { state, report: Json(json!(report)), updated_at: op.tx.now(), ..now })
        .await?;
    Ok(true)
}
