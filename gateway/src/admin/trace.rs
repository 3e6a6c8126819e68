//! `/trace`: why one port cannot reach another.

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use trefoil_diagnosis::trace::{Question, Tracer};

use super::answer::Answer;
use super::request::{Operator, Parameters};
use crate::App;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/v1.0/trace", get(trace))
}

async fn trace(
    State(app): State<App>,
    _: Operator,
    Parameters(question): Parameters<Question>,
) -> Answer {
    let App { plugin, jobs, inspector, config, .. } = &app;
    let tracer = Tracer {
        plugin,
        clients: jobs.clients(),
        inspector,
        deadline: config.compute.read_deadline,
    };
    Ok(Json(json!({ "trace": tracer.trace(&question).await? })))
}
