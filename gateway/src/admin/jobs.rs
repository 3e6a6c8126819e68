//! `/jobs`

use axum::body::Bytes;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use trefoil_admin as wire;
use trefoil_plugin::admin::{status_of, time};
use trefoil_store::table::JobRecord;
use trefoil_store::value::{JobId, JobKind};

use super::answer;
use super::answer::Answer;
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
    let count = match listing.take_offset()? {
        true => Some(admin.count_jobs(&listing.search, &kinds).await?),
        false => None,
    };
    let jobs = admin.jobs(&listing.search, &kinds).await?;
    listing.page(jobs.iter().map(view).collect(), |job| job.id.to_string(), count)
}

async fn schemas(_: Operator) -> Answer {
    let schema = |JobType { name, keys }| wire::JobSchema {
        r#type: name.into(),
        resource: keys.iter().map(|&key| key.into()).collect(),
    };
    answer::list(JobType::ALL.map(schema), None)
}

async fn show(Operator(admin): Operator, Id(id): Id<JobId>) -> Answer {
    one(admin.job(id).await?)
}

async fn create(Operator(admin): Operator, body: Bytes) -> Answer {
    let new: wire::NewJob = open(&body)?;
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
    answer::one(view(&job))
}

pub(super) fn view(job: &JobRecord) -> wire::Job {
    let job_type = JobType::of(job.kind);
    wire::Job {
        id: job.id.into(),
        project_id: job.project_id.clone(),
        r#type: job_type.name.into(),
        status: status_of(job),
        timestamp: time(job.updated_at),
        resource: job_type.resource(job),
        kind: job.kind.to_string(),
        resource_id: *job.resource_id,
        pod_id: job.pod_id.into(),
        attempts: job.failures,
        error: job.error.clone(),
        request_id: job.request_id.map(|id| id.to_string()),
        pending_since: job.pending_since.map(time),
        next_run: job.due_at.map(time),
    }
}
