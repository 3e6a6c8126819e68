//! The job table: one row per piece of work, however often it has been asked for.
//!
//! A job names a resource and a pod, and carries no data. Asking for it again only raises the
//! row's `requested` count, so the pod is up to date exactly when `completed` has caught up. A
//! worker holds a [`Lease`] while it runs the job. Every claim raises the row's fence, so a worker
//! that stalled past its lease finds out before it can write anything.

mod lease;

use sea_orm::sea_query::{Expr, ExprTrait, Func, InsertStatement, OnConflict};
use sea_orm::{
    ColumnTrait, Condition, DbErr, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder,
    QuerySelect, QueryTrait, Select,
};
use trefoil_telemetry::RequestId;
use uuid::Uuid;

use crate::table::JobRecord;
use crate::table::job::{Column, Entity};
use crate::value::{JobId, JobKind, PodId, Text, Timestamp};
use crate::{Db, Tx, among_found, dialect};
pub use lease::Lease;

const FAILURES_UNTIL_STUCK: i64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Job {
    pub kind: JobKind,
    pub resource: Uuid,
    pub pod: PodId,
}

impl Job {
    pub fn new(kind: JobKind, resource: impl Into<Uuid>, pod: PodId) -> Self {
        Self { kind, resource: resource.into(), pod }
    }

    fn condition(self) -> Expr {
        let in_pod = Column::PodId.eq(self.pod).and(Column::Kind.eq(self.kind));
        Column::ResourceId.eq(Text(self.resource)).and(in_pod)
    }

    fn row(self) -> Select<Entity> {
        Entity::find().filter(self.condition())
    }

    pub async fn record(self, db: &Db) -> Result<Option<JobRecord>, DbErr> {
        self.row().one(db).await
    }
}

pub(crate) struct Request {
    pub(crate) project_id: String,
    pub(crate) due: Timestamp,
    pub(crate) changed: bool,
    pub(crate) origin: Option<RequestId>,
}

/// Adds requests to the table. Where a job is there already, the earlier time wins.
pub(crate) fn merge(tx: &Tx, requests: &[(Job, Request)]) -> InsertStatement {
    let rows = requests.iter().map(|(job, request)| {
        JobRecord {
            id: JobId::random(),
            kind: job.kind,
            resource_id: Text(job.resource),
            pod_id: job.pod,
            project_id: request.project_id.clone(),
            requested: request.changed.into(),
            completed: 0,
            fence: 0,
            fingerprint: None,
            is_unchanged: false,
            failures: 0,
            updated_at: tx.now(),
            due_at: Some(request.due),
            leased_until: None,
            error: None,
            obstacle: None,
            request_id: request.origin.map(Text),
            pending_since: request.changed.then_some(tx.now()),
        }
        .into_active_model()
    });
    let old = |column: Column| Expr::col((Entity, column));
    let new = |column: Column| dialect::proposed(tx.db(), column);
    let earlier = Expr::case(old(Column::DueAt).lt(new(Column::DueAt)), old(Column::DueAt))
        .finally(new(Column::DueAt));
    // A resync must not take an unfinished job away from the request that is waiting for it.
    let is_kept = new(Column::Requested).eq(0).and(old(Column::PendingSince).is_not_null());
    let origin = Expr::case(is_kept, old(Column::RequestId)).finally(new(Column::RequestId));
    let since = Func::coalesce([old(Column::PendingSince), new(Column::PendingSince)]);
    let merge = OnConflict::columns([Column::ResourceId, Column::PodId, Column::Kind])
        .value(Column::RequestId, origin)
        .value(Column::PendingSince, since)
        .value(Column::Requested, old(Column::Requested).add(new(Column::Requested)))
        .value(Column::DueAt, earlier)
        .update_column(Column::UpdatedAt)
        .to_owned();
    Entity::insert_many(rows).on_conflict(merge).into_query()
}

/// Those that have all the workers that they may.
#[derive(Default)]
pub struct Busy {
    pub pods: Vec<PodId>,
    pub projects: Vec<String>,
    pub projects_in_pods: Vec<(String, PodId)>,
}

