//! The job table: one row per piece of work, however often it has been asked for.
//!
//! A job names a resource and a pod, and carries no data. Asking for it again only raises the
//! row's `requested` count, so the pod is up to date exactly when `completed` has caught up. A
//! worker holds a [`Lease`] while it runs the job. Every claim raises the row's fence, so a worker
//! that stalled past its lease finds out before it can write anything.

use std::time::Duration;

use sea_orm::sea_query::{Expr, ExprTrait, LockBehavior, LockType, OnConflict};
use sea_orm::{
    ColumnTrait, Condition, ConnectionTrait, DbErr, EntityTrait, IntoActiveModel, QueryFilter,
    QueryOrder, QuerySelect, QueryTrait, Select,
};
use uuid::Uuid;

use crate::table::JobRecord;
use crate::table::job::{Column, Entity};
use crate::value::{JobId, JobKind, PodId, Text, Timestamp};
use crate::{Db, Tx, dialect};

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

    fn row(self) -> Select<Entity> {
        Entity::find()
            .filter(Column::ResourceId.eq(Text(self.resource)))
            .filter(Column::PodId.eq(self.pod))
            .filter(Column::Kind.eq(self.kind))
    }

    pub async fn record(self, db: &Db) -> Result<Option<JobRecord>, DbErr> {
        self.row().one(db).await
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) project_id: String,
    pub(crate) due: Timestamp,
    pub(crate) changed: bool,
}

/// Adds requests to the table. Where a job is there already, the earlier time wins.
pub(crate) async fn merge(tx: &Tx, requests: &[(Job, Request)]) -> Result<(), DbErr> {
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
            failures: 0,
            updated_at: tx.now(),
            due_at: Some(request.due),
            leased_until: None,
            error: None,
        }
        .into_active_model()
    });
    let old = |column: Column| Expr::col((Entity, column));
    let new = |column: Column| dialect::proposed(tx.db(), column);
    let earlier = Expr::case(old(Column::DueAt).lt(new(Column::DueAt)), old(Column::DueAt))
        .finally(new(Column::DueAt));
    let merge = OnConflict::columns([Column::ResourceId, Column::PodId, Column::Kind])
        .value(Column::Requested, old(Column::Requested).add(new(Column::Requested)))
        .value(Column::DueAt, earlier)
        .update_column(Column::UpdatedAt)
        .to_owned();
    tx.db().execute(&Entity::insert_many(rows).on_conflict(merge).into_query()).await.map(drop)
}

/// Jobs that are waiting for a worker, oldest first, leaving out those of `busy` pods.
pub async fn due(db: &Db, busy: &[PodId], limit: u64) -> Result<Vec<Job>, DbErr> {
    let rows = Entity::find()
        .filter(is_due(Timestamp::now()))
        .filter(Column::PodId.is_not_in(busy.iter().copied()))
        .order_by_asc(Column::DueAt)
        .limit(limit)
        .all(db)
        .await?;
    Ok(rows.iter().map(JobRecord::job).collect())
}

fn is_due(now: Timestamp) -> Condition {
    let waiting = Column::DueAt.lte(now).and(Column::LeasedUntil.is_null());
    Condition::any().add(waiting).add(Column::LeasedUntil.lt(now))
}

/// Forgets jobs that succeeded before `time` and have not been asked for since.
pub async fn prune(tx: &Tx, time: Timestamp) -> Result<(), DbErr> {
    Entity::delete_many()
        .filter(Column::DueAt.is_null())
        .filter(Column::LeasedUntil.is_null())
        .filter(Column::UpdatedAt.lt(time))
        .exec(tx.db())
        .await
        .map(drop)
}

/// The right to run one job, for a while.
#[derive(Clone, Debug)]
pub struct Lease {
    pub job: Job,
    /// Greater than that of every earlier lease on the job.
    pub fence: i64,
    /// How many runs in a row have failed.
    pub failures: i64,
    /// The requests that this run will have dealt with.
    requested: i64,
}

impl Lease {
    /// One that nobody holds, for a run on a [rehearsal](crate::Store::rehearse).
    pub fn imagined(job: Job) -> Self {
        Self { job, fence: 0, failures: 0, requested: 0 }
    }

    /// Claims `job` if it is due and free.
    pub async fn claim_due(tx: &Tx, job: Job, term: Duration) -> Result<Option<Self>, DbErr> {
        Self::claim(tx, job.row().filter(is_due(tx.now())), term).await
    }

    /// Claims `job` if it is free and has requests outstanding, even while it is backing off.
    pub async fn claim_early(tx: &Tx, job: Job, term: Duration) -> Result<Option<Self>, DbErr> {
        let free = Column::LeasedUntil.is_null().or(Column::LeasedUntil.lt(tx.now()));
        let outstanding = Expr::col(Column::Completed).lt(Expr::col(Column::Requested));
        Self::claim(tx, job.row().filter(free).filter(outstanding), term).await
    }

    async fn claim(tx: &Tx, row: Select<Entity>, term: Duration) -> Result<Option<Self>, DbErr> {
        let row = row.lock_with_behavior(LockType::Update, LockBehavior::SkipLocked);
        let Some(mut row) = row.one(tx.db()).await? else { return Ok(None) };
        // Following the clock keeps fences rising even after the row is pruned or a backup restored.
        row.fence = Ord::max(row.fence + 1, tx.now().millis());
        row.due_at = None;
        row.leased_until = Some(tx.now() + term);
        let lease = Self {
            job: row.job(),
            fence: row.fence,
            failures: row.failures,
            requested: row.requested,
        };
        tx.save(row).await?;
        Ok(Some(lease))
    }

    /// Whether nobody has taken the job over. If so, nobody can until `tx` ends.
    pub async fn is_held(&self, tx: &Tx) -> Result<bool, DbErr> {
        Ok(self.row(tx).await?.is_some())
    }

    /// Extends the lease, unless it has been lost.
    pub async fn renew(&self, tx: &Tx, term: Duration) -> Result<bool, DbErr> {
        let Some(mut row) = self.row(tx).await? else { return Ok(false) };
        row.leased_until = Some(tx.now() + term);
        tx.save(row).await?;
        Ok(true)
    }

    pub async fn succeed(&self, tx: &Tx, look_again: Option<Duration>) -> Result<(), DbErr> {
        self.end(tx, look_again, |row| {
            row.completed = self.requested;
            row.failures = 0;
            row.error = None;
        })
        .await
    }

    /// Gives the job back unfinished, though nothing has gone wrong.
    pub async fn postpone(&self, tx: &Tx, delay: Duration) -> Result<(), DbErr> {
        self.end(tx, Some(delay), |_| ()).await
    }

    pub async fn fail(&self, tx: &Tx, error: &str, retry: Duration) -> Result<(), DbErr> {
        self.end(tx, Some(retry), |row| {
            row.failures += 1;
            row.error = Some(error.replace('\0', ""));
        })
        .await
    }

    async fn end(
        &self,
        tx: &Tx,
        again: Option<Duration>,
        record: impl FnOnce(&mut JobRecord),
    ) -> Result<(), DbErr> {
        let Some(mut row) = self.row(tx).await? else { return Ok(()) };
        record(&mut row);
        // A request that came during the run has set `due_at` already.
        row.due_at = row.due_at.into_iter().chain(again.map(|delay| tx.now() + delay)).min();
        row.leased_until = None;
        row.updated_at = tx.now();
        tx.save(row).await
    }

    async fn row(&self, tx: &Tx) -> Result<Option<JobRecord>, DbErr> {
        self.job.row().filter(Column::Fence.eq(self.fence)).lock_exclusive().one(tx.db()).await
    }
}
