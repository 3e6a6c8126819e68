//! Why a request is turned down.

use std::fmt::Display;

use trefoil_store::value::QuotaService;
use trefoil_store::{DbErr, TxError};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request could never succeed.
    #[error(transparent)]
    Invalid(Reason),
    #[error(transparent)]
    Forbidden(Reason),
    /// Also for what exists, but not for this caller to see.
    #[error(transparent)]
    NotFound(Reason),
    /// The request does not fit what exists now.
    #[error(transparent)]
    Conflict(Reason),
    /// A quota of the top's has no room for it.
    #[error("{1}")]
    OverQuota(QuotaService, Reason),
    /// A subnet has no address left.
    #[error(transparent)]
    NoAddress(Reason),
    #[error(transparent)]
    AddressTaken(Reason),
    /// An operator's request lacks what it needs, where Tricircle answers 422.
    #[error(transparent)]
    Unprocessable(Reason),
    /// A pod has yet to say what it uses, after a start that may have been a restore.
    #[error(transparent)]
    PodUnchecked(Reason),
    /// The resource is not at the revision that the caller named.
    #[error(transparent)]
    Stale(Reason),
    /// One of the operator's pools is empty, or the request's time is up.
    #[error(transparent)]
    Exhausted(Reason),
    #[error("database request failed: {0}")]
    Database(#[from] DbErr),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Reason {
    /// What clients tell errors apart by. It is Neutron's name wherever Neutron has the error.
    pub code: &'static str,
    pub message: String,
    /// The id or the name of what was not found.
    pub missing: Option<String>,
}

impl Reason {
    pub fn new(code: &'static str, message: impl Display) -> Self {
        Self { code, message: message.to_string(), missing: None }
    }
}

impl Error {
    pub fn invalid(code: &'static str, message: impl Display) -> Self {
        Self::Invalid(Reason::new(code, message))
    }

    /// For bad input that has no code of its own.
    pub fn invalid_input(cause: impl Display) -> Self {
        Self::invalid("InvalidInput", format!("Invalid input for operation: {cause}."))
    }

    /// For attributes of a request for `resource` that do not go together.
    pub fn bad_request(resource: &str, cause: impl Display) -> Self {
        Self::invalid("BadRequest", format!("Bad {resource} request: {cause}."))
    }

    pub fn forbidden(message: impl Display) -> Self {
        Self::Forbidden(Reason::new("PolicyNotAuthorized", message))
    }

    pub fn not_found(code: &'static str, message: impl Display) -> Self {
        Self::NotFound(Reason::new(code, message))
    }

    /// As [`Self::not_found`], for a kind of resource that a pod may have from before the top.
    pub fn missing(code: &'static str, id: impl Display, message: impl Display) -> Self {
        Self::NotFound(Reason { missing: Some(id.to_string()), ..Reason::new(code, message) })
    }

    pub fn conflict(code: &'static str, message: impl Display) -> Self {
        Self::Conflict(Reason::new(code, message))
    }

    pub fn over_quota(service: QuotaService, message: impl Display) -> Self {
        Self::OverQuota(service, Reason::new("OverQuota", message))
    }

    pub(crate) fn no_address(message: impl Display) -> Self {
        Self::NoAddress(Reason::new("IpAddressGenerationFailure", message))
    }

    pub(crate) fn address_taken(code: &'static str, message: impl Display) -> Self {
        Self::AddressTaken(Reason::new(code, message))
    }

    /// For a request that was held up for so long that a job has given back what it had taken.
    pub fn expired(request: &str) -> Self {
        let message = format!("The {request} took too long and was called off.");
        Self::Exhausted(Reason::new("RequestExpired", message))
    }
}

impl TxError for Error {
    fn database(&self) -> Option<&DbErr> {
        match self {
            Self::Database(cause) => Some(cause),
            _ => None,
        }
    }
}
