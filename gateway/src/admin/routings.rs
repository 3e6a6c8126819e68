//! `/routings`

use axum::body::Bytes;
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use trefoil_plugin::admin::Routing;

use super::answer::{Answer, time};
use super::request::{Id, Operator, open};
use super::search::Listing;
use crate::App;
use crate::error::Fault;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/routings", get(list).post(create))
        .route("/v1.0/routings/{id}", get(show).put(update).delete(delete))
}

async fn list(Operator(admin): Operator, listing: Listing) -> Answer {
    let routings = admin.routings(&listing.search).await?;
    Ok(listing.page("routings", routings.iter().map(view).collect()))
}

async fn show(Operator(admin): Operator, Id(id): Id<i64>) -> Answer {
    one(admin.routing(id).await?)
}

async fn create(Operator(admin): Operator, body: Bytes) -> Answer {
    one(admin.create_routing(&open(&body, "routing")?).await?)
}

async fn update(Operator(admin): Operator, Id(id): Id<i64>, body: Bytes) -> Answer {
    one(admin.change_routing(id, &open(&body, "routing")?).await?)
}

async fn delete(
    State(app): State<App>,
    Operator(admin): Operator,
    Id(id): Id<i64>,
) -> Result<(), Fault> {
    let service = app.cloud.service_identity().await?;
    Ok(admin.delete_routing(id, &service.project_id).await?)
}

fn one(routing: Routing) -> Answer {
    Ok(Json(json!({ "routing": view(&routing) })))
}

fn view(routing: &Routing) -> Value {
    json!({
        "id": routing.id,
        "resource_type": routing.resource_type,
        "top_id": routing.top_id,
        "bottom_id": routing.bottom_id,
        "pod_id": routing.pod_id,
        "project_id": routing.project_id,
        "managed": routing.managed,
        "created_at": time(routing.created_at),
        "updated_at": time(routing.updated_at),
    })
}
