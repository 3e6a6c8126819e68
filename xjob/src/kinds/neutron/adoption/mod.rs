//! Adopting a project, following what is changed in its pod afterwards, and releasing it.

pub(crate) mod guard;
pub(super) mod pools;

mod listing;
mod reader;
mod release;
mod survey;

use trefoil_admin::AdoptionReport;
use trefoil_plugin::adoption::estate::Port;
use trefoil_plugin::adoption::intake::{self, Intake, Step};
use trefoil_plugin::adoption::quota::{self, Offers};
use trefoil_plugin::compute::server;
use trefoil_plugin::pod_quota::Limits;
use trefoil_plugin::quota::DEFAULT_CLASS;
use trefoil_plugin::{Operation, adoption, compute, volume};
use trefoil_pods::Service;
use trefoil_store::job::Job;
use trefoil_store::table::Adoption;
use trefoil_store::value::{AdoptionState, JobKind, PodId, QuotaService};

use self::survey::Survey;
use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

/// How often a run looks at a pod whose lists do not fit together, before it fails.
const LOOKS: usize = 3;

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let Some(adoption) = &adoption::get(run.db(), run.resource()).await? else {
        return Ok(Next::Rest);
    };
    match adoption.state {
        AdoptionState::Blocked => {}
        AdoptionState::Adopting => adopt(run, adoption).await?,
        AdoptionState::Adopted => {
            let report = catch_up(run, adoption, false).await?;
            for it in &report.obstacles {
                tracing::warn!(
                    subject = it.subject,
                    problem = it.problem,
                    "cannot take in a change"
                );
            }
            if report != adoption::report_of(adoption) {
                advance(run, adoption, adoption.state, &report).await?;
            }
        }
        AdoptionState::Releasing => return release::release(run, adoption).await,
    }
    Ok(Next::Rest)
}

/// Has what a project has changed in `pod` taken in, if it is adopted there.
pub(super) async fn take_in(run: &Run, pod: PodId, project_id: &str) -> Result<()> {
    let Some(adoption) = adoption::find(run.db(), pod, project_id).await? else { return Ok(()) };
    if run.jobs.is_dry_run() {
        return Ok(());
    }
    run.jobs.enqueue(adoption.job(), project_id).await?;
    run.jobs.finish(adoption.job()).await
}

async fn adopt(run: &Run, adoption: &Adoption) -> Result<()> {
    let first = catch_up(run, adoption, true).await?;
    if !first.obstacles.is_empty() {
        return advance(run, adoption, AdoptionState::Blocked, &first).await;
    }
    run.write(async |op| intake::reveal(&op, adoption).await).await?;
    let report = AdoptionReport { notes: first.notes, ..catch_up(run, adoption, false).await? };
    let offers = offers(run, &adoption.project_id).await?;
    run.write(async |op| {
        if adoption::advance(&op, adoption, AdoptionState::Adopted, &report).await? {
            quota::take(&op, adoption, &offers).await?;
        }
        Ok(())
    })
    .await
}

/// Records what is new in the pod. While the project `is_hidden`, an obstacle stops all of that.
async fn catch_up(run: &Run, adoption: &Adoption, is_hidden: bool) -> Result<AdoptionReport> {
    for _ in 0..LOOKS {
        let Survey { mut review, is_settled } =
            Survey::take(&run.jobs, &run.pod, &adoption.project_id).await?;
        let is_blocked = is_hidden && !review.report.obstacles.is_empty();
        let mut steps = Vec::new();
        if !is_blocked || waits_in_a_circle(run, &review.report).await? {
            steps.extend(review.first_steps());
        }
        if !is_blocked {
            steps.extend(review.later_steps());
            record_servers(run, &adoption.project_id, &review.estate.ports).await?;
        }
        for step in steps {
            review.report.remaining = review.report.remaining.saturating_sub(step.size());
            let take = async |op: Operation| {
                if is_hidden && matches!(step, Step::Ports(_)) {
                    adoption::advance(&op, adoption, adoption.state, &review.report).await?;
                }
                Intake { op: &op, adoption, review: &review, is_hidden }.take(step).await
            };
            if let Some(entry) = run.write(take).await? {
                review.note(&entry);
            }
        }
        if is_settled || is_blocked {
            return Ok(review.report);
        }
    }
    Err(JobError::Failed("the project's resources keep changing while the pod lists them".into()))
}

/// Whether it waits only for projects that wait themselves, perhaps for this one. Its networks and
/// groups are then recorded for those to build on.
async fn waits_in_a_circle(run: &Run, report: &AdoptionReport) -> Result<bool> {
    for project in report.obstacles.iter().map(|it| it.needs_project.as_deref()) {
        let Some(project) = project else { return Ok(false) };
        let other = adoption::find(run.db(), run.pod.id, project).await?;
        if !other.is_some_and(|it| it.is_incomplete() && adoption::report_of(&it).only_waits()) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A server needs its record before its ports can name it.
async fn record_servers(run: &Run, project_id: &str, ports: &[Port]) -> Result<()> {
    let known = server::of_project(run.db(), project_id).await?;
    let known: std::collections::HashSet<_> =
        known.iter().filter_map(|it| it.server_id).map(|id| *id).collect();
    if ports.iter().filter_map(Port::server).all(|id| known.contains(&id))
        || run.client().lacks(Service::Compute).await
    {
        return Ok(());
    }
    let survey = Job::new(JobKind::Server, run.pod.id, run.pod.id);
    run.jobs.enqueue(survey, "").await?;
    run.jobs.finish(survey).await
}

async fn offers(run: &Run, project_id: &str) -> Result<Offers> {
    let (jobs, mut offers) = (&run.jobs, Offers::new());
    let network = run.plugin().settings().quotas.iter().map(|(it, &most)| (it.to_string(), most));
    let compute = compute::quota::set_at_top(run.db(), &jobs.compute.quotas, DEFAULT_CLASS).await?;
    let compute = compute.0.into_iter().map(|(it, most)| (it.to_string(), most));
    let volume = volume::quota::set_at_top(run.db(), &jobs.volume.terms.quotas, DEFAULT_CLASS);
    let volume = volume.await?.0.into_iter().filter(|(it, _)| it.type_id.is_none());
    let volume = volume.map(|(it, most)| (it.resource.to_string(), most));
    let services: [(_, _, Limits); 3] = [
        (QuotaService::Network, Service::Network, network.collect()),
        (QuotaService::Compute, Service::Compute, compute.collect()),
        (QuotaService::Volume, Service::Volume, volume.collect()),
    ];
    for (service, api, defaults) in services {
        if !run.client().lacks(api).await {
            let limits = jobs.pod_limits(&run.pod, service, project_id).await?.limits;
            offers.insert(service, (limits, defaults));
        }
    }
    Ok(offers)
}

async fn advance(
    run: &Run,
    adoption: &Adoption,
    state: AdoptionState,
    report: &AdoptionReport,
) -> Result<()> {
    run.write(async |op| adoption::advance(&op, adoption, state, report).await).await.map(drop)
}
