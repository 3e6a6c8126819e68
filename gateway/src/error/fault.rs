//! The error body of Nova, Cinder and the Admin API.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use trefoil_plugin::Reason;
use trefoil_plugin::pod::zone;
use trefoil_pods::RefusalKind;
use trefoil_store::DbErr;
use trefoil_store::table::Pod;
use trefoil_store::value::QuotaService;
use trefoil_xjob::{Failure, JobError};

use super::Missing;

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
    missing: Option<Box<Missing>>,
}

impl Fault {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), missing: None }
    }

    /// For something that a request names and the top does not have.
    pub(crate) fn missing(status: StatusCode, reason: Reason) -> Self {
        Self { status, missing: Missing::of(&reason), message: reason.message }
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub(crate) fn no_such_resource() -> Self {
        Self::not_found("The resource could not be found.")
    }

    pub(crate) fn method_not_allowed() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "The method is not allowed for this resource.")
    }

    /// For a list that `pod` may have a part in, and that the top's records cannot complete.
    pub(crate) fn incomplete(what: &str, pod: &Pod) -> Self {
        let zone = zone::label(pod);
        Self::unavailable(format!("There may be {what} in zone {zone}, which is not answering."))
    }

    /// For what the top leaves to the pods' own APIs.
    pub(crate) fn per_pod(what: &str) -> Self {
        let message = format!("Each pod has its own {what}: ask in the pod's region.");
        Self::new(StatusCode::NOT_IMPLEMENTED, message)
    }

    /// The cause goes to the log, and the client gets only its request id.
    pub(crate) fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "a request failed");
        let message = "The request failed because of an internal error.";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    /// Whether a pod failed to answer, as opposed to saying no.
    pub(crate) fn is_outage(&self) -> bool {
        [StatusCode::BAD_GATEWAY, StatusCode::SERVICE_UNAVAILABLE].contains(&self.status)
    }

    /// Whether a pod may have done what it was asked. The top's own failure may have come after.
    pub(crate) fn may_have_acted(&self) -> bool {
        [StatusCode::BAD_GATEWAY, StatusCode::INTERNAL_SERVER_ERROR].contains(&self.status)
    }

    /// Recasts a failure to prepare a pod: whatever the pod did, the request itself was not sent.
    pub(crate) fn before_sending(self) -> Self {
        if self.is_outage() { Self::unavailable(self.message) } else { self }
    }

    /// Recasts a failure that came after a pod had acted or a change was committed.
    pub(crate) fn after_sending(self) -> Self {
        if self.may_have_acted() {
            return self;
        }
        let message = format!("{} The request may have taken effect.", self.message);
        Self::new(StatusCode::BAD_GATEWAY, message)
    }

    fn envelope(&self) -> &'static str {
        match self.status.as_u16() {
            400 => "badRequest",
            401 => "unauthorized",
            403 => "forbidden",
            404 => "itemNotFound",
            405 => "badMethod",
            409 => "conflictingRequest",
            413 | 429 => "overLimit",
            415 => "badMediaType",
            501 => "notImplemented",
            503 => "serviceUnavailable",
            _ => "computeFault",
        }
    }
}

/// A pod's refusal is passed on. 503 promises that nothing happened, and 502 does not.
impl From<trefoil_pods::Error> for Fault {
    fn from(error: trefoil_pods::Error) -> Self {
        let over_share = error.is_over_share().then_some(StatusCode::TOO_MANY_REQUESTS);
        let status = error.status().or(over_share).unwrap_or_else(|| {
            tracing::warn!(cause = error.detail(), "a pod failed");
            match error.is_unknown() {
                true => StatusCode::BAD_GATEWAY,
                false => StatusCode::SERVICE_UNAVAILABLE,
            }
        });
        Self::new(status, error.to_string())
    }
}

impl From<trefoil_plugin::Error> for Fault {
    fn from(error: trefoil_plugin::Error) -> Self {
        use trefoil_plugin::Error;
        match error {
            Error::Invalid(reason) | Error::NoAddress(reason) => Self::bad_request(reason.message),
            Error::Unprocessable(reason) => {
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, reason.message)
            }
            Error::OverQuota(QuotaService::Volume, reason) => {
                Self::new(StatusCode::PAYLOAD_TOO_LARGE, reason.message)
            }
            Error::Forbidden(reason) | Error::OverQuota(_, reason) => {
                Self::forbidden(reason.message)
            }
            Error::NotFound(reason) => Self::missing(StatusCode::NOT_FOUND, reason),
            Error::Conflict(reason) | Error::AddressTaken(reason) | Error::Stale(reason) => {
                Self::conflict(reason.message)
            }
            Error::Exhausted(reason) | Error::PodUnchecked(reason) => {
                Self::unavailable(reason.message)
            }
            Error::Database(cause) => cause.into(),
        }
    }
}

/// A job prepares a pod for a request, so whatever became of it, the request has not been sent.
impl From<JobError> for Fault {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Top(cause) => Self::from(cause).before_sending(),
            error
                if error
                    .refusal()
                    .is_some_and(|refusal| refusal.kind == RefusalKind::OverQuota) =>
            {
                Self::forbidden(format!("{error} The zone has a limit of its own."))
            }
            error => Self::unavailable(match error.refusal() {
                // Its words are about copies, which tenants know nothing of.
                Some(_) => "The pod refused what this needs. Its operator can see why.".into(),
                None => error.to_string(),
            }),
        }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(refusal) => Self::new(refusal.status, refusal.message),
            Failure::NotSent(JobError::Pod(error)) if error.refusal().is_none() => {
                Self::from(error).before_sending()
            }
            Failure::NotSent(error) => error.into(),
            Failure::Unknown(JobError::Pod(error)) => Self::from(error).after_sending(),
            Failure::Unknown(error) => Self::from(error).after_sending(),
        }
    }
}

impl From<DbErr> for Fault {
    fn from(error: DbErr) -> Self {
        if trefoil_store::is_in_doubt(&error) {
            tracing::warn!(%error, "the database has not confirmed a commit");
            return Self::new(StatusCode::BAD_GATEWAY, "The database did not confirm the change.");
        }
        if !trefoil_store::is_outage(&error) {
            return Self::internal(error);
        }
        tracing::warn!(%error, "the database does not answer");
        Self::unavailable("The database is temporarily unavailable.")
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let fault = json!({ "code": self.status.as_u16(), "message": self.message });
        let body = Json(json!({ self.envelope(): fault }));
        Missing::attach(self.missing, (self.status, body))
    }
}
