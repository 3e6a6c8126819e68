//! Connections, kept between uses.
//!
//! sqlx's pool pings a connection whenever it comes back, which doubles the round trips of a plain
//! read. Here one that has answered its last statement is known to be sound, and sqlx's pool only
//! makes new ones.
//!
//! A connection to SQLite is a thread, with the priority of the one that opened it. So the reads of
//! an overdrawn project have connections of their own, and nobody else ever gets one of those.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sea_orm::sea_query::Values;
use sea_orm::sqlx::{self, AssertSqlSafe, Connection as _};
use sea_orm::{
    ConnAcquireErr, DatabaseConnection, DbBackend, DbErr, ExecResult, QueryResult, RuntimeErr,
    Statement,
};
use sea_query_sqlx::SqlxValues;
use trefoil_shares::{Priority, Slot, Slots, Usage};

use crate::dialect::{self, CONNECTIONS, PATIENCE, TRUSTED_WHILE_IDLE};

/// So that connections follow a name that has come to mean another server.
const LIFETIME: Duration = Duration::from_secs(30 * 60);

pub(crate) struct Pool {
    maker: DatabaseConnection,
    idle: Mutex<Vec<(Line, Instant)>>,
    turns: Slots,
    pub(crate) statements: AtomicU64,
}

struct Line {
    connection: Connection,
    opened: Instant,
    /// Its thread runs only on a processor that nothing else wants.
    is_yielding: bool,
}

enum Connection {
    Mysql(sqlx::MySqlConnection),
    Postgres(sqlx::PgConnection),
    Sqlite(sqlx::SqliteConnection),
}

/// The drivers have the same methods, but no type in common that sea-orm takes rows from.
macro_rules! on_driver {
    ($connection:expr, $driver:ident => $call:expr) => {
        match $connection {
            Connection::Mysql($driver) => $call,
            Connection::Postgres($driver) => $call,
            Connection::Sqlite($driver) => $call,
        }
    };
}

/// The use of one connection. Dropping it undoes its open transaction.
pub(crate) struct Session {
    home: Arc<Pool>,
    held: Option<(Line, Slot)>,
    /// False from the sending of a statement until it has succeeded.
    has_answered: bool,
    is_in_transaction: bool,
    /// Whether other transactions wait for SQLite's one writer.
    pub(crate) is_awaited: bool,
    /// SQLite ends a transaction by itself after such an error, and would commit what follows.
    outage: Option<DbErr>,
}

impl Pool {
    pub(crate) fn new(maker: DatabaseConnection) -> Arc<Self> {
        let turns = Slots::halved(CONNECTIONS as usize);
        Arc::new(Self { maker, idle: Mutex::default(), turns, statements: 0.into() })
    }

    pub(crate) fn backend(&self) -> DbBackend {
        self.maker.get_database_backend()
    }

    pub(crate) async fn session(self: &Arc<Self>) -> Result<Session, DbErr> {
        self.session_that(false).await
    }

    /// For one query outside a transaction, which holds no lock that others wait for.
    pub(crate) async fn reader(self: &Arc<Self>) -> Result<Session, DbErr> {
        let is_sqlite = self.backend() == DbBackend::Sqlite;
        self.session_that(is_sqlite && Priority::current() == Priority::Idle).await
    }

    async fn session_that(self: &Arc<Self>, is_yielding: bool) -> Result<Session, DbErr> {
        let getting = async {
            let turn = self.turns.take().await;
            Ok::<_, DbErr>((self.line(is_yielding).await?, turn))
        };
        let late = |_| DbErr::ConnectionAcquire(ConnAcquireErr::Timeout);
        let held = Some(tokio::time::timeout(PATIENCE, getting).await.map_err(late)??);
        let home = self.clone();
        Ok(Session {
            home,
            held,
            has_answered: true,
            is_in_transaction: false,
            is_awaited: false,
            outage: None,
        })
    }

    pub(crate) async fn begin(self: &Arc<Self>) -> Result<Session, DbErr> {
        let mut session = self.session().await?;
        session.is_in_transaction = true;
        session.execute_text(dialect::begin_statement(self.backend())).await?;
        Ok(session)
    }

    pub(crate) async fn close(&self) -> Result<(), DbErr> {
        let idle = std::mem::take(&mut *self.idle.lock());
        for (line, _) in idle {
            line.close().await;
        }
        self.maker.close_by_ref().await
    }

    fn take_idle(&self, is_yielding: bool) -> Option<(Line, Instant)> {
        let mut idle = self.idle.lock();
        let at = idle.iter().rposition(|(line, _)| line.is_yielding == is_yielding)?;
        Some(idle.remove(at))
    }

    async fn line(self: &Arc<Self>, is_yielding: bool) -> Result<Line, DbErr> {
        while let Some((mut line, used)) = self.take_idle(is_yielding) {
            if line.opened.elapsed() > LIFETIME {
                line.close().await;
            } else if used.elapsed() < TRUSTED_WHILE_IDLE || line.ping().await.is_ok() {
                return Ok(line);
            }
        }
        let connecting = Box::pin(self.clone().connect(is_yielding));
        let line = match is_yielding {
            true => connecting.await,
            // A new task is on a thread of the usual priority.
            false => tokio::spawn(connecting).await.unwrap_or(Err(sqlx::Error::WorkerCrashed)),
        };
        line.map_err(|error| match error {
            sqlx::Error::PoolTimedOut => DbErr::ConnectionAcquire(ConnAcquireErr::Timeout),
            error => DbErr::Conn(RuntimeErr::SqlxError(error.into())),
        })
    }

