//! `/jobs`

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::admin::JobStatus;
use trefoil_store::table::JobRecord;
use trefoil_store::value::{JobId, JobKind};

use super::answer::{Answer, time};
use super::job_types::JobType;
use super::request::{Id, Operator, open};
use super::search::Listing;
use crate::App;
use crate::error::Fault;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/jobs", get(list).post(create))
        .route("/v1.0/jobs/detail", get(list))
        .route("/v1.0/jobs/schemas", get(schemas))
        .route("/v1.0/jobs/{id}", get(show).put(redo).delete(delete))
}

async fn list(Operator(admin): Operator, mut listing: Listing) -> Answer {
    let mut kinds = JobKind::ALL.to_vec();
    for (_, name) in listing.search.filters.extract_if(.., |(filter, _)| filter == "type") {
        let wanted = JobType::kinds(&name)?;
        kinds.retain(|kind| wanted.contains(kind));
    }
    let jobs = admin.jobs(&listing.search, &kinds).await?;
    Ok(listing.page("jobs", jobs.iter().map(view).collect()))
}

async fn schemas(_: Operator) -> Json<Value> {
    let schemas = JobType::ALL.map(|known| json!({ "type": known.name, "resource": known.keys }));
    Json(json!({ "schemas": schemas }))
}

async fn show(Operator(admin): Operator, Id(id): Id<JobId>) -> Answer {
    one(admin.job(id).await?)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewJob {
    r#type: String,
    project_id: String,
    /// Tricircle's client sends null for an option that was left out.
    resource: BTreeMap<String, Option<String>>,
}

async fn create(Operator(admin): Operator, body: Bytes) -> Answer {
    let new: NewJob = open(&body, "job")?;
    if new.project_id.trim().is_empty() {
        return Err(Fault::bad_request("The job's project_id cannot be blank."));
    }
    let orders = JobType::named(&new.r#type)?.orders(&new.project_id, &new.resource)?;
    one(admin.order_jobs(&new.project_id, &orders).await?)
}

async fn redo(Operator(admin): Operator, Id(id): Id<JobId>) -> Answer {
    one(admin.redo_job(id).await?)
}

async fn delete(Operator(admin): Operator, Id(id): Id<JobId>) -> Answer {
    admin.delete_job(id).await?;
    Ok(Json(json!({})))
}

fn one(job: JobRecord) -> Answer {
    Ok(Json(json!({ "job": view(&job) })))
}

pub(super) fn view(job: &JobRecord) -> Value {
    let job_type = JobType::of(job.kind);
    json!({
        "id": job.id,
        "project_id": job.project_id,
        "type": job_type.name,
        "status": JobStatus::of(job).as_str(),
        "timestamp": time(job.updated_at),
        "resource": job_type.resource(job),
        "kind": job.kind,
        "resource_id": *job.resource_id,
        "pod_id": job.pod_id,
        "attempts": job.failures,
        "error": job.error,
        "request_id": job.request_id.map(|id| id.to_string()),
        "pending_since": job.pending_since.map(time),
        "next_run": job.due_at.map(time),
    })
}
