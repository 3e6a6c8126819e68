//! What a database's errors mean for the one who gets them.

use sea_orm::sqlx::mysql::MySqlDatabaseError;
use sea_orm::sqlx::sqlite::SqliteError;
use sea_orm::{DbErr, RuntimeErr, SqlErr, sqlx};

/// Whether the transaction failed only because another one got in its way.
pub(crate) fn lost_race(error: &DbErr) -> bool {
    /// MySQL's deadlocks have this state too.
    const SERIALIZATION_FAILURE: &str = "40001";
    const DEADLOCK: &str = "40P01";

    matches!(
        error.sql_err(),
        Some(SqlErr::UniqueConstraintViolation(_) | SqlErr::ForeignKeyConstraintViolation(_))
    ) || matches!(state(error).as_deref(), Some(SERIALIZATION_FAILURE | DEADLOCK))
}

/// Whether a connection that used to work has ended, as all do when the server restarts.
pub(crate) fn lost_connection(error: &DbErr) -> bool {
    /// The standard's class for connections, PostgreSQL's for shutdowns, and MariaDB's "killed".
    const STATES: [&str; 3] = ["08", "57P", "70100"];

    matches!(cause(error), Some(sqlx::Error::Io(_)))
        || state(error).is_some_and(|state| STATES.iter().any(|start| state.starts_with(start)))
}

/// Whether the database is out of reach, too busy or unable to write, so that the same request may
/// work later.
pub fn is_outage(error: &DbErr) -> bool {
    matches!(error, DbErr::ConnectionAcquire(_) | DbErr::Conn(_))
        || lost_connection(error)
        || cannot_write(error)
}

/// Whether its disk is full or failing, or it is read-only.
fn cannot_write(error: &DbErr) -> bool {
    /// A read-only transaction, and PostgreSQL's full disk and I/O error.
    const STATES: [&str; 3] = ["25006", "53100", "58030"];
    /// Disk full, error on write, error of the storage engine, table full, and `read_only`.
    const MYSQL_NUMBERS: [u16; 5] = [1021, 1026, 1030, 1114, 1290];
    /// Busy for too long, read-only, I/O error and full disk, in the low byte of a code.
    const SQLITE_CODES: [u8; 4] = [5, 8, 10, 13];

    let refusal = cause(error).and_then(sqlx::Error::as_database_error);
    let of_mysql = refusal.and_then(|it| it.try_downcast_ref::<MySqlDatabaseError>());
    let of_sqlite = refusal.filter(|it| it.try_downcast_ref::<SqliteError>().is_some());
    let code = of_sqlite.and_then(|it| it.code()?.parse::<u32>().ok());
    state(error).is_some_and(|state| STATES.contains(&state.as_str()))
        || of_mysql.is_some_and(|it| MYSQL_NUMBERS.contains(&it.number()))
        || code.is_some_and(|code| SQLITE_CODES.contains(&(code as u8)))
}

#[derive(Debug, thiserror::Error)]
#[error("during a commit: {0}")]
struct InDoubt(DbErr);

/// Marks the end of a connection during a commit.
pub(crate) fn in_doubt(error: DbErr) -> DbErr {
    let cause = sqlx::Error::AnyDriverError(InDoubt(error).into());
    DbErr::Conn(RuntimeErr::SqlxError(cause.into()))
}

/// Whether the transaction may have been committed all the same.
pub fn is_in_doubt(error: &DbErr) -> bool {
    matches!(cause(error), Some(sqlx::Error::AnyDriverError(cause)) if cause.is::<InDoubt>())
}

fn state(error: &DbErr) -> Option<String> {
    Some(cause(error)?.as_database_error()?.code()?.into())
}

fn cause(error: &DbErr) -> Option<&sqlx::Error> {
    match error {
        DbErr::Conn(RuntimeErr::SqlxError(cause))
        | DbErr::Exec(RuntimeErr::SqlxError(cause))
        | DbErr::Query(RuntimeErr::SqlxError(cause)) => Some(cause),
        _ => None,
    }
}
