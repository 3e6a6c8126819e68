//! Entering our own services in Keystone's catalog.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Error;
use crate::keystone::Keystone;

const INTERFACES: [&str; 3] = ["public", "internal", "admin"];

#[derive(Clone, Debug)]
pub struct CatalogEntry {
    pub service_type: String,
    /// Used only if no service of this type exists yet.
    pub name: String,
    /// May hold Keystone's placeholder `%(project_id)s`.
    pub url: String,
}

#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum CatalogChange {
    #[display("added region {_0}")]
    AddedRegion(String),
    #[display("added service {_0}")]
    AddedService(String),
    #[display("added endpoint {_0}")]
    AddedEndpoint(String),
    #[display("updated endpoint {_0}")]
    UpdatedEndpoint(String),
}

/// The fields of regions, services and endpoints that matter here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    id: String,
    enabled: bool,
    r#type: String,
    service_id: String,
    region_id: Option<String>,
    interface: String,
    url: String,
}

pub(crate) async fn register(
    keystone: &Keystone,
    region: &str,
    entries: &[CatalogEntry],
) -> Result<Vec<CatalogChange>, Error> {
    let mut registration = Registration { keystone, region, changes: Vec::new() };
    registration.ensure_region().await?;
    for entry in entries {
        let service_id = registration.ensure_service(entry).await?;
        registration.ensure_endpoints(&service_id, entry).await?;
    }
    Ok(registration.changes)
}

struct Registration<'a> {
    keystone: &'a Keystone,
    region: &'a str,
    changes: Vec<CatalogChange>,
}

impl Registration<'_> {
    async fn ensure_region(&mut self) -> Result<(), Error> {
        let regions = self.list("regions").await?;
        if !regions.iter().any(|known| known.id == self.region) {
            self.write("region", None, json!({"id": self.region})).await?;
            let change = CatalogChange::AddedRegion(self.region.into());
            self.changes.push(change);
        }
        Ok(())
    }

    /// Shares the pods' service of the same type, as regions do. Among several, the choice
    /// is by id, so that the next run finds the same one.
    async fn ensure_service(&mut self, entry: &CatalogEntry) -> Result<String, Error> {
        let services = self.list("services").await?.into_iter();
        let fitting = services.filter(|known| known.enabled && known.r#type == entry.service_type);
        if let Some(id) = fitting.map(|service| service.id).min() {
            return Ok(id);
        }
        let service = json!({"type": entry.service_type, "name": entry.name});
        let service = self.write("service", None, service).await?;
        let change = CatalogChange::AddedService(entry.service_type.clone());
        self.changes.push(change);
        Ok(service.id)
    }

    async fn ensure_endpoints(&mut self, service: &str, entry: &CatalogEntry) -> Result<(), Error> {
        let mut known = self.list("endpoints").await?;
        known.retain(|it| it.service_id == service && it.region_id.as_deref() == Some(self.region));
        for interface in INTERFACES {
            let existing = known.iter().find(|known| known.interface == interface);
            if existing.is_some_and(|existing| existing.enabled && existing.url == entry.url) {
                continue;
            }
            let wanted = json!({
                "service_id": service,
                "region_id": self.region,
                "interface": interface,
                "url": entry.url,
                "enabled": true,
            });
            self.write("endpoint", existing, wanted).await?;
            let endpoint = format!("{} {interface} {}", entry.service_type, entry.url);
            self.changes.push(match existing {
                Some(_) => CatalogChange::UpdatedEndpoint(endpoint),
                None => CatalogChange::AddedEndpoint(endpoint),
            });
        }
        Ok(())
    }

    async fn list(&self, collection: &str) -> Result<Vec<Record>, Error> {
        let message = self.keystone.message(Method::GET, &[collection])?;
        self.keystone.call(message).await?.checked()?.open(collection)
    }

    /// Changes `existing`, or else creates a record.
    async fn write(
        &self,
        kind: &str,
        existing: Option<&Record>,
        fields: Value,
    ) -> Result<Record, Error> {
        let (keystone, collection) = (self.keystone, format!("{kind}s"));
        let mut message = match existing {
            Some(record) => keystone.message(Method::PATCH, &[&collection, &record.id])?,
            None => keystone.message(Method::POST, &[&collection])?,
        };
        message.json = Some(json!({kind: fields}).to_string().into());
        keystone.call(message).await?.checked()?.open(kind)
    }
}
