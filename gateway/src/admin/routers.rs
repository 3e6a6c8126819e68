//! `/routers/{id}`: which pods a router is in, and which it is to keep out of.

use axum::body::Bytes;
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_store::value::{PodId, RouterId};

use super::answer::Answer;
use super::request::{Id, Operator, open};
use crate::App;
use crate::error::Fault;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/v1.0/routers/{id}", get(show).put(update))
}

async fn show(State(app): State<App>, Operator(admin): Operator, Id(id): Id<RouterId>) -> Answer {
    one(&app, admin.caller(), id).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    avoided_pods: Vec<PodId>,
}

async fn update(
    State(app): State<App>,
    Operator(admin): Operator,
    Id(id): Id<RouterId>,
    body: Bytes,
) -> Answer {
    let Change { avoided_pods } = open(&body, "router")?;
    app.plugin.avoid_pods(admin.caller(), id, &avoided_pods).await?;
    one(&app, admin.caller(), id).await.map_err(Fault::after_sending)
}

async fn one(app: &App, caller: &Caller, id: RouterId) -> Answer {
    let homes = app.plugin.router_homes(caller, id).await?;
    let interface = |(port, pod)| json!({ "port_id": port, "home_pod_id": pod });
    Ok(Json(json!({ "router": {
        "id": id,
        "avoided_pods": homes.avoided_pods,
        "hub_pod_id": homes.hub,
        "interfaces": Value::from_iter(homes.interfaces.into_iter().map(interface)),
    }})))
}
