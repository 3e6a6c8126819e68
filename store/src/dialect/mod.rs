//! Everything that differs between database engines.

mod failure;
mod mysql;

use std::time::Duration;

use sea_orm::sea_query::{Expr, Func, IntoIden};
use sea_orm::sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};
use sea_orm::{
    ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DatabaseTransaction, DbBackend,
    DbErr, SqliteTransactionMode, Statement, TransactionOptions, TransactionTrait,
};

use crate::{Db, OpenError};
pub use failure::is_outage;
pub(crate) use failure::{lost_connection, lost_race};

const PATIENCE: Duration = Duration::from_secs(30);
const SQLITE_READERS: u32 = 4;
pub(crate) const SERVER_CONNECTIONS: u32 = 16;

pub(crate) struct Pools {
    pub(crate) readers: DatabaseConnection,
    pub(crate) writers: DatabaseConnection,
}

pub(crate) async fn connect(url: &str, may_create: bool) -> Result<Pools, OpenError> {
    let mut options = ConnectOptions::new(url);
    options.sqlx_logging(false).acquire_timeout(PATIENCE);
    match url.split_once(':').map(|(scheme, _)| scheme) {
        Some("sqlite") if url.contains(":memory:") || url.contains("mode=memory") => {
            Err(OpenError::InMemory)
        }
        Some("sqlite") => {
            options.test_before_acquire(false).map_sqlx_sqlite_opts(move |sqlite| {
                sqlite
                    .create_if_missing(may_create)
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
        Some("postgres" | "postgresql" | "mysql") => {
            options
                .map_sqlx_mysql_pool_opts(mysql::read_committed)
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
    let backend = db.get_database_backend();
    let sql = match backend {
        DbBackend::Postgres => "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))",
        DbBackend::MySql => mysql::LOCK,
        // An immediate SQLite transaction already excludes every other writer.
        _ => return Ok(()),
    };
    db.execute_raw(Statement::from_sql_and_values(backend, sql, [name.into()])).await.map(drop)
}

/// Runs `change` while no other process may change the schema.
pub(crate) async fn alone_with_schema<T>(
    db: &Db,
    change: impl Future<Output = Result<T, OpenError>>,
) -> Result<T, OpenError> {
    if db.get_database_backend() == DbBackend::MySql {
        return mysql::alone_with_schema(db, change).await;
    }
    lock(db, "schema").await?;
    change.await
}

/// In an upsert, the value that the row would have had if it had been new.
pub(crate) fn proposed(db: &Db, column: impl IntoIden) -> Expr {
    match db.get_database_backend() {
        DbBackend::MySql => Func::cust("VALUES").arg(Expr::col(column.into_iden())).into(),
        _ => Expr::col(("excluded", column.into_iden())),
    }
}
