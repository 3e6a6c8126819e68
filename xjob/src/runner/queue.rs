//! Taking jobs from the table as they fall due.

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;
use trefoil_store::DbErr;
use trefoil_store::job::{self, Job, Lease};

use super::load::Load;
use crate::Jobs;

impl Jobs {
    /// Works through the queue until `stop`, and then waits for the runs that are under way.
    pub async fn run(&self, stop: CancellationToken) {
        let (mut running, mut load) = (FuturesUnordered::new(), Load::new(self.settings.workers));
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
                let (project, pod) = (lease.project_id.clone(), lease.job.pod);
                load.add(&project, pod);
                running.push(self.start(lease).map(move |_| (project, pod)));
            }
            match self.claim_overtaking(running.len(), overtaking.len()).await {
                Ok(leases) => overtaking.extend(leases.into_iter().map(|lease| self.start(lease))),
                Err(error) => tracing::warn!(%error, "cannot read the queue"),
            }
            tokio::select! {
                biased;
                Some(_) = overtaking.next() => {}
                Some(run) = running.next() => load.remove(&run),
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

    async fn claim(&self, load: &Load) -> Result<Vec<Lease>, DbErr> {
        let (shares, free) = load.offer();
        let (mut load, mut chosen) = (load.clone(), Vec::new());
        for record in job::due(self.plugin.db(), &load.busy(shares), free as u64).await? {
            if load.has_room(shares, &record.project_id, record.pod_id) {
                load.add(&record.project_id, record.pod_id);
                chosen.push(record.job());
            }
        }
        self.lease_all(&chosen).await
    }

    /// Changes to gateways' tables have as many workers again. They need nothing of a pod, and must
    /// not wait behind the jobs that do.
    async fn claim_overtaking(&self, busy: usize, overtaking: usize) -> Result<Vec<Lease>, DbErr> {
        let (workers, free) = (self.settings.workers, self.settings.workers - overtaking);
        // Until then nobody has used up a share.
        if busy < workers.div_ceil(4) || free == 0 {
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
