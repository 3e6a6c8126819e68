//! The job queue as operators see and steer it.

use sea_orm::sea_query::{Expr, ExprTrait, Func};
use sea_orm::{
    ColumnTrait, EntityTrait, Order, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect, Select,
};
use trefoil_admin::JobStatus;
use trefoil_store::Db;
use trefoil_store::job::{Job, is_outstanding, is_pending};
use trefoil_store::table::job::{Column, Entity};
use trefoil_store::table::{JobRecord, copy};
use trefoil_store::value::{JobId, JobKind, ResourceType};

use super::search::{Search, unknown_filter, unknown_marker};
use super::{Admin, invalid, missing, pod};
use crate::pod::zone;
use crate::{Result, ledger};

/// Work that an operator asks for. Without a pod, it is for every pod that it concerns.
#[derive(Clone, Debug)]
pub enum JobOrder {
    Copy { kind: JobKind, of: ResourceType, top_id: String, pod_id: Option<String> },
    SecurityGroups,
    Resync,
}

pub fn status_of(job: &JobRecord) -> JobStatus {
    if job.leased_until.is_some() {
        JobStatus::Running
    } else if job.failures > 0 {
        JobStatus::Fail
    } else if job.is_outstanding() || job.fence == 0 {
        JobStatus::New
    } else {
        JobStatus::Success
    }
}

/// [`status_of`] in SQL.
fn has_status(status: JobStatus) -> Expr {
    let word = <&str>::from;
    let own = Expr::case(Column::LeasedUntil.is_not_null(), word(JobStatus::Running))
        .case(Column::Failures.gt(0), word(JobStatus::Fail))
        .case(is_outstanding().or(Column::Fence.eq(0)), word(JobStatus::New))
        .finally(word(JobStatus::Success));
    Into::<Expr>::into(own).eq(word(status))
}

impl Admin {
    /// Those of `kinds`: unfinished jobs first, then successful ones, each newest first. A pending
    /// job is as old as its change, so that its retries do not move it from page to page.
    pub async fn jobs(&self, search: &Search, kinds: &[JobKind]) -> Result<Vec<JobRecord>> {
        let mut jobs = self.matching_jobs(search, kinds)?;
        let since: Expr =
            Func::coalesce([Expr::col(Column::PendingSince), Expr::col(Column::UpdatedAt)]).into();
        let is_done = has_status(JobStatus::Success);
        if let Some(marker) = &search.marker {
            let id = marker.parse().map_err(|_| unknown_marker(marker))?;
            let last = find(self.db(), id).await.map_err(|_| unknown_marker(marker))?;
            let older = Expr::tuple([since.clone(), Expr::col(Column::Id)]).lt(Expr::tuple([
                Expr::value(last.pending_since.unwrap_or(last.updated_at)),
                Expr::value(last.id),
            ]));
            jobs = jobs.filter(match status_of(&last) {
                JobStatus::Success => is_done.clone().and(older),
                _ => is_done.clone().or(older),
            });
        }
        let jobs =
            jobs.order_by(is_done, Order::Asc).order_by_desc(since).order_by_desc(Column::Id);
        Ok(jobs.limit(search.page_size()).offset(search.offset).all(self.db()).await?)
    }

    pub async fn count_jobs(&self, search: &Search, kinds: &[JobKind]) -> Result<u64> {
        Ok(self.matching_jobs(search, kinds)?.count(self.db()).await?)
    }

    fn matching_jobs(&self, search: &Search, kinds: &[JobKind]) -> Result<Select<Entity>> {
        let jobs = Entity::find().filter(self.scope(search));
        search.narrow(jobs.filter(Column::Kind.is_in(kinds.iter().copied())), filter)
    }

    pub async fn job(&self, id: JobId) -> Result<JobRecord> {
        find(self.db(), id).await
    }

    /// Each order must come to at least one job. This returns the very first.
    pub async fn order_jobs(&self, project_id: &str, orders: &[JobOrder]) -> Result<JobRecord> {
        let first = self.write(|op| async move {
            let mut jobs = Vec::new();
            for order in orders {
                let own =
                    Some(order.jobs(op.db(), project_id).await?).filter(|own| !own.is_empty());
                jobs.extend(own.ok_or_else(|| invalid(order.why_none(project_id)))?);
            }
            for &job in &jobs {
                op.tx.enqueue(job, if job.kind == JobKind::Resync { "" } else { project_id });
            }
            jobs.first().copied().ok_or_else(|| invalid("no work has been named"))
        });
        let first: Job = first.await?;
        first.record(self.db()).await?.ok_or_else(|| missing("Pod", first.pod))
    }

