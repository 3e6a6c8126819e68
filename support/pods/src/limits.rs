//! Keystone's limits, which take the place of a Nova's quotas under its unified limits driver.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Error, PodClient};

/// A region's default for every project.
#[derive(Clone, Debug, Deserialize)]
pub struct RegisteredLimit {
    service_id: String,
    region_id: String,
    pub resource_name: String,
}

/// One project's exception.
#[derive(Clone, Debug, Deserialize)]
pub struct ProjectLimit {
    id: String,
    service_id: String,
    resource_name: String,
    pub resource_limit: i64,
    description: Option<String>,
}

impl ProjectLimit {
    pub fn overrides(&self, default: &RegisteredLimit) -> bool {
        self.service_id == default.service_id && self.resource_name == default.resource_name
    }

    /// Whether trefoil has set it, and nobody has changed it since.
    pub fn is_trefoils(&self) -> bool {
        self.description.as_ref() == Some(&description(self.resource_limit))
    }
}

/// It repeats the number, so that an operator's change of that shows.
fn description(limit: i64) -> String {
    format!("Set to {limit} by trefoil, to match the top's quota")
}

impl PodClient {
    pub async fn registered_limits(&self) -> Result<Vec<RegisteredLimit>, Error> {
        let filters = [("region_id", &*self.region)];
        self.services_keystone().await?.list("registered_limits", &filters).await
    }

    pub async fn project_limits(&self, project_id: &str) -> Result<Vec<ProjectLimit>, Error> {
        let filters =
            [("region_id", &*self.region), ("project_id", &self.enter(project_id).await?)];
        self.services_keystone().await?.list("limits", &filters).await
    }

    /// Keystone refuses with 409 if the project has one already.
    pub async fn create_limit(
        &self,
        default: &RegisteredLimit,
        project_id: &str,
        limit: i64,
    ) -> Result<(), Error> {
        let RegisteredLimit { service_id, region_id, resource_name } = default;
        let new = json!({
            "service_id": service_id,
            "region_id": region_id,
            "project_id": self.enter(project_id).await?,
            "resource_name": resource_name,
            "resource_limit": limit,
            "description": description(limit),
        });
        self.write_limit(Method::POST, &["limits"], json!({ "limits": [new] })).await
    }

    pub async fn change_limit(&self, own: &ProjectLimit, limit: i64) -> Result<(), Error> {
        let change = json!({ "resource_limit": limit, "description": description(limit) });
        self.write_limit(Method::PATCH, &["limits", &own.id], json!({ "limit": change })).await
    }

    async fn write_limit(&self, method: Method, path: &[&str], body: Value) -> Result<(), Error> {
        self.services_keystone().await?.ask((method, path), &[], body).await.map(drop)
    }
}
