use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use sea_orm::{
    ConnectionTrait, DatabaseConnection, DbBackend, DbErr, ExecResult, QueryResult, Statement,
};

use crate::dialect::{self, with_plain_limit};
use crate::faults::Fate;
use crate::open::Open;
use crate::postgres::Postgres;
use crate::sqlite::{self, Member, Sqlite};

/// Somewhere to run a query. One type serves inside and outside transactions, so that the code
/// which reads rows need not be generic.
#[derive(Clone)]
pub struct Db(pub(crate) Arc<Link>);

pub(crate) struct Link {
    pub(crate) via: Via,
    pub(crate) queries: AtomicU64,
    pub(crate) fate: OnceLock<Fate>,
}

pub(crate) enum Via {
    Pool(DatabaseConnection),
    Postgres(Arc<Postgres>),
    Transaction(Open),
    File(Arc<Sqlite>),
    Group(Member),
}

impl Db {
    pub(crate) fn new(via: Via) -> Self {
        Self(Arc::new(Link { via, queries: 0.into(), fate: OnceLock::new() }))
    }
}

#[async_trait::async_trait]
impl ConnectionTrait for Db {
    fn get_database_backend(&self) -> DbBackend {
        match &self.0.via {
            Via::Pool(pool) => pool.get_database_backend(),
            Via::Postgres(_) => DbBackend::Postgres,
            Via::Transaction(open) => open.backend(),
            Via::File(_) | Via::Group(_) => DbBackend::Sqlite,
        }
    }

    async fn execute_raw(&self, change: Statement) -> Result<ExecResult, DbErr> {
        match &self.0.via {
            Via::Pool(pool) => pool.execute_raw(change).await,
            Via::Postgres(server) => server.session().await?.execute(change).await,
            Via::Transaction(open) => open.execute(change).await,
            Via::File(file) => file.read(move |it| sqlite::execute(it, &change)).await,
            Via::Group(member) => member.run(|it| sqlite::execute(it, &change)).await,
        }
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        match &self.0.via {
            Via::Pool(pool) => pool.execute_unprepared(sql).await,
            Via::Postgres(server) => server.session().await?.execute_text(sql).await,
            Via::Transaction(open) => open.execute_text(sql).await,
            Via::File(file) => {
                let sql = sql.to_owned();
                file.read(move |it| sqlite::execute_all(it, &sql)).await
            }
            Via::Group(member) => member.run(|it| sqlite::execute_all(it, sql)).await,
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
            Via::Pool(pool) => Box::pin(persistently(|| pool.query_all_raw(query.clone()))).await,
            Via::Postgres(server) => {
                let ask = || async { server.session().await?.query(query.clone()).await };
                Box::pin(persistently(ask)).await
            }
            Via::Transaction(open) => Box::pin(open.query(query)).await,
            Via::File(file) => file.read(move |it| sqlite::query(it, &query)).await,
            Via::Group(member) => member.run(|it| sqlite::query(it, &query)).await,
        }
    }
}

/// After a restart of the server, a pool hands out each of its dead connections once.
async fn persistently<T, F>(ask: impl Fn() -> F) -> Result<T, DbErr>
where
    F: Future<Output = Result<T, DbErr>>,
{
    for _ in 0..dialect::SERVER_CONNECTIONS {
        match ask().await {
            Err(error) if dialect::lost_connection(&error) => {}
            outcome => return outcome,
        }
    }
    ask().await
}
