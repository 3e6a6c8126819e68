//! How calls to Keystone and the pods end, and how long they take.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

const BUCKETS: [f64; 10] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0];
/// In the order of [`Outcome`].
const OUTCOMES: [&str; 6] = ["success", "refused", "failed", "unreachable", "timeout", "not_sent"];

#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Success,
    /// A 4xx.
    Refused,
    /// A 5xx.
    Failed,
    Unreachable,
    Timeout,
    /// The breaker was open, or no slot came free.
    NotSent,
}

type Labels = Vec<(&'static str, String)>;

pub(crate) struct CallMetrics {
    calls: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
}

/// One service's part of [`CallMetrics`], so that a call looks nothing up.
pub(crate) struct Meter {
    calls: [Counter; OUTCOMES.len()],
    seconds: Histogram,
}

impl CallMetrics {
    pub(crate) fn new() -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(BUCKETS);
        Self { calls: Family::default(), seconds: Family::new_with_constructor(histogram) }
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("pod_calls", "Calls to Keystone and the pods", self.calls.clone());
        let help = "How long calls that were sent took";
        registry.register("pod_call_duration_seconds", help, self.seconds.clone());
    }

    pub(crate) fn meter(&self, pod: &str, service: &str) -> Meter {
        let labels: Labels = vec![("pod", pod.into()), ("service", service.into())];
        let counter = |outcome: &str| {
            let mut labels = labels.clone();
            labels.push(("outcome", outcome.into()));
            self.calls.get_or_create_owned(&labels)
        };
        Meter { calls: OUTCOMES.map(counter), seconds: self.seconds.get_or_create_owned(&labels) }
    }
}

impl Meter {
    /// One that is in no registry.
    pub(crate) fn unread() -> Self {
        Self { calls: Default::default(), seconds: Histogram::new(BUCKETS) }
    }

    pub(crate) fn not_sent(&self) {
        self.calls[Outcome::NotSent as usize].inc();
    }

    pub(crate) fn sent(&self, outcome: Outcome, took: Duration) {
        self.calls[outcome as usize].inc();
        self.seconds.observe(took.as_secs_f64());
    }
}
