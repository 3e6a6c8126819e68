//! How runs end, and how long a change takes to reach its pod.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use trefoil_store::value::JobKind;

use crate::Jobs;

const BUCKETS: [f64; 11] = [0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0];

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone)]
pub(crate) struct RunMetrics {
    runs: Family<Labels<2>, Counter>,
    convergence: Family<Labels<1>, Histogram>,
}

impl RunMetrics {
    pub(crate) fn new() -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(BUCKETS);
        Self { runs: Family::default(), convergence: Family::new_with_constructor(histogram) }
    }

    pub(crate) fn ended(&self, kind: JobKind, outcome: &'static str) {
        self.runs.get_or_create(&[("kind", kind.as_str()), ("outcome", outcome)]).inc();
    }

    pub(crate) fn converged(&self, kind: JobKind, after: Duration) {
        self.convergence.get_or_create(&[("kind", kind.as_str())]).observe(after.as_secs_f64());
    }
}

impl Jobs {
    pub fn register_metrics(&self, registry: &mut Registry) {
        registry.register("job_runs", "Runs of jobs in this process", self.metrics.runs.clone());
        let help = "From the commit of a change to the end of the run that brought it to a pod";
        registry.register("convergence_seconds", help, self.metrics.convergence.clone());
    }
}
