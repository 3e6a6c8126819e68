//! The parts that the demo runs, all in this process and on loopback.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use trefoil_gateway::{Config, Server, register_catalog};
use trefoil_l2gw::agent::SimulatedAgent;
use trefoil_l2gw_drivers::{Driver, Drivers};
use trefoil_podsim::{PASSWORD, Sim};

use super::Outcome;
use super::directory::Directory;

const AGENT_DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Stage {
    pub(super) sim: Sim,
    pub(super) sites: Vec<Site>,
    server: Server,
}

/// A simulated pod and its L2 gateway.
pub(super) struct Site {
    pub(super) region: String,
    pub(super) zone: String,
    pub(super) host: String,
    pub(super) tunnel_ip: IpAddr,
    pub(super) agent: SimulatedAgent,
    /// A client of the agent's API.
    pub(super) gateway: Arc<dyn Driver>,
}

impl Stage {
    /// Trefoil is in the catalog afterwards, but knows no pod yet.
    pub(super) async fn start(
        pods: u8,
        directory: &Directory,
        listener: TcpListener,
    ) -> Outcome<Self> {
        let sim = Sim::start(pods.into()).await?;
        let (drivers, mut sites) = (Drivers::new(AGENT_DEADLINE), Vec::new());
        for number in 1..=pods {
            sites.push(Site::start(number, &drivers).await?);
        }
        let server = Server::start(config(&sim, directory)?, listener).await?;
        let stage = Self { sim, sites, server };
        register_catalog(&stage.server.app().cloud, stage.region(), stage.url()).await?;
        Ok(stage)
    }

    pub(super) fn url(&self) -> &str {
        &self.server.app().public_url
    }

    pub(super) fn region(&self) -> &str {
        &self.server.app().config.api.region
    }

    /// Trefoil stops first, so that its last jobs still find the pods.
    pub(super) async fn stop(self) {
        self.server.stop().await;
    }
}

impl Site {
    async fn start(number: u8, drivers: &Drivers) -> Outcome<Self> {
        let agent = SimulatedAgent::start(PASSWORD).await?;
        Ok(Self {
            region: format!("Pod{number}"),
            zone: format!("az{number}"),
            host: format!("pod{number}-host1"),
            tunnel_ip: [192, 0, 2, number].into(),
            gateway: drivers.connect("linux", &agent.url(), &PASSWORD.into())?,
            agent,
        })
    }
}

/// An unused copy goes at once, the quota leaves room for more servers, and no audit event gets into
/// the story. `TREFOIL_` variables do not apply: they may name a real cloud.
fn config(sim: &Sim, directory: &Directory) -> Outcome<Config> {
    let (database_url, auth_url) = (directory.database_url(), sim.auth_url());
    let text = format!(
        r#"
        [database]
        url = "{database_url}"
        [keystone]
        auth_url = "{auth_url}"
        username = "trefoil"
        password = "{PASSWORD}"
        project_name = "service"
        [network]
        vlan_ranges = ["physnet1:100:899"]
        copy_grace_seconds = 0
        [audit]
        file = "/dev/null"
        [compute]
        quota_instances = 50
        quota_cores = 100
        "#
    );
    Ok(Config::parse(&text, [])?)
}
