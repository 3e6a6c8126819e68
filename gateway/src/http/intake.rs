//! Reads a request whole, refuses what no API could take, and sees changes through to their end.

use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http_body_util::LengthLimitError;
use tokio_util::task::TaskTracker;
use trefoil_telemetry::RequestId;

use crate::error::Fault;
use crate::error::neutron::NeutronError;

pub(crate) const NEUTRON_PREFIX: &str = "/network";

/// How long a client may take to send its body.
const BODY_DEADLINE: Duration = Duration::from_secs(30);
/// The deepest body that the APIs define, a bulk of ports with their binding profiles, has six levels.
const MAX_DEPTH: usize = 32;

#[derive(Clone)]
pub(crate) struct Intake {
    pub(crate) max_body_bytes: usize,
    /// The requests that change something. Shutdown waits for them.
    pub(crate) changes: TaskTracker,
}

pub(crate) async fn intake(State(intake): State<Intake>, request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    let outcome = async {
        let request = intake.admit(request).await?;
        if request.method().is_safe() {
            return Ok(next.run(request).await);
        }
        // Hyper drops a handler whose client hangs up, which would leave a change half made.
        let id = RequestId::current().unwrap_or_else(RequestId::random);
        let change = intake.changes.spawn(id.scope(next.run(request)));
        change.await.map_err(|_| Refusal::Panicked)
    };
    outcome.await.unwrap_or_else(|refusal: Refusal| refusal.into_response(uri.path()))
}

impl Intake {
    async fn admit(&self, request: Request) -> Result<Request, Refusal> {
        let (mut head, body) = request.into_parts();
        let body = tokio::time::timeout(BODY_DEADLINE, to_bytes(body, self.max_body_bytes)).await;
        let body = body.map_err(|_| Refusal::Incomplete)?.map_err(|error| {
            match error.into_inner().is::<LengthLimitError>() {
                true => Refusal::TooLarge(self.max_body_bytes),
                false => Refusal::Incomplete,
            }
        })?;
        if head.uri.path_and_query().is_some_and(|text| text.as_str().contains("%00"))
            || holds_nul(&body)
        {
            return Err(Refusal::Nul);
        }
        if depth(&body) > MAX_DEPTH {
            return Err(Refusal::TooDeep);
        }
        if let Some(uri) = canonical(&head.uri, head.uri.path().starts_with(NEUTRON_PREFIX)) {
            if head.uri.path().ends_with('/') {
                head.extensions.insert(TrailingSlash);
            }
            head.uri = uri;
        }
        Ok(Request::from_parts(head, body.into()))
    }
}

/// Whether JSON text has a NUL character, which PostgreSQL cannot store.
fn holds_nul(json: &[u8]) -> bool {
    let mut escaped = false;
    json.iter().enumerate().any(|(at, &byte)| {
        let found = byte == 0 || escaped && json[at..].starts_with(b"u0000");
        escaped = !escaped && byte == b'\\';
        found
    })
}

/// How deeply JSON text nests its lists and objects.
fn depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_text, mut escaped) = (0usize, 0, false, false);
    for &byte in json {
        match byte {
            b'"' if !escaped => in_text = !in_text,
            b'[' | b'{' if !in_text => depth += 1,
            b']' | b'}' if !in_text => depth = depth.saturating_sub(1),
            _ => {}
        }
        escaped = !escaped && byte == b'\\';
        deepest = deepest.max(depth);
    }
    deepest
}

/// Marks a request whose path has lost a slash at its end.
#[derive(Clone, Copy)]
pub(crate) struct TrailingSlash;

/// The URI without doubled or trailing slashes, which clients make when they join a catalog's URL
/// to a path, without Neutron's optional `.json`, and with its collections in one spelling. `None`
/// if it is that already.
fn canonical(uri: &Uri, is_neutron: bool) -> Option<Uri> {
    let mut parts: Vec<_> = uri.path().split('/').filter(|part| !part.is_empty()).collect();
    if let Some(last) = parts.last_mut().filter(|_| is_neutron) {
        *last = last.strip_suffix(".json").unwrap_or(last);
    }
    let collection = parts.get(2).filter(|_| is_neutron).map(|name| routed_name(name));
    if let Some(collection) = &collection {
        parts[2] = collection;
    }
    let path = &*format!("/{}", parts.join("/"));
    if path == uri.path() {
        return None;
    }
    uri.query().map_or(path.into(), |query| format!("{path}?{query}")).parse().ok()
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("The request body is larger than the limit of {0} bytes.")]
    TooLarge(usize),
    #[error("The request body is nested more than {MAX_DEPTH} levels deep.")]
    TooDeep,
    #[error("The project is sending more than its limit of {0} requests a second.")]
    TooFast(u32),
    #[error("The request body did not arrive in full.")]
    Incomplete,
    #[error("The request contains a NUL character.")]
    Nul,
    #[error("The request failed because of an internal error.")]
    Panicked,
}

impl Refusal {
    /// In the shape of the API that `path` belongs to.
    pub(super) fn into_response(self, path: &str) -> Response {
        let status = match self {
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooFast(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Incomplete | Self::Nul | Self::TooDeep => StatusCode::BAD_REQUEST,
            Self::Panicked => StatusCode::INTERNAL_SERVER_ERROR,
        };
        if path.starts_with(NEUTRON_PREFIX) {
            return NeutronError::http(status, self.to_string()).into_response();
        }
        Fault::new(status, self.to_string()).into_response()
    }
}

/// A collection's name as the routes spell it. Neutron takes dashes and underscores alike.
fn routed_name(collection: &str) -> String {
    match collection {
        "availability-zones" | "availability_zones" => "availability_zones".into(),
        _ => collection.replace('_', "-"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_escape_is_a_nul() {
        for (json, expected) in
            [(r"a\u0000", true), (r"\\u0000", false), (r"\\\u0000", true), ("u0000", false)]
        {
            assert_eq!(holds_nul(json.as_bytes()), expected, "{json}");
        }
    }

    #[test]
    fn brackets_in_text_are_no_nesting() {
        for (json, expected) in [
            ("1", 0),
            (r#"{"a":[[],{}]}"#, 3),
            (r#"["[[\"[["]"#, 1),
            (r#"["\\",[]]"#, 2),
            ("]][", 1),
        ] {
            assert_eq!(depth(json.as_bytes()), expected, "{json}");
        }
    }

    #[test]
    fn paths_lose_spare_slashes_and_keep_their_query() {
        for (sent, is_neutron, routed) in [
            ("/admin/v1.0//pods/", false, "/admin/v1.0/pods"),
            ("/network/v2.0/ports.json?name=a//b.json", true, "/network/v2.0/ports?name=a//b.json"),
            ("/compute/v2.1/os-keypairs/key.json", false, "/compute/v2.1/os-keypairs/key.json"),
            (
                "/network/v2.0/security_groups/a/tags/b_c",
                true,
                "/network/v2.0/security-groups/a/tags/b_c",
            ),
            ("/network/v2.0/availability-zones.json", true, "/network/v2.0/availability_zones"),
            ("/", false, "/"),
        ] {
            let uri: Uri = sent.parse().unwrap();
            assert_eq!(canonical(&uri, is_neutron).unwrap_or(uri), routed);
        }
    }
}
