//! The flows behind Cinder's API.

pub mod change;
pub mod create;
pub mod disks;
pub mod usage;

mod pod_quota;
mod prepare;
mod reschedule;
