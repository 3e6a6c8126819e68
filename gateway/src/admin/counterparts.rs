//! `/counterparts`

use axum::body::Bytes;
use axum::extract::State;
use axum::routing::{delete, get};
use axum::{Json, Router};
use serde_json::json;
use trefoil_admin::{self as wire, NewCounterpart};
use trefoil_store::table::Counterpart;
use uuid::Uuid;

use super::answer::{self, Answer};
use super::foreign::for_operator;
use super::request::{Filter, Id, Operator, Parameters, open, require_tenants};
use crate::App;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/counterparts", get(list).post(map))
        .route("/v1.0/counterparts/{id}", delete(unmap))
}

async fn list(Operator(admin): Operator, Parameters(filter): Parameters<Filter>) -> Answer {
    let rows = admin.counterparts(filter.pod_id.as_deref(), filter.project_id.as_deref()).await?;
    answer::list(rows.into_iter().map(view), None)
}

async fn map(State(app): State<App>, Operator(admin): Operator, body: Bytes) -> Answer {
    let NewCounterpart { pod_id, project_id, pod_project } = open(&body)?;
    let pod = admin.hosting_pod(pod_id.into()).await?;
    require_tenants(&app, &project_id).await?;
    let own = app.jobs.client(&pod).find_own_project(&pod_project).await.map_err(for_operator)?;
    answer::one(view(admin.map_project(&pod, &project_id, &own).await?))
}

async fn unmap(Operator(admin): Operator, Id(id): Id<Uuid>) -> Answer {
    admin.unmap_project(id).await?;
    Ok(Json(json!({})))
}

fn view(
    Counterpart { id, pod_id, top_id, foreign_id, is_mapped, .. }: Counterpart,
) -> wire::Counterpart {
    wire::Counterpart {
        id: *id,
        pod_id: pod_id.into(),
        project_id: top_id,
        pod_project_id: foreign_id,
        is_mapped,
    }
}
