use std::sync::Arc;

use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, ExecResult,
    QueryResult, Statement,
};

use crate::dialect;

/// Somewhere to run a query. One type serves inside and outside transactions, so that the code
/// which reads rows need not be generic.
#[derive(Clone)]
pub struct Db(pub(crate) Via);

#[derive(Clone)]
pub(crate) enum Via {
    Pool(DatabaseConnection),
    Transaction(Arc<DatabaseTransaction>),
}

macro_rules! forward {
    ($db:ident, $connection:ident => $call:expr) => {
        match &$db.0 {
            Via::Pool($connection) => $call,
            Via::Transaction($connection) => $call,
        }
    };
}

#[async_trait::async_trait]
impl ConnectionTrait for Db {
    fn get_database_backend(&self) -> DbBackend {
        forward!(self, connection => connection.get_database_backend())
    }

    async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        forward!(self, connection => connection.execute_raw(statement).await)
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        forward!(self, connection => connection.execute_unprepared(sql).await)
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        match &self.0 {
            Via::Pool(pool) => persistently(|| pool.query_one_raw(statement.clone())).await,
            Via::Transaction(transaction) => transaction.query_one_raw(statement).await,
        }
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        match &self.0 {
            Via::Pool(pool) => persistently(|| pool.query_all_raw(statement.clone())).await,
            Via::Transaction(transaction) => transaction.query_all_raw(statement).await,
        }
    }
}

/// After a restart of the server, a pool hands out each of its dead connections once.
async fn persistently<T, F>(read: impl Fn() -> F) -> Result<T, DbErr>
where
    F: Future<Output = Result<T, DbErr>>,
{
    for _ in 0..dialect::SERVER_CONNECTIONS {
        match read().await {
            Err(error) if dialect::lost_connection(&error) => {}
            outcome => return outcome,
        }
    }
    read().await
}
