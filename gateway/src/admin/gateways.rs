//! `/l2_gateways`

use std::sync::LazyLock;
use std::time::Duration;

use axum::body::Bytes;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_l2gw::Drivers;
use trefoil_store::table::Gateway;
use trefoil_store::value::GatewayId;

use super::answer::Answer;
use super::request::{Id, Operator, Parameters, Unfiltered, open};
use crate::App;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/l2_gateways", get(list).post(create))
        .route("/v1.0/l2_gateways/{id}", get(show).put(update).delete(delete))
}

async fn list(Operator(admin): Operator, _: Parameters<Unfiltered>) -> Answer {
    Ok(Json(json!({ "l2_gateways": Value::from_iter(admin.gateways().await?.iter().map(view)) })))
}

async fn show(Operator(admin): Operator, Id(id): Id<GatewayId>) -> Answer {
    one(admin.gateway(id).await?)
}

async fn create(Operator(admin): Operator, body: Bytes) -> Answer {
    one(admin.register_gateway(&open(&body, "l2_gateway")?, &check_settings).await?)
}

async fn update(Operator(admin): Operator, Id(id): Id<GatewayId>, body: Bytes) -> Answer {
    one(admin.change_gateway(id, &open(&body, "l2_gateway")?, &check_settings).await?)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Removal {
    #[serde(default)]
    force: bool,
}

async fn delete(
    Operator(admin): Operator,
    Id(id): Id<GatewayId>,
    Parameters(Removal { force }): Parameters<Removal>,
) -> Answer {
    admin.remove_gateway(id, force).await?;
    Ok(Json(json!({})))
}

/// Calls nobody, so a gateway can be registered before it is installed.
fn check_settings(gateway: &Gateway) -> Result<(), String> {
    static DRIVERS: LazyLock<Drivers> = LazyLock::new(|| Drivers::new(Duration::ZERO));
    let driver =
        DRIVERS.connect(&gateway.driver, &gateway.url, &gateway.credential.expose().into());
    driver.map(drop).map_err(|error| error.to_string())
}

fn one(gateway: Gateway) -> Answer {
    Ok(Json(json!({ "l2_gateway": view(&gateway) })))
}

/// The credential is never read back.
fn view(gateway: &Gateway) -> Value {
    json!({
        "id": gateway.id,
        "pod_id": gateway.pod_id,
        "driver": gateway.driver,
        "url": gateway.url,
        "host": gateway.host,
        "tunnel_ip": *gateway.tunnel_ip,
        "population": gateway.population,
    })
}
