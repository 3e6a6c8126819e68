//! Claiming a job, and ending its run.

use std::time::Duration;

use sea_orm::sea_query::{Expr, ExprTrait, Func, LockBehavior, LockType};
use sea_orm::{
    ColumnTrait, DbErr, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select, UpdateMany,
};
use trefoil_telemetry::RequestId;
use uuid::Uuid;

use super::{Job, is_abandoned, is_outstanding, is_waiting};
use crate::table::JobRecord;
use crate::table::job::{Column, Entity};
use crate::value::{JobId, Json, Obstacle, Timestamp};
use crate::{Store, Tx};

/// The right to run one job, for a while.
#[derive(Clone, Debug)]
pub struct Lease {
    pub job: Job,
    /// Empty for a job that is no project's.
    pub project_id: String,
    /// Greater than that of every earlier lease on the job.
    pub fence: i64,
    /// The fence of the run before, which tells a process whether that was its own.
    pub previous_fence: i64,
    /// See [`JobRecord::fingerprint`].
    pub fingerprint: Option<i64>,
    /// How many runs in a row have failed.
    pub failures: i64,
    /// The last run has failed, or its worker has died. It may have done part of its work.
    pub is_retry: bool,
    pub request_id: Option<RequestId>,
    /// When the oldest change that this run carries was made. `None` for a routine look.
    pub changed_at: Option<Timestamp>,
    /// The requests that this run will have dealt with.
    pub requested: i64,
    /// Those that earlier runs have.
    pub completed: i64,
    claimed_at: Timestamp,
}

impl Lease {
    /// One that nobody holds, for a run that writes nothing.
    pub fn dry_run(job: Job) -> Self {
        Self {
            job,
            project_id: String::new(),
            fence: 0,
            previous_fence: 0,
            fingerprint: None,
            failures: 0,
            is_retry: false,
            request_id: None,
            changed_at: None,
            requested: 0,
            completed: 0,
            claimed_at: Timestamp::now(),
        }
    }

    /// Claims those of the jobs that are due and free.
    pub async fn claim_due(tx: &Tx, ids: &[JobId], term: Duration) -> Result<Vec<Self>, DbErr> {
        let named = Entity::find().filter(Column::Id.is_in(ids.iter().copied()));
        Self::claim(tx, named.filter(is_waiting(tx.now()).or(is_abandoned(tx.now()))), term).await
    }

    /// Claims `job` if it is free and has requests outstanding, even while it is backing off.
    pub async fn claim_early(tx: &Tx, job: Job, term: Duration) -> Result<Option<Self>, DbErr> {
        let free = Column::LeasedUntil.is_null().or(is_abandoned(tx.now()));
        Ok(Self::claim(tx, job.row().filter(free).filter(is_outstanding()), term).await?.pop())
    }

    /// As [`Self::claim_early`] in one statement, for a job that has just been read. `None` too if
    /// it has been claimed or asked for since.
    pub async fn claim_as_read(
        store: &Store,
        row: JobRecord,
        term: Duration,
    ) -> Result<Option<Self>, DbErr> {
        let now = Timestamp::now();
        let is_free = match row.leased_until {
            Some(_) => is_abandoned(now),
            None => Column::LeasedUntil.is_null(),
        };
        let claim = Self::claiming(now, term)
            .filter(Column::Id.eq(row.id).and(Column::Fence.eq(row.fence)))
            .filter(Column::Requested.eq(row.requested).and(is_free));
        let is_claimed = store.update(claim.into_query()).await? == 1;
        Ok(is_claimed.then(|| Self::claimed(row, now)))
    }

    async fn claim(tx: &Tx, rows: Select<Entity>, term: Duration) -> Result<Vec<Self>, DbErr> {
        let rows = rows.lock_with_behavior(LockType::Update, LockBehavior::SkipLocked);
        let rows = rows.all(tx.db()).await?;
        if !rows.is_empty() {
            let found = Column::Id.is_in(rows.iter().map(|row| row.id));
            Self::claiming(tx.now(), term).filter(found).exec(tx.db()).await?;
        }
        Ok(rows.into_iter().map(|row| Self::claimed(row, tx.now())).collect())
    }

    fn claiming(now: Timestamp, term: Duration) -> UpdateMany<Entity> {
        // Following the clock keeps fences rising even after a row is pruned or a backup restored.
        let next = Func::greatest([Column::Fence.into_expr().add(1i64), now.millis().into()]);
        Entity::update_many()
            .col_expr(Column::Fence, next.into())
            .col_expr(Column::DueAt, None::<i64>.into())
            .col_expr(Column::LeasedUntil, (now + term).into())
    }

    fn claimed(row: JobRecord, now: Timestamp) -> Self {
        Self {
            job: row.job(),
            fence: Ord::max(row.fence + 1, now.millis()),
            previous_fence: row.fence,
            fingerprint: row.fingerprint,
            failures: row.failures,
            is_retry: row.leased_until.is_some() || row.failures > 0,
            request_id: row.request_id.map(|id| *id),
            changed_at: row.pending_since.filter(|_| row.is_outstanding()),
            requested: row.requested,
            completed: row.completed,
            claimed_at: now,
            project_id: row.project_id,
        }
    }

