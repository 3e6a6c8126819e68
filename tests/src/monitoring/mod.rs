//! Metrics, logs and request ids.

mod gateways;
mod hosts;
mod metrics;
mod readiness;
mod request_ids;
