//! Everything that differs between database engines.

mod failure;
mod mysql;
pub(crate) mod sqlite;
mod statement;

use std::time::Duration;

pub(crate) use failure::{in_doubt, lost_connection, lost_race};
pub use failure::{is_in_doubt, is_outage};
use sea_orm::{
    ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DatabaseTransaction, DbBackend,
    DbErr, SqliteTransactionMode, TransactionOptions, TransactionTrait,
};
pub use statement::among_found;
pub(crate) use statement::{LockMode, joined, lock, needs_locks, proposed, with_plain_limit};

use crate::{Db, OpenError};

pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
const PREPARED_STATEMENTS: usize = 256;
pub(crate) const CONNECTIONS: u32 = 16;
/// A connection that has been idle for longer is pinged before its next use.
pub(crate) const TRUSTED_WHILE_IDLE: Duration = Duration::from_secs(1);

pub(crate) async fn connect(url: &str, may_create: bool) -> Result<DatabaseConnection, OpenError> {
    let mut options = ConnectOptions::new(url);
    options.sqlx_logging(false).acquire_timeout(PATIENCE);
    match url.split_once(':').map(|(scheme, _)| scheme) {
        Some("sqlite") if url.contains(":memory:") || url.contains("mode=memory") => {
            Err(OpenError::InMemory)
        }
        Some("sqlite") => {
            options
                .max_connections(1)
                .map_sqlx_sqlite_opts(move |it| sqlite::options(it, may_create));
            Ok(Database::connect(options).await?)
        }
        Some("postgres" | "postgresql" | "mysql") => {
            options
                .map_sqlx_postgres_opts(|it| it.statement_cache_capacity(PREPARED_STATEMENTS))
                .max_connections(CONNECTIONS)
                .test_before_acquire_if_idle_for(TRUSTED_WHILE_IDLE);
            Ok(Database::connect(options).await?)
        }
        _ => Err(OpenError::UnknownEngine),
    }
}

/// What each connection starts with.
pub(crate) fn settings(backend: DbBackend) -> &'static str {
    match backend {
        // What is read after taking a lock must include what its last holder wrote.
        DbBackend::MySql => "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        // Each statement is planned once, and a plan made for a small table must not scan it once
        // it has grown. Forbidding scans makes the few that remain look costly enough to compile.
        // A bitmap scan reads all of a range for its first row, dead rows too.
        DbBackend::Postgres => {
            "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off; \
             SET random_page_cost = 1"
        }
        // The log is copied into the database at 64 MiB, so a page that changes often is copied
        // once. Savepoints keep pages in the temporary store.
        _ => "PRAGMA wal_autocheckpoint = 16384; PRAGMA temp_store = MEMORY",
    }
}

pub(crate) fn begin_statement(backend: DbBackend) -> &'static str {
    if backend == DbBackend::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN" }
}

pub(crate) async fn begin_schema_change(
    pool: &DatabaseConnection,
) -> Result<DatabaseTransaction, DbErr> {
    let sqlite_transaction_mode = Some(SqliteTransactionMode::Immediate);
    pool.begin_with_options(TransactionOptions { sqlite_transaction_mode, ..Default::default() })
        .await
}

/// Runs `change` while no other process may change the schema.
pub(crate) async fn alone_with_schema<T>(
    db: &Db,
    change: impl Future<Output = Result<T, OpenError>>,
) -> Result<T, OpenError> {
    if db.get_database_backend() == DbBackend::MySql {
        return mysql::alone_with_schema(db, change).await;
    }
    if needs_locks(db.get_database_backend()) {
        let alone = [("schema".into(), LockMode::Exclusive)];
        db.execute_raw(lock(db.get_database_backend(), &alone)).await?;
    }
    change.await
}
