//! Gives each request an id, a tracing span and a line in the log.

use std::fmt;
use std::time::Instant;

use axum::extract::Request;
use axum::http::HeaderValue;
use axum::middleware::Next;
use axum::response::Response;
use tracing::Instrument;
use uuid::Uuid;

const HEADER: &str = "x-openstack-request-id";

/// Written `req-<uuid>`. Every request has one among its extensions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestId(Uuid);

impl RequestId {
    pub(super) fn random() -> Self {
        Self(Uuid::new_v4())
    }

    fn parse(header: &HeaderValue) -> Option<Self> {
        header.to_str().ok()?.strip_prefix("req-")?.parse().ok().map(Self)
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "req-{}", self.0)
    }
}

pub(crate) async fn identify(mut request: Request, next: Next) -> Response {
    let id = RequestId::random();
    // As elsewhere in OpenStack, a client's own id is logged beside ours and never replaces it.
    let global = request.headers().get(HEADER).and_then(RequestId::parse);
    let span = tracing::info_span!("request", %id, global = global.map(tracing::field::display));
    request.extensions_mut().insert(id);
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let started = Instant::now();

    let mut response = next.run(request).instrument(span.clone()).await;

    let (path, status) = (uri.path(), response.status().as_u16());
    let millis = started.elapsed().as_millis();
    // Nova files a server's actions under the pod's request id, so a relayed one is kept.
    let in_pod = response.headers().get(HEADER).and_then(RequestId::parse);
    let in_pod = in_pod.map(tracing::field::display);
    span.in_scope(|| match path {
        "/healthz" | "/readyz" => tracing::debug!(status, millis, "{method} {path}"),
        _ => tracing::info!(status, millis, in_pod, "{method} {path}"),
    });
    let value = id.to_string().parse().expect("a request id is ASCII");
    response.headers_mut().entry(HEADER).or_insert(value);
    response
}
