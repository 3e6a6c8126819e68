//! Neutron's conventions: envelopes, paging, and what a 404 means.

use std::collections::HashMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::error::RefusalKind;
use crate::request::all_pages;
use crate::{Client, Error, Request};

/// A collection is named as in its URL: `networks`, `security-group-rules`, `qos/policies`.
/// Bodies and results are the resources themselves, without their envelopes.
#[derive(Clone)]
pub struct Neutron(Client);

impl Neutron {
    pub fn new(client: Client) -> Self {
        Self(client)
    }

    /// For calls that follow no convention.
    pub fn client(&self) -> &Client {
        &self.0
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        collection: &str,
        resource: &impl Serialize,
    ) -> Result<T, Error> {
        let envelope = singular(collection);
        let body = HashMap::from([(&envelope, resource)]);
        let request = self.0.post(&path(collection, None)).body(&body);
        request.send().await?.open(&envelope)
    }

    pub async fn show<T: DeserializeOwned>(
        &self,
        collection: &str,
        id: &str,
    ) -> Result<Option<T>, Error> {
        match self.0.get(&path(collection, Some(id))).send().await {
            Ok(reply) => reply.open(&singular(collection)).map(Some),
            Err(error) if is_gone(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Everything that matches, from all pages.
    pub async fn list<T: DeserializeOwned>(
        &self,
        collection: &str,
        filters: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let first_page = |client: &Client| client.get(&path(collection, None)).query(filters);
        self.pages(&plural(collection), first_page).await
    }

    /// As [`Self::list`], for a list with a path or a deadline of its own.
    pub async fn pages<T: DeserializeOwned>(
        &self,
        envelope: &str,
        first_page: impl Fn(&Client) -> Request,
    ) -> Result<Vec<T>, Error> {
        let request = || first_page(&self.0);
        all_pages(envelope, request, |page| next_marker(&page[format!("{envelope}_links")])).await
    }

    pub async fn update<T: DeserializeOwned>(
        &self,
        collection: &str,
        id: &str,
        changes: &impl Serialize,
    ) -> Result<T, Error> {
        let envelope = singular(collection);
        let body = HashMap::from([(&envelope, changes)]);
        let request = self.0.put(&path(collection, Some(id))).body(&body);
        request.send().await?.open(&envelope)
    }

    /// Succeeds too if the resource is gone already.
    pub async fn delete(&self, collection: &str, id: &str) -> Result<(), Error> {
        match self.0.delete(&path(collection, Some(id))).send().await {
            Err(error) if !is_gone(&error) => Err(error),
            _ => Ok(()),
        }
    }
}

/// A 404 without an OpenStack envelope comes from a misrouted proxy and proves nothing.
fn is_gone(error: &Error) -> bool {
    error.is_not_found() && !error.is_kind(RefusalKind::Unnamed)
}

fn path<'a>(collection: &'a str, id: Option<&'a str>) -> Vec<&'a str> {
    collection.split('/').chain(id).collect()
}

fn plural(collection: &str) -> String {
    collection.rsplit_once('/').map_or(collection, |(_, last)| last).replace('-', "_")
}

fn singular(collection: &str) -> String {
    let plural = plural(collection);
    match plural.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None => plural.strip_suffix('s').unwrap_or(&plural).into(),
    }
}

/// Only the marker is taken from the link: its host is whatever the pod believes its name to
/// be, and no place to send a token.
fn next_marker(links: &Value) -> Option<String> {
    let mut links = links.as_array()?.iter();
    let next = links.find(|link| link["rel"] == "next")?;
    let url = Url::parse(next["href"].as_str()?).ok()?;
    let (_, marker) = url.query_pairs().find(|(key, _)| key == "marker")?;
    Some(marker.into())
}
