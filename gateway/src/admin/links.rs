//! `/links`: whether each two gateways talk in the clear, as the operator wants and as they tell it.

use std::collections::HashMap;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use futures::future::{join_all, try_join_all};
use trefoil_admin as wire;
use trefoil_l2gw_drivers::Error;
use trefoil_l2gw_protocol::ObservedLinks;
use trefoil_plugin::pod::links::Mesh;
use trefoil_plugin::pod::zone;
use trefoil_store::table::Gateway;
use trefoil_store::value::GatewayId;

use super::answer::Answer;
use super::request::{Id, Operator, Parameters, Unfiltered, open};
use super::tunnels::encryption;
use super::{answer, gateways};
use crate::App;
use crate::error::Fault;

/// What each agent says. A switch has no entry.
type Reports = HashMap<GatewayId, Result<ObservedLinks, Error>>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/links", get(list).put(choose))
        .route("/v1.0/l2_gateways/{id}/key", post(rotate_key))
}

async fn list(State(app): State<App>, _: Operator, _: Parameters<Unfiltered>) -> Answer {
    let mesh = Mesh::read(app.plugin.db()).await?;
    let reports = ask_all(&app, &mesh).await;
    let mut links = Vec::new();
    for (at, one) in mesh.gateways.iter().enumerate() {
        links.extend(
            mesh.gateways[at + 1..].iter().map(|other| view(&mesh, &reports, [one, other])),
        );
    }
    answer::list(links, None)
}

async fn choose(State(app): State<App>, Operator(admin): Operator, body: Bytes) -> Answer {
    let choice: wire::LinkChoice = open(&body)?;
    let pods = admin.link_ends(&choice.pod_ids).await?;
    if !choice.encrypted {
        // An end that misses the change would drop what the other sends.
        let mesh = Mesh::read(app.plugin.db()).await?;
        let concerned =
            mesh.agents().filter(|it| it.public_key.is_some() && pods.contains(&it.pod_id));
        require_answers(&app, concerned, "The links stay encrypted").await?;
    }
    admin.set_encryption(&choice.pod_ids, choice.encrypted).await?;
    answer::one(choice)
}

async fn rotate_key(
    State(app): State<App>,
    Operator(admin): Operator,
    Id(id): Id<GatewayId>,
) -> Answer {
    let (gateway, mesh) = (admin.gateway(id).await?, Mesh::read(app.plugin.db()).await?);
    if gateway.switch.is_some() {
        return Err(Fault::bad_request("A switch has no key."));
    }
    // A peer that misses the new key is cut off from this gateway until it has it.
    let concerned = mesh
        .agents()
        .filter(|it| it.id == id || it.public_key.is_some() && !mesh.clear.join(it, &gateway));
    require_answers(&app, concerned, "The key stays").await?;
    app.jobs.rotate_key(&gateway).await.map_err(|error| {
        let message =
            format!("The key may be new, and jobs go on handing it out: {}", error.detail());
        Fault::new(StatusCode::BAD_GATEWAY, message)
    })?;
    gateways::one(admin.gateway(id).await?)
}

async fn require_answers(
    app: &App,
    agents: impl Iterator<Item = &Gateway>,
    what: &str,
) -> Result<(), Fault> {
    let ask = async |agent: &Gateway| {
        let Err(error) = app.inspector.links_of(agent).await else { return Ok(()) };
        let name = format!(
            "{}/{}",
            zone::pod(app.plugin.db(), agent.pod_id).await?.region_name,
            agent.host
        );
        Err(Fault::conflict(format!(
            "{what} until all agents answer, and {name} does not: {error}."
        )))
    };
    try_join_all(Vec::from_iter(agents.map(ask))).await.map(drop)
}

async fn ask_all(app: &App, mesh: &Mesh) -> Reports {
    let agents = Vec::from_iter(mesh.agents());
    let reports = join_all(agents.iter().map(|agent| app.inspector.links_of(agent))).await;
    agents.iter().map(|agent| agent.id).zip(reports).collect()
}

fn view(mesh: &Mesh, reports: &Reports, ends @ [one, other]: [&Gateway; 2]) -> wire::Link {
    let directions = [(one, other), (other, one)];
    let told = directions.map(|(from, to)| Some((reports.get(&from.id)?.as_ref().ok()?, to)));
    let told = Vec::from_iter(told.into_iter().flatten());
    let mut errors =
        ends.iter().filter_map(|end| Some(reports.get(&end.id)?.as_ref().err()?.to_string()));
    let error = match mesh.clear.are_lacking(one, other) {
        true => Some("a switch cannot encrypt, so nothing passes".into()),
        false if told.iter().any(|(links, to)| links.lacks_session(*to.tunnel_ip)) => {
            errors.next().or(Some("no WireGuard session".into()))
        }
        false => errors.next(),
    };
    let seen = told.iter().filter_map(|(links, to)| links.peers.get(&*to.tunnel_ip).copied());

    wire::Link {
        gateway_ids: ends.map(|end| end.id.into()),
        pod_ids: ends.map(|end| end.pod_id.into()),
        hosts: ends.map(|end| end.host.clone()),
        encrypted: !mesh.clear.join(one, other),
        observed: encryption(seen),
        error,
    }
}
