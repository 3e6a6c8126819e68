use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sea_orm::sea_query::UpdateStatement;
use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseConnection, DbBackend, DbErr, EntityTrait, QueryFilter,
};
use tokio::sync::Notify;
use trefoil_migrations::{Migrator, MigratorTrait};
use trefoil_shares::Slots;
use uuid::Uuid;

use crate::connection::Via;
use crate::group_commit::Queue;
use crate::job::Job;
use crate::pool::Pool;
use crate::table::{Deployment, Tag, deployment, tag};
use crate::transaction::Boxed;
use crate::value::Text;
use crate::{Db, Tx, dialect};

/// How often a transaction is run before its failure is final. After a restart of the server, it
/// may meet every connection of the pool, dead.
const ATTEMPTS: u32 = dialect::CONNECTIONS + 4;
/// A project's transactions mostly wait for one another, and must not fill the queue or the pool.
const TRANSACTIONS_OF_A_PROJECT: usize = 4;
/// How many rows [`Store::check`] writes after a failure. They take more room than a request does.
const ROWS_AFTER_FAILURE: usize = 500;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the URL must start with sqlite://, postgres:// or mysql://")]
    UnknownEngine,
    #[error("an in-memory database would lose everything at exit; name a file")]
    InMemory,
    #[error("the server is too old: trefoil needs MySQL 8.0.17 or MariaDB 10.6")]
    OldMysql,
    #[error("the database was written by a newer trefoil (it has migration {0})")]
    TooNew(String),
    #[error("the schema is not up to date; run `trefoil db upgrade`")]
    TooOld,
    #[error(transparent)]
    Database(#[from] DbErr),
}

/// An error that a transaction can end with.
pub trait TxError: From<DbErr> {
    /// The database failure behind it, if that is what it is.
    fn database(&self) -> Option<&DbErr>;
}

impl TxError for DbErr {
    fn database(&self) -> Option<&DbErr> {
        Some(self)
    }
}

/// The result of a committed transaction.
#[derive(Debug)]
pub struct Written<T> {
    pub value: T,
    /// The jobs that will carry the change to the pods.
    pub jobs: Vec<Job>,
}

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    pool: Arc<Pool>,
    writer: Writer,
    transactions: Slots,
    reader: Db,
    deployment: Deployment,
    jobs_added: Notify,
    is_failing: AtomicBool,
}

enum Writer {
    /// The store is read-only.
    None,
    /// Each transaction has a connection of the pool.
    Pool,
    /// SQLite's, whose one connection keeps its cache of pages by being the only one that writes.
    Group(Queue, Arc<Pool>),
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(url: &str) -> Result<Self, OpenError> {
        let pool = dialect::connect(url, true).await?;
        let tx = schema_transaction(&pool).await?;
        let deployment = dialect::alone_with_schema(tx.db(), upgrade(&tx)).await?;
        tx.commit().await?;
        let writer = match pool.get_database_backend() {
            DbBackend::Sqlite => {
                let writers = Pool::new(pool.clone());
                Writer::Group(Queue::new(writers.clone()), writers)
            }
            _ => Writer::Pool,
        };
        Ok(Self::over(pool, writer, deployment))
    }

    /// Connects to a database that is up to date, and refuses every transaction.
    pub async fn open_read_only(url: &str) -> Result<Self, OpenError> {
        let pool = dialect::connect(url, false).await?;
        let tx = schema_transaction(&pool).await?;
        // Any other look at the migrations would create their table.
        let applied = Migrator::get_applied_migrations_read_only(tx.raw()).await;
        if applied.is_ok_and(|applied| applied.is_empty())
            || check_known(&tx).await? < Migrator::migrations().len()
        {
            return Err(OpenError::TooOld);
        }
        let deployment = deployment::Entity::find().one(tx.db()).await?;
        tx.abandon().await?;
        Ok(Self::over(pool, Writer::None, deployment.ok_or(OpenError::TooOld)?))
    }

    fn over(maker: DatabaseConnection, writer: Writer, deployment: Deployment) -> Self {
        let pool = Pool::new(maker);
        let reader = Db::new(pool.backend(), Via::Pool(pool.clone()));
        let (jobs_added, is_failing) = Default::default();
        let transactions = Slots::each(TRANSACTIONS_OF_A_PROJECT);
        Self(Arc::new(Shared {
            pool,
            writer,
            transactions,
            reader,
            deployment,
            jobs_added,
            is_failing,
        }))
    }

    /// For reading outside a transaction.
    pub fn read(&self) -> &Db {
        &self.0.reader
    }

    /// How many queries have been made outside transactions.
    pub fn reads(&self) -> u64 {
        self.read().0.queries.load(Ordering::Relaxed)
    }

    /// How many statements have been sent, with those that begin and end a transaction.
    pub fn statements(&self) -> u64 {
        let of = |pool: &Pool| pool.statements.load(Ordering::Relaxed);
        of(&self.0.pool)
            + if let Writer::Group(_, writers) = &self.0.writer { of(writers) } else { 0 }
    }

    /// Runs `work` in a transaction, again if it loses a race or its connection. So `work` must
    /// have no effect outside the transaction, and must not wait for the network or start another.
    pub async fn write<T, E, F>(&self, work: impl Fn(Tx) -> F) -> Result<Written<T>, E>
    where
        F: Future<Output = Result<T, E>>,
        E: TxError,
    {
        let mut attempt = 1;
        loop {
            match self.attempt(&work, attempt).await {
                Err(error) if attempt < ATTEMPTS && error.database().is_some_and(may_pass) => {}
                outcome => return outcome.inspect_err(|error| self.note_failure(error.database())),
            }
            let pause = rand::random_range(0..1u64 << attempt.min(7));
            tokio::time::sleep(Duration::from_millis(pause)).await;
            attempt += 1;
        }
    }

