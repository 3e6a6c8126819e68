//! Neutron's API.

mod error;

use axum::Router;

use crate::App;
use crate::http::Authenticated;
pub(crate) use error::NeutronError;

pub(crate) const PREFIX: &str = "/network";

pub(crate) fn routes() -> Router<App> {
    Router::new().fallback(async |_: Authenticated| NeutronError::no_such_resource())
}