    /// Runs a waiting job now, instead of after its pause. It stays the job of the request that
    /// has asked for it, by which operators find it.
    pub async fn redo_job(&self, id: JobId) -> Result<JobRecord> {
        self.write(|op| async move {
            let record = waiting(op.db(), id, "redone").await?;
            let enqueue = async { op.tx.enqueue(record.job(), &record.project_id) };
            match record.request_id {
                Some(origin) => origin.scope(enqueue).await,
                None => enqueue.await,
            }
            Ok(())
        })
        .await?;
        find(self.db(), id).await
    }

    /// The pod's next resync asks for the job again, if its work is still to do.
    pub async fn delete_job(&self, id: JobId) -> Result<()> {
        self.write(|op| async move {
            let record = waiting(op.db(), id, "deleted").await?;
            if record.kind == JobKind::Resync {
                return Err(invalid(
                    "a pod's resync brings back all other jobs, so it has to stay",
                ));
            }
            Ok(op.tx.delete(record).await?)
        })
        .await
    }
}

impl JobOrder {
    async fn jobs(&self, db: &Db, project_id: &str) -> Result<Vec<Job>> {
        let owned = copy::Entity::find().filter(copy::Column::ProjectId.eq(project_id));
        let of_type = |of| owned.filter(copy::Column::ResourceType.eq(of));
        let (kind, copies) = match self {
            Self::Resync => {
                let pods = zone::hosting_pods(db).await?.into_iter();
                return Ok(pods.map(|pod| Job::new(JobKind::Resync, pod.id, pod.id)).collect());
            }
            Self::SecurityGroups => (JobKind::SecurityGroup, of_type(ResourceType::SecurityGroup)),
            Self::Copy { kind, of, top_id, pod_id } => {
                let mut copies = of_type(*of).filter(copy::Column::TopId.eq(top_id));
                if let Some(pod_id) = pod_id {
                    let pod_id = pod::hosting(db, pod_id, invalid).await?.id;
                    copies = copies.filter(copy::Column::PodId.eq(pod_id));
                }
                (*kind, copies)
            }
        };
        // A network has two jobs in a pod: its copy's and its gateway's.
        let job = |copy| Some(Job { kind, ..ledger::job_of(copy)? });
        let copies = copies.order_by_asc(copy::Column::Id).all(db).await?;
        Ok(copies.iter().filter_map(job).collect())
    }

    fn why_none(&self, project_id: &str) -> String {
        match self {
            Self::Copy { of, top_id, pod_id, .. } => {
                let place = pod_id.as_ref().map_or("any pod".into(), |id| format!("pod {id}"));
                format!("project {project_id} has no routing of {of} {top_id} in {place}")
            }
            Self::SecurityGroups => format!("project {project_id} has no security group in a pod"),
            Self::Resync => "no pod has been registered".into(),
        }
    }
}

async fn find(db: &Db, id: JobId) -> Result<JobRecord> {
    Entity::find_by_id(id).one(db).await?.ok_or_else(|| missing("Job", id))
}

/// A job that is new or has failed. No worker can claim it until the transaction ends.
async fn waiting(db: &Db, id: JobId, action: &str) -> Result<JobRecord> {
    let record = Entity::find_by_id(id).lock_exclusive().one(db).await?;
    let record = record.ok_or_else(|| missing("Job", id))?;
    match status_of(&record) {
        JobStatus::New | JobStatus::Fail => Ok(record),
        status => {
            Err(invalid(format!("a job in status {} cannot be {action}", <&str>::from(status))))
        }
    }
}

fn filter(name: &str, value: &str) -> Result<Expr> {
    match name {
        "status" => value
            .parse()
            .map(has_status)
            .map_err(|_| invalid("status is NEW, RUNNING, SUCCESS or FAIL")),
        "kind" => Ok(Column::Kind.eq(value.parse::<JobKind>().map_err(invalid)?)),
        "pod_id" => Ok(Column::PodId.eq(value)),
        "resource_id" => Ok(Column::ResourceId.eq(value)),
        "pending" if value.eq_ignore_ascii_case("true") => Ok(is_pending().into()),
        "pending" => Err(invalid("pending can only be true")),
        "request_id" => Ok(Column::RequestId.eq(value)),
        _ => unknown_filter(name),
    }
}