    /// Commits one statement, and says how many rows it has changed. On a server that saves two
    /// round trips. As with a commit, an error may come after it has taken effect.
    pub(crate) async fn update(&self, statement: UpdateStatement) -> Result<u64, DbErr> {
        // A test's fate decides at the commit.
        if matches!(self.0.writer, Writer::Pool) && self.read().0.fate.get().is_none() {
            match self.read().execute(&statement).await {
                Err(error) if may_pass(&error) => {}
                outcome => {
                    self.note_failure(outcome.as_ref().err());
                    return Ok(outcome?.rows_affected());
                }
            }
        }
        let written = self.write(async |tx: Tx| tx.db().execute(&statement).await).await?;
        Ok(written.value.rows_affected())
    }

    async fn attempt<T, E, F>(&self, work: &impl Fn(Tx) -> F, attempt: u32) -> Result<Written<T>, E>
    where
        F: Future<Output = Result<T, E>>,
        E: TxError,
    {
        let slot = tokio::time::timeout(dialect::PATIENCE, self.0.transactions.take()).await;
        let _slot = slot.map_err(|_| DbErr::ConnectionAcquire(sea_orm::ConnAcquireErr::Timeout))?;
        let tx = self.begin(attempt).await?;
        let value = match work(tx.clone()).await {
            Ok(value) => value,
            Err(error) => {
                tx.abandon().await?;
                return Err(error);
            }
        };
        let wakes_workers = tx.wakes_workers();
        let jobs = self.commit(tx).await?;
        if wakes_workers {
            self.0.jobs_added.notify_one();
        }
        Ok(Written { value, jobs })
    }

    /// Boxed, or every transaction's future would hold a copy of the drivers' code.
    fn begin(&self, attempt: u32) -> Boxed<'_, Tx> {
        Box::pin(async move {
            let Shared { pool, writer, .. } = &*self.0;
            let via = match writer {
                Writer::None => return Err(DbErr::Custom("the store is read-only".into())),
                Writer::Pool => Via::Transaction(Arc::new(pool.begin().await?.into()), None),
                Writer::Group(queue, _) => {
                    let (session, turn) = queue.join().await?;
                    Via::Transaction(session, Some(turn))
                }
            };
            Ok(Tx::new(Db::new(pool.backend(), via), attempt))
        })
    }

    /// Resolves once this process has made a job due. Other processes' jobs must be polled.
    pub async fn jobs_added(&self) {
        self.0.jobs_added.notified().await;
    }

    pub fn deployment(&self) -> &Deployment {
        &self.0.deployment
    }

    /// Checks that the database takes a change, by committing rows that are deleted again. A disk
    /// that is too full for requests may have room for one row, so after a failure there are many.
    pub async fn check(&self) -> Result<(), DbErr> {
        let rows = if self.is_failing() { ROWS_AFTER_FAILURE } else { 1 };
        let resource_id = Text(Uuid::new_v4());
        let write_and_delete = |tx: Tx| async move {
            tx.insert_all((0..rows).map(|row| Tag { resource_id, tag: format!("{row:0250}") }))
                .await?;
            let written = tag::Column::ResourceId.eq(resource_id);
            tag::Entity::delete_many().filter(written).exec(tx.db()).await
        };
        self.write(write_and_delete).await?;
        if rows > 1 {
            self.0.is_failing.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Whether a transaction has met an outage, and no [`Self::check`] has passed since.
    pub fn is_failing(&self) -> bool {
        self.0.is_failing.load(Ordering::Relaxed)
    }

    fn note_failure(&self, error: Option<&DbErr>) {
        if error.is_some_and(dialect::is_outage) {
            self.0.is_failing.store(true, Ordering::Relaxed);
        }
    }

    pub async fn close(&self) -> Result<(), DbErr> {
        if let Writer::Group(_, writers) = &self.0.writer {
            writers.close().await?;
        }
        self.0.pool.close().await
    }
}

async fn schema_transaction(pool: &DatabaseConnection) -> Result<Tx, DbErr> {
    let via = Via::Schema(dialect::begin_schema_change(pool).await?);
    Ok(Tx::new(Db::new(pool.get_database_backend(), via), 1))
}

fn may_pass(error: &DbErr) -> bool {
    dialect::lost_race(error) || dialect::lost_connection(error)
}

/// Returns how many migrations the database has had.
async fn check_known(tx: &Tx) -> Result<usize, OpenError> {
    let (known, applied) =
        (Migrator::migrations(), Migrator::get_migration_models(tx.raw()).await?);
    match applied.iter().find(|had| known.iter().all(|known| known.name() != had.version)) {
        Some(unknown) => Err(OpenError::TooNew(unknown.version.clone())),
        None => Ok(applied.len()),
    }
}

async fn upgrade(tx: &Tx) -> Result<Deployment, OpenError> {
    check_known(tx).await?;
    Migrator::up(tx.raw(), None).await?;

    if let Some(deployment) = deployment::Entity::find().one(tx.db()).await? {
        return Ok(deployment);
    }
    let marker_key = format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
    let deployment = Deployment { id: Text(Uuid::new_v4()), marker_key: marker_key.into() };
    tx.insert(deployment.clone()).await?;
    Ok(deployment)
}
