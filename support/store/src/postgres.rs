//! PostgreSQL's connections, kept between uses.
//!
//! sqlx's pool pings a connection whenever it comes back, which doubles the round trips of a plain
//! read. Here one that has answered its last statement is known to be sound, and the pool only makes
//! new ones.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sea_orm::sea_query::Values;
use sea_orm::sqlx::postgres::PgConnection;
use sea_orm::sqlx::query::Query;
use sea_orm::sqlx::{self, AssertSqlSafe, Connection, PgPool};
use sea_orm::{ConnAcquireErr, DbErr, ExecResult, QueryResult, RuntimeErr, Statement};
use sea_query_sqlx::SqlxValues;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::dialect::{PATIENCE, SERVER_CONNECTIONS, TRUSTED_WHILE_IDLE};

/// So that connections follow a name that has come to mean another server.
const LIFETIME: Duration = Duration::from_secs(30 * 60);

/// Each statement is planned once. A plan that was made while its table was small must not read all
/// of it once it has grown. Forbidding that makes the few full reads look costly enough to compile.
const SETTINGS: &str =
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off";

pub(crate) struct Postgres {
    maker: PgPool,
    idle: Mutex<Vec<(Line, Instant)>>,
    turns: Arc<Semaphore>,
}

struct Line {
    connection: PgConnection,
    opened: Instant,
}

/// The use of one connection. Dropping it undoes its open transaction.
pub(crate) struct Session {
    home: Arc<Postgres>,
    held: Option<(Line, OwnedSemaphorePermit)>,
    /// False from the sending of a statement until it has succeeded.
    has_answered: bool,
    is_in_transaction: bool,
}

impl Postgres {
    pub(crate) fn new(maker: PgPool) -> Arc<Self> {
        let turns = Arc::new(Semaphore::new(SERVER_CONNECTIONS as usize));
        Arc::new(Self { maker, idle: Mutex::default(), turns })
    }

    pub(crate) async fn session(self: &Arc<Self>) -> Result<Session, DbErr> {
        let getting = async {
            let closed = |_| DbErr::ConnectionAcquire(ConnAcquireErr::ConnectionClosed);
            let turn = self.turns.clone().acquire_owned().await.map_err(closed)?;
            Ok::<_, DbErr>((self.line().await?, turn))
        };
        let late = |_| DbErr::ConnectionAcquire(ConnAcquireErr::Timeout);
        let held = Some(tokio::time::timeout(PATIENCE, getting).await.map_err(late)??);
        Ok(Session { home: self.clone(), held, has_answered: true, is_in_transaction: false })
    }

    pub(crate) async fn close(&self) {
        self.turns.close();
        let idle = std::mem::take(&mut *self.idle());
        for (line, _) in idle {
            _ = line.connection.close().await;
        }
        self.maker.close().await;
    }

    async fn line(&self) -> Result<Line, DbErr> {
        loop {
            let Some((mut line, used)) = self.idle().pop() else { break };
            if line.opened.elapsed() > LIFETIME {
                _ = line.connection.close().await;
            } else if used.elapsed() < TRUSTED_WHILE_IDLE || line.connection.ping().await.is_ok() {
                return Ok(line);
            }
        }
        Box::pin(self.connect()).await.map_err(|error| match error {
            sqlx::Error::PoolTimedOut => DbErr::ConnectionAcquire(ConnAcquireErr::Timeout),
            error => DbErr::Conn(RuntimeErr::SqlxError(error.into())),
        })
    }

    async fn connect(&self) -> sqlx::Result<Line> {
        let mut connection = self.maker.acquire().await?.detach();
        sqlx::raw_sql(SETTINGS).execute(&mut connection).await?;
        Ok(Line { connection, opened: Instant::now() })
    }

    fn keep(&self, line: Line) {
        self.idle().push((line, Instant::now()));
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Line, Instant)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Session {
    pub(crate) async fn begin(&mut self) -> Result<(), DbErr> {
        self.is_in_transaction = true;
        self.execute_text("BEGIN").await.map(drop)
    }

    pub(crate) async fn commit(mut self) -> Result<(), DbErr> {
        self.execute_text("COMMIT").await?;
        self.is_in_transaction = false;
        Ok(())
    }

    pub(crate) async fn execute(&mut self, change: Statement) -> Result<ExecResult, DbErr> {
        let outcome = bound(change).execute(self.ask()).await;
        self.answered(outcome).map(Into::into)
    }

    pub(crate) async fn execute_text(&mut self, sql: &str) -> Result<ExecResult, DbErr> {
        let outcome = sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).execute(self.ask()).await;
        self.answered(outcome).map(Into::into)
    }

    pub(crate) async fn query(&mut self, query: Statement) -> Result<Vec<QueryResult>, DbErr> {
        let outcome = bound(query).fetch_all(self.ask()).await;
        Ok(self.answered(outcome)?.into_iter().map(Into::into).collect())
    }

    fn ask(&mut self) -> &mut PgConnection {
        self.has_answered = false;
        &mut self.held.as_mut().expect("only dropping takes it").0.connection
    }

    fn answered<T>(&mut self, outcome: sqlx::Result<T>) -> Result<T, DbErr> {
        self.has_answered = outcome.is_ok();
        outcome.map_err(|error| DbErr::Query(RuntimeErr::SqlxError(error.into())))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some((mut line, turn)) = self.held.take() else { return };
        if self.has_answered && !self.is_in_transaction {
            return self.home.keep(line);
        }
        // Without a runtime the connection just ends, which undoes the transaction too.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (home, is_in_transaction) = (self.home.clone(), self.is_in_transaction);
        runtime.spawn(async move {
            let clearing = async {
                match is_in_transaction {
                    true => sqlx::raw_sql("ROLLBACK").execute(&mut line.connection).await.map(drop),
                    false => line.connection.ping().await,
                }
            };
            if let Ok(Ok(())) = tokio::time::timeout(PATIENCE, clearing).await {
                home.keep(line);
            }
            drop(turn);
        });
    }
}

fn bound(statement: Statement) -> Query<'static, sqlx::Postgres, SqlxValues> {
    let values = statement.values.unwrap_or(Values(Vec::new()));
    sqlx::query_with(AssertSqlSafe(statement.sql), SqlxValues(values))
}
