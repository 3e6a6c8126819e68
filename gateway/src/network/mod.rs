//! Neutron's API. [`wire`] has its conventions, and [`resource`] applies them to each resource.

mod agents;
mod auto_allocated_topology;
mod availability;
mod discovery;
mod quotas;
mod resource;
mod wire;

use std::sync::LazyLock;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Method, Request, StatusCode};
use axum::routing::get;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde_json::Value;

use crate::App;
use crate::error::neutron::NeutronError;
use crate::http::Authenticated;
use crate::policy::Area;

pub(crate) fn routes() -> Router<App> {
    let v2 = Router::new()
        .merge(discovery::routes())
        .merge(resource::routes())
        .merge(agents::routes())
        .merge(availability::routes())
        .merge(auto_allocated_topology::routes())
        .merge(quotas::routes());
    Router::new()
        .route("/", get(discovery::versions))
        .nest("/v2.0", v2)
        .fallback(async |_: Authenticated| NeutronError::no_such_resource())
        .method_not_allowed_fallback(async |method: Method, _: Authenticated| {
            let message = format!("This resource does not take {method}.");
            NeutronError::http(StatusCode::METHOD_NOT_ALLOWED, message)
        })
}

/// A request of another API's on the user's behalf. `path` is below `/v2.0`, and holds only ids.
pub(crate) async fn ask(
    app: &App,
    user: &Authenticated,
    method: &Method,
    path: &str,
    body: &Value,
) -> (StatusCode, Value) {
    static ROUTES: LazyLock<Router<App>> = LazyLock::new(routes);
    let body = if body.is_null() { Body::empty() } else { body.to_string().into() };
    let request = Request::builder().method(method).uri(format!("/v2.0/{path}"));
    let request = request.extension(user.for_area(app, Area::Network).into_verdict()).body(body);
    let service = TowerToHyperService::new(ROUTES.clone().with_state(app.clone()));
    let Ok(response) = service.call(request.expect("ids make a valid path")).await;
    let (head, body) = response.into_parts();
    let body = to_bytes(body, usize::MAX).await.expect("answers are whole in memory");
    (head.status, serde_json::from_slice(&body).unwrap_or_default())
}
