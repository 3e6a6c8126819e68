//! `/bindings`

use axum::body::Bytes;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use trefoil_plugin::admin::BindingKey;
use trefoil_store::table::scheduling::Binding;
use uuid::Uuid;

use super::answer::{self, BareFault, time};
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
    Ok(Json(json!({ "pod_bindings": Value::from_iter(bindings.iter().map(view)) })))
}

async fn show(Operator(admin): Operator<401>, Id(id): Id<Uuid>) -> Answer {
    one(admin.binding(id).await?)
}

async fn create(Operator(admin): Operator<401>, body: Bytes) -> Answer {
    one(admin.bind(&open(&body, "pod_binding")?).await?)
}

async fn delete(Operator(admin): Operator<401>, Id(id): Id<Uuid>) -> Answer {
    admin.unbind(id).await?;
    Ok(Json(json!({})))
}

fn one(binding: Binding) -> Answer {
    Ok(Json(json!({ "pod_binding": view(&binding) })))
}

fn view(binding: &Binding) -> Value {
    json!({
        "id": *binding.id,
        "tenant_id": binding.project_id,
        "pod_id": binding.pod_id,
        "is_binding": binding.active,
        "zones": binding.zones.as_deref().filter(|_| binding.active),
        "created_at": time(binding.created_at),
        "updated_at": time(binding.updated_at),
    })
}
