//! A project's limits, which hold over all pods together.

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use trefoil_plugin::quota::{Limits, check_reading};
use trefoil_store::value::{QuotaResource, QuotaService};

use super::wire::convert::{at_least, boolean, text};
use super::wire::view::{merged, project};
use super::wire::{Attributes, Call};
use crate::App;
use crate::error::neutron::Result;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/quotas", get(list))
        .route("/quotas/project", get(async |call: Call| own_project(&call, "project")))
        .route("/quotas/tenant", get(async |call: Call| own_project(&call, "tenant")))
        .route("/quotas/{project}", get(show).put(update).delete(reset))
        .route("/quotas/{project}/default", get(default))
        .route("/quotas/{project}/details", get(details))
}

async fn list(mut call: Call) -> Result<Json<Value>> {
    call.authorize_for("get_quota", None)?;
    let quotas = call.app.plugin.quotas(&call.caller).await?;
    let quotas = quotas.iter().map(|(id, limits)| merged([json!(limits), project(id)]));
    Ok(Json(json!({ "quotas": quotas.collect::<Value>() })))
}

fn own_project(call: &Call, word: &str) -> Json<Value> {
    Json(json!({ word: { format!("{word}_id"): call.caller.project_id } }))
}

async fn show(mut call: Call) -> Result<Json<Value>> {
    let project_id = authorize(&mut call, "get_quota")?;
    Ok(Json(json!({ "quota": current_limits(&call, &project_id).await? })))
}

async fn current_limits(call: &Call, project_id: &str) -> Result<Limits> {
    check_reading(&call.caller, project_id)?;
    call.app.jobs.read_caps(QuotaService::Network, project_id).await?;
    Ok(call.app.plugin.quota(&call.caller, project_id).await?)
}

async fn default(mut call: Call) -> Result<Json<Value>> {
    let project_id = authorize(&mut call, "get_quota")?;
    Ok(Json(json!({ "quota": call.app.plugin.default_quota(&call.caller, &project_id)? })))
}

async fn details(mut call: Call) -> Result<Json<Value>> {
    let (project_id, plugin) = (authorize(&mut call, "get_quota")?, &call.app.plugin);
    let limits = current_limits(&call, &project_id).await?;
    let usage = plugin.quota_usage(&call.caller, &project_id).await?;
    let details = limits.iter().map(|(resource, limit)| {
        (resource.as_str(), json!({ "limit": limit, "used": usage.get(resource), "reserved": 0 }))
    });
    Ok(Json(json!({ "quota": details.collect::<Value>() })))
}

async fn update(mut call: Call) -> Result<Json<Value>> {
    let mut body = Attributes::within(&call.json()?, "quota")?;
    let force = body.or_default("force", boolean)?;
    let check_usage = body.or_default("check_limit", boolean)? && !force;
    let mut changes = Limits::new();
    for &resource in QuotaResource::ALL {
        changes.extend(body.get(resource.as_str(), at_least(-1))?.map(|limit| (resource, limit)));
    }
    body.finish(|_| None)?;

    let project_id = authorize(&mut call, "update_quota")?;
    let written =
        call.app.plugin.set_quota(&call.caller, &project_id, &changes, check_usage).await?;
    Ok(Json(json!({ "quota": written.value })))
}

async fn reset(mut call: Call) -> Result<StatusCode> {
    let project_id = authorize(&mut call, "delete_quota")?;
    call.app.plugin.reset_quota(&call.caller, &project_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Returns the project that the path names.
fn authorize(call: &mut Call, rule: &str) -> Result<String> {
    let project_id = project_id(call)?;
    match rule == "get_quota" && project_id == call.caller.project_id {
        // Neutron asks no rule for one's own.
        true => call.clear(),
        false => call.authorize_for(rule, Some(&project_id))?,
    }
    Ok(project_id)
}

pub(super) fn project_id(call: &Call) -> Result<String> {
    text(&call.parameter("project").into()).map_err(|why| why.about("project_id"))
}
