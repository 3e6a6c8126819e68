//! The election on real sockets. It has a thread of its own, so no request can hold it up.

use std::{
    collections::BTreeMap,
    io,
    net::IpAddr,
    os::fd::AsRawFd,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use async_trait::async_trait;
use nix::sys::socket::{
    AddressFamily, SockFlag, SockProtocol, SockType, SockaddrStorage, bind, setsockopt, socket,
    sockopt,
};
use tokio::{
    net::UdpSocket,
    sync::Notify,
    time::{MissedTickBehavior, interval},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use uuid::Uuid;

use super::{Arbiter, Condition, Standing, Steering, election::Election};
use crate::{
    Wanted,
    agent::{Context, Fault},
};

const TICK: Duration = Duration::from_millis(200);
/// Room for several gateways' notices about some thousands of networks at once.
const BACKLOG: usize = 4 << 20;
/// An echo request whose checksum is right for ICMP. For ICMPv6 the kernel fills it in.
const ECHO_V4: [u8; 8] = [8, 0, 0x83, 0x99, b't', b'f', 0, 0];
const ECHO_V6: [u8; 8] = [128, 0, 0, 0, b't', b'f', 0, 0];

pub(in crate::agent) struct Heartbeats {
    election: Mutex<Election>,
    port: u16,
    news: Notify,
    turns: Notify,
}

/// The sockets at one tunnel address.
struct Endpoint {
    udp: UdpSocket,
    /// A raw socket, which takes the same calls.
    icmp: UdpSocket,
}

/// `None` for an address that could not be used, which is tried again at each tick.
type Endpoints = BTreeMap<IpAddr, Option<(Arc<Endpoint>, AbortOnDropHandle<()>)>>;

impl Heartbeats {
    pub(in crate::agent) fn new(port: u16, restart: Duration) -> Arc<Self> {
        let restart = restart.div_duration_f64(TICK) as u64;
        let election = Mutex::new(Election::new(Uuid::new_v4().as_fields().0, restart));
        Arc::new(Self { election, port, news: Notify::new(), turns: Notify::new() })
    }

    /// The thread ends on `stop`, and a panic in it stops the agent.
    pub(in crate::agent) fn start(
        self: Arc<Self>,
        stop: CancellationToken,
    ) -> Result<thread::JoinHandle<()>, Fault> {
        let doing = "start the heartbeats";
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.context(doing)?;
        let beat = move || {
            let _at_the_end = stop.clone().drop_guard();
            runtime.block_on(stop.run_until_cancelled(self.beat()));
        };
        thread::Builder::new().name("heartbeats".into()).spawn(beat).context(doing)
    }

    async fn beat(self: Arc<Self>) {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut endpoints = Endpoints::new();
        loop {
            let (beats, late) = tokio::select! {
                biased;
                _ = ticks.tick() => self.with(|election| (election.tick(), election.late())),
                () = self.news.notified() => (self.with(Election::news), Vec::new()),
            };
            self.keep_open(&mut endpoints);
            let at = |local| Some(&endpoints.get(&local)?.as_ref()?.0);
            // A failure to send is what silence is made of, and is dealt with as such.
            for ((local, other), beat) in beats {
                if let (Some(from), Ok(beat)) = (at(local), serde_json::to_vec(&beat)) {
                    let _ = from.udp.try_send_to(&beat, (other, self.port).into());
                }
            }
            for (local, other) in late {
                let request = if other.is_ipv4() { ECHO_V4 } else { ECHO_V6 };
                let _ = at(local).map(|from| from.icmp.try_send_to(&request, (other, 0).into()));
            }
        }
    }

    fn keep_open(self: &Arc<Self>, endpoints: &mut Endpoints) {
        let wanted = self.with(|election| election.tunnel_ips());
        endpoints.retain(|local, _| wanted.contains(local));
        for local in wanted {
            let tried = match endpoints.get(&local) {
                Some(Some(_)) => continue,
                known => known.is_some(),
            };
            let opened = Endpoint::open(local, self.port).map(Arc::new).inspect_err(|error| {
                if !tried {
                    tracing::warn!(%local, port = self.port, %error, "cannot send heartbeats");
                }
            });
            let listening = opened.ok().map(|endpoint| {
                let listener = tokio::spawn(self.clone().listen(local, endpoint.clone()));
                (endpoint, AbortOnDropHandle::new(listener))
            });
            endpoints.insert(local, listening);
        }
    }

    async fn listen(self: Arc<Self>, local: IpAddr, endpoint: Arc<Endpoint>) {
        let (mut datagram, mut packet) = (vec![0; 1 << 16], [0; 128]);
        loop {
            tokio::select! {
                received = endpoint.udp.recv_from(&mut datagram) => {
                    if let Ok((length, sender)) = received
                        && let Ok(beat) = serde_json::from_slice(&datagram[..length])
                    {
                        self.with(|election| election.hear((local, sender.ip()), &beat));
                    }
                }
                received = endpoint.icmp.recv_from(&mut packet) => {
                    if let Ok((length, sender)) = received
                        && is_echo_reply(local, &packet[..length])
                    {
                        self.with(|election| election.echo((local, sender.ip())));
                    }
                }
            }
        }
    }

    /// Wakes whoever has work because of the change.
    fn with<T>(&self, change: impl FnOnce(&mut Election) -> T) -> T {
        let mut election = self.election.lock().expect("no holder panics");
        let outcome = change(&mut election);
        if election.has_news() {
            self.news.notify_one();
        }
        if election.has_turned() {
            self.turns.notify_one();
        }
        outcome
    }
}

#[async_trait]
impl Arbiter for Heartbeats {
    fn configure(&self, wanted: &Wanted) {
        self.with(|election| election.configure(wanted));
    }

    fn forget(&self, vni: u32) {
        self.with(|election| election.forget(vni));
    }

    fn report(&self, vni: u32, condition: Condition) {
        self.with(|election| election.report(vni, condition));
    }

    fn announce(&self, vni: u32) {
        self.with(|election| election.announce(vni));
    }

    fn steering(&self, vni: u32) -> Steering {
        self.with(|election| election.steering(vni))
    }

    fn standing(&self, vni: u32) -> Standing {
        self.with(|election| election.standing(vni))
    }

    async fn turned(&self) -> BTreeMap<u32, bool> {
        self.turns.notified().await;
        self.with(Election::take_turned)
    }
}

impl Endpoint {
    fn open(local: IpAddr, port: u16) -> io::Result<Self> {
        let udp = std::net::UdpSocket::bind((local, port))?;
        udp.set_nonblocking(true)?;
        setsockopt(&udp, sockopt::RcvBufForce, &BACKLOG)?;
        // What waits for a dead neighbour's MAC counts against the buffer too.
        setsockopt(&udp, sockopt::SndBufForce, &BACKLOG)?;
        let (family, protocol) = match local {
            IpAddr::V4(_) => (AddressFamily::Inet, SockProtocol::Icmp),
            IpAddr::V6(_) => (AddressFamily::Inet6, SockProtocol::IcmpV6),
        };
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let icmp = socket(family, SockType::Raw, flags, protocol)?;
        bind(icmp.as_raw_fd(), &SockaddrStorage::from(std::net::SocketAddr::new(local, 0)))?;
        Ok(Self { udp: UdpSocket::from_std(udp)?, icmp: UdpSocket::from_std(icmp.into())? })
    }
}

/// Over IPv4, the packet comes with its IP header.
fn is_echo_reply(local: IpAddr, packet: &[u8]) -> bool {
    match (local, packet.first()) {
        (IpAddr::V4(_), Some(first)) => packet.get(usize::from(first & 0xf) * 4) == Some(&0),
        (_, first) => first == Some(&129),
    }
}
