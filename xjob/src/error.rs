//! Why a job has not got its pod up to date.

use trefoil_pods::Refusal;
use trefoil_store::{DbErr, TxError};

pub(crate) type Result<T, E = JobError> = std::result::Result<T, E>;

/// `Display` is fit for tenants; [`JobError::detail`] is for operators.
#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error(transparent)]
    Pod(#[from] trefoil_pods::Error),
    #[error("The pod's L2 gateway could not be updated.")]
    Gateway(#[from] trefoil_l2gw::Error),
    #[error("The top's records could not be read or written.")]
    Top(#[from] trefoil_plugin::Error),
    /// Another job is about to clear the way. This does not count as a failure.
    #[error("The pod is still busy with an earlier change.")]
    Waiting,
    #[error("Another worker has taken the job over.")]
    Superseded,
    #[error("The pod could not be brought up to date.")]
    Failed(String),
}

impl JobError {
    pub fn detail(&self) -> String {
        match self {
            Self::Pod(cause) => cause.detail(),
            Self::Gateway(cause) => format!("L2 gateway: {cause}"),
            Self::Top(cause) => cause.to_string(),
            Self::Failed(cause) => cause.clone(),
            Self::Waiting | Self::Superseded => self.to_string(),
        }
    }

    /// The pod's answer, if it has turned a request down.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Pod(cause) => cause.refusal(),
            _ => None,
        }
    }
}

impl From<DbErr> for JobError {
    fn from(cause: DbErr) -> Self {
        Self::Top(cause.into())
    }
}

impl TxError for JobError {
    fn database(&self) -> Option<&DbErr> {
        match self {
            Self::Top(cause) => cause.database(),
            _ => None,
        }
    }
}
