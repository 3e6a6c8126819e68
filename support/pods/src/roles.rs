//! The service user's roles in tenants' projects, where only a member can make a server or volume.

use reqwest::Method;
use secrecy::SecretString;

use crate::{Cloud, Error};

impl Cloud {
    pub async fn role_id(&self, name: &str) -> Result<Option<String>, Error> {
        self.keystone().role_id(name).await
    }

    pub async fn has_role(&self, project_id: &str, role_id: &str) -> Result<bool, Error> {
        match self.call_assignment(Method::GET, project_id, role_id).await {
            Err(error) if error.is_not_found() => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    pub async fn take_role(&self, project_id: &str, role_id: &str) -> Result<(), Error> {
        self.call_assignment(Method::PUT, project_id, role_id).await
    }

    pub async fn give_up_role(&self, project_id: &str, role_id: &str) -> Result<(), Error> {
        match self.call_assignment(Method::DELETE, project_id, role_id).await {
            Err(error) if error.is_not_found() => Ok(()),
            outcome => outcome,
        }
    }

    /// Whether [`Self::token_in`] can work.
    pub fn can_enter_projects(&self) -> bool {
        self.keystone().account().is_some()
    }

    /// A new token of the service user's, for a project in which it has a role.
    pub async fn token_in(&self, project_id: &str) -> Result<SecretString, Error> {
        Ok(self.keystone().visit(project_id).await?.token)
    }

    async fn call_assignment(
        &self,
        method: Method,
        project_id: &str,
        role_id: &str,
    ) -> Result<(), Error> {
        let user_id = &self.service_identity().await?.user_id;
        let path = ["projects", project_id, "users", user_id, "roles", role_id];
        self.keystone().call(self.keystone().message(method, &path)?).await?.checked().map(drop)
    }
}
