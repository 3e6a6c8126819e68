//! Requests that read or make an image, in a pod with a Glance of its own. For any other pod,
//! each of these leaves the request as it is.

mod lending;
mod snapshot;

pub use lending::lend;
pub(crate) use lending::{admit, await_supply, supply};
pub use snapshot::{Snapshot, shelve, take};
