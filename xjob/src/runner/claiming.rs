//! Keeping this process's requests and its queue from racing for the same job in the database.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use trefoil_store::job::Job;

/// The jobs that somebody in this process is about to claim.
#[derive(Clone, Default)]
pub(crate) struct Claims(Arc<Mutex<HashSet<Job>>>);

/// Holds the others off until it is dropped.
pub(super) struct Claiming(Claims, Job);

impl Claims {
    /// `None` if somebody else is at it.
    pub(super) fn begin(&self, job: Job) -> Option<Claiming> {
        let is_first = self.0.lock().insert(job);
        is_first.then(|| Claiming(self.clone(), job))
    }
}

impl Drop for Claiming {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
