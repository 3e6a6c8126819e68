use std::sync::Arc;
use std::time::Duration;

use sea_orm::{DbErr, EntityTrait};
use tokio::sync::Notify;
use trefoil_migrations::{Migrator, MigratorTrait};
use uuid::Uuid;

use crate::connection::Via;
use crate::dialect::{self, Pools};
use crate::job::Job;
use crate::table::{Deployment, deployment};
use crate::value::Text;
use crate::{Db, Tx};

/// How often a transaction is run before its lost races become an error.
const ATTEMPTS: u32 = 12;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the URL must start with sqlite:// or postgres://")]
    UnknownEngine,
    #[error("an in-memory database would lose everything at exit; name a file")]
    InMemory,
    #[error("the database was written by a newer trefoil (it has migration {0})")]
    TooNew(String),
    #[error(transparent)]
    Database(#[from] DbErr),
}

/// An error that a transaction can end with.
pub trait TxError: From<DbErr> {
    /// The database failure behind it, if that is what it is.
    fn database(&self) -> Option<&DbErr>;
}

impl TxError for DbErr {
    fn database(&self) -> Option<&DbErr> {
        Some(self)
    }
}

/// The result of a committed transaction.
#[derive(Debug)]
pub struct Written<T> {
    pub value: T,
    /// The jobs that will carry the change to the pods.
    pub jobs: Vec<Job>,
}

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    pools: Pools,
    reader: Db,
    deployment: Deployment,
    jobs_added: Notify,
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(url: &str) -> Result<Self, OpenError> {
        let pools = dialect::connect(url).await?;
        let tx = Tx::begin(&pools.writers).await?;
        let deployment = upgrade(&tx).await?;
        tx.commit().await?;
        let reader = Db(Via::Pool(pools.readers.clone()));
        Ok(Self(Arc::new(Shared { pools, reader, deployment, jobs_added: Notify::new() })))
    }

    /// For reading outside a transaction.
    pub fn read(&self) -> &Db {
        &self.0.reader
    }

    /// Runs `work` in a transaction, again if it loses a race. So `work` must have no effect
    /// outside the transaction, and it must not wait for the network or start another one.
    pub async fn write<T, E, F>(&self, work: impl Fn(Tx) -> F) -> Result<Written<T>, E>
    where
        F: Future<Output = Result<T, E>>,
        E: TxError,
    {
        let mut attempt = 1;
        loop {
            match self.attempt(&work).await {
                Err(error)
                    if attempt < ATTEMPTS && error.database().is_some_and(dialect::lost_race) => {}
                outcome => return outcome,
            }
            let pause = rand::random_range(0..1u64 << attempt.min(7));
            tokio::time::sleep(Duration::from_millis(pause)).await;
            attempt += 1;
        }
    }

    async fn attempt<T, E, F>(&self, work: &impl Fn(Tx) -> F) -> Result<Written<T>, E>
    where
        F: Future<Output = Result<T, E>>,
        E: TxError,
    {
        let tx = Tx::begin(&self.0.pools.writers).await?;
        let value = work(tx.clone()).await?;
        let wakes_workers = tx.has_jobs();
        let jobs = tx.commit().await?;
        if wakes_workers {
            self.0.jobs_added.notify_one();
        }
        Ok(Written { value, jobs })
    }

    /// Resolves once this process has added or moved a job. Other processes' jobs must be polled.
    pub async fn jobs_added(&self) {
        self.0.jobs_added.notified().await;
    }

    pub fn deployment(&self) -> &Deployment {
        &self.0.deployment
    }

    /// Checks that the database answers.
    pub async fn ping(&self) -> Result<(), DbErr> {
        self.0.pools.readers.ping().await
    }

    pub async fn close(&self) -> Result<(), DbErr> {
        self.0.pools.readers.close_by_ref().await?;
        self.0.pools.writers.close_by_ref().await
    }
}

async fn upgrade(tx: &Tx) -> Result<Deployment, OpenError> {
    tx.lock("schema").await?;
    let known = Migrator::migrations();
    for applied in Migrator::get_migration_models(tx.raw()).await? {
        if !known.iter().any(|migration| migration.name() == applied.version) {
            return Err(OpenError::TooNew(applied.version));
        }
    }
    Migrator::up(tx.raw(), None).await?;

    if let Some(deployment) = deployment::Entity::find().one(tx.db()).await? {
        return Ok(deployment);
    }
    let marker_key = format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
    let deployment = Deployment { id: Text(Uuid::new_v4()), marker_key: marker_key.into() };
    tx.insert(deployment.clone()).await?;
    Ok(deployment)
}
