//! One run of one job, from its claim to the record of how it went.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio::task::JoinHandle;
use tracing::Instrument;
use trefoil_plugin::pod::zone;
use trefoil_plugin::{Caller, Operation, Plugin};
use trefoil_pods::PodClient;
use trefoil_shares::Usage;
use trefoil_store::Db;
use trefoil_store::job::{self, Job, Lease};
use trefoil_store::table::{JobRecord, Pod};
use trefoil_store::value::Timestamp;
use trefoil_telemetry::RequestId;
use uuid::Uuid;

use super::retry;
use crate::error::Result;
use crate::{JobError, Jobs};

const FIRST_LOOK: Duration = Duration::from_millis(500);

/// What follows a run that has succeeded.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Next {
    /// Nothing, until something changes.
    Rest,
    LookAgain(Duration),
    /// What [`Run::conclude`] has recorded.
    Concluded,
}

impl Next {
    /// Neutron sends no event when something comes up, so poll it: ever less often, until the
    /// resync would be as quick.
    pub(crate) fn poll(age: Duration, resync: Duration) -> Self {
        let delay = FIRST_LOOK.max(age / 2);
        if delay >= resync { Self::Rest } else { Self::LookAgain(delay) }
    }

    fn delay(self) -> Option<Duration> {
        if let Self::LookAgain(delay) = self { Some(delay) } else { None }
    }
}

/// Brings one pod up to date for one job. Boxed, since reconcilers start other runs.
pub(crate) type Reconciler = for<'a> fn(&'a Run) -> BoxFuture<'a, Result<Next>>;

/// What a reconciler works with.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) jobs: Jobs,
    pub(crate) lease: Lease,
    pub(crate) pod: Pod,
    /// Whoever has called the reconciler has a step of its own to follow.
    pub(crate) has_more_to_do: bool,
}

impl Run {
    /// The id of the job's resource.
    pub(crate) fn resource<Id: From<Uuid>>(&self) -> Id {
        self.lease.job.resource.into()
    }

    /// Whether a change at the top has asked for this run, as opposed to a routine look.
    pub(crate) fn is_behind(&self) -> bool {
        self.lease.changed_at.is_some()
    }

    /// Whether this is the first try at a change. Only such a run relies on what earlier ones have
    /// seen, so a resync or a retry repairs whatever that gets wrong.
    pub(crate) fn may_build_on_last(&self) -> bool {
        self.is_behind() && !self.lease.is_retry
    }

    /// Whether, besides, the run with this fence was the last, so that nobody else has called the pod.
    pub(crate) fn follows(&self, fence: i64) -> bool {
        self.may_build_on_last() && self.lease.previous_fence == fence
    }

    pub(crate) fn plugin(&self) -> &Plugin {
        &self.jobs.plugin
    }

    pub(crate) fn client(&self) -> PodClient {
        self.jobs.client(&self.pod)
    }

    pub(crate) fn db(&self) -> &Db {
        self.plugin().db()
    }

    /// A transaction that commits only while this run holds the job.
    pub(crate) async fn transaction<T, F>(&self, work: impl Fn(Operation) -> F) -> Result<T>
    where
        F: Future<Output = trefoil_plugin::Result<T>>,
    {
        self.fenced(None, work).await
    }

    /// As [`Self::write`], for a run's last step. The job's end shares its commit.
    pub(crate) async fn conclude<F>(
        &self,
        next: Next,
        work: impl Fn(Operation) -> F,
    ) -> Result<Next>
    where
        F: Future<Output = trefoil_plugin::Result<()>>,
    {
        if self.jobs.is_dry_run() || self.has_more_to_do {
            return self.write(work).await.map(|()| next);
        }
        self.fenced(Some(next), work).await.map(|()| Next::Concluded)
    }

    async fn fenced<T, F>(&self, end: Option<Next>, work: impl Fn(Operation) -> F) -> Result<T>
    where
        F: Future<Output = trefoil_plugin::Result<T>>,
    {
        let fenced = |tx: trefoil_store::Tx| {
            let working = work(self.plugin().operation(tx.clone(), Caller::system()));
            async move {
                let value = working.await?;
                // Last, because transactions lock job rows after everything else.
                let is_held = match end {
                    Some(next) => self.lease.succeed(&tx, next.delay()).await?,
                    None => self.lease.is_held(&tx).await?,
                };
                if is_held { Ok(value) } else { Err(JobError::Superseded) }
            }
        };
        Ok(self.plugin().store().write(fenced).await?.value)
    }

    /// As [`Self::transaction`], but a dry run leaves it out.
    pub(crate) async fn write<T: Default, F>(&self, work: impl Fn(Operation) -> F) -> Result<T>
    where
        F: Future<Output = trefoil_plugin::Result<T>>,
    {
        if self.jobs.is_dry_run() { Ok(T::default()) } else { self.transaction(work).await }
    }

