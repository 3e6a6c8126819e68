//! Everything that differs between database engines.

use std::time::Duration;

use sea_orm::sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};
use sea_orm::{
    ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DatabaseTransaction, DbBackend,
    DbErr, RuntimeErr, SqlErr, SqliteTransactionMode, Statement, TransactionOptions,
    TransactionTrait,
};

use crate::{Db, OpenError};

const PATIENCE: Duration = Duration::from_secs(30);
const SQLITE_READERS: u32 = 4;
const SERVER_CONNECTIONS: u32 = 16;

pub(crate) struct Pools {
    pub(crate) readers: DatabaseConnection,
    pub(crate) writers: DatabaseConnection,
}

pub(crate) async fn connect(url: &str) -> Result<Pools, OpenError> {
    let mut options = ConnectOptions::new(url);
    options.sqlx_logging(false).acquire_timeout(PATIENCE);
    match url.split_once(':').map(|(scheme, _)| scheme) {
        Some("sqlite") if url.contains(":memory:") || url.contains("mode=memory") => {
            Err(OpenError::InMemory)
        }
        Some("sqlite") => {
            options.test_before_acquire(false).map_sqlx_sqlite_opts(|sqlite| {
                sqlite
                    .create_if_missing(true)
                    .journal_mode(SqliteJournalMode::Wal)
                    .synchronous(SqliteSynchronous::Full)
                    .busy_timeout(PATIENCE)
            });
            // SQLite has one writer. Queueing for one connection is fair; its busy handler is not.
            options.map_sqlx_sqlite_pool_opts(|pool| pool.acquire_slow_threshold(PATIENCE));
            let writers = Database::connect(options.max_connections(1).clone()).await?;
            let readers =
                Database::connect(options.max_connections(SQLITE_READERS).clone()).await?;
            Ok(Pools { readers, writers })
        }
        Some("postgres" | "postgresql") => {
            options
                .max_connections(SERVER_CONNECTIONS)
                .test_before_acquire_if_idle_for(Duration::from_secs(1));
            let pool = Database::connect(options).await?;
            Ok(Pools { readers: pool.clone(), writers: pool })
        }
        _ => Err(OpenError::UnknownEngine),
    }
}

pub(crate) async fn begin(pool: &DatabaseConnection) -> Result<DatabaseTransaction, DbErr> {
    let sqlite_transaction_mode = Some(SqliteTransactionMode::Immediate);
    pool.begin_with_options(TransactionOptions { sqlite_transaction_mode, ..Default::default() })
        .await
}

pub(crate) async fn lock(db: &Db, name: &str) -> Result<(), DbErr> {
    // An immediate SQLite transaction already excludes every other writer.
    if db.get_database_backend() == DbBackend::Postgres {
        let sql = "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))";
        db.execute_raw(Statement::from_sql_and_values(DbBackend::Postgres, sql, [name.into()]))
            .await?;
    }
    Ok(())
}

/// Whether the transaction failed only because another one got in its way.
pub(crate) fn lost_race(error: &DbErr) -> bool {
    const SERIALIZATION_FAILURE: &str = "40001";
    const DEADLOCK: &str = "40P01";

    if let Some(SqlErr::UniqueConstraintViolation(_) | SqlErr::ForeignKeyConstraintViolation(_)) =
        error.sql_err()
    {
        return true;
    }
    let (DbErr::Exec(RuntimeErr::SqlxError(cause)) | DbErr::Query(RuntimeErr::SqlxError(cause))) =
        error
    else {
        return false;
    };
    let code = cause.as_database_error().and_then(|refusal| refusal.code());
    matches!(code.as_deref(), Some(SERIALIZATION_FAILURE | DEADLOCK))
}
