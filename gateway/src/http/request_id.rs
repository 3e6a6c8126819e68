//! Gives each request an id, a line in the log and a place in the metrics.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use tracing::Span;
use tracing::field::display;
use trefoil_pods::Identity;
use trefoil_telemetry::RequestId;

use crate::app::metrics::RequestMetrics;
use crate::audit::without_secret;

/// The request's own id, which its answer carries, is put among its extensions.
pub(crate) async fn identify(
    State(metrics): State<RequestMetrics>,
    mut request: Request,
    next: Next,
) -> Response {
    let own = RequestId::random();
    // As elsewhere in OpenStack, a client's id is the one that is passed on, but not the one answered.
    let global = id_in(request.headers());
    request.extensions_mut().insert(own);
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let started = Instant::now();

    let serve = async move {
        let mut response = next.run(request).await;

        let (path, status, took) = (uri.path(), response.status().as_u16(), started.elapsed());
        metrics.record(&method, path, &response, took);
        let (millis, own_id) = (took.as_millis() as u64, global.map(|_| display(own)));
        // Nova files a server's actions under the pod's request id, so a relayed one is kept.
        let in_pod = id_in(response.headers()).map(display);
        let _caller = span(response.extensions().get::<Arc<Identity>>().map(Arc::as_ref)).entered();
        match without_secret(path) {
            "/healthz" | "/readyz" | "/metrics" => {
                tracing::debug!(status, millis, "{method} {path}")
            }
            path => tracing::info!(status, millis, own_id, in_pod, "{method} {path}"),
        }
        let value = HeaderValue::try_from(own.to_string()).expect("a request id is ASCII");
        response.headers_mut().entry(RequestId::HEADER).or_insert(value);
        response
    };
    global.unwrap_or(own).scope(serve).await
}

/// Puts the caller on each line of the log. It has the highest level, so that no filter drops it.
pub(super) fn span(caller: Option<&Identity>) -> Span {
    let user_id = caller.map_or("-", |it| &it.user_id);
    let project_id = caller.filter(|it| it.has_project()).map_or("-", |it| &it.project_id);
    tracing::error_span!("request", user_id, project_id)
}

fn id_in(headers: &HeaderMap) -> Option<RequestId> {
    headers.get(RequestId::HEADER)?.to_str().ok()?.parse().ok()
}
