//! Reads a request whole, refuses what no API could take, and sees changes through to their end.

use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;
use serde_json::json;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::network::{self, NeutronError};

/// How long a client may take to send its body.
const BODY_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Intake {
    pub(crate) max_body_bytes: usize,
    /// The requests that change something. Shutdown waits for them.
    pub(crate) changes: TaskTracker,
}

pub(crate) async fn intake(State(intake): State<Intake>, request: Request, next: Next) -> Response {
    let is_neutron = request.uri().path().starts_with(network::PREFIX);
    let outcome = async {
        let request = intake.admit(request, is_neutron).await?;
        if request.method().is_safe() {
            return Ok(next.run(request).await);
        }
        // Hyper drops a handler whose client hangs up, which would leave a change half made.
        let change = intake.changes.spawn(next.run(request).in_current_span());
        change.await.map_err(|_| Refusal::Panicked)
    };
    outcome.await.unwrap_or_else(|refusal: Refusal| refusal.into_response(is_neutron))
}

impl Intake {
    async fn admit(&self, request: Request, is_neutron: bool) -> Result<Request, Refusal> {
        let (mut head, body) = request.into_parts();
        let body = tokio::time::timeout(BODY_DEADLINE, self.read(body)).await;
        let body = body.map_err(|_| Refusal::Incomplete)??;
        if head.uri.path_and_query().is_some_and(|text| text.as_str().contains("%00"))
            || holds_nul(&body)
        {
            return Err(Refusal::Nul);
        }
        if let Some(uri) = canonical(&head.uri, is_neutron) {
            if head.uri.path().ends_with('/') {
                head.extensions.insert(TrailingSlash);
            }
            head.uri = uri;
        }
        Ok(Request::from_parts(head, body.into()))
    }

    async fn read(&self, body: Body) -> Result<Bytes, Refusal> {
        let (mut chunks, mut whole) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.try_next().await.map_err(|_| Refusal::Incomplete)? {
            if whole.len() + chunk.len() > self.max_body_bytes {
                return Err(Refusal::TooLarge(self.max_body_bytes));
            }
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.into())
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

/// Marks a request whose path has lost a slash at its end.
#[derive(Clone, Copy)]
pub(crate) struct TrailingSlash;

/// The URI without doubled or trailing slashes, which clients make when they join a catalog's URL
/// to a path, and without Neutron's optional `.json`. `None` if it is that already.
fn canonical(uri: &Uri, is_neutron: bool) -> Option<Uri> {
    let parts: Vec<_> = uri.path().split('/').filter(|part| !part.is_empty()).collect();
    let path = format!("/{}", parts.join("/"));
    let path = path.strip_suffix(".json").filter(|_| is_neutron).unwrap_or(&path);
    if path == uri.path() {
        return None;
    }
    uri.query().map_or(path.into(), |query| format!("{path}?{query}")).parse().ok()
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("The request body is larger than the limit of {0} bytes.")]
    TooLarge(usize),
    #[error("The request body did not arrive in full.")]
    Incomplete,
    #[error("The request contains a NUL character.")]
    Nul,
    #[error("The request failed because of an internal error.")]
    Panicked,
}

impl Refusal {
    fn into_response(self, is_neutron: bool) -> Response {
        let (status, kind) = match self {
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "overLimit"),
            Self::Incomplete | Self::Nul => (StatusCode::BAD_REQUEST, "badRequest"),
            Self::Panicked => (StatusCode::INTERNAL_SERVER_ERROR, "computeFault"),
        };
        if is_neutron {
            return NeutronError::http(status, self.to_string()).into_response();
        }
        // Nova, Cinder and the Admin API share this shape.
        let fault = json!({ kind: { "code": status.as_u16(), "message": self.to_string() } });
        (status, Json(fault)).into_response()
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
    fn paths_lose_spare_slashes_and_keep_their_query() {
        for (sent, is_neutron, routed) in [
            ("/admin/v1.0//pods/", false, "/admin/v1.0/pods"),
            ("/network/v2.0/ports.json?name=a//b.json", true, "/network/v2.0/ports?name=a//b.json"),
            ("/compute/v2.1/os-keypairs/key.json", false, "/compute/v2.1/os-keypairs/key.json"),
            ("/", false, "/"),
        ] {
            let uri: Uri = sent.parse().unwrap();
            assert_eq!(canonical(&uri, is_neutron).unwrap_or(uri), routed);
        }
    }
}
