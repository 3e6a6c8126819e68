//! Running jobs, whatever their kind: from the queue, or at once for a request.

pub(crate) mod claiming;
pub(crate) mod gathering;
pub(crate) mod metrics;
pub(crate) mod run;

mod inline;
mod load;
mod queue;
mod retry;
mod turn;
