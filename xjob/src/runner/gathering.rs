//! Letting changes gather for a job that many ask for at once, so that one call carries them all.

use std::time::Duration;

use moka::future::Cache;
use trefoil_store::job::{Job, Lease};
use trefoil_store::value::JobKind;

use crate::Jobs;

const PAUSE: Duration = Duration::from_millis(50);

/// The jobs whose last run has only just ended, and had several requests to deal with.
#[derive(Clone)]
pub(crate) struct Crowded(Cache<Job, ()>);

impl Crowded {
    pub(crate) fn new() -> Self {
        Self(Cache::builder().time_to_live(PAUSE * 3).build())
    }

    pub(super) fn has(&self, job: &Job) -> bool {
        self.0.contains_key(job)
    }

    pub(super) async fn note(&self, lease: &Lease) {
        let is_shared = matches!(lease.job.kind, JobKind::Gateway | JobKind::GroupMembers);
        if is_shared && lease.requested > lease.completed + 1 {
            self.0.insert(lease.job, ()).await;
        } else if is_shared {
            self.0.invalidate(&lease.job).await;
        }
    }
}

impl Jobs {
    /// Returns the lease with the requests that have come meanwhile.
    pub(super) async fn gather(&self, lease: Lease) -> Lease {
        if !self.crowded.has(&lease.job) {
            return lease;
        }
        tokio::time::sleep(PAUSE.min(self.settings.tick)).await;
        let (store, lease) = (self.plugin.store(), &lease);
        let widened = store.write(async |tx| lease.take_on_requests(&tx).await).await;
        // Otherwise they get a run of their own.
        widened.map_or_else(|_| lease.clone(), |written| written.value)
    }
}
