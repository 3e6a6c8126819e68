//! The gateway agent: keeps each network's wanted state on disk, and the data plane equal to it.
//!
//! A request, a restart and a periodic repair all run the same loop: read the network back from the
//! [`DataPlane`], [`plan`] the difference, and carry it out. Beside it, the [`failover`]
//! election says which of a pod's gateways forwards, and [`steering`] follows that at once.
//! What passes between gateways goes through their [`links`].

mod access;
mod api;
mod catalog;
mod daemon;
mod data_plane;
mod failover;
mod icmp;
mod links;
mod linux;
mod memory;
mod networks;
mod path_mtu;
mod plan;
mod simulated;
mod state;
mod steering;
mod tls;
mod userspace;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::serve::Listener;
pub use daemon::{Installation, Service, purge, run};
use networks::Networks;
use secrecy::SecretString;
pub use simulated::SimulatedAgent;
use steering::Helm;
use tokio::sync::{Mutex, Notify};
use tokio_util::sync::CancellationToken;
pub use userspace::{WireGuard, run as run_wireguard};

/// How soon a repair that failed is first tried again.
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// The pause between looks at the ports, while one of them is not wired and while all are.
const UNWIRED_PAUSE: Duration = Duration::from_millis(500);
const WIRED_PAUSE: Duration = Duration::from_secs(2);
/// While changes come in, routine checks are this far apart, or they would take every other turn.
const COURTESY: Duration = Duration::from_millis(100);

/// A failure of the host: its kernel, Open vSwitch or disk. The text says what was being done.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fault(String);

/// Turns any error into a [`Fault`] that says what failed.
trait Context<T> {
    fn context(self, doing: impl std::fmt::Display) -> Result<T, Fault>;
}

impl<T, E: std::fmt::Display> Context<T> for Result<T, E> {
    fn context(self, doing: impl std::fmt::Display) -> Result<T, Fault> {
        self.map_err(|error| Fault(format!("cannot {doing}: {error}")))
    }
}

/// Changes go one at a time, as they do in the kernel. The lock is fair, so none starves.
type Shared = Arc<Mutex<Networks>>;

/// Answers requests and repairs the data plane until `stop`, then leaves it forwarding.
async fn serve(
    listener: impl Listener<Addr = SocketAddr>,
    credential: SecretString,
    networks: Networks,
    repair_interval: Duration,
    stop: CancellationToken,
) -> io::Result<()> {
    let (helm, links) = (networks.helm.clone(), networks.links.clone());
    let networks = Arc::new(Mutex::new(networks));
    let api = axum::serve(
        listener,
        api::router(networks.clone(), helm.clone(), links.clone(), credential),
    )
    .with_graceful_shutdown(stop.clone().cancelled_owned());
    let api = async {
        // A client that never finishes its request must not keep the agent from stopping.
        let patience = async {
            stop.cancelled().await;
            tokio::time::sleep(Duration::from_secs(5)).await;
        };
        tokio::select! {
            served = api => served,
            () = patience => Ok(()),
        }
    };
    let (served, ..) = tokio::join!(
        api,
        stop.run_until_cancelled(helm.keep_steering()),
        stop.run_until_cancelled(links.keep_checking()),
        keep_repairing(&networks, repair_interval, &links.flushed, &stop),
        keep_watching(&networks, &helm, &stop),
    );
    // Waits for a change whose caller has hung up.
    drop(networks.lock().await);
    served
}

async fn keep_repairing(
    networks: &Shared,
    interval: Duration,
    flushed: &Notify,
    stop: &CancellationToken,
) {
    let mut retry = FIRST_RETRY;
    while !stop.is_cancelled() {
        let pause = if repair(networks, stop).await {
            retry = FIRST_RETRY;
            interval
        } else {
            let pause = retry.min(interval);
            retry = pause.saturating_mul(2);
            pause
        };
        stop.run_until_cancelled(tokio::time::timeout(pause, flushed.notified())).await;
    }
}

/// The pod wires a port in its own time, and can unwire it again.
async fn keep_watching(networks: &Shared, helm: &Helm, stop: &CancellationToken) {
    let mut last_look = Instant::now();
    while stop.run_until_cancelled(tokio::time::sleep(UNWIRED_PAUSE)).await.is_some() {
        if !helm.waits_for_a_port() && last_look.elapsed() < WIRED_PAUSE {
            continue;
        }
        last_look = Instant::now();
        // The periodic repair meets the same failures, and logs them.
        let Some(Ok(rewired)) = stop.run_until_cancelled(helm.rewired()).await else { continue };
        for network in rewired.into_iter().take_while(|_| !stop.is_cancelled()) {
            let _ = networks.lock().await.repair(network).await;
        }
    }
}

/// One pass over everything, letting requests in between networks. True if all went well.
async fn repair(networks: &Shared, stop: &CancellationToken) -> bool {
    let mut sound = true;
    if let Err(error) = networks.lock().await.sweep().await {
        tracing::warn!(%error, "sweep failed");
        sound = false;
    }
    let held = networks.lock().await.helm.held();
    for network in held.iter().map(|held| held.network).take_while(|_| !stop.is_cancelled()) {
        if networks.lock().await.can_wait(network, COURTESY) {
            tokio::time::sleep(COURTESY).await;
        }
        if let Err(error) = networks.lock().await.repair(network).await {
            tracing::warn!(%network, %error, "repair failed");
            sound = false;
        }
    }
    sound
}
