//! `trefoil jobs`

use std::collections::HashSet;

use clap::{Args, Subcommand, value_parser};
use serde_json::json;
use trefoil_admin::{Job, JobStatus};
use trefoil_pods::Method;

use super::Out;
use super::wait::{Patience, Watch};
use crate::admin::{borrowed, parse};
use crate::failure::Result;
use crate::names::Names;
use crate::output::{attributes, cell, note};
use crate::{Admin, Exit, Failure, Table};

/// Unfinished jobs come first, and a small page spares reading the many that are done.
const PAGE: &str = "200";

#[derive(Subcommand)]
pub enum Action {
    /// List the unfinished jobs of all projects
    List {
        #[command(flatten)]
        filter: Filter,
        /// Only those in this state
        #[arg(long, ignore_case = true, value_parser = ["new", "running", "success", "fail"])]
        status: Option<String>,
        /// Also those that have succeeded
        #[arg(long, conflicts_with = "status")]
        all: bool,
        /// At most so many
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
        limit: Option<u64>,
    },
    /// Show a job, with its last error
    Show { id: String },
    /// Run jobs now, instead of after their pause
    Redo {
        #[arg(value_name = "ID", required_unless_present = "failed", conflicts_with_all = ["failed", "Filter"])]
        ids: Vec<String>,
        /// Every job that has failed and fits the filters
        #[arg(long)]
        failed: bool,
        #[command(flatten)]
        filter: Filter,
    },
    /// Wait until the named jobs, or else all that fit the filters, have succeeded
    Wait {
        #[arg(value_name = "ID", conflicts_with = "Filter")]
        ids: Vec<String>,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        patience: Patience,
    },
}

#[derive(Args)]
pub struct Filter {
    /// Only those in this pod
    #[arg(long)]
    pod: Option<String>,
    /// Only those of this project
    #[arg(long)]
    project: Option<String>,
    /// Only those of this kind, such as network, port, router or l2_gateway
    #[arg(long)]
    kind: Option<String>,
    /// Only those about this id, or the network, port, router or security group of this name
    #[arg(long)]
    resource: Option<String>,
}

