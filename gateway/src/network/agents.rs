//! `/agents`, read-only. They run in the pods, and are managed there.

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use futures::future::try_join_all;
use serde_json::{Value, json};
use trefoil_plugin::ledger;
use trefoil_plugin::network::view;
use trefoil_plugin::pod::zone;
use trefoil_pods::Service;
use trefoil_store::value::ResourceType;
use trefoil_xjob::JobError;

use super::wire::Call;
use crate::App;
use crate::error::neutron::{NeutronError, Result};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/agents", get(list))
        .route("/agents/{id}", get(show))
        .route("/routers/{id}/l3-agents", get(of_router))
}

async fn list(mut call: Call) -> Result<Json<Value>> {
    call.reveal("get_agent");
    let listing = call.query.listing(|_, _| Ok(String::new()))?;
    if listing.limit.is_some() || !listing.sort.is_empty() {
        return Err(NeutronError::bad_request("Agents can be neither paged nor sorted."));
    }
    let filters = call.query.filters().into_iter();
    let filters = filters.flat_map(|(name, values)| values.into_iter().map(move |it| (name, it)));
    Ok(Json(json!({ "agents": matching(&call, &Vec::from_iter(filters)).await? })))
}

async fn show(mut call: Call) -> Result<Json<Value>> {
    call.reveal("get_agent");
    let id = call.parameter("id");
    let missing = || {
        let message = format!("Agent {id} could not be found.");
        NeutronError::http(StatusCode::NOT_FOUND, message).of_type("AgentNotFound")
    };
    Ok(Json(json!({ "agent": matching(&call, &[("id", id)]).await?.pop().ok_or_else(missing)? })))
}

/// Those that run its parts, in whichever pods have one.
async fn of_router(mut call: Call) -> Result<Json<Value>> {
    call.authorize_for("get_l3-agents", None)?;
    call.caller.require_admin("see a router's agents")?;
    let (db, id) = (call.app.plugin.db(), call.id::<view::Router>()?);
    call.app.plugin.show::<view::Router>(&call.caller, id).await?;
    let mut agents = Vec::new();
    for part in ledger::all(db, ResourceType::Router, id).await? {
        let Some(own) = &part.bottom_id else { continue };
        let neutron =
            call.app.jobs.client(&zone::pod(db, part.pod_id).await?).service(Service::Network);
        match neutron.get(&["routers", own, "l3-agents"]).send().await {
            // Its back end has no such agents.
            Err(error) if error.is_not_found() => {}
            reply => agents.extend(
                reply.and_then(|it| it.open::<Vec<Value>>("agents")).map_err(JobError::from)?,
            ),
        }
    }
    Ok(Json(json!({ "agents": agents })))
}

/// As in Neutron, only admins see any.
async fn matching(call: &Call, filters: &[(&str, &str)]) -> Result<Vec<Value>> {
    if !call.caller.sees_all() {
        return Ok(Vec::new());
    }
    let pods = zone::pods(call.app.plugin.db()).await?;
    let neutrons: Vec<_> = pods.iter().map(|pod| call.app.jobs.client(pod).neutron()).collect();
    let listed = try_join_all(neutrons.iter().map(|it| it.list::<Value>("agents", filters))).await;
    let agents = listed.map_err(JobError::from)?.into_iter().flatten();
    Ok(agents.map(|agent| call.query.select(agent)).collect())
}