/// Jobs that are waiting for a worker, oldest first, leaving out those of the `busy`.
pub async fn due(db: &Db, busy: &Busy, limit: u64) -> Result<Vec<JobRecord>, DbErr> {
    let waiting = busy.others().filter(is_waiting(Timestamp::now()));
    waiting.order_by_asc(Column::DueAt).limit(limit).all(db).await
}

/// As [`due`], for the jobs whose worker has died.
pub async fn abandoned(db: &Db, busy: &Busy, limit: u64) -> Result<Vec<JobRecord>, DbErr> {
    let abandoned = busy.others().filter(is_abandoned(Timestamp::now()));
    abandoned.order_by_asc(Column::LeasedUntil).limit(limit).all(db).await
}

impl Busy {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.projects.is_empty() && self.projects_in_pods.is_empty()
    }

    fn others(&self) -> Select<Entity> {
        let free = Entity::find()
            .filter(Column::PodId.is_not_in(self.pods.iter().copied()))
            .filter(Column::ProjectId.is_not_in(&self.projects));
        self.projects_in_pods.iter().fold(free, |free, (project, pod)| {
            free.filter(Column::ProjectId.ne(project).or(Column::PodId.ne(*pod)))
        })
    }
}

fn is_abandoned(now: Timestamp) -> Expr {
    Column::LeasedUntil.lt(now)
}

/// Jobs whose time has come, and that nobody has claimed.
pub fn is_waiting(now: Timestamp) -> Expr {
    // Asked plainly, SQLite would look through all the jobs that have no lease.
    let lease = Func::coalesce([Expr::col(Column::LeasedUntil), Expr::val(0i64)]);
    Column::DueAt.lte(now).and(Expr::from(lease).eq(0i64))
}

/// [`JobRecord::is_outstanding`] in SQL.
pub fn is_outstanding() -> Expr {
    Column::Completed.into_expr().lt(Column::Requested.into_expr())
}

/// [`JobRecord::is_under_way`] in SQL.
pub fn is_under_way() -> Expr {
    Column::Failures.eq(0).and(is_outstanding())
}

/// Jobs whose pod is behind: they have requests outstanding, or have failed.
pub fn is_pending() -> Condition {
    // A range, since SQLite would not use the index for `IS NOT NULL`.
    let indexed = Column::PendingSince.between(0, i64::MAX);
    Condition::all().add(indexed).add(is_outstanding().or(Column::Failures.gt(0)))
}

/// Jobs that keep running into an obstacle. A pod also refuses what is only a moment too early.
pub fn is_stuck() -> Expr {
    Column::Failures.gte(FAILURES_UNTIL_STUCK).and(Column::Obstacle.is_not_null())
}

/// A pod's jobs for any of `resources`.
pub async fn of_resources(
    db: &Db,
    pod: PodId,
    resources: impl IntoIterator<Item = Uuid>,
) -> Result<Vec<JobRecord>, DbErr> {
    let found = Entity::find().filter(Column::ResourceId.is_in(resources.into_iter().map(Text)));
    found.filter(among_found(Column::PodId, pod)).all(db).await
}

pub async fn note_fingerprint(
    tx: &Tx,
    record: &JobRecord,
    fingerprint: Option<i64>,
) -> Result<(), DbErr> {
    let is_unchanged = fingerprint.is_some() && fingerprint == record.fingerprint;
    if (fingerprint, is_unchanged) == (record.fingerprint, record.is_unchanged) {
        return Ok(());
    }
    Entity::update_many()
        .col_expr(Column::Fingerprint, fingerprint.into())
        .col_expr(Column::IsUnchanged, is_unchanged.into())
        .filter(Column::Id.eq(record.id))
        .exec(tx.db())
        .await
        .map(drop)
}

/// Forgets a pod's jobs that succeeded before `time` and have not been asked for since.
pub async fn prune(tx: &Tx, pod: PodId, time: Timestamp) -> Result<(), DbErr> {
    let next = Func::coalesce([Expr::col(Column::DueAt), Expr::col(Column::LeasedUntil)]);
    Entity::delete_many()
        .filter(Column::PodId.eq(pod))
        .filter(Expr::from(next).is_null())
        .filter(Column::UpdatedAt.lt(time))
        .exec(tx.db())
        .await
        .map(drop)
}
