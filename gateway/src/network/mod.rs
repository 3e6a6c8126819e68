//! Neutron's API. [`wire`] has its conventions, and [`resource`] applies them to each resource.

mod agents;
mod auto_allocated_topology;
mod availability;
mod discovery;
mod quotas;
mod resource;
mod wire;

use axum::Router;
use axum::http::{Method, StatusCode};
use axum::routing::get;

use crate::App;
use crate::error::neutron::NeutronError;
use crate::http::Authenticated;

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
