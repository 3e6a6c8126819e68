//! Cinder's API.

use axum::Router;

use crate::App;

pub(crate) const PREFIX: &str = "/volume";

pub(crate) fn routes() -> Router<App> {
    Router::new()
}
