//! Having a pod make something exactly once, although it chooses the id and its reply may be lost.

use trefoil_pods::{Refusal, RefusalKind, StatusCode};
use trefoil_store::DbErr;

use crate::JobError;

/// Why a request to a pod is not known to have had its effect.
#[derive(Debug, thiserror::Error, derive_more::From)]
pub enum Failure {
    /// The pod was not asked, whatever became of the steps before that.
    #[error(transparent)]
    #[from(JobError, trefoil_plugin::Error, DbErr)]
    NotSent(JobError),
    #[error("{}", .0.message)]
    Refused(Refusal),
    /// The pod may have acted. The records are left for a job, which looks.
    #[error(transparent)]
    Unknown(JobError),
}

/// The steps of making one thing in a pod.
pub(crate) trait Creation: Send {
    type Made: Send + Sync;

    /// Commits that the pod is about to be asked.
    fn reserve(&mut self) -> impl Future<Output = Result<(), JobError>> + Send;

    fn send(&self) -> impl Future<Output = Result<Self::Made, Failure>> + Send;

    /// Records what the pod has made.
    fn confirm(&self, made: &Self::Made) -> impl Future<Output = Result<(), JobError>> + Send;

    /// Looks for it after a lost reply, where somebody is waiting. Otherwise its job does later.
    fn recover(&self) -> impl Future<Output = Option<Self::Made>> + Send {
        async { None }
    }
}

pub(crate) async fn create_once<C: Creation>(mut creation: C) -> Result<C::Made, Failure> {
    creation.reserve().await.map_err(Failure::NotSent)?;
    let made = match creation.send().await {
        Err(lost @ Failure::Unknown(_)) => creation.recover().await.ok_or(lost)?,
        sent => sent?,
    };
    creation.confirm(&made).await.map_err(Failure::Unknown)?;
    Ok(made)
}

impl Failure {
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    /// For a request that the top's quotas allow, and the pod's do not.
    pub(crate) fn over_quota(status: StatusCode, message: String) -> Self {
        Self::Refused(Refusal { status, kind: RefusalKind::OverQuota, message })
    }

    pub(crate) fn is_over_pods_quota(&self) -> bool {
        let refusal = match self {
            Self::Refused(refusal) => Some(refusal),
            Self::NotSent(error) => error.refusal(),
            Self::Unknown(_) => None,
        };
        refusal.is_some_and(|it| it.kind == RefusalKind::OverQuota)
    }

    /// Recasts the failure of a call that only prepares the pod for the request.
    pub(crate) fn before_sending(self) -> Self {
        match self {
            Self::Unknown(error) => Self::NotSent(error),
            other => other,
        }
    }
}

impl From<trefoil_pods::Error> for Failure {
    fn from(error: trefoil_pods::Error) -> Self {
        match error {
            trefoil_pods::Error::Refused(refusal) => Self::Refused(refusal),
            trefoil_pods::Error::Unknown(_) => Self::Unknown(error.into()),
            _ => Self::NotSent(error.into()),
        }
    }
}

impl From<Failure> for JobError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NotSent(error) | Failure::Unknown(error) => error,
            Failure::Refused(refusal) => Self::Pod(trefoil_pods::Error::Refused(refusal)),
        }
    }
}
