//! Neutron's error body.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use trefoil_plugin::Error;
use trefoil_pods::RefusalKind;
use trefoil_xjob::JobError;

use super::Missing;
use super::fault::Fault;

pub(crate) type Result<T, E = NeutronError> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) struct NeutronError {
    status: StatusCode,
    kind: String,
    message: String,
    missing: Option<Box<Missing>>,
}

impl NeutronError {
    /// An error of Neutron's web layer, whose type is named after the status.
    pub(crate) fn http(status: StatusCode, message: impl Into<String>) -> Self {
        let kind = format!("HTTP{}", status.canonical_reason().unwrap_or("Error").replace(' ', ""));
        Self { status, kind, message: message.into(), missing: None }
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::http(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn no_such_resource() -> Self {
        Self::http(StatusCode::NOT_FOUND, "The resource could not be found.")
    }

    pub(crate) fn of_type(self, kind: &str) -> Self {
        Self { kind: kind.into(), ..self }
    }

    /// Recasts a failure that has left a committed change in place, or may have.
    pub(crate) fn after_committing(self) -> Self {
        let Fault { status, message, .. } = Fault::new(self.status, self.message).after_sending();
        Self::http(status, message)
    }

    pub(crate) fn has_type(&self, kind: &str) -> bool {
        self.kind == kind
    }

    pub(crate) fn is_over_quota(&self) -> bool {
        RefusalKind::from(self.kind.as_str()) == RefusalKind::OverQuota
    }
}

impl From<Error> for NeutronError {
    fn from(error: Error) -> Self {
        let (status, reason) = match error {
            Error::Invalid(reason) | Error::Unprocessable(reason) => {
                (StatusCode::BAD_REQUEST, reason)
            }
            Error::Forbidden(reason) => (StatusCode::FORBIDDEN, reason),
            Error::NotFound(reason) => (StatusCode::NOT_FOUND, reason),
            Error::Conflict(reason)
            | Error::OverQuota(_, reason)
            | Error::NoAddress(reason)
            | Error::AddressTaken(reason) => (StatusCode::CONFLICT, reason),
            Error::Stale(reason) => (StatusCode::PRECONDITION_FAILED, reason),
            Error::Exhausted(reason) | Error::PodUnchecked(reason) => {
                (StatusCode::SERVICE_UNAVAILABLE, reason)
            }
            Error::Database(cause) => {
                let Fault { status, message, .. } = cause.into();
                return Self::http(status, message);
            }
        };
        Self {
            status,
            kind: reason.code.into(),
            missing: Missing::of(&reason),
            message: reason.message,
        }
    }
}

impl From<JobError> for NeutronError {
    fn from(error: JobError) -> Self {
        if let JobError::Top(refusal @ Error::Invalid(_)) = error {
            return refusal.into();
        }
        match error.refusal().filter(|refusal| refusal.status.is_client_error()) {
            Some(refusal) => {
                Self::http(refusal.status, error.to_string()).of_type(&refusal.kind.to_string())
            }
            None => {
                tracing::warn!(cause = error.detail(), "a pod is needed and cannot be used");
                Self::http(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
            }
        }
    }
}

impl IntoResponse for NeutronError {
    fn into_response(self) -> Response {
        let error = json!({ "type": self.kind, "message": self.message, "detail": "" });
        Missing::attach(self.missing, (self.status, Json(json!({ "NeutronError": error }))))
    }
}