    /// What the pod should hold. A dry run only reads it.
    pub(crate) async fn intent<T, F>(
        &self,
        prepare: impl Fn(Operation) -> F,
        read: impl Future<Output = trefoil_plugin::Result<T>>,
    ) -> Result<T>
    where
        F: Future<Output = trefoil_plugin::Result<T>>,
    {
        if self.jobs.is_dry_run() { Ok(read.await?) } else { self.transaction(prepare).await }
    }

    /// Whether the last resync has vouched for the job's copies, and nothing has happened since.
    pub(crate) async fn is_vouched_for(&self) -> Result<bool> {
        let record = self.lease.job.record(self.db()).await?;
        let is_quiet = |it: &JobRecord| !it.is_outstanding() && it.failures == 0;
        Ok(record.filter(is_quiet).is_some_and(|record| record.is_unchanged))
    }

    /// For a repair that leaves no trace in the pod once it has been undone again.
    pub(crate) async fn forget_fingerprint(&self) -> Result<()> {
        let record = self.lease.job.record(self.db()).await?;
        let Some(record) = record.filter(|it| it.fingerprint.is_some()) else { return Ok(()) };
        self.write(async |op| Ok(job::note_fingerprint(&op.tx, &record, None).await?)).await
    }
}

impl Jobs {
    pub(crate) fn is_dry_run(&self) -> bool {
        self.cloud().is_withholding()
    }

    /// Runs a claimed job on a task of its own, so that it ends well even if nobody waits for it.
    pub(crate) fn start(&self, lease: Lease) -> JoinHandle<Result<()>> {
        let Job { kind, resource, pod } = lease.job;
        let span = tracing::info_span!(parent: None, "job", %kind, %resource, %pod);
        // A run that no request has asked for can be followed into the pod all the same.
        let request_id = lease.request_id.unwrap_or_else(RequestId::random);
        // A request that runs a job pays for it.
        let own = || (!lease.project_id.is_empty()).then(|| Usage::of(&lease.project_id));
        let (usage, jobs) = (Usage::current().or_else(own), self.clone());
        let running = async move {
            let lease = jobs.gather(lease).await;
            let outcome = tokio::select! {
                biased;
                outcome = jobs.execute(&lease) => outcome,
                () = jobs.keep_until_lost(&lease) => Err(JobError::Superseded),
            };
            jobs.crowded.note(&lease).await;
            let recorded = jobs.record(&lease, &outcome).await;
            let outcome = outcome.and(recorded);
            _ = jobs.run_ended.send((lease.job, outcome.is_ok().then_some(lease.requested)));
            outcome
        };
        let running = Box::pin(request_id.scope(running.instrument(span)));
        match usage {
            Some(usage) => self.runs.spawn(usage.scope(running)),
            None => self.runs.spawn(running),
        }
    }

    async fn execute(&self, lease: &Lease) -> Result<Next> {
        let pod = zone::pod(self.plugin.db(), lease.job.pod).await?;
        (self.reconcile)(&Run {
            jobs: self.clone(),
            lease: lease.clone(),
            pod,
            has_more_to_do: false,
        })
        .await
    }

    async fn keep_until_lost(&self, lease: &Lease) {
        let (store, term) = (self.plugin.store(), self.settings.lease);
        loop {
            tokio::time::sleep(term / 3).await;
            match store.write(|tx| async move { lease.renew(&tx, term).await }).await {
                Ok(renewed) if renewed.value => {}
                Ok(_) => return,
                Err(error) => tracing::warn!(%error, "cannot renew the lease"),
            }
        }
    }

    async fn record(&self, lease: &Lease, outcome: &Result<Next>) -> Result<()> {
        self.report(lease, outcome);
        if matches!(outcome, Ok(Next::Concluded)) {
            return Ok(());
        }
        let tick = self.settings.tick;
        let record = |tx| async move {
            match outcome {
                Ok(next) => lease.succeed(&tx, next.delay()).await,
                Err(JobError::Waiting) => lease.postpone(&tx, tick).await,
                Err(JobError::Yielded) => lease.postpone(&tx, Duration::ZERO).await,
                Err(error) => {
                    let pause = retry::delay(lease.failures, tick);
                    lease.fail(&tx, &error.detail(), error.obstacle(), pause).await
                }
            }
        };
        let recorded = self.plugin.store().write(record).await;
        recorded.inspect_err(|error| tracing::warn!(%error, "cannot record the job's end"))?;
        Ok(())
    }

    fn report(&self, lease: &Lease, outcome: &Result<Next>) {
        let kind = lease.job.kind;
        match outcome {
            Ok(_) => {
                self.metrics.ended(kind, "success");
                if let Some(changed_at) = lease.changed_at {
                    let after = Timestamp::now().since(changed_at);
                    self.metrics.converged(kind, after);
                    tracing::info!(millis = after.as_millis() as u64, "job done");
                }
            }
            Err(JobError::Waiting | JobError::Yielded) => self.metrics.ended(kind, "waiting"),
            Err(error) => {
                self.metrics.ended(kind, "failure");
                tracing::warn!(error = error.detail(), failures = lease.failures + 1, "job failed");
            }
        }
    }
}
