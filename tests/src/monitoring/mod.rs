//! Metrics, logs and request ids.

mod metrics;
mod request_ids;
