//! Taking jobs from the table as they fall due.

use std::collections::HashMap;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;
use trefoil_store::DbErr;
use trefoil_store::job::{self, Job, Lease};
use trefoil_store::value::PodId;

use crate::Jobs;

/// How many workers each pod has.
type Load = HashMap<PodId, usize>;

impl Jobs {
    /// Works through the queue until `stop`, and then waits for the runs that are under way.
    pub async fn run(&self, stop: CancellationToken) {
        let (mut running, mut load) = (FuturesUnordered::new(), Load::new());
        let mut overtaking = FuturesUnordered::new();
        while !stop.is_cancelled() {
            // A job that was asked for again during a run is free only when that run ends.
            let mut ends = self.run_ended.subscribe();
            let leases = self.claim(&load).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot read the queue");
                Vec::new()
            });
            let may_be_more = !leases.is_empty();
            for lease in leases {
                let pod = lease.job.pod;
                *load.entry(pod).or_default() += 1;
                running.push(self.start(lease).map(move |_| pod));
            }
            match self.claim_overtaking(running.len(), overtaking.len()).await {
                Ok(leases) => overtaking.extend(leases.into_iter().map(|lease| self.start(lease))),
                Err(error) => tracing::warn!(%error, "cannot read the queue"),
            }
            tokio::select! {
                biased;
                Some(_) = overtaking.next() => {}
                Some(pod) = running.next() => *load.entry(pod).or_insert(1) -= 1,
                () = async {}, if may_be_more => {}
                () = stop.cancelled() => {}
                _ = ends.recv() => {}
                () = self.plugin.store().jobs_added() => {}
                () = tokio::time::sleep(self.settings.tick) => {}
            }
        }
        self.runs.close();
        self.runs.wait().await;
    }

    /// No pod gets more than half of the workers, and none has to do without any, however many hang.
    async fn claim(&self, load: &Load) -> Result<Vec<Lease>, DbErr> {
        let workers = self.settings.workers;
        let (share, free) = match workers.saturating_sub(load.values().sum()) {
            0 => (1, workers),
            free => (workers.div_ceil(2), free),
        };
        let busy: Vec<_> = load.keys().copied().filter(|pod| load[pod] >= share).collect();
        let mut due = job::due(self.plugin.db(), &busy, free as u64).await?;
        let mut load = load.clone();
        due.retain(|job| {
            let taken = load.entry(job.pod).or_default();
            *taken += 1;
            *taken <= share
        });
        self.lease_all(&due).await
    }

    /// Changes to gateways' tables have as many workers again. They need nothing of a pod, and must
    /// not wait behind the jobs that do.
    async fn claim_overtaking(&self, busy: usize, overtaking: usize) -> Result<Vec<Lease>, DbErr> {
        let (workers, free) = (self.settings.workers, self.settings.workers - overtaking);
        // Until then no pod has used up its share.
        if busy < workers.div_ceil(2) || free == 0 {
            return Ok(Vec::new());
        }
        self.lease_all(&self.plugin.gateway_changes_due(free as u64).await?).await
    }

    async fn lease_all(&self, due: &[Job]) -> Result<Vec<Lease>, DbErr> {
        if due.is_empty() {
            return Ok(Vec::new());
        }
        let term = self.settings.lease;
        let claim_all = |tx| async move {
            let mut leases = Vec::new();
            for &job in due {
                leases.extend(Lease::claim_due(&tx, job, term).await?);
            }
            Ok::<_, DbErr>(leases)
        };
        Ok(self.plugin.store().write(claim_all).await?.value)
    }
}
