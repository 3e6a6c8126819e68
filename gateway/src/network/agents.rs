//! `/agents`, read-only. They run in the pods, and are managed there.

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use futures::future::try_join_all;
use serde_json::{Value, json};
use trefoil_plugin::pod::zone;
use trefoil_xjob::JobError;

use super::wire::Call;
use crate::App;
use crate::error::neutron::{NeutronError, Result};

pub(super) fn routes() -> Router<App> {
    Router::new().route("/agents", get(list)).route("/agents/{id}", get(show))
}

async fn list(call: Call) -> Result<Json<Value>> {
    let listing = call.query.listing(|_, _| Ok(String::new()))?;
    if listing.limit.is_some() || !listing.sort.is_empty() {
        return Err(NeutronError::bad_request("Agents can be neither paged nor sorted."));
    }
    let filters = call.query.filters().into_iter();
    let filters = filters.flat_map(|(name, values)| values.into_iter().map(move |it| (name, it)));
    Ok(Json(json!({ "agents": matching(&call, &Vec::from_iter(filters)).await? })))
}

async fn show(call: Call) -> Result<Json<Value>> {
    let id = call.parameter("id");
    let missing = || {
        let message = format!("Agent {id} could not be found.");
        NeutronError::http(StatusCode::NOT_FOUND, message).of_type("AgentNotFound")
    };
    Ok(Json(json!({ "agent": matching(&call, &[("id", id)]).await?.pop().ok_or_else(missing)? })))
}

/// As in Neutron, only admins see any.
async fn matching(call: &Call, filters: &[(&str, &str)]) -> Result<Vec<Value>> {
    if !call.caller.is_admin() {
        return Ok(Vec::new());
    }
    let pods = zone::pods(call.app.plugin.db()).await?;
    let neutrons: Vec<_> = pods.iter().map(|pod| call.app.jobs.client(pod).neutron()).collect();
    let listed = try_join_all(neutrons.iter().map(|it| it.list::<Value>("agents", filters))).await;
    let agents = listed.map_err(JobError::from)?.into_iter().flatten();
    Ok(agents.map(|agent| call.query.select(agent)).collect())
}
