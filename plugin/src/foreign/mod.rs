//! The records of pods that have a Keystone and a Glance of their own.

pub mod collection;
pub mod counterpart;

mod elsewhere;

pub use elsewhere::{neutrons_elsewhere, workloads_elsewhere};

/// The property by which an image's copy in a pod names its original.
pub const COPY_OF: &str = "trefoil_copy_of";
