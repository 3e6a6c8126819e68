//! `/openapi.json`: the description of this API, which like its version documents needs no token.

use std::sync::LazyLock;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::PREFIX;
use crate::App;

static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("openapi.yaml")).expect("the description is valid YAML")
});

pub(super) fn routes() -> Router<App> {
    Router::new().route("/v1.0/openapi.json", get(describe))
}

async fn describe(State(app): State<App>) -> Json<Value> {
    let mut description = DESCRIPTION.clone();
    description["servers"] = json!([{ "url": format!("{}{PREFIX}", app.public_url) }]);
    Json(description)
}
