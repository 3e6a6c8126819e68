//! A successful reply, whether the top made it or a pod did.

use axum::Json;
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use trefoil_pods::{Actor, Reply};
use trefoil_store::value::Timestamp;
use url::Url;

use super::Outcome;
use super::access::withhold_secrets;
use super::call::{Call, is_project_id};

/// A pod files a server's actions under the id that it gave the request.
const PASSED_HEADERS: [&str; 3] = ["etag", "x-compute-request-id", "x-openstack-request-id"];

#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    /// An object, or null if there is no body.
    pub(crate) body: Value,
}

impl Answer {
    pub(crate) fn new(status: StatusCode, body: Value) -> Self {
        Self { status, headers: HeaderMap::new(), body }
    }

    pub(crate) fn ok(body: Value) -> Self {
        Self::new(StatusCode::OK, body)
    }

    pub(crate) fn empty(status: StatusCode) -> Self {
        Self::new(status, Value::Null)
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        match self.body {
            Value::Null => (self.status, self.headers).into_response(),
            body => (self.status, self.headers, Json(body)).into_response(),
        }
    }
}

/// As Nova and Cinder show a column of their databases.
pub(crate) fn time(time: Timestamp) -> String {
    time.utc().format("%Y-%m-%dT%H:%M:%S%.6f").to_string()
}

impl Call {
    /// Takes a pod's reply as the top's own: its links lead here, and a refusal is a [`Fault`].
    pub(crate) fn adopt(&self, reply: Reply) -> Outcome {
        let mut body = reply.json().ok().filter(Value::is_object).unwrap_or_default();
        let reply = reply.checked()?;
        // A proxy's page must not pass for an answer without content.
        if reply.status == StatusCode::OK && body.is_null() && !reply.body.is_empty() {
            reply.json::<Value>()?;
        }
        self.rewrite_links(&mut body);
        if let Actor::Service = self.user.actor {
            withhold_secrets(&mut body);
        }

        let mut answer = Answer::new(reply.status, body);
        for name in PASSED_HEADERS {
            if let Some(value) = reply.headers.get(name) {
                answer.headers.insert(name, value.clone());
            }
        }
        let location = reply.headers.get(LOCATION).and_then(|value| value.to_str().ok());
        let location = location.map(|location| self.relocate(location, "self"));
        if let Some(location) = location.and_then(|text| HeaderValue::try_from(text).ok()) {
            answer.headers.insert(LOCATION, location);
        }
        Ok(answer)
    }

    fn rewrite_links(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.rewrite_links(item)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    match field.as_array_mut().filter(|_| name.ends_with("links")) {
                        Some(links) => links.iter_mut().for_each(|link| self.rewrite_link(link)),
                        None => self.rewrite_links(field),
                    }
                }
            }
            _ => {}
        }
    }

    fn rewrite_link(&self, link: &mut Value) {
        if let (Some(href), Some(rel)) = (link["href"].as_str(), link["rel"].as_str()) {
            link["href"] = self.relocate(href, rel).into();
        }
    }

    /// A pod may know itself by another address than the catalog does, so only a link's end counts.
    fn relocate(&self, href: &str, rel: &str) -> String {
        let Ok(url) = Url::parse(href) else { return href.into() };
        let segments: Vec<_> = url.path().split('/').filter(|part| !part.is_empty()).collect();
        let start = match segments.iter().position(|&segment| segment == self.api.root) {
            Some(root) => root + 1,
            None => segments.len().saturating_sub(2),
        };
        let path = match &segments[start..] {
            [project, rest @ ..] if is_project_id(project, &self.user) => rest,
            path => path,
        };
        let link = self.link(rel, &path.join("/"));
        url.query().map_or(link.clone(), |query| format!("{link}?{query}"))
    }
}
