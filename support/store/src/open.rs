//! An open transaction on a server, or on any engine while its schema is changed.

use std::sync::Arc;

use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, ExecResult,
    QueryResult, Statement,
};
use tokio::sync::Mutex;

use crate::deferred::Deferred;
use crate::dialect;
use crate::postgres::{Postgres, Session};

pub(crate) struct Open {
    wire: Wire,
    /// Locked while it is being sent, so that nothing overtakes it.
    deferred: Mutex<Deferred>,
}

enum Wire {
    Orm(DatabaseTransaction),
    Postgres(Box<Mutex<Session>>),
}

impl Open {
    pub(crate) async fn begin(pool: &DatabaseConnection) -> Result<Self, DbErr> {
        Ok(Self { wire: Wire::Orm(dialect::begin(pool).await?), deferred: Mutex::default() })
    }

    pub(crate) async fn begin_on(postgres: &Arc<Postgres>) -> Result<Self, DbErr> {
        let mut session = postgres.session().await?;
        session.begin().await?;
        Ok(Self { wire: Wire::Postgres(Box::new(session.into())), deferred: Mutex::default() })
    }

    pub(crate) fn backend(&self) -> DbBackend {
        match &self.wire {
            Wire::Orm(transaction) => transaction.get_database_backend(),
            Wire::Postgres(_) => DbBackend::Postgres,
        }
    }

    /// `None` unless it came from [`Self::begin`].
    pub(crate) fn as_orm(&self) -> Option<&DatabaseTransaction> {
        match &self.wire {
            Wire::Orm(transaction) => Some(transaction),
            Wire::Postgres(_) => None,
        }
    }

    /// Sends what `pick` returns, given what has been held back.
    pub(crate) async fn send(
        &self,
        pick: impl FnOnce(&mut Deferred, DbBackend) -> Vec<Statement>,
    ) -> Result<(), DbErr> {
        let mut deferred = self.deferred.lock().await;
        for statement in pick(&mut deferred, self.backend()) {
            self.execute_now(statement).await?;
        }
        Ok(())
    }

    pub(crate) async fn execute(&self, change: Statement) -> Result<ExecResult, DbErr> {
        self.ready_for(&change.sql).await?;
        self.execute_now(change).await
    }

    pub(crate) async fn execute_text(&self, sql: &str) -> Result<ExecResult, DbErr> {
        self.ready_for(sql).await?;
        match &self.wire {
            Wire::Orm(transaction) => transaction.execute_unprepared(sql).await,
            Wire::Postgres(session) => session.lock().await.execute_text(sql).await,
        }
    }

    pub(crate) async fn query(&self, query: Statement) -> Result<Vec<QueryResult>, DbErr> {
        self.ready_for(&query.sql).await?;
        match &self.wire {
            Wire::Orm(transaction) => transaction.query_all_raw(query).await,
            Wire::Postgres(session) => session.lock().await.query(query).await,
        }
    }

    pub(crate) async fn commit(self) -> Result<(), DbErr> {
        match self.wire {
            Wire::Orm(transaction) => transaction.commit().await,
            Wire::Postgres(session) => session.into_inner().commit().await,
        }
    }

    async fn ready_for(&self, sql: &str) -> Result<(), DbErr> {
        self.send(|deferred, backend| deferred.take_before(backend, sql)).await
    }

    async fn execute_now(&self, change: Statement) -> Result<ExecResult, DbErr> {
        match &self.wire {
            Wire::Orm(transaction) => transaction.execute_raw(change).await,
            Wire::Postgres(session) => session.lock().await.execute(change).await,
        }
    }
}
