//! Neutron's, Nova's and Cinder's APIs and the Admin API on one listener.
//!
//! Handlers translate between wire formats and the plugin or the pods, and hold no SQL. They can
//! rely on what [`Server`] does for every request:
//!
//! - The body is complete, within the size limit, and like the URL free of NUL characters.
//! - The path has no doubled or trailing slashes.
//! - A request that may change something runs to its end, even if its client hangs up.

pub mod config;

mod admin;
mod app;
mod audit;
mod catalog;
mod compute;
mod console;
mod error;
mod gateway_health;
mod http;
mod metrics;
mod moves;
mod network;
mod placement;
mod policy;
mod relay;
mod server;
mod unadopted;
mod volume;

pub use app::{App, StartError};
pub use catalog::{SERVICES, register_catalog, take_over_catalog};
pub use config::Config;
pub use console::PREFIX as CONSOLE_PREFIX;
pub use server::{Server, routes};
