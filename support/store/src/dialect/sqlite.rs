//! Opening SQLite, and making up for the thread that sqlx gives each of its connections.

use std::ffi::c_int;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::FutureExt;
use libsqlite3_sys as ffi;
use sea_orm::sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sea_orm::sqlx::{self, SqliteConnection};

use super::{PATIENCE, PREPARED_STATEMENTS};

/// How far SQLite's thread may be ahead of the task that reads its rows.
const BUFFERED_ROWS: usize = 1000;
/// Several times what a statement on a few rows takes.
const SPIN: Duration = Duration::from_micros(200);

#[allow(unsafe_code, reason = "sqlx has no option for this setting")]
pub(super) fn options(options: SqliteConnectOptions, may_create: bool) -> SqliteConnectOptions {
    // Its count of memory is behind one lock, which every value of every row would take twice.
    static CONFIGURED: std::sync::Once = std::sync::Once::new();
    // SAFETY: this comes before our first connection, and the option takes one integer.
    CONFIGURED.call_once(|| _ = unsafe { ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0) });
    if may_create {
        // The database holds credentials. A failure here shows again when it is opened.
        _ = File::options().write(true).create_new(true).mode(0o600).open(options.get_filename());
    }
    options
        .create_if_missing(may_create)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(PATIENCE)
        .statement_cache_capacity(PREPARED_STATEMENTS)
        .row_buffer_size(BUFFERED_ROWS)
}

/// Otherwise a statement whose plan might depend on its parameters is compiled for each run.
#[allow(unsafe_code, reason = "sqlx has no option for this setting")]
pub(crate) async fn keep_plans(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let mut locked = connection.lock_handle().await?;
    let (handle, no_answer) = (locked.as_raw_handle().as_ptr(), std::ptr::null_mut::<c_int>());
    // SAFETY: the lock keeps sqlx's thread off the handle, and the option takes these two values.
    unsafe { ffi::sqlite3_db_config(handle, ffi::SQLITE_DBCONFIG_ENABLE_QPSG, 1, no_answer) };
    Ok(())
}

/// Polls for a moment before it sleeps. Waking a thread takes as long as a statement, which others
/// would have to wait for.
pub(crate) async fn spin<F: Future>(statement: F) -> F::Output {
    let (mut statement, began) = (pin!(statement), Instant::now());
    while began.elapsed() < SPIN {
        if let Some(outcome) = statement.as_mut().now_or_never() {
            return outcome;
        }
        std::thread::yield_now();
    }
    statement.await
}
