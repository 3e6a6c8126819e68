//! The conventions that Nova and Cinder share: microversions, paging, and what a 404 means.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::RefusalKind;
use crate::request::all_pages;
use crate::{Client, Error, Method, Request};

/// A pod's Nova or Cinder, called at one microversion.
pub struct Versioned {
    client: Client,
    microversion: &'static str,
}

impl Versioned {
    pub(crate) fn new(client: Client, microversion: &'static str) -> Self {
        Self { client, microversion }
    }

    /// The same service at another microversion, such as `compute 2.90`.
    #[must_use]
    pub fn at(self, microversion: &'static str) -> Self {
        Self { microversion, ..self }
    }

    pub fn request(&self, method: Method, path: &[&str]) -> Request {
        self.client.request(method, path).header("OpenStack-API-Version", self.microversion)
    }

    pub async fn show<T: DeserializeOwned>(
        &self,
        path: &[&str],
        envelope: &str,
    ) -> Result<Option<T>, Error> {
        match self.request(Method::GET, path).send().await {
            Err(error) if is_gone(&error) => Ok(None),
            reply => reply?.open(envelope).map(Some),
        }
    }

    /// Everything in `/{collection}/detail` that matches.
    pub async fn list<T: DeserializeOwned>(
        &self,
        collection: &str,
        filters: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        self.pages(&[collection, "detail"], collection, filters).await
    }

    /// The items of all pages of the list at `path`.
    pub async fn pages<T: DeserializeOwned>(
        &self,
        path: &[&str],
        envelope: &str,
        filters: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        // Cinder's links are not always named after the list.
        let next = |page: &Value| {
            page.as_object()?.keys().find(|key| key.ends_with("_links"))?;
            Some(page[envelope].as_array()?.last()?["id"].as_str()?.into())
        };
        all_pages(envelope, || self.request(Method::GET, path).query(filters), next).await
    }

    /// Succeeds too if the resource is gone already.
    pub async fn delete(&self, path: &[&str], query: &[(&str, &str)]) -> Result<(), Error> {
        match self.request(Method::DELETE, path).query(query).send().await {
            Err(error) if !is_gone(&error) => Err(error),
            _ => Ok(()),
        }
    }
}

/// A 404 without the service's envelope comes from a misrouted proxy and proves nothing.
fn is_gone(error: &Error) -> bool {
    error.is_kind(RefusalKind::ItemNotFound)
}

/// The project of one of Nova's or Cinder's resources, if it shows one.
pub fn owner_of(item: &Value) -> Option<&str> {
    const FIELDS: [&str; 6] = [
        "tenant_id",
        "project_id",
        "os-vol-tenant-attr:tenant_id",
        "os-extended-snapshot-attributes:project_id",
        "os-backup-project-attr:project_id",
        "source_project_id",
    ];
    FIELDS.iter().find_map(|field| item[field].as_str())
}
