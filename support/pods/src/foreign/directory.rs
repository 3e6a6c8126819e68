//! What the border needs of the top's records.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use uuid::Uuid;

use crate::{Error, Role, Service};

/// A counterpart or a stand-in. It is on record before the pod is asked for it.
#[derive(Clone, Debug)]
pub struct Account {
    /// The record's, which is in the account's name.
    pub id: Uuid,
    /// `None` until the pod has made it.
    pub foreign_id: Option<String>,
}

/// A flavor of the pod's that stands for one of the top's.
pub struct MappedFlavor {
    pub top_id: String,
    pub foreign_id: String,
    pub foreign_name: String,
    /// The top's, as a server shows it from microversion 2.47 on.
    pub shown: Value,
}

/// Why the records could not be read or written.
#[derive(derive_more::From)]
#[from(forward)]
pub struct Unread(Box<dyn std::error::Error + Send + Sync>);

impl From<Unread> for Error {
    fn from(Unread(cause): Unread) -> Self {
        Self::unprepared("the top's records of it cannot be read", cause)
    }
}

/// The records of one pod.
#[async_trait::async_trait]
pub trait Directory: Send + Sync {
    async fn counterpart(&self, project_id: &str) -> Result<Option<Account>, Unread>;

    /// Records it if need be, and keeps it from being collected for now.
    async fn want_counterpart(&self, project_id: &str) -> Result<Account, Unread>;

    async fn want_stand_in(
        &self,
        project: Uuid,
        user_id: &str,
        role: Role,
    ) -> Result<Account, Unread>;

    /// Fails if the pod has given that id to another account.
    async fn confirm(&self, account: Uuid, foreign_id: &str) -> Result<(), Unread>;

    /// The top's ids for those that are of projects, users and images, deleted ones too.
    async fn top_ids(&self, foreign_ids: Vec<String>) -> Result<HashMap<String, String>, Unread>;

    /// Those that the top knows as something which is not this pod's to name.
    async fn elsewhere(&self, service: Service, ids: Vec<Uuid>) -> Result<HashSet<Uuid>, Unread>;

    async fn flavors(&self) -> Result<Vec<MappedFlavor>, Unread>;
}