    /// Whether nobody has taken the job over. If so, nobody can until `tx` ends.
    pub async fn is_held(&self, tx: &Tx) -> Result<bool, DbErr> {
        Ok(self.row(tx).await?.is_some())
    }

    /// For a run that has read nothing yet, and so will also deal with the requests since its claim.
    pub async fn take_on_requests(&self, tx: &Tx) -> Result<Self, DbErr> {
        let Some(row) = self.row(tx).await? else { return Ok(self.clone()) };
        let changed_at = row.pending_since.filter(|_| row.is_outstanding());
        let lease = Self { requested: row.requested, changed_at, ..self.clone() };
        tx.save_column(JobRecord { due_at: None, ..row }, Column::DueAt).await?;
        Ok(lease)
    }

    /// Extends the lease, unless it has been lost.
    pub async fn renew(&self, tx: &Tx, term: Duration) -> Result<bool, DbErr> {
        let Some(mut row) = self.row(tx).await? else { return Ok(false) };
        row.leased_until = Some(tx.now() + term);
        tx.save(row).await?;
        Ok(true)
    }

    /// Each way to end a run says whether the lease was still held, and otherwise changes nothing.
    pub async fn succeed(&self, tx: &Tx, look_again: Option<Duration>) -> Result<bool, DbErr> {
        // A job about a whole pod goes on by the clock for ever, which is no request's doing.
        let goes_by_clock = self.job.resource == Uuid::from(self.job.pod) && look_again.is_some();
        if !goes_by_clock && self.end_if_unasked(tx, look_again).await? {
            return Ok(true);
        }
        self.end(tx, look_again, |row| {
            row.completed = self.requested;
            row.failures = 0;
            (row.error, row.obstacle) = (None, None);
            // What is still outstanding was asked for during this run.
            row.pending_since = row.is_outstanding().then_some(self.claimed_at);
            if goes_by_clock && row.due_at.is_none() {
                row.request_id = None;
            }
        })
        .await
    }

    /// How most runs end, in one statement. False if the job has been asked for again.
    async fn end_if_unasked(&self, tx: &Tx, again: Option<Duration>) -> Result<bool, DbErr> {
        let resting = Entity::update_many()
            .col_expr(Column::DueAt, again.map(|delay| tx.now() + delay).into())
            .col_expr(Column::Completed, self.requested.into())
            .col_expr(Column::Failures, 0i64.into())
            .col_expr(Column::Error, None::<String>.into())
            .col_expr(Column::Obstacle, None::<String>.into())
            .col_expr(Column::PendingSince, None::<i64>.into())
            .col_expr(Column::LeasedUntil, None::<i64>.into())
            .col_expr(Column::UpdatedAt, tx.now().into())
            .filter(self.is_current())
            .filter(Column::Requested.eq(self.requested).and(Column::DueAt.is_null()));
        Ok(resting.exec(tx.db()).await?.rows_affected == 1)
    }

    /// Gives the job back unfinished, though nothing has gone wrong.
    pub async fn postpone(&self, tx: &Tx, delay: Duration) -> Result<bool, DbErr> {
        self.end(tx, Some(delay), |_| ()).await
    }

    pub async fn fail(
        &self,
        tx: &Tx,
        error: &str,
        obstacle: Option<Obstacle>,
        retry: Duration,
    ) -> Result<bool, DbErr> {
        self.end(tx, Some(retry), |row| {
            row.failures += 1;
            row.pending_since.get_or_insert(tx.now());
            row.error = Some(error.replace('\0', ""));
            row.obstacle = obstacle.map(Json);
        })
        .await
    }

    async fn end(
        &self,
        tx: &Tx,
        again: Option<Duration>,
        record: impl FnOnce(&mut JobRecord),
    ) -> Result<bool, DbErr> {
        let Some(mut row) = self.row(tx).await? else { return Ok(false) };
        record(&mut row);
        // A request that came during the run has set `due_at` already.
        row.due_at = row.due_at.into_iter().chain(again.map(|delay| tx.now() + delay)).min();
        if row.due_at.is_some_and(|due| due <= Timestamp::now()) {
            tx.wake_workers();
        }
        row.leased_until = None;
        row.updated_at = tx.now();
        tx.save(row).await?;
        Ok(true)
    }

    fn is_current(&self) -> Expr {
        self.job
            .condition()
            .and(Column::Fence.eq(self.fence))
            .and(Column::LeasedUntil.is_not_null())
    }

    async fn row(&self, tx: &Tx) -> Result<Option<JobRecord>, DbErr> {
        Entity::find().filter(self.is_current()).lock_exclusive().one(tx.db()).await
    }
}
