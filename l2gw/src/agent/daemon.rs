//! The agent on a real host: its options, its start and stop, and its removal.

use std::io::{self, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, value_parser};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use trefoil_l2gw_drivers::ovsdb::Servers;
use trefoil_l2gw_protocol::Implementation;

use super::access::{Access, AccessOptions};
use super::failover::Heartbeats;
use super::links::{Coverage, Links, Ports};
use super::linux::{self, Host, Linux};
use super::networks::Networks;
use super::plan::Options;
use super::state::{ACCESS, Identity, JOIN_TOKEN, Records, StateDir, StateFile, WIREGUARD_SOCKET};
use super::tls::TlsListener;
use super::{Context, Fault, serve};

/// Where one agent keeps what it makes.
#[derive(Args)]
pub struct Installation {
    /// Where the wanted state is kept. Each agent needs its own
    #[arg(long, value_name = "DIR")]
    state_dir: PathBuf,
    /// The socket of this host's ovsdb-server
    #[arg(long, value_name = "unix:PATH", value_parser = socket_path)]
    ovsdb: PathBuf,
    /// The private network namespace [default: trefoil-l2gw-<hash of the state directory's path>]
    #[arg(long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<String>,
}

/// How a running agent behaves.
#[derive(Args)]
pub struct Service {
    #[command(flatten)]
    access: AccessOptions,
    /// Open vSwitch's integration bridge
    #[arg(long, value_name = "NAME", default_value = "br-int")]
    bridge: String,
    /// The UDP port of networks that name none, the same at all gateways
    #[arg(long, value_name = "PORT", default_value_t = Options::DEFAULT.udp_port)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    vxlan_port: u16,
    /// The UDP port of the heartbeats, the same at all gateways
    #[arg(long, value_name = "PORT", default_value_t = Ports::DEFAULT.heartbeat)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    heartbeat_port: u16,
    /// The UDP port of WireGuard, which is all that other gateways need to reach
    #[arg(long, value_name = "PORT", default_value_t = Ports::DEFAULT.wireguard)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    wireguard_port: u16,
    /// Which WireGuard to use [default: the kernel's, if it has one]
    #[arg(long, value_name = "IMPLEMENTATION")]
    wireguard: Option<Implementation>,
    /// How long the active gateway's agent may be away, while its host answers, before a takeover
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    restart_seconds: u32,
    /// An address in the pod's own network. While none of them answers a ping, the standby is preferred
    #[arg(long, value_name = "ADDRESS")]
    track: Vec<IpAddr>,
    /// The broadcast and multicast frames that each network may send in a second, or 0 for any
    #[arg(long, value_name = "FRAMES", default_value_t = Options::DEFAULT.broadcast_limit)]
    #[arg(value_parser = value_parser!(u32).range(..=1_000_000))]
    broadcast_limit: u32,
    /// The pod's OVN northbound database, in which to exempt our ports from connection tracking
    #[arg(long, value_name = "unix:PATH|tcp:HOST:PORT,...")]
    ovn_nb: Option<Servers>,
    /// The pause between checks of everything against the wanted state
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    repair_seconds: u32,
}

/// Serves until SIGTERM or SIGINT, and leaves the networks forwarding.
pub async fn run(installation: Installation, service: Service) -> Result<(), Fault> {
    let mut terminate = signal(SignalKind::terminate()).context("handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("handle SIGINT")?;
    let dir = StateDir::open(&installation.state_dir)?;
    let (access, listen) = (service.access.open(&dir.file(ACCESS))?, service.access.listen);
    let listener = TcpListener::bind(listen).await.context(format!("listen on {listen}"))?;
    let address = listener.local_addr().context("read the listening address")?;
    let (token_file, ovsdb) = (dir.file(JOIN_TOKEN), installation.ovsdb.clone());
    let restart = Duration::from_secs(service.restart_seconds.into());
    let heartbeats = Heartbeats::new(service.heartbeat_port, restart, service.track.clone());
    let networks = take_over(installation, &service, dir, heartbeats.clone()).await?;
    tracing::info!(%address, networks = networks.helm.held().len(), "started");
    if service.access.needs_token(&access) {
        let host = match service.access.host.clone() {
            Some(name) => name,
            None => linux::host_name(ovsdb).await,
        };
        let token = service.access.token(&access, address, service.wireguard_port, host);
        offer(token, &token_file, networks.links.has_been_told().await)?;
    }

    let stop = CancellationToken::new();
    let beating = heartbeats.start(stop.clone())?;
    let signalled = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping; the networks go on forwarding");
        stop.cancel();
    };
    let repair_interval = Duration::from_secs(service.repair_seconds.into());
    let Access { credential, tls, .. } = access;
    let served = async {
        let Some(acceptor) = tls else {
            return serve(listener, credential, networks, repair_interval, stop.clone()).await;
        };
        let listener = TlsListener::new(listener, acceptor);
        serve(listener, credential, networks, repair_interval, stop.clone()).await
    };
    tokio::join!(served, stop.run_until_cancelled(signalled)).0.context("serve")?;
    beating.join().map_err(|_| Fault("the heartbeats have failed".into()))
}

