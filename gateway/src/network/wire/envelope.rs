//! Resources in an answer, written straight into its body.

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

use super::{Call, Shown};
use crate::error::neutron::NeutronError;

pub(super) struct Envelope<'a, T> {
    pub(super) name: &'a str,
    pub(super) content: T,
    /// With the key that they go under.
    pub(super) links: Option<(String, Value)>,
}

/// A resource with the attributes that the call's `fields` ask for.
pub(super) struct Selected<'a, R> {
    pub(super) call: &'a Call,
    pub(super) resource: &'a R,
    /// The attributes that policy keeps from the caller.
    pub(super) withheld: Vec<String>,
}

impl<'a, R: Shown> Envelope<'a, Selected<'a, R>> {
    pub(super) fn of(content: Selected<'a, R>) -> Self {
        Self { name: R::ENVELOPE, content, links: None }
    }
}

impl<T: Serialize> IntoResponse for Envelope<'_, T> {
    fn into_response(self) -> Response {
        let mut body = Vec::with_capacity(1024);
        match serde_json::to_writer(&mut body, &self) {
            Ok(()) => ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body)
                .into_response(),
            Err(error) => NeutronError::http(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
                .into_response(),
        }
    }
}

impl<T: Serialize> Serialize for Envelope<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(self.name, &self.content)?;
        if let Some((name, links)) = &self.links {
            map.serialize_entry(name, links)?;
        }
        map.end()
    }
}

impl<R: Shown> Serialize for Selected<'_, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { call: Call { query, caller, .. }, resource, withheld } = self;
        if query.wants_all() && withheld.is_empty() {
            return resource.wire(caller).serialize(serializer);
        }
        let mut view = query.select(resource.view(caller));
        if let Some(attributes) = view.as_object_mut() {
            attributes.retain(|name, _| !withheld.contains(name));
        }
        view.serialize(serializer)
    }
}
