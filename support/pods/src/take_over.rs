//! Pointing a pod's public endpoints at the top, and back.
//!
//! Keystone keeps any attribute that an endpoint is given. So each carries its own former URL, and
//! changes in one call.

use std::collections::HashMap;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{CatalogChange, CatalogEntry, Cloud, Error};

const FORMER_URL: &str = "trefoil_former_url";

#[derive(Debug, thiserror::Error)]
pub enum TakeOverError {
    #[error("{}", .0.detail())]
    Keystone(#[from] Error),
    #[error("region {0} has no public endpoint of Neutron, Nova or Cinder")]
    NoEndpoint(String),
    #[error(
        "region {0} has no internal endpoint for {1}, so nothing could reach the pod's; add one \
         with `openstack endpoint create --region {0} {1} internal URL`"
    )]
    NoInternalEndpoint(String, String),
}

/// An enabled endpoint of a region.
#[derive(Clone, Debug, Deserialize)]
pub struct PodEndpoint {
    id: String,
    service_id: String,
    #[serde(default)]
    pub service_type: String,
    pub interface: String,
    pub url: String,
    /// Set while the top has it.
    #[serde(rename = "trefoil_former_url")]
    pub former_url: Option<String>,
    region_id: Option<String>,
    enabled: bool,
}

impl Cloud {
    pub async fn endpoints_of(&self, region: &str) -> Result<Vec<PodEndpoint>, Error> {
        let list = async |collection| {
            let message = self.keystone().message(Method::GET, &[collection])?;
            self.keystone().call(message).await?.checked()
        };
        let services: Vec<Value> = list("services").await?.open("services")?;
        let types: HashMap<_, _> = services.iter().map(|it| (&it["id"], &it["type"])).collect();
        let mut endpoints: Vec<PodEndpoint> = list("endpoints").await?.open("endpoints")?;
        endpoints.retain(|it| it.enabled && it.region_id.as_deref() == Some(region));
        for endpoint in &mut endpoints {
            let kind = types.get(&json!(endpoint.service_id)).and_then(|it| it.as_str());
            endpoint.service_type = kind.unwrap_or_default().into();
        }
        Ok(endpoints)
    }

    /// Gives the region's public endpoints of these types the URLs of `entries`.
    pub async fn take_over(
        &self,
        region: &str,
        entries: &[CatalogEntry],
    ) -> Result<Vec<CatalogChange>, TakeOverError> {
        let (endpoints, mut wanted) = (self.endpoints_of(region).await?, Vec::new());
        for public in endpoints.iter().filter(|it| it.interface == "public") {
            let kind = &public.service_type;
            let Some(entry) = entries.iter().find(|it| it.service_type == *kind) else { continue };
            if !endpoints.iter().any(|it| it.service_type == *kind && it.interface == "internal") {
                return Err(TakeOverError::NoInternalEndpoint(region.into(), kind.clone()));
            }
            wanted.push((public, &entry.url));
        }
        if wanted.is_empty() {
            return Err(TakeOverError::NoEndpoint(region.into()));
        }
        let mut changes = Vec::new();
        for (public, url) in wanted.into_iter().filter(|(public, url)| public.url != **url) {
            let former = public.former_url.as_ref().unwrap_or(&public.url);
            changes.push(self.point(public, url, Some(former)).await?);
        }
        Ok(changes)
    }

    pub async fn hand_back(&self, region: &str) -> Result<Vec<CatalogChange>, Error> {
        let mut changes = Vec::new();
        for endpoint in self.endpoints_of(region).await? {
            if let Some(url) = &endpoint.former_url {
                changes.push(self.point(&endpoint, url, None).await?);
            }
        }
        Ok(changes)
    }

    async fn point(
        &self,
        endpoint: &PodEndpoint,
        url: &str,
        former: Option<&str>,
    ) -> Result<CatalogChange, Error> {
        let mut message = self.keystone().message(Method::PATCH, &["endpoints", &endpoint.id])?;
        let body = json!({"endpoint": {"url": url, FORMER_URL: former}});
        message.json = Some(body.to_string().into());
        self.keystone().call(message).await?.checked()?;
        Ok(CatalogChange::UpdatedEndpoint(format!("{} public {url}", endpoint.service_type)))
    }
}
