//! What this process has counted, and its latest readings of the gauges.

mod requests;
mod route;

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use prometheus_client::registry::Registry;
pub(crate) use requests::RequestMetrics;
pub(crate) use route::keep_route;
use trefoil_pods::Cloud;
use trefoil_xjob::Jobs;

pub(crate) const PREFIX: &str = "trefoil";

/// For each reading. Two in a row stay within Prometheus's usual 10 s.
const DATABASE_DEADLINE: Duration = Duration::from_secs(4);

pub(crate) struct Metrics {
    pub(crate) requests: RequestMetrics,
    pub(crate) counters: Registry,
    pub(crate) queue: Reading,
    pub(crate) gateways: Reading,
    pub(crate) pools: Reading,
}

/// Gauges that are read at most once in a while, however many ask.
pub(crate) struct Reading(Cache<(), Option<Arc<Registry>>>);

impl Metrics {
    pub(crate) fn new(cloud: &Cloud, jobs: &Jobs) -> Self {
        let mut counters = Registry::with_prefix(PREFIX);
        let requests = RequestMetrics::new(&mut counters);
        cloud.register_metrics(&mut counters);
        jobs.register_metrics(&mut counters);
        let (queue, gateways) = (Reading::every(1), Reading::every(5));
        // Counting a million addresses is the dearest part of a scrape, and they change slowly.
        Self { requests, counters, queue, gateways, pools: Reading::every(60) }
    }
}

impl Reading {
    fn every(seconds: u64) -> Self {
        Self(Cache::builder().time_to_live(Duration::from_secs(seconds)).build())
    }

    /// `None` if the database did not answer.
    pub(crate) async fn get(
        &self,
        read: impl Future<Output = trefoil_plugin::Result<impl Into<Registry>>>,
    ) -> Option<Arc<Registry>> {
        let read = async {
            let cause = match tokio::time::timeout(DATABASE_DEADLINE, read).await {
                Ok(Ok(gauges)) => return Some(Arc::new(gauges.into())),
                Ok(Err(error)) => format!("{error:?}"),
                Err(late) => late.to_string(),
            };
            tracing::warn!(cause, "cannot read the database for the metrics");
            None
        };
        self.0.get_with((), read).await
    }
}
