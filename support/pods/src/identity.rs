//! What Keystone says of a token.

use chrono::{DateTime, Utc};
use serde::Deserialize;

use crate::AccessRules;

/// Whom a scoped token stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub user_id: String,
    pub user_name: String,
    pub user_domain_id: String,
    pub scope: Scope,
    /// This and the name are empty unless the scope is a project.
    pub project_id: String,
    pub project_name: String,
    /// Role names, implied ones included.
    pub roles: Vec<String>,
    pub application_credential: Option<ApplicationCredential>,
    pub expires_at: DateTime<Utc>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Project { domain_id: String, is_admin_project: bool },
    Domain { id: String },
    System,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct ApplicationCredential {
    pub id: String,
    access_rules: Option<AccessRules>,
}

impl Identity {
    /// Ignores letter case, as OpenStack's policy checks do.
    pub fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|own| own.eq_ignore_ascii_case(role))
    }

    pub fn has_project(&self) -> bool {
        matches!(self.scope, Scope::Project { .. })
    }

    /// `None` if the token is good for any call.
    pub fn access_rules(&self) -> Option<&AccessRules> {
        self.application_credential.as_ref()?.access_rules.as_ref()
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
    domain: Option<Domain>,
    system: Option<serde::de::IgnoredAny>,
    /// Keystone leaves it out unless it has been told of an admin project.
    is_admin_project: Option<bool>,
    #[serde(default)]
    roles: Vec<Named>,
    application_credential: Option<ApplicationCredential>,
    issued_at: Option<DateTime<Utc>>,
    expires_at: DateTime<Utc>,
}

#[derive(Default, Deserialize)]
struct Named {
    id: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    domain: Domain,
}

#[derive(Default, Deserialize)]
struct Domain {
    id: String,
}

impl TokenBody {
    pub(crate) fn issued_at(&self) -> Option<DateTime<Utc>> {
        self.token.issued_at
    }

    /// `None` if the token is unscoped.
    pub(crate) fn into_identity(self) -> Option<Identity> {
        let token = self.token;
        let scope = match (&token.project, token.domain) {
            (Some(project), _) => Scope::Project {
                domain_id: project.domain.id.clone(),
                is_admin_project: token.is_admin_project.unwrap_or(true),
            },
            (None, Some(Domain { id })) => Scope::Domain { id },
            (None, None) => token.system.map(|_| Scope::System)?,
        };
        let project = token.project.unwrap_or_default();
        Some(Identity {
            user_id: token.user.id,
            user_name: token.user.name,
            user_domain_id: token.user.domain.id,
            scope,
            project_id: project.id,
            project_name: project.name,
            roles: token.roles.into_iter().map(|role| role.name).collect(),
            application_credential: token.application_credential,
            expires_at: token.expires_at,
        })
    }
}
