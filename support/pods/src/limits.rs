//! Keystone's limits, which take the place of a Nova's quotas under its unified limits driver.

use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Cloud, Error};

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

impl Cloud {
    pub async fn registered_limits(&self, region: &str) -> Result<Vec<RegisteredLimit>, Error> {
        self.list_limits("registered_limits", &[("region_id", region)]).await
    }

    pub async fn project_limits(
        &self,
        region: &str,
        project_id: &str,
    ) -> Result<Vec<ProjectLimit>, Error> {
        self.list_limits("limits", &[("region_id", region), ("project_id", project_id)]).await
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
            "project_id": project_id,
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

    async fn list_limits<T: DeserializeOwned>(
        &self,
        collection: &str,
        filters: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let mut message = self.keystone().message(Method::GET, &[collection])?;
        message.url.query_pairs_mut().extend_pairs(filters);
        self.keystone().call(message).await?.checked()?.open(collection)
    }

    async fn write_limit(&self, method: Method, path: &[&str], body: Value) -> Result<(), Error> {
        let mut message = self.keystone().message(method, path)?;
        message.json = Some(body.to_string().into());
        self.keystone().call(message).await?.checked().map(drop)
    }
}
