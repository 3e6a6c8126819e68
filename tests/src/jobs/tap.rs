//! A relay in front of an agent, which notes the calls and can fall silent.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub(super) struct Tap {
    pub(super) url: String,
    shared: Arc<Shared>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Shared {
    heard: Mutex<String>,
    is_silent: AtomicBool,
}

impl Tap {
    pub(super) async fn before(agent: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (shared, mut task) = (Arc::<Shared>::default(), JoinSet::new());
        let state = shared.clone();
        task.spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                relays.spawn(relay(client, agent, state.clone()));
            }
        });
        Self { url, shared, _task: task }
    }

    /// All that has been sent to the agent since the last call of this.
    pub(super) fn take(&self) -> String {
        std::mem::take(&mut self.shared.heard.lock().unwrap())
    }

    pub(super) fn fall_silent(&self) {
        self.shared.is_silent.store(true, Ordering::Relaxed);
    }
}

async fn relay(mut client: TcpStream, agent: SocketAddr, tap: Arc<Shared>) -> std::io::Result<()> {
    let mut agent = TcpStream::connect(agent).await?;
    let ((mut from_client, mut to_client), (mut from_agent, mut to_agent)) =
        (client.split(), agent.split());
    let requests = async {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            tap.heard.lock().unwrap().push_str(&String::from_utf8_lossy(&buffer[..length]));
            if !tap.is_silent.load(Ordering::Relaxed) {
                to_agent.write_all(&buffer[..length]).await?;
            }
        }
        Ok(())
    };
    tokio::select! {
        outcome = requests => outcome,
        outcome = tokio::io::copy(&mut from_agent, &mut to_client) => outcome.map(drop),
    }
}
