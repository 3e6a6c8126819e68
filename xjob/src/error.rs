//! Why a job has not got its pod up to date.

use trefoil_pods::{Refusal, StatusCode};
use trefoil_store::table::JobRecord;
use trefoil_store::value::{Json, Obstacle};
use trefoil_store::{DbErr, TxError};

pub(crate) type Result<T, E = JobError> = std::result::Result<T, E>;

/// `Display` is fit for tenants; [`JobError::detail`] is for operators.
#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error(transparent)]
    Pod(#[from] trefoil_pods::Error),
    #[error("The pod's L2 gateway could not be updated.")]
    Gateway(#[from] trefoil_l2gw_drivers::Error),
    #[error("The top's records could not be read or written.")]
    Top(#[from] trefoil_plugin::Error),
    /// Another job is about to clear the way. This does not count as a failure.
    #[error("The pod is still busy with an earlier change.")]
    Waiting,
    /// The run has done a part of long work, and goes to the back of the queue for the rest.
    #[error("The pod is still being brought up to date.")]
    Yielded,
    #[error("Another worker has taken the job over.")]
    Superseded,
    #[error("The pod could not be brought up to date.")]
    Failed(String),
    /// As `Failed`, where only a change to the pod or the resource will help.
    #[error("The pod could not be brought up to date.")]
    Blocked(String),
}

impl JobError {
    pub fn detail(&self) -> String {
        match self {
            Self::Pod(cause) => cause.detail(),
            Self::Gateway(cause) => format!("L2 gateway: {cause}"),
            Self::Top(cause) => cause.to_string(),
            Self::Failed(cause) | Self::Blocked(cause) => cause.clone(),
            Self::Waiting | Self::Yielded | Self::Superseded => self.to_string(),
        }
    }

    /// What the job's record keeps beside the [`Self::detail`], for requests that wait for the job.
    pub(crate) fn obstacle(&self) -> Option<Obstacle> {
        let (status, kind, message) = match (self, self.refusal()) {
            (Self::Blocked(_), _) => return Some(Obstacle::Blocked),
            (Self::Top(trefoil_plugin::Error::Invalid(why)), _) => {
                (StatusCode::BAD_REQUEST, why.code.into(), why.to_string())
            }
            (_, Some(it)) if it.status.is_client_error() => {
                (it.status, it.kind.to_string(), it.message.clone())
            }
            _ => return None,
        };
        Some(Obstacle::Refusal { status: status.as_u16(), kind, message })
    }

    /// How the job's last run has failed, whichever worker made it.
    pub(crate) fn recorded(record: JobRecord) -> Self {
        let detail = record.error.unwrap_or_default();
        match record.obstacle {
            Some(Json(Obstacle::Refusal { status, kind, message })) => {
                let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
                Self::Pod(trefoil_pods::Error::Refused(Refusal {
                    status,
                    kind: kind.as_str().into(),
                    message,
                }))
            }
            Some(Json(Obstacle::Blocked)) => Self::Blocked(detail),
            None => Self::Failed(detail),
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
