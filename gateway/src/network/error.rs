//! Neutron's error body.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

#[derive(Debug)]
pub(crate) struct NeutronError {
    status: StatusCode,
    kind: String,
    message: String,
}

impl NeutronError {
    /// An error of Neutron's web layer, whose type is named after the status.
    pub(crate) fn http(status: StatusCode, message: impl Into<String>) -> Self {
        let kind = format!("HTTP{}", status.canonical_reason().unwrap_or("Error").replace(' ', ""));
        Self { status, kind, message: message.into() }
    }

    pub(super) fn no_such_resource() -> Self {
        Self::http(StatusCode::NOT_FOUND, "The resource could not be found.")
    }
}

impl IntoResponse for NeutronError {
    fn into_response(self) -> Response {
        let error = json!({ "type": self.kind, "message": self.message, "detail": "" });
        (self.status, Json(json!({ "NeutronError": error }))).into_response()
    }
}
