//! Why a request does not reach its API.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::NEUTRON_PREFIX;
use crate::error::Fault;
use crate::error::neutron::NeutronError;

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("The request body is larger than the limit of {0} bytes.")]
    TooLarge(usize),
    #[error("The request body is nested more than {0} levels deep.")]
    TooDeep(usize),
    #[error("The request body has more than the limit of {0} JSON values.")]
    TooManyValues(usize),
    #[error("The query has more than the limit of {0} parameters.")]
    TooManyParameters(usize),
    #[error(
        "The project, or the address without a token, has its limit of {0} requests under way."
    )]
    TooMany(usize),
    #[error("The project is sending more than its limit of {0} requests a second.")]
    TooFast(u32),
    #[error("The request body did not arrive in full.")]
    Incomplete,
    #[error("The request contains a NUL character.")]
    Nul,
    #[error("The request failed because of an internal error.")]
    Panicked,
}

impl Refusal {
    pub(super) fn is_for_too_many(&self) -> bool {
        matches!(self, Self::TooFast(_) | Self::TooMany(_))
    }

    /// In the shape of the API that `path` belongs to.
    pub(super) fn into_response(self, path: &str) -> Response {
        let status = match self {
            Self::TooLarge(_) | Self::TooManyValues(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooFast(_) | Self::TooMany(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Incomplete | Self::Nul | Self::TooDeep(_) | Self::TooManyParameters(_) => {
                StatusCode::BAD_REQUEST
            }
            Self::Panicked => StatusCode::INTERNAL_SERVER_ERROR,
        };
        if path.starts_with(NEUTRON_PREFIX) {
            return NeutronError::http(status, self.to_string()).into_response();
        }
        Fault::new(status, self.to_string()).into_response()
    }
}