    async fn connect(self: Arc<Self>, is_yielding: bool) -> sqlx::Result<Line> {
        let maker = &self.maker;
        let connection = match self.backend() {
            DbBackend::MySql => {
                Connection::Mysql(maker.get_mysql_connection_pool().acquire().await?.detach())
            }
            DbBackend::Postgres => {
                Connection::Postgres(maker.get_postgres_connection_pool().acquire().await?.detach())
            }
            _ => {
                let mut connection = maker.get_sqlite_connection_pool().acquire().await?.detach();
                dialect::sqlite::keep_plans(&mut connection).await?;
                Connection::Sqlite(connection)
            }
        };
        let mut line = Line { connection, opened: Instant::now(), is_yielding };
        line.run(dialect::settings(self.backend())).await?;
        Ok(line)
    }
}

impl Line {
    async fn run(&mut self, sql: &str) -> sqlx::Result<ExecResult> {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        on_driver!(&mut self.connection, driver => sql.execute(driver).await.map(Into::into))
    }

    async fn ping(&mut self) -> sqlx::Result<()> {
        on_driver!(&mut self.connection, driver => driver.ping().await)
    }

    async fn close(self) {
        _ = on_driver!(self.connection, driver => driver.close().await);
    }
}

impl Session {
    /// How many all sessions of its pool have sent.
    pub(crate) fn statements(&self) -> u64 {
        self.home.statements.load(Ordering::Relaxed)
    }

    pub(crate) async fn commit(&mut self) -> Result<(), DbErr> {
        self.execute_text("COMMIT").await?;
        self.is_in_transaction = false;
        Ok(())
    }

    pub(crate) async fn execute(&mut self, change: Statement) -> Result<ExecResult, DbErr> {
        let (sql, values) = parts(change);
        self.ask(|line| async {
            on_driver!(&mut line.connection, driver => {
                sqlx::query_with(sql, values).execute(driver).await.map(Into::into)
            })
        })
        .await
    }

    pub(crate) async fn execute_text(&mut self, sql: &str) -> Result<ExecResult, DbErr> {
        self.ask(|line| line.run(sql)).await
    }

    pub(crate) async fn query(&mut self, query: Statement) -> Result<Vec<QueryResult>, DbErr> {
        let (sql, values) = parts(query);
        self.ask(|line| async {
            on_driver!(&mut line.connection, driver => {
                let rows = sqlx::query_with(sql, values).fetch_all(driver).await?;
                Ok(rows.into_iter().map(Into::into).collect())
            })
        })
        .await
    }

    async fn ask<'a, T, F>(&'a mut self, send: impl FnOnce(&'a mut Line) -> F) -> Result<T, DbErr>
    where
        F: Future<Output = sqlx::Result<T>>,
    {
        self.outage.clone().map_or(Ok(()), Err)?;
        self.has_answered = false;
        self.home.statements.fetch_add(1, Ordering::Relaxed);

        let began = Instant::now();
        let sent = send(&mut self.held.as_mut().expect("only dropping takes it").0);
        let outcome = if self.is_awaited { dialect::sqlite::spin(sent).await } else { sent.await };
        Usage::charge(began.elapsed());
        self.has_answered = outcome.is_ok();
        let outcome = outcome.map_err(|error| DbErr::Query(RuntimeErr::SqlxError(error.into())));
        self.outage = outcome.as_ref().err().filter(|error| dialect::is_outage(error)).cloned();
        outcome
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some((mut line, turn)) = self.held.take() else { return };
        if self.has_answered && !self.is_in_transaction {
            return self.home.idle.lock().push((line, Instant::now()));
        }
        // Without a runtime the connection just ends, which undoes the transaction too.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (home, is_in_transaction) = (self.home.clone(), self.is_in_transaction);
        runtime.spawn(async move {
            let clearing = async {
                match is_in_transaction {
                    true => line.run("ROLLBACK").await.map(drop),
                    false => line.ping().await,
                }
            };
            if let Ok(Ok(())) = tokio::time::timeout(PATIENCE, clearing).await {
                home.idle.lock().push((line, Instant::now()));
            }
            drop(turn);
        });
    }
}

fn parts(statement: Statement) -> (AssertSqlSafe<String>, SqlxValues) {
    (AssertSqlSafe(statement.sql), SqlxValues(statement.values.unwrap_or(Values(Vec::new()))))
}

#[cfg(test)]
mod tests {
    use sea_orm::Database;
    use trefoil_shares::aside;

    use super::*;

    #[tokio::test]
    async fn a_connection_that_yields_serves_only_reads_that_yield() {
        let pool = Pool::new(Database::connect("sqlite::memory:").await.unwrap());
        let yields = |it: Result<Session, DbErr>| it.unwrap().held.as_ref().unwrap().0.is_yielding;
        let own = pool.clone();
        let overdrawn = async move { [yields(own.reader().await), yields(own.begin().await)] };
        assert_eq!(aside(Priority::Idle, overdrawn).await.unwrap(), [true, false]);
        assert!(!yields(pool.reader().await));
    }
}
