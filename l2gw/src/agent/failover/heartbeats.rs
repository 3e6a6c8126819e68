//! The election on real sockets. It has a thread of its own, so no request can hold it up.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use async_trait::async_trait;
use nix::sys::socket::{setsockopt, sockopt};
use parking_lot::Mutex;
use tokio::net::UdpSocket;
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use trefoil_l2gw_protocol::Wanted;
use uuid::Uuid;

use super::election::Election;
use super::{Arbiter, Condition, Standing, Steering};
use crate::agent::icmp::{echo_reply, request_echo};
use crate::agent::{Context, Fault, icmp};

const TICK: Duration = Duration::from_millis(200);
/// Room for several gateways' notices about some thousands of networks at once.
const BACKLOG: usize = 4 << 20;

pub(in crate::agent) struct Heartbeats {
    election: Mutex<Election>,
    port: u16,
    tracked: Vec<IpAddr>,
    news: Notify,
    turns: Notify,
}

/// The sockets at one tunnel address.
struct Endpoint {
    udp: UdpSocket,
    icmp: UdpSocket,
}

/// `None` for an address that could not be used, which is tried again at each tick.
type Endpoints = BTreeMap<IpAddr, Option<(Arc<Endpoint>, AbortOnDropHandle<()>)>>;

impl Heartbeats {
    pub(in crate::agent) fn new(port: u16, restart: Duration, tracked: Vec<IpAddr>) -> Arc<Self> {
        let restart = restart.div_duration_f64(TICK) as u64;
        let run = Uuid::new_v4().as_fields().0;
        let election = Mutex::new(Election::new(run, restart, !tracked.is_empty()));
        Arc::new(Self { election, port, tracked, news: Notify::new(), turns: Notify::new() })
    }

    /// The thread ends on `stop`, and a panic in it stops the agent.
    pub(in crate::agent) fn start(
        self: Arc<Self>,
        stop: CancellationToken,
    ) -> Result<thread::JoinHandle<()>, Fault> {
        let doing = "start the heartbeats";
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.context(doing)?;
        for &address in &self.tracked {
            let _within = runtime.enter();
            let socket = icmp::socket_like(address).context(format!("track {address}"))?;
            runtime.spawn(self.clone().track(address, socket));
        }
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
                match at(local) {
                    Some(from) => request_echo(&from.icmp, other),
                    // Being unable to ask is no sign of being cut off.
                    None => self.with(|election| election.echo((local, other))),
                }
            }
        }
    }

    async fn track(self: Arc<Self>, address: IpAddr, socket: UdpSocket) {
        let (mut ticks, mut packet) = (interval(TICK), [0; 128]);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = ticks.tick() => request_echo(&socket, address),
                replier = echo_reply(&socket, &mut packet) => {
                    if replier == Some(address) {
                        self.with(Election::echo_from_pod);
                    }
                }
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
                replier = echo_reply(&endpoint.icmp, &mut packet) => {
                    if let Some(replier) = replier {
                        self.with(|election| election.echo((local, replier)));
                    }
                }
            }
        }
    }

    /// Wakes whoever has work because of the change.
    fn with<T>(&self, change: impl FnOnce(&mut Election) -> T) -> T {
        let mut election = self.election.lock();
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
        let icmp = icmp::socket_at(local)?;
        Ok(Self { udp: UdpSocket::from_std(udp)?, icmp })
    }
}
