//! What the choice of a pod remembers.

pub mod binding;
pub mod capacity;

pub use binding::Model as Binding;
pub use capacity::{Model as Capacity, Usage, Usages, Workload};
