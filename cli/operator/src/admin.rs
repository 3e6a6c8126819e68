//! The client of the Admin API.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trefoil_admin::Enveloped;
use trefoil_pods::{Direct, Method, StatusCode};
use url::{Url, form_urlencoded};

use crate::failure::Result;
use crate::output::text;
use crate::session::{Session, without};
use crate::{Exit, Failure};

type Query<'a> = &'a [(&'a str, &'a str)];

pub(crate) trait Item: Enveloped + DeserializeOwned {}

impl<T: Enveloped + DeserializeOwned> Item for T {}

/// Paths start after `/admin/v1.0`, and answers come with their envelopes.
pub struct Admin {
    pub(crate) session: Session,
    trefoil: Direct,
}

impl Admin {
    pub(crate) fn new(session: Session, endpoint: &Url) -> Self {
        let endpoint = without(&without(endpoint, "/v1.0"), "/admin");
        Self { trefoil: session.keystone.beside("Trefoil", endpoint), session }
    }

    pub async fn get(&self, path: &[&str], query: Query<'_>) -> Result<Value> {
        self.send(Method::GET, &below_admin(path), query, None).await
    }

    pub(crate) async fn show<T: Item>(&self, path: &[&str]) -> Result<T> {
        parse(&self.get(path, &[]).await?[T::KEY])
    }

    /// Sends a change, or nothing, and returns the whole answer.
    pub(crate) async fn act(&self, method: Method, path: &[&str], body: Value) -> Result<Value> {
        self.send(method, &below_admin(path), &[], Some(body)).await
    }

    pub(crate) async fn write<B: Enveloped + Serialize, T: Item>(
        &self,
        method: Method,
        path: &[&str],
        body: &B,
    ) -> Result<T> {
        parse(&self.act(method, path, json!({ B::KEY: body })).await?[T::KEY])
    }

    pub(crate) async fn delete(&self, path: &[&str], query: Query<'_>) -> Result<Value> {
        self.send(Method::DELETE, &below_admin(path), query, None).await
    }

    /// Reads from another of trefoil's APIs, as in `["network", "v2.0", "ports"]`.
    pub(crate) async fn top(&self, path: &[&str], query: Query<'_>) -> Result<Value> {
        self.send(Method::GET, path, query, None).await
    }

    /// Every page of a collection, without the envelope.
    pub(crate) async fn list<T: Item>(&self, collection: &str, query: Query<'_>) -> Result<Vec<T>> {
        self.list_while(collection, query, |_| true).await
    }

    /// Ends before the first item that is not `wanted`, and asks for no page beyond it.
    pub(crate) async fn list_while<T: Item>(
        &self,
        collection: &str,
        query: Query<'_>,
        mut wanted: impl FnMut(&T) -> bool,
    ) -> Result<Vec<T>> {
        let envelope = &format!("{}s", T::KEY);
        let (mut page, mut found) = (self.get(&[collection], query).await?, Vec::new());
        loop {
            for item in parse::<Vec<T>>(&page[envelope])? {
                if !wanted(&item) {
                    return Ok(found);
                }
                found.push(item);
            }
            let link = text(&page[format!("{envelope}_links")][0]["href"]).to_owned();
            let Some((_, next)) = link.split_once('?') else { return Ok(found) };
            let next = Vec::from_iter(form_urlencoded::parse(next.as_bytes()).into_owned());
            page = self.get(&[collection], &borrowed(&next)).await?;
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &[&str],
        query: Query<'_>,
        body: Option<Value>,
    ) -> Result<Value> {
        let reply = self.trefoil.send(method, path, query, Some(&self.session.token), body).await?;
        // Pods and bindings explain these in bare text, as Tricircle's client expects.
        if matches!(reply.status, StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY)
            && reply.json::<Value>().is_err()
        {
            return Err(Failure::refusal(reply.status, &String::from_utf8_lossy(&reply.body)));
        }
        Ok(reply.checked()?.json()?)
    }
}

pub(crate) fn parse<T: DeserializeOwned>(answer: &Value) -> Result<T> {
    let unreadable =
        |cause| format!("cannot read trefoil's answer: {cause}; is it another version?");
    T::deserialize(answer).map_err(|cause| Failure::new(Exit::Failed, unreadable(cause)))
}

fn below_admin<'a>(path: &[&'a str]) -> Vec<&'a str> {
    [&["admin", "v1.0"], path].concat()
}

pub(crate) fn borrowed(query: &[(impl AsRef<str>, String)]) -> Vec<(&str, &str)> {
    query.iter().map(|(name, value)| (name.as_ref(), value.as_str())).collect()
}
