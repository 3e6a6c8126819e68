//! How a command ends badly.

use std::process::ExitCode;

use trefoil_pods::{Error, StatusCode};

use crate::printable;

pub(crate) type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// Scripts depend on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Failed = 1,
    /// Also clap's status for a wrong argument.
    Usage = 2,
    /// The command has done its work, and found something wrong.
    Findings = 3,
    NotFound = 4,
    Conflict = 5,
    Denied = 6,
    Unreachable = 7,
    TimedOut = 8,
}

#[derive(Debug, derive_more::Display)]
#[display("{}", printable(message))]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, message: message.into() }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, message)
    }

    pub(crate) fn refusal(status: StatusCode, message: &str) -> Self {
        let exit = match status.as_u16() {
            400 | 422 => Exit::Usage,
            401 | 403 => Exit::Denied,
            404 => Exit::NotFound,
            409 => Exit::Conflict,
            _ => Exit::Failed,
        };
        Self::new(exit, message)
    }
}

impl std::error::Error for Failure {}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.refusal() {
            Some(refusal) => Self::refusal(refusal.status, &refusal.message),
            None => Self::new(Exit::Unreachable, error.detail()),
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