/// Loads the state, and goes on from whatever an earlier start has left in the kernel.
async fn take_over(
    installation: Installation,
    service: &Service,
    dir: StateDir,
    heartbeats: Arc<Heartbeats>,
) -> Result<Networks, Fault> {
    let mut identity = dir.identity(installation.namespace)?;
    let data_plane =
        Linux::open(&identity, installation.ovsdb, service.ovn_nb.clone(), service.bridge.clone())?;
    change_northbound(&mut identity, service.ovn_nb.clone()).await;
    let host = Host::open(&identity.namespace, dir.file(WIREGUARD_SOCKET).0, service.wireguard)?;
    let ports = Ports {
        vxlan: service.vxlan_port,
        heartbeat: service.heartbeat_port,
        wireguard: service.wireguard_port,
    };
    let records = Records::load(&dir)?;
    let links = Links::load(&dir, &mut identity, Coverage::of(&records.catalog), ports, host)?;
    // Before the first heartbeat.
    links.close_now().await?;
    let options = Options { udp_port: ports.vxlan, broadcast_limit: service.broadcast_limit };
    Ok(Networks::new(records.kept_in(dir), data_plane, heartbeats, links, options))
}

/// Keeps the token for the operator, and prints it until the top has called.
fn offer(token: Result<String, Fault>, file: &StateFile, has_joined: bool) -> Result<(), Fault> {
    // At a boot the host may still lack its routes, and its networks must come up even so.
    let Ok(token) = token.inspect_err(|error| tracing::warn!(%error, "no join token")) else {
        return Ok(());
    };
    file.save_line(&token)?;
    if !has_joined {
        tracing::info!(token = %file.0.display(), "waiting for `trefoil gateways add POD --join TOKEN`");
        _ = writeln!(io::stdout(), "{token}");
    }
    Ok(())
}

/// Removes all that the agent has made. The state goes last, so a failed purge can be repeated.
pub async fn purge(installation: Installation) -> Result<(), Fault> {
    let dir = StateDir::open(&installation.state_dir)?;
    let identity = dir.identity(installation.namespace)?;
    let host = Host::open(&identity.namespace, dir.file(WIREGUARD_SOCKET).0, None)?;
    linux::purge(&identity, installation.ovsdb, host).await?;
    dir.remove()
}

/// Another address is taken to be the same pod's. With none, the exemptions go.
async fn change_northbound(identity: &mut Identity, ovn_nb: Option<Servers>) {
    if ovn_nb.is_none()
        && let Err(error) = linux::remove_exemptions(identity).await
    {
        tracing::warn!(%error, "exemptions remain; the next start or a purge will try again");
        return;
    }
    identity.ovn_nb = ovn_nb;
}

fn socket_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = text.strip_prefix("unix:").filter(|path| !path.is_empty());
    path.map(PathBuf::from).ok_or("expected unix:PATH")
}

fn namespace_name(text: &str) -> Result<String, &'static str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if (1..=64).contains(&text.len()) && text.chars().all(allowed) {
        return Ok(text.to_owned());
    }
    Err("expected 1 to 64 letters, digits, hyphens and underscores")
}