type Query = Vec<(&'static str, String)>;

impl Filter {
    async fn query(self, admin: &Admin, status: Option<&str>) -> Result<Query> {
        let mut query = admin.filters(self.pod.as_deref(), self.project.as_deref()).await?;
        if self.project.is_none() {
            query.push(("all_projects", "true".into()));
        }
        if let Some(resource) = &self.resource {
            query.push(("resource_id", admin.resource_id(resource).await?));
        }
        query.extend(self.kind.map(|kind| ("kind", kind.to_lowercase())));
        query.extend(status.map(|status| ("status", status.into())));
        query.push(("limit", PAGE.into()));
        Ok(query)
    }
}

pub(super) async fn run(action: Action, admin: &Admin, out: Out) -> Result {
    match action {
        Action::List { filter, status, all, limit } => {
            let query = filter.query(admin, status.as_deref()).await?;
            let mut room = 0..limit.unwrap_or(u64::MAX);
            let wanted =
                |job: &Job| room.next().is_some() && (all || status.is_some() || !is_done(job));
            show(admin, &list(admin, &query, wanted).await?, out).await
        }
        Action::Show { id } => {
            let job = job(admin, &id).await?;
            let names = admin.names_for(std::slice::from_ref(&job)).await?;
            let mut shown = json!(job);
            shown["pod"] = names.of(job.pod_id).into();
            shown["project"] = names.of(&job.project_id).into();
            shown["resource"] = names.of(job.resource_id).into();
            out.show(&job, attributes(&shown))
        }
        Action::Redo { mut ids, failed, filter } => {
            if failed {
                let jobs = list(admin, &filter.query(admin, Some("fail")).await?, |_| true).await?;
                ids = jobs.iter().map(|job| cell(&job.id)).collect();
            }
            let mut redone = Vec::new();
            for id in &ids {
                redone.extend(redo(admin, id, failed).await?);
            }
            show(admin, &redone, out).await
        }
        Action::Wait { ids, filter, patience } => {
            let left = wait(admin, &ids, &filter.query(admin, None).await?, patience).await?;
            if left.is_empty() {
                return out.say(&left, "No job is left to wait for.");
            }
            show(admin, &left, out).await?;
            let exit = if left.iter().any(is_failing) { Exit::Findings } else { Exit::TimedOut };
            Err(Failure::new(exit, format!("the time is up; {}", summary(&left))))
        }
    }
}

async fn job(admin: &Admin, id: &str) -> Result<Job> {
    admin.show(&["jobs", id]).await
}

/// A job that runs meanwhile moves in the list, and may be met twice.
async fn list(admin: &Admin, query: &Query, wanted: impl FnMut(&Job) -> bool) -> Result<Vec<Job>> {
    let (mut jobs, mut seen) =
        (admin.list_while("jobs", &borrowed(query), wanted).await?, HashSet::new());
    jobs.retain(|job| seen.insert(job.id));
    Ok(jobs)
}

/// A failing job is retried by itself, so it may be running just now, which is as good. One that
/// was only `listed` may also have succeeded or gone since.
async fn redo(admin: &Admin, id: &str, listed: bool) -> Result<Option<Job>> {
    let refusal = match admin.act(Method::PUT, &["jobs", id], json!({})).await {
        Ok(answer) => return parse(&answer["job"]).map(Some),
        Err(refusal) => refusal,
    };
    match refusal.exit {
        Exit::NotFound if listed => Ok(None),
        Exit::Usage => match job(admin, id).await? {
            job if listed || !is_done(&job) => Ok(Some(job)),
            _ => Err(Failure::new(Exit::Conflict, format!("job {id} has succeeded already"))),
        },
        _ => Err(refusal),
    }
}

/// Returns the jobs that are still unfinished when the time is up.
async fn wait(
    admin: &Admin,
    ids: &[String],
    query: &Query,
    patience: Patience,
) -> Result<Vec<Job>> {
    let mut watch = Watch::start(patience);
    let mut left = Vec::new();
    for id in ids {
        left.push(job(admin, id).await?);
    }
    loop {
        let look = match ids {
            [] => list(admin, query, |job| !is_done(job)).await,
            _ => still_unfinished(admin, &left).await,
        };
        match look {
            Ok(jobs) => left = jobs,
            // Once it has answered, a trefoil that is away is taken to be restarting.
            Err(outage) if outage.exit == Exit::Unreachable && !left.is_empty() => {
                if watch.pause(left.len() as u64, "trefoil does not answer").await {
                    continue;
                }
                return Err(outage);
            }
            Err(failure) => return Err(failure),
        }
        if left.is_empty() || !watch.pause(left.len() as u64, &summary(&left)).await {
            return Ok(left);
        }
    }
}

async fn still_unfinished(admin: &Admin, jobs: &[Job]) -> Result<Vec<Job>> {
    let mut left = Vec::new();
    for id in jobs.iter().map(|job| job.id.to_string()) {
        match job(admin, &id).await {
            Err(gone) if gone.exit == Exit::NotFound => {
                note(&format!("Job {id} has been dropped."))
            }
            job => left.extend(Some(job?).filter(|job| !is_done(job))),
        }
    }
    Ok(left)
}

fn is_done(job: &Job) -> bool {
    job.status == JobStatus::Success
}

/// Its status is `RUNNING` during each retry, so that cannot tell.
fn is_failing(job: &Job) -> bool {
    job.attempts != 0
}

fn summary(left: &[Job]) -> String {
    let failing = left.iter().filter(|job| is_failing(job)).count();
    format!("unfinished jobs: {}, failing: {failing}", left.len())
}

async fn show(admin: &Admin, jobs: &[Job], out: Out) -> Result {
    let names = if out.json { Names::default() } else { admin.names_for(jobs).await? };
    out.show(&jobs, table(jobs, &names))
}

pub(super) fn table(jobs: &[Job], names: &Names) -> Table<8> {
    let row = |job: &Job| {
        [
            cell(&job.id),
            cell(&job.status),
            names.of(job.pod_id),
            cell(&job.kind),
            names.of(job.resource_id),
            names.of(&job.project_id),
            cell(&job.attempts),
            cell(&job.error),
        ]
    };
    let header = ["JOB", "STATUS", "POD", "KIND", "RESOURCE", "PROJECT", "FAILURES", "ERROR"];
    Table::of(header, jobs.iter().map(row))
}
