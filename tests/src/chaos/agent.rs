//! An L2 gateway agent behind a relay that can spoil its calls, on a host that can be rebooted.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;
use trefoil_l2gw::agent::SimulatedAgent;
use trefoil_l2gw_drivers::Driver;

use crate::harness::AGENT_CREDENTIAL;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mishap {
    Drop,
    LoseReply,
    Delay(Duration),
}

type Fate = Box<dyn FnMut() -> Option<Mishap> + Send>;

pub(super) struct Agent {
    pub(super) url: String,
    relay: Arc<Relay>,
    state: TempDir,
    _task: JoinSet<()>,
}

struct Relay {
    /// `None` while its host is down.
    agent: Mutex<Option<SimulatedAgent>>,
    fate: Mutex<Fate>,
}

impl Agent {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let relay = Arc::new(Relay { agent: None.into(), fate: Mutex::new(Box::new(|| None)) });
        let (shared, mut task) = (relay.clone(), JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(shared.clone().serve(client));
                while connections.try_join_next().is_some() {}
            }
        });
        let agent = Self { url, relay, state: TempDir::new().unwrap(), _task: task };
        agent.boot().await;
        agent
    }

    /// It comes back with its saved state, and an empty data plane.
    pub(super) async fn reboot(&self, downtime: Duration) {
        let running = self.relay.agent.lock().unwrap().take();
        running.expect("one reboot at a time").stop().await.unwrap();
        sleep(downtime).await;
        self.boot().await;
    }

    async fn boot(&self) {
        let (any_port, state) = (SocketAddr::from((Ipv4Addr::LOCALHOST, 0)), self.state.path());
        let agent = SimulatedAgent::start_at(any_port, AGENT_CREDENTIAL, Some(state)).await;
        *self.relay.agent.lock().unwrap() = Some(agent.unwrap());
    }

    pub(super) fn set_fate(&self, fate: impl FnMut() -> Option<Mishap> + Send + 'static) {
        *self.relay.fate.lock().unwrap() = Box::new(fate);
    }

    /// A client that bypasses the relay.
    pub(super) fn driver(&self) -> Arc<dyn Driver> {
        self.relay.agent.lock().unwrap().as_ref().expect("it is up").driver()
    }
}

impl Relay {
    async fn serve(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let address = self.agent.lock().unwrap().as_ref().map(SimulatedAgent::address);
        let Some(address) = address else { return Ok(()) };
        let mut agent = TcpStream::connect(address).await?;
        client.set_nodelay(true).and(agent.set_nodelay(true))?;
        let ((mut from_client, mut to_client), (mut from_agent, mut to_agent)) =
            (client.split(), agent.split());
        let loses_reply = AtomicBool::new(false);
        let requests = async {
            let mut buffer = vec![0; 1 << 16];
            while let length @ 1.. = from_client.read(&mut buffer).await? {
                let mishap = self.fate.lock().unwrap()();
                match mishap {
                    Some(Mishap::Drop) => break,
                    Some(Mishap::LoseReply) => loses_reply.store(true, Ordering::Relaxed),
                    Some(Mishap::Delay(time)) => sleep(time).await,
                    None => {}
                }
                to_agent.write_all(&buffer[..length]).await?;
            }
            Ok(())
        };
        let replies = async {
            let mut buffer = vec![0; 1 << 16];
            while let length @ 1.. = from_agent.read(&mut buffer).await? {
                if loses_reply.load(Ordering::Relaxed) {
                    break;
                }
                to_client.write_all(&buffer[..length]).await?;
            }
            Ok(())
        };
        tokio::select! {
            outcome = requests => outcome,
            outcome = replies => outcome,
        }
    }
}
