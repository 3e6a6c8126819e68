//! Tricircle's ways of answering. Every success is a 200.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use trefoil_plugin::Error;
use trefoil_store::value::Timestamp;

use crate::error::Fault;

pub(super) type Answer<E = Fault> = Result<Json<Value>, E>;

/// The errors of pods and bindings, whose 409 and 422 are bare text that the client matches on.
pub(super) struct BareFault(Fault);

impl BareFault {
    pub(super) fn after_committing(self) -> Self {
        Self(self.0.after_sending())
    }
}

impl From<Fault> for BareFault {
    fn from(fault: Fault) -> Self {
        Self(fault)
    }
}

impl From<Error> for BareFault {
    fn from(error: Error) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for BareFault {
    fn into_response(self) -> Response {
        match self.0.status {
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY => {
                (self.0.status, self.0.message).into_response()
            }
            _ => self.0.into_response(),
        }
    }
}

pub(super) fn time(time: Timestamp) -> String {
    time.utc().naive_utc().format("%F %T").to_string()
}
