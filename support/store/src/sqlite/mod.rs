//! SQLite, called on the thread that asks.
//!
//! sqlx gives each connection a thread of its own, and waking that costs several times as much as
//! most statements. So only what may take long leaves the runtime's threads: a commit that waits
//! for the disk, and a read that turns out to be slow. Migrations still go through sqlx.

mod group;
mod statement;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use sea_orm::{ConnAcquireErr, DbErr, RuntimeErr, sqlx};
use tokio::sync::Semaphore;
use tokio::task::coop::consume_budget;

use crate::dialect::{PATIENCE, PREPARED_STATEMENTS};
pub(crate) use group::{Member, Queue};
pub(crate) use statement::{execute, execute_all, query};

/// How long a read may keep one of the runtime's threads.
const QUICK: Duration = Duration::from_millis(10);
const STEPS_BETWEEN_LOOKS_AT_THE_CLOCK: i32 = 2000;
const SLOW_READS_AT_ONCE: usize = 4;
const BUSY_PAUSE: Duration = Duration::from_millis(1);

/// The log is copied into the database at 64 MiB, so a page that changes often is copied once.
/// Savepoints keep pages in the temporary store.
const WRITER_SETTINGS: &str = "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; \
                               PRAGMA wal_autocheckpoint = 16384; PRAGMA temp_store = MEMORY; \
                               PRAGMA busy_timeout = 0";

pub(crate) struct Sqlite {
    path: PathBuf,
    idle_readers: Mutex<Vec<Connection>>,
    slow_reads: Semaphore,
    writer: Mutex<Option<Connection>>,
}

impl Sqlite {
    /// The file must exist, and be in WAL mode.
    pub(crate) fn new(path: PathBuf) -> Arc<Self> {
        let (idle_readers, writer) = Default::default();
        let slow_reads = Semaphore::new(SLOW_READS_AT_ONCE);
        Arc::new(Self { path, idle_readers, slow_reads, writer })
    }

    /// `work` may be interrupted and run again.
    pub(crate) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, DbErr> {
        consume_budget().await;
        match self.with_reader(Some(Instant::now() + QUICK), &work) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {}
            outcome => return outcome.map_err(failure),
        }
        let (_turn, this) = (self.slow_reads.acquire().await, self.clone());
        off_the_runtime(move || this.with_reader(None, &work).map_err(failure)).await
    }

    fn with_reader<T>(
        &self,
        deadline: Option<Instant>,
        work: &impl Fn(&Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let idle = lock(&self.idle_readers).pop();
        let mut reader = idle.map_or_else(|| self.connect(""), Ok)?;
        let is_late = deadline.map(|deadline| move || Instant::now() > deadline);
        reader.progress_handler(STEPS_BETWEEN_LOOKS_AT_THE_CLOCK, is_late)?;
        let outcome = work(&reader);
        lock(&self.idle_readers).push(reader);
        outcome
    }

    /// Within the open transaction. SQLite ends that by itself after some errors.
    fn write<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, DbErr> {
        match lock(&self.writer).as_ref().filter(|writer| !writer.is_autocommit()) {
            Some(writer) => work(writer).map_err(failure),
            None => Err(lost("the transaction has ended")),
        }
    }

    fn command(&self, sql: &str) -> Result<(), DbErr> {
        self.write(|writer| command(writer, sql))
    }

    /// Waits for other processes, without holding a thread.
    async fn begin(&self) -> Result<(), DbErr> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            match self.try_to_begin() {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {}
                outcome => return outcome.map_err(failure),
            }
            tokio::time::sleep(BUSY_PAUSE).await;
        }
        Err(DbErr::ConnectionAcquire(ConnAcquireErr::Timeout))
    }

    fn try_to_begin(&self) -> rusqlite::Result<()> {
        let mut slot = lock(&self.writer);
        let writer = slot.take().map_or_else(|| self.connect(WRITER_SETTINGS), Ok)?;
        command(slot.insert(writer), "BEGIN IMMEDIATE")
    }

    /// Undoes the open transaction, whatever state it is in.
    fn drop_writer(&self) {
        lock(&self.writer).take();
    }

    pub(crate) fn close(&self) {
        lock(&self.idle_readers).clear();
        self.drop_writer();
    }

    fn connect(&self, settings: &str) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.path, flags)?;
        connection.set_prepared_statement_cache_capacity(PREPARED_STATEMENTS);
        // Otherwise a statement whose plan might depend on its parameters is compiled for each run.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.execute_batch(settings)?;
        Ok(connection)
    }
}

/// Whether `error` is the breach of a key, which another writer's change may explain.
pub(crate) fn is_conflict(error: &sqlx::Error) -> bool {
    use rusqlite::ffi::{
        SQLITE_CONSTRAINT_FOREIGNKEY, SQLITE_CONSTRAINT_PRIMARYKEY, SQLITE_CONSTRAINT_UNIQUE,
    };

    matches!(
        cause(error).map(|cause| cause.extended_code),
        Some(
            SQLITE_CONSTRAINT_FOREIGNKEY | SQLITE_CONSTRAINT_PRIMARYKEY | SQLITE_CONSTRAINT_UNIQUE
        )
    )
}

/// Whether `error` says that the disk is full or failing, or the file read-only.
pub(crate) fn cannot_write(error: &sqlx::Error) -> bool {
    matches!(
        cause(error).map(|cause| cause.code),
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::ReadOnly)
    )
}

fn cause(error: &sqlx::Error) -> Option<&rusqlite::ffi::Error> {
    let sqlx::Error::AnyDriverError(cause) = error else { return None };
    cause.downcast_ref::<rusqlite::Error>()?.sqlite_error()
}

fn command(connection: &Connection, sql: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.raw_execute().map(drop)
}

async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, DbErr> + Send + 'static,
) -> Result<T, DbErr> {
    tokio::task::spawn_blocking(work).await.map_err(|_| lost("the process is stopping"))?
}

fn failure(error: rusqlite::Error) -> DbErr {
    DbErr::Exec(RuntimeErr::SqlxError(Arc::new(sqlx::Error::AnyDriverError(error.into()))))
}

fn lost(why: &str) -> DbErr {
    DbErr::Conn(RuntimeErr::Internal(why.into()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
