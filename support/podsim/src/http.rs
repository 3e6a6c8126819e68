//! Requests and responses, as the simulated services see them.

use axum::http::HeaderMap;
use serde_json::Value;

use crate::keystone::Caller;

pub(crate) type Result<T = Response> = std::result::Result<T, Error>;

/// A microversion's minor number: 93 stands for Nova's 2.93.
pub(crate) type Microversion = u32;

pub(crate) struct Request {
    pub(crate) method: String,
    /// What follows the API's version and any project id.
    pub(crate) path: Vec<String>,
    pub(crate) query: Vec<(String, String)>,
    pub(crate) headers: HeaderMap,
    /// Null if there is none.
    pub(crate) body: Value,
    pub(crate) caller: Caller,
    pub(crate) version: Microversion,
    /// The URL that `path` starts from.
    pub(crate) root: String,
}

impl Request {
    pub(crate) fn segments(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(crate) fn params(&self, name: &str) -> Vec<&str> {
        self.query.iter().filter(|(key, _)| key == name).map(|(_, value)| &**value).collect()
    }

    pub(crate) fn param(&self, name: &str) -> Option<&str> {
        self.params(name).pop()
    }

    /// A query parameter that is present and not a way of saying no.
    pub(crate) fn flag(&self, name: &str) -> bool {
        let value = self.param(name).map(str::to_lowercase);
        value.is_some_and(|value| !matches!(&*value, "0" | "false" | "no" | "off"))
    }

    /// The object that the body holds under `envelope`.
    pub(crate) fn open(&self, envelope: &str) -> Result<&Value> {
        let missing = || Error::bad_request(format!("Unable to find '{envelope}' in request body"));
        self.body.get(envelope).filter(|inner| inner.is_object()).ok_or_else(missing)
    }

    /// This request's URL, for the page that follows `marker`.
    pub(crate) fn next_page(&self, marker: &str) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.query.iter().filter(|(key, _)| key != "marker"));
        let query = query.append_pair("marker", marker).finish();
        format!("{}/{}?{query}", self.root, self.path.join("/"))
    }

    pub(crate) fn not_simulated(&self) -> Error {
        Error::not_found(format!("{} /{} is not simulated.", self.method, self.path.join("/")))
    }
}

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(&'static str, String)>,
    /// Null for none.
    pub(crate) body: Value,
}

impl Response {
    pub(crate) fn new(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub(crate) fn ok(body: Value) -> Self {
        Self::new(200, body)
    }

    pub(crate) fn empty(status: u16) -> Self {
        Self::new(status, Value::Null)
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

/// Each API wraps this in its own envelope.
#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub(crate) status: u16,
    /// Neutron's error type, where it says more than the status.
    pub(crate) kind: Option<String>,
    pub(crate) message: String,
}

impl Error {
    pub(crate) fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, kind: None, message: message.into() }
    }

    pub(crate) fn typed(status: u16, kind: &str, message: impl Into<String>) -> Self {
        Self { kind: Some(kind.into()), ..Self::new(status, message) }
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, message)
    }

    pub(crate) fn unauthorized() -> Self {
        Self::new(401, "The request you have made requires authentication.")
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(403, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(404, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(409, message)
    }
}
