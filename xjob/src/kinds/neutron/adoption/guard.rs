//! Keeping a job from undoing what a tenant has changed directly in the pod.
//!
//! An original is compared with its baseline first, and any difference is taken in. The reconciler
//! then works as for any copy, and how it leaves the original is the next baseline. Of two changes
//! within that one run, the top's stands.

use trefoil_plugin::adoption::{self, intake};
use trefoil_plugin::ledger::Key;
use trefoil_store::table::PodCopy;
use trefoil_store::value::ResourceType;

use super::reader::{Look, Reader};
use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Reconciler, Run};

/// Runs `reconcile`, which looks after the job's resource of this kind.
pub(crate) async fn around(run: &Run, kind: ResourceType, reconcile: Reconciler) -> Result<Next> {
    match Key::new(kind, run.lease.job.resource, run.pod.id).find(run.db()).await? {
        Some(copy) if copy.is_original() => around_original(run, copy, reconcile).await,
        _ => reconcile(run).await,
    }
}

pub(in crate::kinds) async fn around_original(
    run: &Run,
    copy: PodCopy,
    reconcile: Reconciler,
) -> Result<Next> {
    let adoption = adoption::find(run.db(), run.pod.id, &copy.project_id).await?;
    if adoption.is_some_and(|it| it.is_incomplete()) {
        return if run.is_behind() { Err(JobError::Waiting) } else { Ok(Next::Rest) };
    }
    if run.jobs.is_dry_run() || copy.is_doomed() {
        return reconcile(run).await;
    }
    match look(run, &copy).await? {
        // Nova deletes a server's own ports, which is no reason to list the whole project.
        None if copy.resource_type == ResourceType::Port => {
            run.write(async |op| intake::gone(&op, &copy).await).await?;
            return Err(JobError::Yielded);
        }
        None => return Err(take_in(run, &copy, None).await),
        Some(Look { baseline, flaw })
            if flaw.is_some() || copy.baseline.is_some() && baseline != copy.baseline =>
        {
            // What the top does not serve, it does not touch either, but for the parts of these kinds.
            let is_safe = baseline == copy.baseline
                && !matches!(
                    copy.resource_type,
                    ResourceType::Router
                        | ResourceType::SecurityGroup
                        | ResourceType::QosPolicy
                        | ResourceType::FloatingIp
                );
            if !is_safe {
                return Err(take_in(run, &copy, flaw).await);
            }
        }
        Some(_) => {}
    }
    // Most runs of a port's job only watch it come up.
    let is_routine = !run.is_behind() && !run.lease.is_retry && copy.baseline.is_some();
    if is_routine && copy.resource_type == ResourceType::Port {
        return reconcile(run).await;
    }
    if !set_baseline(run, &copy, None).await? {
        return Err(JobError::Yielded);
    }
    let outcome = reconcile(&Run { has_more_to_do: true, ..run.clone() }).await;
    // A pod that has not answered may act late, and that would pass for a tenant's change.
    if !matches!(&outcome, Err(JobError::Pod(error)) if error.is_unknown())
        && let Some(copy) =
            Key::from(&copy).find(run.db()).await?.filter(|it| it.is_original() && !it.is_doomed())
        && let Some(Look { baseline, .. }) = look(run, &copy).await?
    {
        set_baseline(run, &copy, baseline).await?;
    }
    outcome
}

async fn look(run: &Run, copy: &PodCopy) -> Result<Option<Look>> {
    let mut reader = Reader::new(run.neutron(), &run.jobs.markers);
    reader.baseline(copy.resource_type, copy.top_id.as_str()).await
}

/// Says how the run is to end: by starting again if the change has been taken in.
async fn take_in(run: &Run, copy: &PodCopy, flaw: Option<String>) -> JobError {
    let taken = super::take_in(run, run.pod.id, &copy.project_id).await;
    match (Key::from(copy).find(run.db()).await, taken) {
        (Err(error), _) => error.into(),
        (Ok(now), _) if now.as_ref() != Some(copy) => JobError::Yielded,
        (_, Err(error)) => error,
        (_, Ok(())) => {
            let why = flaw.unwrap_or_else(|| "the project's adoption says why".into());
            JobError::Blocked(format!(
                "it has been changed directly in the pod, and the top cannot follow: {why}"
            ))
        }
    }
}

async fn set_baseline(run: &Run, copy: &PodCopy, baseline: Option<String>) -> Result<bool> {
    let set = async |op: trefoil_plugin::Operation| {
        adoption::set_baseline(&op.tx, &mut copy.clone(), baseline.clone()).await
    };
    run.write(set).await
}
