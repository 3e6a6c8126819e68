use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;

use parking_lot::Mutex;
use sea_orm::{
    ActiveModelTrait, ConnectionTrait, DatabaseTransaction, DbErr, EntityTrait, IntoActiveModel,
    ModelTrait, QueryTrait,
};
use trefoil_telemetry::RequestId;
use uuid::Uuid;

use crate::connection::Via;
use crate::dialect::LockMode::{self, Exclusive, Shared};
use crate::job::{self, Job, Request};
use crate::journal::{self, Items};
use crate::value::Timestamp;
use crate::{Db, dialect};

/// Rows per `INSERT`, which keeps a statement within every engine's limit on parameters.
const BATCH: usize = 500;

pub(crate) type Boxed<'a, T> = Pin<Box<dyn Future<Output = Result<T, DbErr>> + Send + 'a>>;

type ActiveOf<M> = <<M as ModelTrait>::Entity as EntityTrait>::ActiveModel;

/// An open transaction; see [`Store::write`](crate::Store::write).
#[derive(Clone)]
pub struct Tx {
    db: Db,
    now: Timestamp,
    attempt: u32,
    pending: Arc<Mutex<Pending>>,
}

#[derive(Default)]
struct Pending {
    locks: BTreeSet<String>,
    jobs: BTreeMap<Job, Request>,
    changes: BTreeMap<Uuid, Items>,
    frees_due_job: bool,
}

impl Tx {
    pub(crate) fn new(db: Db, attempt: u32) -> Self {
        Self { db, now: Timestamp::now(), attempt, pending: Arc::default() }
    }

    /// Whether this is the first run of the work. A first run may skip a check that a unique index
    /// also makes, since a violation has the work run again.
    pub fn is_first_attempt(&self) -> bool {
        self.attempt == 1
    }

    pub fn db(&self) -> &Db {
        &self.db
    }

    /// When the transaction began.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Waits for every other transaction that has locked `name`, and keeps new ones waiting until
    /// this one ends. What was read before the call may be out of date after it.
    pub async fn lock(&self, name: impl Display) -> Result<(), DbErr> {
        if !self.holds(&name) {
            self.take(&[(name.to_string(), Exclusive)]).await?;
        }
        Ok(())
    }

    /// Keeps out those that lock `name`, but not those that share it or add to it. For a change to
    /// rows that none of the latter touches.
    pub async fn share(&self, name: impl Display) -> Result<(), DbErr> {
        if !self.holds(&name) {
            let shared = [(name.to_string(), Shared)];
            self.db.execute_raw(dialect::lock(self.db.get_database_backend(), &shared)).await?;
        }
        Ok(())
    }

    /// Locks `outer` and then `name`, for a transaction that only adds to what `name` guards. So
    /// it need not wait for those that [share](Self::share) it.
    pub async fn lock_to_add(&self, outer: impl Display, name: impl Display) -> Result<(), DbErr> {
        if self.holds(&name) {
            return self.lock(outer).await;
        }
        let adders = (format!("adding to {name}"), Exclusive);
        self.take(&[(outer.to_string(), Exclusive), (name.to_string(), Shared), adders]).await
    }

    async fn take(&self, locks: &[(String, LockMode)]) -> Result<(), DbErr> {
        self.pending.lock().locks.extend(locks.iter().map(|(name, _)| name.clone()));
        self.db.execute_raw(dialect::lock(self.db.get_database_backend(), locks)).await.map(drop)
    }

    /// Whether [`Self::lock`] would change nothing, so that what has been read since is current.
    pub fn holds(&self, name: impl Display) -> bool {
        !dialect::needs_locks(self.db.get_database_backend())
            || self.pending.lock().locks.contains(&name.to_string())
    }

    pub async fn insert<M>(&self, row: M) -> Result<(), DbErr>
    where
        M: ModelTrait + IntoActiveModel<ActiveOf<M>>,
    {
        self.insert_all([row]).await
    }

    pub async fn insert_all<M>(&self, rows: impl IntoIterator<Item = M>) -> Result<(), DbErr>
    where
        M: ModelTrait + IntoActiveModel<ActiveOf<M>>,
    {
        let rows: Vec<_> = rows.into_iter().map(IntoActiveModel::into_active_model).collect();
        for batch in rows.chunks(BATCH) {
            let insert = M::Entity::insert_many(batch.iter().cloned()).into_query();
            self.db.execute(&insert).await?;
        }
        Ok(())
    }

    /// Writes every column of an existing row, which must have been read under its lock.
    pub async fn save<M>(&self, row: M) -> Result<(), DbErr>
    where
        M: ModelTrait + IntoActiveModel<ActiveOf<M>>,
    {
        let update = M::Entity::update(row.into_active_model().reset_all()).validate()?;
        self.db.execute(&update.into_query()).await.map(drop)
    }

