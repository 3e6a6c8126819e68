//! `/routers/{id}`: which pods a router is in, and which it is to keep out of.

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::routing::get;
use trefoil_admin as wire;
use trefoil_plugin::Caller;
use trefoil_store::value::{PodId, PortId, RouterId};

use super::answer;
use super::answer::Answer;
use super::request::{Id, Operator, open};
use crate::App;
use crate::error::Fault;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/v1.0/routers/{id}", get(show).put(update))
}

async fn show(State(app): State<App>, Operator(admin): Operator, Id(id): Id<RouterId>) -> Answer {
    one(&app, admin.caller(), id).await
}

async fn update(
    State(app): State<App>,
    Operator(admin): Operator,
    Id(id): Id<RouterId>,
    body: Bytes,
) -> Answer {
    let wire::RouterChange { avoided_pods } = open(&body)?;
    let avoided_pods = Vec::from_iter(avoided_pods.into_iter().map(PodId::from));
    app.plugin.avoid_pods(admin.caller(), id, &avoided_pods).await?;
    one(&app, admin.caller(), id).await.map_err(Fault::after_sending)
}

async fn one(app: &App, caller: &Caller, id: RouterId) -> Answer {
    let homes = app.plugin.router_homes(caller, id).await?;
    let interface = |(port, pod): (PortId, Option<PodId>)| wire::Interface {
        port_id: port.into(),
        home_pod_id: pod.map(Into::into),
    };
    answer::one(wire::Router {
        id: id.into(),
        avoided_pods: homes.avoided_pods.into_iter().map(Into::into).collect(),
        hub_pod_id: homes.hub.map(Into::into),
        interfaces: homes.interfaces.into_iter().map(interface).collect(),
    })
}
