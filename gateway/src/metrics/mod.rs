//! `/metrics`, for Prometheus.
//!
//! Counters belong to this process. Gauges are read from the database when somebody asks, so every
//! process reports the same. No label holds anything that a tenant has chosen.

mod gauges;
mod requests;
mod route;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use moka::future::Cache;
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::registry::Registry;
use trefoil_pods::Cloud;
use trefoil_xjob::Jobs;

use crate::App;
use crate::http::Authenticated;
use crate::relay::Fault;
use gauges::Gauges;
pub(crate) use requests::RequestMetrics;
pub(crate) use route::keep_route;

const PREFIX: &str = "trefoil";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// For each of the two readings. Together they stay within Prometheus's usual 10 s.
const DATABASE_DEADLINE: Duration = Duration::from_secs(4);

pub(crate) struct Metrics {
    pub(crate) requests: RequestMetrics,
    counters: Registry,
    queue: Reading,
    pools: Reading,
}

/// Gauges that are read at most once in a while, however many ask.
struct Reading(Cache<(), Option<Arc<Registry>>>);

impl Metrics {
    pub(crate) fn new(cloud: &Cloud, jobs: &Jobs) -> Self {
        let mut counters = Registry::with_prefix(PREFIX);
        let requests = RequestMetrics::new(&mut counters);
        cloud.register_metrics(&mut counters);
        jobs.register_metrics(&mut counters);
        // Counting a million addresses is the dearest part of a scrape, and they change slowly.
        Self { requests, counters, queue: Reading::every(1), pools: Reading::every(60) }
    }
}

impl Reading {
    fn every(seconds: u64) -> Self {
        Self(Cache::builder().time_to_live(Duration::from_secs(seconds)).build())
    }

    /// `None` if the database did not answer.
    async fn get(
        &self,
        read: impl Future<Output = trefoil_plugin::Result<Gauges>>,
    ) -> Option<Arc<Registry>> {
        let read = async {
            let cause = match tokio::time::timeout(DATABASE_DEADLINE, read).await {
                Ok(Ok(gauges)) => return Some(Arc::new(gauges.0)),
                Ok(Err(error)) => format!("{error:?}"),
                Err(late) => late.to_string(),
            };
            tracing::warn!(cause, "cannot read the database for the metrics");
            None
        };
        self.0.get_with((), read).await
    }
}

/// For a listener that only operators reach.
pub(crate) fn routes() -> Router<App> {
    Router::new().route("/metrics", get(scrape))
}

/// For the APIs' listener. The metrics name the pods, and tell how full they are.
pub(crate) fn routes_for_admins() -> Router<App> {
    let guarded = async |app: State<App>, user: Authenticated| {
        user.caller().require_admin("read the metrics")?;
        Ok::<_, Fault>(scrape(app).await)
    };
    Router::new().route("/metrics", get(guarded))
}

async fn scrape(State(app): State<App>) -> impl IntoResponse {
    let Metrics { counters, queue, pools, .. } = &*app.metrics;
    let (queue, is_writable) = tokio::join!(
        queue.get(Box::pin(gauges::pods_and_queue(&app))),
        app.database_check.passes(&app.store)
    );
    let pools = match queue {
        Some(_) => pools.get(Box::pin(gauges::pools(&app))).await,
        None => None,
    };
    let own = gauges::process(&app, queue.is_some() && is_writable);

    let mut text = String::new();
    let registries = [Some(counters), Some(&own.0), queue.as_deref(), pools.as_deref()];
    let written =
        registries.into_iter().flatten().try_for_each(|it| encode_registry(&mut text, it));
    written.and(encode_eof(&mut text)).expect("a string takes any text");
    ([(CONTENT_TYPE, OPEN_METRICS)], text)
}
