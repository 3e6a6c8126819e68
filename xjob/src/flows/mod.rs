//! Work of several steps: a boot, an attachment, a new volume, a move.
//!
//! A flow first commits a row that says what it is about to do, with a time after which the row's
//! job looks at the pod and settles the matter. So only that write has to succeed, and any replica
//! finishes what a dead one has begun. The rest only saves the user the wait.

pub mod compute;
pub mod hosts;
pub mod images;
pub mod moves;
pub mod volume;

mod bookkeeping;
mod choice;
mod flow;

pub use bookkeeping::{afterwards, renewing};
pub use choice::health;
pub use flow::Flow;
