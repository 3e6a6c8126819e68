//! `/pods`

use axum::body::Bytes;
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Map, Value, json};
use trefoil_plugin::scheduling::capacity;
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Capacity;
use trefoil_store::value::PodId;

use super::answer::{self, BareFault, time};
use super::request::{Id, Operator, Parameters, Unfiltered, open};
use crate::App;
use crate::relay::Fault;

type Answer = answer::Answer<BareFault>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/pods", get(list).post(create))
        .route("/v1.0/pods/{id}", get(show).put(update).delete(delete))
}

async fn list(
    State(app): State<App>,
    Operator(admin): Operator<401>,
    _: Parameters<Unfiltered>,
) -> Answer {
    let (pods, capacities) = (admin.pods().await?, capacities(&app).await?);
    Ok(Json(json!({ "pods": Value::from_iter(pods.iter().map(|pod| view(pod, &capacities))) })))
}

async fn show(State(app): State<App>, Operator(admin): Operator<401>, Id(id): Id<PodId>) -> Answer {
    one(&app, admin.pod(id).await?).await
}

async fn create(State(app): State<App>, Operator(admin): Operator<401>, body: Bytes) -> Answer {
    one(&app, admin.register_pod(&open(&body, "pod")?, &app.config.api.region).await?).await
}

async fn update(
    State(app): State<App>,
    Operator(admin): Operator<401>,
    Id(id): Id<PodId>,
    body: Bytes,
) -> Answer {
    one(&app, admin.change_pod(id, &open(&body, "pod")?, &app.config.api.region).await?).await
}

async fn delete(Operator(admin): Operator<401>, Id(id): Id<PodId>) -> Answer {
    admin.remove_pod(id).await?;
    Ok(Json(json!({})))
}

async fn one(app: &App, pod: Pod) -> Answer {
    Ok(Json(json!({ "pod": view(&pod, &capacities(app).await?) })))
}

async fn capacities(app: &App) -> Result<Vec<Capacity>, Fault> {
    Ok(capacity::all(app.store.read()).await?)
}

fn view(pod: &Pod, capacities: &[Capacity]) -> Value {
    let own = capacities.iter().filter(|capacity| capacity.pod_id == pod.id);
    let capacity = own.map(|capacity| (capacity.workload.to_string(), capacity_view(capacity)));
    json!({
        "pod_id": pod.id,
        "region_name": pod.region_name,
        "pod_name": pod.region_name,
        "az_name": pod.az_name,
        "pod_az_name": pod.pod_az_name,
        "dc_name": pod.dc_name,
        "vlan_ranges": *pod.vlan_ranges,
        "vni_ranges": *pod.vni_ranges,
        "max_vni": pod.max_vni,
        "service_addresses": pod.service_addresses,
        "maintenance": pod.maintenance,
        "resource_affinity_tag": pod.resource_affinity_tag,
        "capacity_threshold": pod.capacity_threshold,
        "asymmetric_routing": pod.asymmetric_routing,
        "capacity": Map::from_iter(capacity),
    })
}

fn capacity_view(capacity: &Capacity) -> Value {
    json!({
        "offered": capacity.offered,
        "usage": *capacity.usage,
        "read_at": capacity.read_at.map(time),
        "error": capacity.error,
    })
}
