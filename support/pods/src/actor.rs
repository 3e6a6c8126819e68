//! In whose name a pod is called.

use secrecy::SecretString;

use crate::transport::Message;
use crate::{Cloud, Error, Service};

#[derive(Clone, Debug)]
pub enum Actor {
    Service,
    User(UserToken),
}

#[derive(Clone, Debug)]
pub struct UserToken {
    pub token: SecretString,
    /// For the pods' URLs that have a place for one. It may be empty.
    pub project_id: String,
    /// That of a service which calls for the user. With it, the user's may have expired.
    pub service_token: Option<SecretString>,
    /// It has access rules, which allow the request that the user has made of the top.
    pub has_access_rules: bool,
}

impl Actor {
    pub fn user(token: SecretString, project_id: &str) -> Self {
        let project_id = project_id.into();
        Self::User(UserToken { token, project_id, service_token: None, has_access_rules: false })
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
