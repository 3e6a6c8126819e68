//! The flows behind Nova's API.

pub mod boot;
pub mod change;
pub mod interface;
pub mod pod_quota;
pub mod prepare;
pub mod quota;

mod attempt;
mod reschedule;
mod unified_limits;

pub use attempt::Made;
