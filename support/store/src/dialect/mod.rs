//! Everything that differs between database engines.

mod failure;
mod mysql;
mod statement;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use sea_orm::sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sea_orm::{
    ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DatabaseTransaction, DbBackend,
    DbErr, SqliteTransactionMode, TransactionOptions, TransactionTrait,
};

use crate::{Db, OpenError};
pub(crate) use failure::{in_doubt, lost_connection, lost_race};
pub use failure::{is_in_doubt, is_outage};
pub(crate) use statement::{joined, joins_writes, locks, needs_locks, proposed, with_plain_limit};

pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const PREPARED_STATEMENTS: usize = 256;
pub(crate) const SERVER_CONNECTIONS: u32 = 16;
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
            if may_create {
                create_private(url);
            }
            options.max_connections(1).map_sqlx_sqlite_opts(move |sqlite| {
                sqlite
                    .create_if_missing(may_create)
                    .journal_mode(SqliteJournalMode::Wal)
                    .synchronous(SqliteSynchronous::Full)
                    .busy_timeout(PATIENCE)
            });
            Ok(Database::connect(options).await?)
        }
        Some("postgres" | "postgresql" | "mysql") => {
            options
                .map_sqlx_mysql_pool_opts(mysql::read_committed)
                .map_sqlx_postgres_opts(|it| it.statement_cache_capacity(PREPARED_STATEMENTS))
                .max_connections(SERVER_CONNECTIONS)
                .test_before_acquire_if_idle_for(TRUSTED_WHILE_IDLE);
            Ok(Database::connect(options).await?)
        }
        _ => Err(OpenError::UnknownEngine),
    }
}

/// The database holds credentials. A failure here shows again when it is opened.
fn create_private(url: &str) {
    if let Ok(options) = url.parse::<SqliteConnectOptions>() {
        _ = File::options().write(true).create_new(true).mode(0o600).open(options.get_filename());
    }
}

pub(crate) async fn begin(pool: &DatabaseConnection) -> Result<DatabaseTransaction, DbErr> {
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
    for lock in locks(db.get_database_backend(), vec!["schema".into()]) {
        db.execute_raw(lock).await?;
    }
    change.await
}
