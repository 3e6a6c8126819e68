use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use sea_orm::{
    ConnectionTrait, DatabaseTransaction, DbBackend, DbErr, ExecResult, QueryResult, Statement,
};
use tokio::sync::Mutex;

use crate::dialect::{self, with_plain_limit};
use crate::faults::Fate;
use crate::group_commit::Turn;
use crate::pool::{Pool, Session};

/// Somewhere to run a query. One type serves inside and outside transactions, so that the code
/// which reads rows need not be generic.
#[derive(Clone)]
pub struct Db(pub(crate) Arc<Link>);

pub(crate) struct Link {
    backend: DbBackend,
    pub(crate) via: Via,
    pub(crate) queries: AtomicU64,
    pub(crate) fate: OnceLock<Fate>,
}

pub(crate) enum Via {
    Pool(Arc<Pool>),
    /// On SQLite it is a turn in a transaction that others share.
    Transaction(Arc<Mutex<Session>>, Option<Turn>),
    /// Migrations take only sea-orm's own transactions.
    Schema(DatabaseTransaction),
}

impl Db {
    pub(crate) fn new(backend: DbBackend, via: Via) -> Self {
        Self(Arc::new(Link { backend, via, queries: 0.into(), fate: OnceLock::new() }))
    }
}

#[async_trait::async_trait]
impl ConnectionTrait for Db {
    fn get_database_backend(&self) -> DbBackend {
        self.0.backend
    }

    async fn execute_raw(&self, change: Statement) -> Result<ExecResult, DbErr> {
        match &self.0.via {
            Via::Pool(pool) => pool.session().await?.execute(change).await,
            Via::Transaction(session, _) => session.lock().await.execute(change).await,
            Via::Schema(transaction) => transaction.execute_raw(change).await,
        }
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        match &self.0.via {
            Via::Pool(pool) => pool.session().await?.execute_text(sql).await,
            Via::Transaction(session, _) => session.lock().await.execute_text(sql).await,
            Via::Schema(transaction) => transaction.execute_unprepared(sql).await,
        }
    }

    /// sea-orm limits such queries to one row itself.
    async fn query_one_raw(&self, query: Statement) -> Result<Option<QueryResult>, DbErr> {
        Ok(self.query_all_raw(query).await?.into_iter().next())
    }

    async fn query_all_raw(&self, query: Statement) -> Result<Vec<QueryResult>, DbErr> {
        self.before_read().await?;
        let query = with_plain_limit(query);
        self.0.queries.fetch_add(1, Ordering::Relaxed);
        match &self.0.via {
            Via::Pool(pool) => {
                persistently(|| async { pool.reader().await?.query(query.clone()).await }).await
            }
            Via::Transaction(session, _) => session.lock().await.query(query).await,
            Via::Schema(transaction) => transaction.query_all_raw(query).await,
        }
    }
}

/// After a restart of the server, a pool hands out each of its dead connections once.
async fn persistently<T, F>(ask: impl Fn() -> F) -> Result<T, DbErr>
where
    F: Future<Output = Result<T, DbErr>>,
{
    for _ in 0..dialect::CONNECTIONS {
        match ask().await {
            Err(error) if dialect::lost_connection(&error) => {}
            outcome => return outcome,
        }
    }
    ask().await
}