    /// As [`Self::save`] for one column, which spares the indexes of the others.
    pub async fn save_column<M>(
        &self,
        row: M,
        column: <M::Entity as EntityTrait>::Column,
    ) -> Result<(), DbErr>
    where
        M: ModelTrait + IntoActiveModel<ActiveOf<M>>,
    {
        let mut row = row.into_active_model();
        row.reset(column);
        let update = M::Entity::update(row).validate()?;
        self.db.execute(&update.into_query()).await.map(drop)
    }

    pub async fn delete<M>(&self, row: M) -> Result<(), DbErr>
    where
        M: ModelTrait + IntoActiveModel<ActiveOf<M>>,
    {
        let delete = M::Entity::delete(row.into_active_model()).validate()?;
        self.db.execute(&delete.into_query()).await.map(drop)
    }

    /// Says that intent has changed: `job` must run again before its pod counts as up to date.
    pub fn enqueue(&self, job: Job, project_id: &str) {
        self.request(job, project_id, self.now, true);
    }

    /// Has `job` run no later than `due`, without making anybody wait for it.
    pub fn schedule(&self, job: Job, project_id: &str, due: Timestamp) {
        self.request(job, project_id, due, false);
    }

    fn request(&self, job: Job, project_id: &str, due: Timestamp, changed: bool) {
        let (mut pending, origin) = (self.pending.lock(), RequestId::current());
        let new = || Request { project_id: project_id.into(), due, changed, origin };
        let merged = pending.jobs.entry(job).or_insert_with(new);
        merged.due = merged.due.min(due);
        merged.changed |= changed;
    }

    /// Has the [`journal`] record that `items` of `subject` have changed.
    pub async fn note(&self, subject: impl Into<Uuid>, items: Items) -> Result<(), DbErr> {
        let subject = subject.into();
        self.lock(subject).await?;
        let none = Items::Only(BTreeSet::new());
        self.pending.lock().changes.entry(subject).or_insert(none).add(items);
        Ok(())
    }

    pub(crate) fn wake_workers(&self) {
        self.pending.lock().frees_due_job = true;
    }

    /// Whether its commit gives workers something to do. They find what is due later by themselves.
    pub(crate) fn wakes_workers(&self) -> bool {
        let (pending, now) = (self.pending.lock(), Timestamp::now());
        pending.frees_due_job || pending.jobs.values().any(|request| request.due <= now)
    }

    /// For migrations.
    pub(crate) fn raw(&self) -> &DatabaseTransaction {
        let Via::Schema(transaction) = &self.db.0.via else { unreachable!("only a store's start") };
        transaction
    }

    /// Returns the jobs that were enqueued. They are written last and in order, so that two
    /// transactions hold the same job rows only briefly, and never crosswise.
    pub(crate) fn commit(self) -> Boxed<'static, Vec<Job>> {
        Box::pin(self.write_jobs_and_commit())
    }

    async fn write_jobs_and_commit(self) -> Result<Vec<Job>, DbErr> {
        let Pending { jobs, changes, .. } = std::mem::take(&mut *self.pending.lock());
        let mut inserts = Vec::new();
        for (subject, items) in changes {
            inserts.push(journal::append(&self, subject, items)?);
        }
        let requests = Vec::from_iter(jobs);
        inserts.extend(requests.chunks(BATCH).map(|batch| job::merge(&self, batch)));
        for insert in dialect::joined(self.db.get_database_backend(), inserts) {
            self.db.execute(&insert).await?;
        }
        self.end(true).await.map_err(|error| match dialect::lost_connection(&error) {
            // It may have been committed, so it must not be run again.
            true => dialect::in_doubt(error),
            false => error,
        })?;
        Ok(requests
            .into_iter()
            .filter(|(_, request)| request.changed)
            .map(|(job, _)| job)
            .collect())
    }

    pub(crate) fn abandon(self) -> Boxed<'static, ()> {
        Box::pin(self.end(false))
    }

    async fn end(self, is_kept: bool) -> Result<(), DbErr> {
        match Arc::into_inner(self.db.0).map(|link| link.via) {
            Some(Via::Transaction(session, Some(turn))) => {
                // The next group needs the connection.
                drop(session);
                turn.end(is_kept).await
            }
            Some(Via::Transaction(session, None)) if is_kept => session.lock().await.commit().await,
            Some(Via::Schema(transaction)) if is_kept => transaction.commit().await,
            Some(_) => Ok(()),
            None => Err(DbErr::Custom("a transaction outlived its work".into())),
        }
    }
}
