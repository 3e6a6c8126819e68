//! The flows behind Cinder's API.

pub mod backup;
pub mod change;
pub mod create;
pub mod disks;
pub mod group;
pub mod transfer;
pub mod usage;

pub(super) mod pod_quota;
pub(super) mod prepare;

mod reschedule;
