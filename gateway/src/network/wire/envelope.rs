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
pub(super) struct Selected<'a, R>(pub(super) &'a Call, pub(super) &'a R);

impl<'a, R: Shown> Envelope<'a, Selected<'a, R>> {
    pub(super) fn of(call: &'a Call, resource: &'a R) -> Self {
        Self { name: R::ENVELOPE, content: Selected(call, resource), links: None }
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
        let Self(Call { query, caller, .. }, resource) = self;
        match query.wants_all() {
            false => query.select(resource.view(caller)).serialize(serializer),
            true => resource.wire(caller).serialize(serializer),
        }
    }
}
