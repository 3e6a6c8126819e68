//! `/l2_gateways`

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use trefoil_admin as wire;
use trefoil_admin::GatewayChange;
use trefoil_l2gw_drivers::{Drivers, Switch};
use trefoil_l2gw_protocol::{JoinToken, Role};
use trefoil_plugin::pod::links::Mesh;
use trefoil_plugin::pod::zone;
use trefoil_store::table::Gateway;
use trefoil_store::table::gateway::{Handover, Wiring};
use trefoil_store::value::GatewayId;
use uuid::Uuid;

use super::answer;
use super::answer::Answer;
use super::request::{Id, Operator, Parameters, Removal, Unfiltered, open};
use crate::App;
use crate::error::Fault;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/l2_gateways", get(list).post(create))
        .route("/v1.0/l2_gateways/{id}", get(show).put(update).delete(delete))
        .route("/v1.0/l2_gateways/{id}/status", get(status))
}

async fn list(Operator(admin): Operator, _: Parameters<Unfiltered>) -> Answer {
    answer::list(admin.gateways().await?.into_iter().map(view), None)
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
    let held = app.inspector.held_by(&gateway).await;
    let observed = held.as_ref().ok().map(|held| {
        let networks: BTreeSet<_> = held.iter().map(|it| it.network).collect();
        let not_ready = held.iter().filter(|it| it.ready == Some(false));
        wire::HeldNetworks {
            networks: networks.len(),
            active: held.iter().filter(|it| it.role == Role::Active).count(),
            not_ready: not_ready.map(|it| it.network).collect(),
            missing: wanted.difference(&networks).copied().collect(),
            stray: networks.difference(&wanted).copied().collect(),
        }
    });
    answer::one(wire::GatewayStatus {
        gateway_id: id.into(),
        drained: gateway.drained,
        wanted: wire::WantedNetworks { networks: wanted.len() },
        observed,
        error: held.err(),
    })
}

async fn create(State(app): State<App>, Operator(admin): Operator, body: Bytes) -> Answer {
    let gateway = admin.register_gateway(&read(&body)?, &|it| check_and_seal(&app, it)).await?;
    let warnings = lacking_links(&app, &gateway).await.map_err(Fault::after_sending)?;
    Ok(Json(json!(wire::NewGateway { l2_gateway: view(gateway), warnings })))
}

async fn update(
    State(app): State<App>,
    Operator(admin): Operator,
    Id(id): Id<GatewayId>,
    body: Bytes,
) -> Answer {
    one(admin.change_gateway(id, &read(&body)?, &|it| check_and_seal(&app, it)).await?)
}

/// A join token stands for the attributes that it holds, unless the body has them too.
fn read(body: &Bytes) -> Result<GatewayChange, Fault> {
    let mut change: GatewayChange = open(body)?;
    let Some(token) = change.join_token.take() else { return Ok(change) };
    let invalid = |why: String| Fault::bad_request(format!("Invalid l2_gateway: {why}."));
    let token = token.parse::<JoinToken>().map_err(|why| invalid(why.to_string()))?;
    Ok(GatewayChange {
        url: change.url.or(Some(token.url.try_into().map_err(invalid)?)),
        host: change.host.or(Some(token.host.try_into().map_err(invalid)?)),
        credential: change.credential.or(Some(token.credential)),
        ca_certificate: change.ca_certificate.or(token.ca_certificate),
        tunnel_ip: change.tunnel_ip.or(Some(token.tunnel_ip)),
        endpoint: change.endpoint.or(token.endpoint.map(|it| it.to_string())),
        ..change
    })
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

async fn delete(
    Operator(admin): Operator,
    Id(id): Id<GatewayId>,
    Parameters(Removal { force }): Parameters<Removal>,
) -> Answer {
    admin.remove_gateway(id, force).await?;
    Ok(Json(json!({})))
}

/// It calls nobody, so a gateway can be registered before it is installed.
fn check_and_seal(app: &App, gateway: &mut Gateway) -> Result<(), String> {
    static DRIVERS: LazyLock<Drivers> = LazyLock::new(|| Drivers::new(Duration::ZERO));
    let (vault, ca) = (app.jobs.vault(), gateway.ca_certificate.as_deref());
    let credential = vault.open(&gateway.credential).map_err(|error| error.to_string())?;
    let driver = DRIVERS.of_kind(&gateway.driver, &gateway.url, &credential, ca, Switch::default());
    driver.map_err(|error| error.to_string())?;
    if let Some(sealed) = vault.seal(&gateway.credential) {
        gateway.credential = sealed;
    }
    Ok(())
}

pub(super) fn one(gateway: Gateway) -> Answer {
    answer::one(view(gateway))
}

/// The credential is never read back.
fn view(gateway: Gateway) -> wire::Gateway {
    let switch = gateway.switch.map(|wiring| {
        let Wiring { physical_network, ports, l2gw } = wiring.0;
        let l2gw = l2gw.map(|Handover { device, interfaces, first_vlan, last_vlan }| {
            wire::Handover { device, interfaces, first_vlan, last_vlan }
        });
        wire::Switch { physical_network, ports, l2gw }
    });
    wire::Gateway {
        id: gateway.id.into(),
        pod_id: gateway.pod_id.into(),
        driver: gateway.driver,
        url: gateway.url,
        host: gateway.host,
        tunnel_ip: *gateway.tunnel_ip,
        endpoint: gateway.endpoint.map(|it| it.to_string()),
        public_key: gateway.public_key,
        population: gateway.population,
        drained: gateway.drained,
        ca_certificate: gateway.ca_certificate,
        switch,
    }
}
