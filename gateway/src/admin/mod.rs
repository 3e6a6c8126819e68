//! The Admin API: Tricircle's v1.0, with L2 gateways and the choice of pod added.

mod adoptions;
mod answer;
mod bindings;
mod choice;
mod connections;
mod counterparts;
mod foreign;
mod gateways;
mod health;
mod job_types;
mod jobs;
mod links;
mod lost_pod;
mod moves;
mod names;
mod networks;
mod openapi;
mod pods;
mod request;
mod routers;
mod routings;
mod search;
mod trace;
mod tunnels;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::App;
use crate::error::Fault;
use crate::http::Authenticated;

pub(crate) const PREFIX: &str = "/admin";

const COLLECTIONS: [&str; 5] = ["pods", "l2_gateways", "bindings", "routings", "jobs"];

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/", get(versions))
        .route("/v1.0", get(version))
        .merge(pods::routes())
        .merge(lost_pod::routes())
        .merge(adoptions::routes())
        .merge(counterparts::routes())
        .merge(moves::routes())
        .merge(gateways::routes())
        .merge(links::routes())
        .merge(connections::routes())
        .merge(bindings::routes())
        .merge(routings::routes())
        .merge(jobs::routes())
        .merge(choice::routes())
        .merge(names::routes())
        .merge(networks::routes())
        .merge(openapi::routes())
        .merge(routers::routes())
        .merge(trace::routes())
        .method_not_allowed_fallback(async || Fault::method_not_allowed())
        .fallback(async |_: Authenticated| Fault::no_such_resource())
}

async fn versions(State(app): State<App>) -> Json<Value> {
    let links = [link(&app, "self", "")];
    let version =
        json!({"id": "v1.0", "status": "CURRENT", "updated": "2015-09-09", "links": links});
    Json(json!({ "versions": [version] }))
}

async fn version(State(app): State<App>) -> Json<Value> {
    let collections = COLLECTIONS.into_iter().map(|name| link(&app, name, name));
    let links = Value::from_iter([link(&app, "self", "")].into_iter().chain(collections));
    Json(json!({ "version": "1.0", "links": links }))
}

fn link(app: &App, relation: &str, path: &str) -> Value {
    json!({ "rel": relation, "href": format!("{}{PREFIX}/v1.0/{path}", app.public_url) })
}
