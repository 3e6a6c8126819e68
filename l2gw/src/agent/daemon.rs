//! The agent on a real host: its options, its start and stop, and its removal.

use std::{
    fs,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, value_parser};
use secrecy::SecretString;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use super::{
    Context, Fault,
    failover::Heartbeats,
    linux::{self, Linux},
    networks::Networks,
    plan::Options,
    serve,
    state::{Identity, Records, StateDir},
    tls::{self, TlsListener},
};
use crate::{ovsdb::Servers, protocol::validate_credential};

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
    /// The address of the API
    #[arg(long, value_name = "ADDR:PORT")]
    listen: SocketAddr,
    /// A file with the credential that callers must present
    #[arg(long, value_name = "FILE")]
    credential_file: PathBuf,
    /// The API's certificate and any intermediate ones, in PEM. Without it the API is plain HTTP
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Open vSwitch's integration bridge
    #[arg(long, value_name = "NAME", default_value = "br-int")]
    bridge: String,
    /// The UDP port of networks that name none, the same at all gateways
    #[arg(long, value_name = "PORT", default_value_t = Options::DEFAULT.udp_port)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    vxlan_port: u16,
    /// The UDP port of the heartbeats, the same at all gateways
    #[arg(long, value_name = "PORT", default_value_t = 9797)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    heartbeat_port: u16,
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
    let Service { listen, credential_file, bridge, ovn_nb, repair_seconds, .. } = service;
    let mut terminate = signal(SignalKind::terminate()).context("handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("handle SIGINT")?;
    let credential = read_credential(&credential_file)?;
    let tls = service.tls_cert.zip(service.tls_key).map(|(cert, key)| tls::acceptor(&cert, &key));
    let tls = tls.transpose()?;
    let listener = TcpListener::bind(listen).await.context(format!("listen on {listen}"))?;
    let dir = StateDir::open(&installation.state_dir)?;
    let mut identity = dir.identity(installation.namespace)?;
    let data_plane = Linux::open(&identity, installation.ovsdb, ovn_nb.clone(), bridge)?;
    change_northbound(&mut identity, ovn_nb).await;
    dir.keep(&identity)?;
    let restart = Duration::from_secs(service.restart_seconds.into());
    let heartbeats = Heartbeats::new(service.heartbeat_port, restart, service.track);
    let options =
        Options { udp_port: service.vxlan_port, broadcast_limit: service.broadcast_limit };
    let networks = Networks::new(Records::load(dir)?, data_plane, heartbeats.clone(), options);
    let address = listener.local_addr().context("read the listening address")?;
    tracing::info!(%address, namespace = identity.namespace, networks = networks.helm.held().len(), "started");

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
    let repair_interval = Duration::from_secs(repair_seconds.into());
    let served = async {
        let Some(acceptor) = tls else {
            tracing::warn!("without --tls-cert, the credential crosses the network in the clear");
            return serve(listener, credential, networks, repair_interval, stop.clone()).await;
        };
        let listener = TlsListener::new(listener, acceptor);
        serve(listener, credential, networks, repair_interval, stop.clone()).await
    };
    tokio::join!(served, stop.run_until_cancelled(signalled)).0.context("serve")?;
    beating.join().map_err(|_| Fault("the heartbeats have failed".into()))
}

/// Removes all that the agent has made. The state goes last, so a failed purge can be repeated.
pub async fn purge(installation: Installation) -> Result<(), Fault> {
    let dir = StateDir::open(&installation.state_dir)?;
    linux::purge(&dir.identity(installation.namespace)?, installation.ovsdb).await?;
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

fn read_credential(path: &Path) -> Result<SecretString, Fault> {
    let doing = format!("use the credential file {}", path.display());
    let bytes = fs::read(path).context(&doing)?;
    let credential = SecretString::from(encoding_rs::UTF_8.decode(&bytes).0.trim());
    validate_credential(&credential).context(doing)?;
    Ok(credential)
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
