//! The real agent in this process, over a data plane in memory. It needs no privileges.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use trefoil_l2gw_drivers::{Driver, Drivers};
use trefoil_l2gw_protocol::validate_credential;

use super::failover::ByPreference;
use super::links::{Coverage, Links, Ports, Simulated};
use super::memory::Memory;
use super::networks::Networks;
use super::plan::Options;
use super::state::{Records, StateDir};
use super::{Context, Fault, serve};

const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const REPAIR_INTERVAL: Duration = Duration::from_secs(3600);
const DEADLINE: Duration = Duration::from_secs(30);

/// An agent for demonstrations and tests. It stops when dropped.
///
/// It sends no heartbeats: of a pod's gateways, the most preferred is always the active one.
pub struct SimulatedAgent {
    address: SocketAddr,
    credential: SecretString,
    data_plane: Memory,
    stop: DropGuard,
    task: JoinHandle<io::Result<()>>,
}

impl SimulatedAgent {
    /// Starts an agent that writes no files, on a free loopback port.
    pub async fn start(credential: &str) -> Result<Self, Fault> {
        Self::start_at(ANY_LOOPBACK_PORT, credential, None).await
    }

    /// Starts an agent at `address`. Given an earlier one's state directory, it is like that agent
    /// after a reboot.
    pub async fn start_at(
        address: SocketAddr,
        credential: &str,
        state_dir: Option<&Path>,
    ) -> Result<Self, Fault> {
        let credential = SecretString::from(credential);
        validate_credential(&credential).map_err(Fault)?;
        let (records, links) = match state_dir {
            Some(path) => {
                let dir = StateDir::open(path)?;
                let (records, mut identity) = (Records::load(&dir)?, dir.identity(None)?);
                let coverage = Coverage::of(&records.catalog);
                let links = Links::load(
                    &dir,
                    &mut identity,
                    coverage,
                    Ports::DEFAULT,
                    Simulated::default(),
                )?;
                (records.kept_in(dir), links)
            }
            None => (Records::default(), Links::in_memory()),
        };
        let arbiter = Arc::new(ByPreference::default());
        let data_plane = Memory::default();
        let mut networks =
            Networks::new(records, data_plane.clone(), arbiter, links, Options::DEFAULT);
        for held in networks.helm.held() {
            networks.repair(held.network).await?;
        }
        let listener = TcpListener::bind(address).await.context(format!("listen on {address}"))?;
        let address = listener.local_addr().context("read the listening address")?;
        let stop = CancellationToken::new();
        let agent = serve(listener, credential.clone(), networks, REPAIR_INTERVAL, stop.clone());
        Ok(Self {
            address,
            credential,
            data_plane,
            stop: stop.drop_guard(),
            task: tokio::spawn(agent),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A client of this agent's API, with a connection pool of its own.
    pub fn driver(&self) -> Arc<dyn Driver> {
        let driver = Drivers::new(DEADLINE).connect("linux", &self.url(), &self.credential);
        driver.expect("the address and the credential were checked at the start")
    }

    /// Whether the host's switch passes its ports' frames. At first it does.
    pub fn set_wired(&self, wired: bool) {
        self.data_plane.set_wired(wired);
    }

    /// Returns once the port and the state directory are free.
    pub async fn stop(self) -> Result<(), Fault> {
        drop(self.stop);
        self.task.await.context("stop the agent")?.context("serve")
    }
}
