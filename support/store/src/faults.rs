//! Failures of the database on demand, which behave alike on every engine. Only tests ask for any.

use std::time::Duration;

use sea_orm::{ConnAcquireErr, DbErr};

use crate::job::Job;
use crate::transaction::Boxed;
use crate::{Db, Store, Tx, dialect};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// A query outside a transaction.
    Read,
    Commit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// It fails as if the database had not answered in time, and nothing is written.
    Outage,
    /// It waits, and a transaction keeps its locks meanwhile.
    Stall(Duration),
    /// The connection breaks after the database has acted.
    LoseReply,
}

pub(crate) type Fate = Box<dyn Fn(Access) -> Option<Mishap> + Send + Sync>;

impl Store {
    /// Lets `fate` decide about every access from now on. A store takes only one.
    pub fn set_fate(&self, fate: impl Fn(Access) -> Option<Mishap> + Send + Sync + 'static) {
        assert!(self.read().0.fate.set(Box::new(fate)).is_ok(), "the store has a fate already");
    }

    pub(crate) fn commit(&self, tx: Tx) -> Boxed<'static, Vec<Job>> {
        let Some(mishap) = self.read().mishap(Access::Commit) else { return tx.commit() };
        Box::pin(async move {
            match mishap {
                Mishap::Outage => tx.abandon().await.and(Err(outage())),
                Mishap::Stall(time) => {
                    tokio::time::sleep(time).await;
                    tx.commit().await
                }
                Mishap::LoseReply => tx.commit().await.and(Err(dialect::in_doubt(outage()))),
            }
        })
    }
}

impl Db {
    pub(crate) async fn before_read(&self) -> Result<(), DbErr> {
        match self.mishap(Access::Read) {
            Some(Mishap::Outage | Mishap::LoseReply) => return Err(outage()),
            Some(Mishap::Stall(time)) => Box::pin(tokio::time::sleep(time)).await,
            None => {}
        }
        Ok(())
    }

    fn mishap(&self, access: Access) -> Option<Mishap> {
        self.0.fate.get().and_then(|fate| fate(access))
    }
}

fn outage() -> DbErr {
    DbErr::ConnectionAcquire(ConnAcquireErr::Timeout)
}
