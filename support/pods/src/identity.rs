//! What Keystone says of a token.

use chrono::{DateTime, Utc};
use serde::Deserialize;

/// Whom a project-scoped token stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub user_id: String,
    pub user_name: String,
    pub project_id: String,
    pub project_name: String,
    /// Role names, implied ones included.
    pub roles: Vec<String>,
    pub expires_at: DateTime<Utc>,
}

impl Identity {
    /// Ignores letter case, as OpenStack's policy checks do.
    pub fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|own| own.eq_ignore_ascii_case(role))
    }
}

/// Keystone's description of a token.
#[derive(Deserialize)]
pub(crate) struct TokenBody {
    token: Token,
}

#[derive(Deserialize)]
struct Token {
    user: Named,
    project: Option<Named>,
    #[serde(default)]
    roles: Vec<Named>,
    issued_at: Option<DateTime<Utc>>,
    expires_at: DateTime<Utc>,
}

#[derive(Deserialize)]
struct Named {
    id: String,
    #[serde(default)]
    name: String,
}

impl TokenBody {
    pub(crate) fn issued_at(&self) -> Option<DateTime<Utc>> {
        self.token.issued_at
    }

    /// `None` unless the token is scoped to a project.
    pub(crate) fn into_identity(self) -> Option<Identity> {
        let token = self.token;
        let project = token.project?;
        Some(Identity {
            user_id: token.user.id,
            user_name: token.user.name,
            project_id: project.id,
            project_name: project.name,
            roles: token.roles.into_iter().map(|role| role.name).collect(),
            expires_at: token.expires_at,
        })
    }
}
