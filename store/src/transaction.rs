use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sea_orm::{
    ActiveModelTrait, ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbErr, EntityTrait,
    IntoActiveModel, ModelTrait, QueryTrait, RuntimeErr,
};

use crate::connection::Via;
use crate::job::{self, Job, Request};
use crate::value::Timestamp;
use crate::{Db, dialect};

/// Rows per `INSERT`, which keeps a statement within every engine's limit on parameters.
const BATCH: usize = 500;

type ActiveOf<M> = <<M as ModelTrait>::Entity as EntityTrait>::ActiveModel;

/// An open transaction; see [`Store::write`](crate::Store::write).
#[derive(Clone)]
pub struct Tx {
    db: Db,
    now: Timestamp,
    pending: Arc<Mutex<Pending>>,
}

#[derive(Default)]
struct Pending {
    locks: BTreeSet<String>,
    jobs: BTreeMap<Job, Request>,
}

impl Tx {
    pub(crate) async fn begin(pool: &DatabaseConnection) -> Result<Self, DbErr> {
        let db = Db(Via::Transaction(Arc::new(dialect::begin(pool).await?)));
        Ok(Self { db, now: Timestamp::now(), pending: Arc::default() })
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
        let name = name.to_string();
        let is_new = self.pending().locks.insert(name.clone());
        if is_new { dialect::lock(&self.db, &name).await } else { Ok(()) }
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

    pub async fn delete<M>(&self, row: M) -> Result<(), DbErr>
    where
        M: ModelTrait + IntoActiveModel<ActiveOf<M>>,
    {
        let delete = M::Entity::delete(row.into_active_model()).validate()?;
        self.db.execute(&delete.into_query()).await.map(drop)
    }

    /// Says that intent has changed: `job` must run again before its pod counts as up to date.
    pub fn enqueue(&self, job: Job, project_id: &str) {
        self.request(job, Request { project_id: project_id.into(), due: self.now, changed: true });
    }

    /// Has `job` run no later than `due`, without making anybody wait for it.
    pub fn schedule(&self, job: Job, project_id: &str, due: Timestamp) {
        self.request(job, Request { project_id: project_id.into(), due, changed: false });
    }

    fn request(&self, job: Job, request: Request) {
        let mut pending = self.pending();
        let merged = pending.jobs.entry(job).or_insert_with(|| request.clone());
        merged.due = merged.due.min(request.due);
        merged.changed |= request.changed;
    }

    pub(crate) fn has_jobs(&self) -> bool {
        !self.pending().jobs.is_empty()
    }

    pub(crate) fn raw(&self) -> &DatabaseTransaction {
        match &self.db.0 {
            Via::Transaction(transaction) => transaction,
            Via::Pool(_) => unreachable!("a Tx is only ever made around a transaction"),
        }
    }

    /// Returns the jobs that were enqueued. They are written last and in order, so that two
    /// transactions hold the same job rows only briefly, and never crosswise.
    pub(crate) async fn commit(self) -> Result<Vec<Job>, DbErr> {
        let requests: Vec<_> = std::mem::take(&mut self.pending().jobs).into_iter().collect();
        for batch in requests.chunks(BATCH) {
            job::merge(&self, batch).await?;
        }
        let Via::Transaction(transaction) = self.db.0 else {
            unreachable!("a Tx is only ever made around a transaction")
        };
        let transaction = Arc::into_inner(transaction)
            .ok_or_else(|| DbErr::Custom("a transaction outlived its work".into()))?;
        transaction.commit().await.map_err(|error| match dialect::lost_connection(&error) {
            // It may have been committed, so it must not be run again.
            true => DbErr::Conn(RuntimeErr::Internal(format!("during a commit: {error}"))),
            false => error,
        })?;
        Ok(requests
            .into_iter()
            .filter(|(_, request)| request.changed)
            .map(|(job, _)| job)
            .collect())
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
