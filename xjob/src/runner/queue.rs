//! Taking jobs from the table as they fall due.

use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use trefoil_store::DbErr;
use trefoil_store::job::{self, Lease};
use trefoil_store::value::JobId;

use super::load::Load;
use crate::Jobs;

const BREATHER: Duration = Duration::from_millis(25);

impl Jobs {
    /// Works through the queue until `stop`, and then waits for the runs that are under way.
    pub async fn run(&self, stop: CancellationToken) {
        let (mut running, mut load) = (FuturesUnordered::new(), Load::new(self.settings.workers));
        let mut overtaking = FuturesUnordered::new();
        let mut ticks = tokio::time::interval(self.settings.tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // Whether jobs may be waiting for a worker to come free.
        let mut has_backlog = false;
        loop {
            let is_tick = tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(run) = running.next() => {
                    load.remove(&run);
                    if !has_backlog { continue }
                    false
                }
                Some(_) = overtaking.next() => if has_backlog { false } else { continue },
                _ = ticks.tick() => true,
                () = self.plugin.store().jobs_added() => false,
            };
            // One look at the table serves all the workers that are free by now.
            while let Some(Some(run)) = running.next().now_or_never() {
                load.remove(&run);
            }
            let is_tick = is_tick || ticks.tick().now_or_never().is_some();
            let before = running.len() + overtaking.len();
            loop {
                let claimed = self.claim(&load, is_tick).await;
                let (leases, is_all) = claimed.unwrap_or_else(|error| {
                    tracing::warn!(%error, "cannot read the queue");
                    Default::default()
                });
                has_backlog = !is_all;
                let may_be_more = has_backlog && !leases.is_empty();
                for lease in leases {
                    let (project, pod) = (lease.project_id.clone(), lease.job.pod);
                    load.add(&project, pod);
                    running.push(self.start(lease).map(move |_| (project, pod)));
                }
                if !may_be_more {
                    break;
                }
            }
            if has_backlog {
                match self.claim_overtaking(running.len(), overtaking.len()).await {
                    Ok(leases) => overtaking.extend(leases.into_iter().map(|it| self.start(it))),
                    Err(error) => tracing::warn!(%error, "cannot read the queue"),
                }
            }
            if has_backlog && running.len() + overtaking.len() == before {
                // Under load, every commit and every end of a run would cause another look in vain.
                tokio::time::sleep(BREATHER.min(self.settings.tick)).await;
            }
        }
        self.runs.close();
        self.runs.wait().await;
    }

    /// Also says whether that was all that is due.
    async fn claim(&self, load: &Load, is_tick: bool) -> Result<(Vec<Lease>, bool), DbErr> {
        let ((shares, free), db) = (load.offer(), self.plugin.db());
        let (busy, mut load, mut chosen) = (load.busy(shares), load.clone(), Vec::new());
        let mut due =
            if is_tick { job::abandoned(db, &busy, free as u64).await? } else { Vec::new() };
        due.extend(job::due(db, &busy, free as u64).await?);
        let mut claiming = Vec::new();
        for record in due.iter().take(free) {
            if load.has_room(shares, &record.project_id, record.pod_id)
                && let Some(claim) = self.claims.begin(record.job())
            {
                claiming.push(claim);
                load.add(&record.project_id, record.pod_id);
                chosen.push(record.id);
            }
        }
        let is_all = busy.is_empty() && chosen.len() == due.len() && due.len() < free;
        Ok((self.lease_all(&chosen).await?, is_all))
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

    async fn lease_all(&self, due: &[JobId]) -> Result<Vec<Lease>, DbErr> {
        if due.is_empty() {
            return Ok(Vec::new());
        }
        let claim = async |tx| Lease::claim_due(&tx, due, self.settings.lease).await;
        Ok(self.plugin.store().write(claim).await?.value)
    }
}
