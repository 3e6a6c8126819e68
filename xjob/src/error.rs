//! Why a job has not got its pod up to date.

use trefoil_pods::{Refusal, StatusCode};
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
            // In the form of a pod's refusal, which `from_detail` reads.
            Self::Top(trefoil_plugin::Error::Invalid(why)) => format!("{why} (400 {})", why.code),
            Self::Top(cause) => cause.to_string(),
            Self::Failed(cause) => cause.clone(),
            Self::Waiting | Self::Superseded => self.to_string(),
        }
    }

    /// What a job's record says of a run that another worker has made. The [`Self::detail`] of a
    /// refusal ends with its status and kind, which a request that waits must pass on.
    pub(crate) fn from_detail(detail: String) -> Self {
        let refusal = || {
            let (message, suffix) = detail.strip_suffix(')')?.rsplit_once(" (")?;
            let (status, kind) = suffix.split_once(' ')?;
            let status = status.parse().ok().filter(StatusCode::is_client_error)?;
            let is_kind = kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            is_kind.then(|| Refusal { status, kind: kind.into(), message: message.into() })
        };
        match refusal() {
            Some(refusal) => Self::Pod(trefoil_pods::Error::Refused(refusal)),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_is_read_back_as_one() {
        for (detail, status) in [
            ("Address (10.0.0.1) is taken. (409 IpAddressInUse)", Some(409)),
            ("Neutron in Pod1 answered 404 Not Found. (404 )", Some(404)),
            ("Keystone is unavailable: no login. (Wrong password. (401 error))", None),
            ("Nova in Pod1 is unavailable: it answered 503. (503 Busy)", None),
            ("the router needs 31 routes (at most 30)", None),
            ("", None),
        ] {
            let error = JobError::from_detail(detail.into());
            assert_eq!(error.refusal().map(|refusal| refusal.status.as_u16()), status, "{detail}");
            assert_eq!(error.detail(), detail);
        }
    }
}
