//! Metrics, logs and request ids.

mod metrics;
mod readiness;
mod request_ids;
