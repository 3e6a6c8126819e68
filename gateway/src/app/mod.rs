//! The state that handlers share.

pub(crate) mod cursors;
pub(crate) mod metrics;

mod database_check;
mod gateway_probes;
mod project_names;
mod rate_limit;
mod sign_ins;

use std::net::SocketAddr;
use std::sync::Arc;

use database_check::DatabaseCheck;
use gateway_probes::GatewayProbes;
use metrics::Metrics;
use project_names::ProjectNames;
use rate_limit::RateLimit;
use secrecy::ExposeSecret;
use sign_ins::Attempts;
use trefoil_plugin::{Caller, Plugin};
use trefoil_pods::{Cloud, SetupError};
use trefoil_shares::Slots;
use trefoil_store::{OpenError, Store};
use trefoil_xjob::{Inspector, Jobs};

use crate::Config;
use crate::audit::Trail;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot open the database (database.url): {0}")]
    Database(#[from] OpenError),
    #[error(transparent)]
    Clients(#[from] SetupError),
    #[error("cannot listen (api.listen): {0}")]
    Listen(#[from] std::io::Error),
    #[error("cannot listen (metrics.listen): {0}")]
    MetricsListen(std::io::Error),
    #[error("cannot write the audit trail (audit.file): {0}")]
    AuditFile(std::io::Error),
    #[error("cannot encrypt the gateways' credentials in the database: {0}")]
    Sealing(trefoil_plugin::Error),
}

/// Clones are cheap.
#[derive(Clone)]
pub struct App {
    pub config: Arc<Config>,
    pub store: Store,
    pub plugin: Plugin,
    pub cloud: Cloud,
    pub jobs: Jobs,
    pub inspector: Inspector,
    /// Where clients reach the gateway, without a trailing slash.
    pub public_url: Arc<str>,
    pub(crate) rate_limit: RateLimit,
    /// For Neutron's lists, which can take tens of megabytes each.
    pub(crate) lists: Arc<Slots>,
    pub(crate) cursors: cursors::Cursors,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) sign_ins: Arc<Attempts>,
    pub(crate) database_check: DatabaseCheck,
    pub(crate) gateway_probes: GatewayProbes,
    pub(crate) project_names: ProjectNames,
    pub(crate) trail: Trail,
}

impl App {
    /// Opens the database and migrates it. `address` is the one that the listener really got.
    pub async fn open(config: Config, address: SocketAddr) -> Result<Self, StartError> {
        let store = Store::open(config.database_url.expose_secret()).await?;
        let app = Self::over(store, config, address)?;
        let sealing = async {
            let admin = app.plugin.admin(Caller::system())?;
            admin.seal_credentials(|it| app.jobs.vault().seal(it)).await
        };
        sealing.await.map_err(StartError::Sealing).map(|()| app)
    }

    /// One that changes nothing in the database, for [`Jobs::audit`].
    pub async fn for_audit(config: Config) -> Result<Self, StartError> {
        let (store, address) =
            (Store::open_read_only(config.database_url.expose_secret()).await?, config.api.listen);
        Self::over(store, config, address)
    }

    fn over(store: Store, config: Config, address: SocketAddr) -> Result<Self, StartError> {
        let cloud = Cloud::new(config.credentials.clone(), config.clients.clone())?;
        let plugin = Plugin::new(store.clone(), config.network.clone());
        let Config { jobs, compute, volume, .. } = config.clone();
        let jobs = Jobs::new(plugin.clone(), cloud.clone(), jobs, compute, volume);
        let public_url = config.api.public_url_at(address).into();
        let rate_limit = RateLimit::new(config.api.project_requests_per_second);
        let (config, metrics) = (Arc::new(config), Arc::new(Metrics::new(&cloud, &jobs)));
        let lists_of_a_project =
            std::thread::available_parallelism().map_or(2, |it| it.get() / 2).max(2);
        let sign_ins = Arc::new(Attempts::new());
        Ok(Self {
            gateway_probes: GatewayProbes::new(),
            project_names: ProjectNames::new(cloud.clone()),
            trail: Trail::new(config.observability.audit_file.clone()),
            config,
            store,
            plugin,
            cloud,
            inspector: jobs.inspector(),
            jobs,
            public_url,
            rate_limit,
            cursors: cursors::Cursors::new(),
            lists: Slots::new(4 * lists_of_a_project, lists_of_a_project).into(),
            metrics,
            sign_ins,
            database_check: DatabaseCheck::new(),
        })
    }
}
