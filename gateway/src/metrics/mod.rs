//! `/metrics`, for Prometheus.
//!
//! Counters belong to this process. Gauges are read from the database when somebody asks, so every
//! process reports the same. No label holds anything that a tenant has chosen.

mod gauges;

use axum::Router;
use axum::extract::State;
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::encoding::text::{encode_eof, encode_registry};

use crate::App;
use crate::app::metrics::Metrics;
use crate::error::Fault;
use crate::http::Authenticated;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// For a listener that only operators reach.
pub(crate) fn routes() -> Router<App> {
    Router::new().route("/metrics", get(scrape))
}

/// For the APIs' listener. The metrics name the pods, and tell how full they are.
pub(crate) fn routes_for_admins() -> Router<App> {
    let guarded = async |app: State<App>, user: Authenticated| {
        user.into_operator(&Method::GET).require_admin("read the metrics")?;
        Ok::<_, Fault>(scrape(app).await)
    };
    Router::new().route("/metrics", get(guarded))
}

async fn scrape(State(app): State<App>) -> impl IntoResponse {
    let Metrics { counters, queue, gateways, pools, .. } = &*app.metrics;
    let (gateways, queue, is_writable) = tokio::join!(
        gateways.get(Box::pin(gauges::gateways(&app))),
        queue.get(Box::pin(gauges::pods_and_queue(&app))),
        app.database_check.passes(&app.store)
    );
    let pools = match queue {
        Some(_) => pools.get(Box::pin(gauges::pools(&app))).await,
        None => None,
    };
    let own = gauges::process(&app, queue.is_some() && is_writable);

    let mut text = String::new();
    let registries =
        [Some(counters), Some(&own.0), queue.as_deref(), gateways.as_deref(), pools.as_deref()];
    let written =
        registries.into_iter().flatten().try_for_each(|it| encode_registry(&mut text, it));
    written.and(encode_eof(&mut text)).expect("a string takes any text");
    ([(CONTENT_TYPE, OPEN_METRICS)], text)
}
