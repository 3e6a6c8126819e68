//! Keystone's projects, and who has a role in one.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::Value;

use crate::{Cloud, Error};

impl Cloud {
    /// `None` if there is no such project.
    pub async fn project_name(&self, id: &str) -> Result<Option<String>, Error> {
        let message = self.keystone().message(Method::GET, &["projects", id])?;
        match self.keystone().call(message).await?.checked() {
            Err(error) if error.is_not_found() => Ok(None),
            reply => {
                Ok(Some(reply?.open::<Value>("project")?["name"].as_str().unwrap_or(id).into()))
            }
        }
    }

    /// The ids of its users, those too who have their role through a group or a domain.
    pub async fn users_of(&self, project_id: &str) -> Result<BTreeSet<String>, Error> {
        let filters = [("scope.project.id", project_id), ("effective", "true")];
        let assignments = match self.keystone().list::<Value>("role_assignments", &filters).await {
            // What a deleted project had stays in the pods.
            Err(error) if error.is_not_found() => Vec::new(),
            listed => listed?,
        };
        Ok(assignments
            .iter()
            .filter_map(|it| it["user"]["id"].as_str().map(String::from))
            .collect())
    }
}
