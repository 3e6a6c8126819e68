//! `/routings`

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::routing::get;

use super::answer::{Answer, one};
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
    listing.page(routings, |it| it.id.to_string(), None)
}

async fn show(Operator(admin): Operator, Id(id): Id<i64>) -> Answer {
    one(admin.routing(id).await?)
}

async fn create(Operator(admin): Operator, body: Bytes) -> Answer {
    one(admin.create_routing(&open(&body)?).await?)
}

async fn update(Operator(admin): Operator, Id(id): Id<i64>, body: Bytes) -> Answer {
    one(admin.change_routing(id, &open(&body)?).await?)
}

async fn delete(
    State(app): State<App>,
    Operator(admin): Operator,
    Id(id): Id<i64>,
) -> Result<(), Fault> {
    let service = app.cloud.service_identity().await?;
    Ok(admin.delete_routing(id, &service.project_id).await?)
}
