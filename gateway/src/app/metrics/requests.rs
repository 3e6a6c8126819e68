//! The requests that this process has answered.

use std::time::Duration;

use axum::http::Method;
use axum::response::Response;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::route;

const BUCKETS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0];
const METHODS: [&str; 6] = ["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH"];

type Status = [(&'static str, u16); 1];

#[derive(Clone)]
pub(crate) struct RequestMetrics {
    count: Family<(Operation, Status), Counter>,
    seconds: Family<Operation, Histogram>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Operation {
    method: &'static str,
    route: String,
}

impl RequestMetrics {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(BUCKETS);
        let own =
            Self { count: Family::default(), seconds: Family::new_with_constructor(histogram) };
        registry.register("http_requests", "Requests answered", own.count.clone());
        let help = "How long requests took";
        registry.register("http_request_duration_seconds", help, own.seconds.clone());
        own
    }

    pub(crate) fn record(&self, method: &Method, path: &str, response: &Response, took: Duration) {
        let method = METHODS.into_iter().find(|known| *known == method.as_str()).unwrap_or("other");
        let operation = Operation { method, route: route::template(path, response) };
        let status = response.status().as_u16();
        // Anybody can get these for any route and method, and a histogram is a dozen series.
        if ![401, 404, 405].contains(&status) {
            self.seconds.get_or_create(&operation).observe(took.as_secs_f64());
        }
        self.count.get_or_create(&(operation, [("status", status)])).inc();
    }
}
