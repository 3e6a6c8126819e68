//! The flows behind Nova's API.

pub mod boot;
pub mod change;
pub mod interface;
pub mod pod_quota;
pub mod prepare;
pub mod quota;
pub mod waiting;

mod attempt;
mod new_server;
mod reschedule;
mod unified_limits;

pub use attempt::Made;
