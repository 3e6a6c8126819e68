use std::str::FromStr;

use tokio::task::futures::TaskLocalFuture;
use uuid::Uuid;

tokio::task_local! {
    static CURRENT: RequestId;
}

/// Written `req-<uuid>`, the only form that OpenStack's services accept from a caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display("req-{_0}")]
pub struct RequestId(Uuid);

impl RequestId {
    pub const HEADER: &str = "x-openstack-request-id";

    /// Unlike `Uuid::new_v4`, this costs no system call.
    pub fn random() -> Self {
        Self(uuid::Builder::from_random_bytes(rand::random()).into_uuid())
    }

    /// That of the request or job which this task is working for.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(|id| *id).ok()
    }

    /// Makes this the current id while `work` runs.
    pub fn scope<F: Future>(self, work: F) -> TaskLocalFuture<Self, F> {
        CURRENT.scope(self, work)
    }
}

impl FromStr for RequestId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let uuid = text.strip_prefix("req-").and_then(|uuid| uuid.parse().ok());
        uuid.map(Self).ok_or_else(|| format!("'{text}' is not a request id like req-<uuid>"))
    }
}
