//! In whose name a pod is called.

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::transport::Message;
use crate::{Cloud, Error, Service};

#[derive(Clone, Debug)]
pub enum Actor {
    Service,
    User(UserToken),
    /// A user who has sent no token, which only a foreign pod can do without.
    StandIn(Principal),
}

/// All that a foreign pod learns of a user.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Principal {
    pub project_id: String,
    pub user_id: String,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Reader,
    Member,
    Admin,
    /// An admin who also has the role `service`.
    Service,
}

#[derive(Clone, Debug)]
pub struct UserToken {
    pub token: SecretString,
    pub principal: Principal,
    /// Whether the pods' URLs name the project, where they have a place for one.
    pub names_project: bool,
    /// That of a service which calls for the user. With it, the user's may have expired.
    pub service_token: Option<SecretString>,
    /// It has access rules, which allow the request that the user has made of the top.
    pub has_access_rules: bool,
}

impl Actor {
    pub fn user(token: SecretString, principal: Principal) -> Self {
        Self::User(UserToken {
            token,
            principal,
            names_project: true,
            service_token: None,
            has_access_rules: false,
        })
    }

    /// `None` for the service user.
    pub fn principal(&self) -> Option<&Principal> {
        match self {
            Self::Service => None,
            Self::User(UserToken { principal, .. }) | Self::StandIn(principal) => Some(principal),
        }
    }
}

impl UserToken {
    /// One request to the top takes other calls in a pod than the one that access rules name. The
    /// pod lets them pass beside a service's token, as it does Nova's calls to Neutron.
    pub(crate) async fn sign(
        &self,
        message: Message,
        cloud: &Cloud,
        service: Service,
    ) -> Result<Message, Error> {
        let message = message.with_token("x-auth-token", &self.token)?;
        match &self.service_token {
            Some(token) => message.with_token("x-service-token", token),
            None if self.has_access_rules && !may_detach(&message, service) => {
                message.with_token("x-service-token", &cloud.keystone().session().await?.token)
            }
            None => Ok(message),
        }
    }
}

/// Cinder lets only a service detach a volume that is in use, so no user may borrow that right.
fn may_detach(message: &Message, service: Service) -> bool {
    let is_risky = |segment: &str| matches!(segment, "attachments" | "action");
    service == Service::Volume
        && !message.method.is_safe()
        && message.url.path().split('/').any(is_risky)
}
