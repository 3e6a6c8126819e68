//! `/bindings`

use axum::body::Bytes;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use trefoil_admin as wire;
use trefoil_admin::BindingKey;
use trefoil_plugin::admin::time;
use trefoil_store::table::scheduling::Binding;
use uuid::Uuid;

use super::answer::{self, BareFault};
use super::request::{Id, Operator, Parameters, open};
use crate::App;

type Answer = answer::Answer<BareFault>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/bindings", get(list).post(create))
        .route("/v1.0/bindings/{id}", get(show).delete(delete))
}

async fn list(Operator(admin): Operator<401>, Parameters(key): Parameters<BindingKey>) -> Answer {
    let bindings = admin.bindings(&key).await?;
    answer::list(bindings.iter().map(view), None)
}

async fn show(Operator(admin): Operator<401>, Id(id): Id<Uuid>) -> Answer {
    answer::one(view(&admin.binding(id).await?))
}

async fn create(Operator(admin): Operator<401>, body: Bytes) -> Answer {
    answer::one(view(&admin.bind(&open(&body)?).await?))
}

async fn delete(Operator(admin): Operator<401>, Id(id): Id<Uuid>) -> Answer {
    admin.unbind(id).await?;
    Ok(Json(json!({})))
}

fn view(binding: &Binding) -> wire::Binding {
    wire::Binding {
        id: *binding.id,
        tenant_id: binding.project_id.clone(),
        pod_id: binding.pod_id.into(),
        is_binding: binding.active,
        zones: binding.zones.as_deref().filter(|_| binding.active).cloned(),
        created_at: time(binding.created_at),
        updated_at: time(binding.updated_at),
    }
}
