//! What a database's errors mean for the one who gets them.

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
        || cause(error).is_some_and(crate::sqlite::is_conflict)
}

/// Whether a connection that used to work has ended, as all do when the server restarts.
pub(crate) fn lost_connection(error: &DbErr) -> bool {
    /// The standard's class for connections, PostgreSQL's for shutdowns, and MariaDB's "killed".
    const STATES: [&str; 3] = ["08", "57P", "70100"];

    matches!(cause(error), Some(sqlx::Error::Io(_)))
        || state(error).is_some_and(|state| STATES.iter().any(|start| state.starts_with(start)))
}

/// Whether the database is out of reach or too busy, so that the same request may work later.
pub fn is_outage(error: &DbErr) -> bool {
    matches!(error, DbErr::ConnectionAcquire(_) | DbErr::Conn(_)) || lost_connection(error)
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
