//! Nova's API.

use axum::Router;

use crate::App;

pub(crate) const PREFIX: &str = "/compute";

pub(crate) fn routes() -> Router<App> {
    Router::new()
}
