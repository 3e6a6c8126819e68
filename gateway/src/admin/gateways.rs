//! `/l2_gateways`

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use trefoil_l2gw_drivers::{Drivers, Switch};
use trefoil_l2gw_protocol::{JoinToken, Role};
use trefoil_plugin::admin::GatewayChange;
use trefoil_plugin::pod::links::Mesh;
use trefoil_plugin::pod::zone;
use trefoil_store::table::Gateway;
use trefoil_store::value::GatewayId;
use uuid::Uuid;

use super::answer::Answer;
use super::request::{Id, Operator, Parameters, Unfiltered, open};
use crate::App;
use crate::error::Fault;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/l2_gateways", get(list).post(create))
        .route("/v1.0/l2_gateways/{id}", get(show).put(update).delete(delete))
        .route("/v1.0/l2_gateways/{id}/status", get(status))
}

async fn list(Operator(admin): Operator, _: Parameters<Unfiltered>) -> Answer {
    Ok(Json(json!({ "l2_gateways": Value::from_iter(admin.gateways().await?.iter().map(view)) })))
}

async fn show(Operator(admin): Operator, Id(id): Id<GatewayId>) -> Answer {
    one(admin.gateway(id).await?)
}

/// Asks the gateway itself.
async fn status(
    State(app): State<App>,
    Operator(admin): Operator,
    Id(id): Id<GatewayId>,
) -> Answer {
    let gateway = admin.gateway(id).await?;
    let connections = admin.connections_of(id).await?;
    let wanted: BTreeSet<Uuid> = connections.iter().map(|it| it.network_id.into()).collect();
    let held = app.jobs.held_by(&gateway).await;
    let observed = held.as_ref().ok().map(|held| {
        let networks: BTreeSet<_> = held.iter().map(|it| it.network).collect();
        let not_ready = held.iter().filter(|it| it.ready == Some(false));
        json!({
            "networks": networks.len(),
            "active": held.iter().filter(|it| it.role == Role::Active).count(),
            "not_ready": Vec::from_iter(not_ready.map(|it| it.network)),
            "missing": Vec::from_iter(wanted.difference(&networks)),
            "stray": Vec::from_iter(networks.difference(&wanted)),
        })
    });
    Ok(Json(json!({ "status": {
        "gateway_id": id,
        "drained": gateway.drained,
        "wanted": {"networks": wanted.len()},
        "observed": observed,
        "error": held.err(),
    }})))
}

async fn create(State(app): State<App>, Operator(admin): Operator, body: Bytes) -> Answer {
    let gateway = admin.register_gateway(&read(&body)?, &check_settings).await?;
    let mut answer = one(gateway.clone())?;
    answer["warnings"] = json!(lacking_links(&app, &gateway).await.map_err(Fault::after_sending)?);
    Ok(answer)
}

async fn update(Operator(admin): Operator, Id(id): Id<GatewayId>, body: Bytes) -> Answer {
    one(admin.change_gateway(id, &read(&body)?, &check_settings).await?)
}

/// A join token stands for the attributes that it holds, unless the body has them too.
fn read(body: &Bytes) -> Result<GatewayChange, Fault> {
    let mut attributes: Map<String, Value> = open(body, "l2_gateway")?;
    // Only the agent sets it, but a caller may send back what it has read.
    attributes.remove("public_key");
    if let Some(token) = attributes.remove("join_token") {
        let token = token.as_str().unwrap_or_default().parse::<JoinToken>();
        let token =
            token.map_err(|why| Fault::bad_request(format!("Invalid l2_gateway: {why}.")))?;
        for (name, value) in json!(token).as_object().into_iter().flatten() {
            attributes.entry(name).or_insert(value.clone());
        }
    }
    open(&json!({ "l2_gateway": attributes }).to_string().into(), "l2_gateway")
}

/// What the operator has yet to choose before frames pass between this gateway and a switch.
async fn lacking_links(app: &App, gateway: &Gateway) -> Result<BTreeSet<String>, Fault> {
    let (db, mut warnings) = (app.plugin.db(), BTreeSet::new());
    let mesh = Mesh::read(db).await?;
    for peer in mesh.peers_of(gateway).filter(|peer| mesh.clear.are_lacking(gateway, peer)) {
        let (own, other) =
            (zone::pod(db, gateway.pod_id).await?, zone::pod(db, peer.pod_id).await?);
        let (own, other) = (own.region_name, other.region_name);
        warnings.insert(format!(
            "A hardware switch cannot encrypt. Nothing passes between {own} and {other} until you \
             allow it in the clear: trefoil links clear {own} {other}"
        ));
    }
    Ok(warnings)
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

/// It calls nobody, so a gateway can be registered before it is installed.
fn check_settings(gateway: &Gateway) -> Result<(), String> {
    static DRIVERS: LazyLock<Drivers> = LazyLock::new(|| Drivers::new(Duration::ZERO));
    let (credential, ca) = (gateway.credential.expose().into(), gateway.ca_certificate.as_deref());
    let driver = DRIVERS.of_kind(&gateway.driver, &gateway.url, &credential, ca, Switch::default());
    driver.map(drop).map_err(|error| error.to_string())
}

pub(super) fn one(gateway: Gateway) -> Answer {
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
        "endpoint": gateway.endpoint.as_deref(),
        "public_key": gateway.public_key,
        "population": gateway.population,
        "drained": gateway.drained,
        "ca_certificate": gateway.ca_certificate,
        "switch": gateway.switch.as_deref(),
    })
}
