//! Measures the largest packet that reaches another gateway, with echo requests that may not be
//! fragmented. On an encrypted link they go through WireGuard, whose own packets may be.
//!
//! An agent that holds no network yet knows no peers, and that is when the answer is most useful.
//! So the caller names the address, as it does a network's peers. What bounds a call is that it
//! sends only echo requests, about 150 at most, to one address that could be a tunnel's.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use nix::sys::socket::{setsockopt, sockopt};
use rustix::net::sockopt::{
    Ipv4PathMtuDiscovery, Ipv6PathMtuDiscovery, set_ip_mtu_discover, set_ipv6_mtu_discover,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::UdpSocket;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use trefoil_l2gw_protocol::{Reason, Refusal};
use uuid::Uuid;

use super::steering::Helm;
use super::{Context, icmp};

/// Sizes are those of whole IP packets. Every link passes the first, and few more than the second.
const SMALLEST: u16 = 68;
const LARGEST: u16 = 9216;
const SIZES_AT_ONCE: u16 = 12;
/// So that one lost packet is not taken for a limit.
const TRIES: usize = 3;
const FIRST_WAIT: Duration = Duration::from_millis(700);
const LEAST_WAIT: Duration = Duration::from_millis(150);
/// A raw socket also gets the packets of every other measurement.
const BACKLOG: usize = 2 << 20;

static TURNS: Semaphore = Semaphore::const_new(16);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Path {
    from: IpAddr,
    to: IpAddr,
}

pub(super) async fn measure(
    State(helm): State<Helm>,
    path: Result<Query<Path>, QueryRejection>,
) -> Result<Json<Value>, Refusal> {
    let Query(Path { from, to }) = path.map_err(|why| Reason::Invalid.because(why))?;
    validate(from, to).map_err(|why| Reason::Invalid.because(why))?;
    if !helm.data_plane.carries_packets() {
        return Err(Reason::NoSuchCall.because("a simulated agent sends no packets"));
    }
    let _turn = TURNS.acquire().await;
    let prober = match Prober::open(from, to) {
        Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {
            return Err(Reason::Invalid.because(format!("{from} is not an address of this host")));
        }
        opened => opened.context("open a socket for the probes")?,
    };
    Ok(Json(json!({ "mtu": prober.search().await })))
}

fn validate(from: IpAddr, to: IpAddr) -> Result<(), String> {
    let is_special = |ip: &IpAddr| {
        let is_local = match ip {
            IpAddr::V4(ip) => ip.is_link_local() || ip.is_broadcast(),
            IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.to_ipv4_mapped().is_some(),
        };
        is_local || ip.is_loopback() || ip.is_multicast() || ip.is_unspecified()
    };
    match [from, to].into_iter().find(is_special) {
        Some(ip) => Err(format!("{ip} is not a routable unicast address")),
        None if from.is_ipv4() != to.is_ipv4() => Err("the IP versions differ".into()),
        None => Ok(()),
    }
}

struct Prober {
    socket: UdpSocket,
    to: IpAddr,
    /// Tells our echoes from others'.
    id: [u8; 2],
}

impl Prober {
    fn open(from: IpAddr, to: IpAddr) -> io::Result<Self> {
        let socket = icmp::socket_at(from)?;
        setsockopt(&socket, sockopt::RcvBufForce, &BACKLOG)?;
        forbid_fragments(&socket, from)?;
        Ok(Self { socket, to, id: Uuid::new_v4().as_fields().1.to_be_bytes() })
    }

    /// `None` if not even the smallest is answered.
    async fn search(&self) -> Option<u16> {
        let started = Instant::now();
        let mut passes = self.largest_answered([SMALLEST].into(), FIRST_WAIT).await?;
        let wait = (LEAST_WAIT + started.elapsed() * 2).min(FIRST_WAIT);
        let mut fails = LARGEST + 1;
        while passes + 1 < fails {
            let sizes = between(passes, fails);
            passes = self.largest_answered(sizes.clone(), wait).await.unwrap_or(passes);
            fails = sizes.into_iter().find(|&size| size > passes).unwrap_or(fails);
        }
        Some(passes)
    }

    async fn largest_answered(&self, mut open: BTreeSet<u16>, wait: Duration) -> Option<u16> {
        let mut largest = None;
        for _ in 0..TRIES {
            for size in open.clone() {
                // Too big for this host's own link, or there is no route.
                if self.socket.send_to(&self.request(size), (self.to, 0)).await.is_err() {
                    open.remove(&size);
                }
            }
            let deadline = Instant::now() + wait;
            while !open.is_empty()
                && let Ok(answered) = timeout_at(deadline, self.next_reply()).await
            {
                if let Some(answered) = answered.filter(|size| open.contains(size)) {
                    largest = Some(answered);
                    open.retain(|&size| size > answered);
                }
            }
        }
        largest
    }

    /// Its sequence number is its size. The kernel fills in the checksum of ICMPv6.
    fn request(&self, size: u16) -> Vec<u8> {
        let (kind, ip_header) = if self.to.is_ipv4() { (8, 20) } else { (128, 40) };
        let words = [u16::from_be_bytes([kind, 0]), u16::from_be_bytes(self.id), size];
        let sum: u32 = words.into_iter().map(u32::from).sum();
        let checksum = !(((sum & 0xffff) + (sum >> 16)) as u16);
        let mut packet = [[kind, 0], checksum.to_be_bytes(), self.id, size.to_be_bytes()].concat();
        packet.resize(usize::from(size) - ip_header, 0);
        packet
    }

    /// The size that the next packet answers, if it answers one of ours.
    async fn next_reply(&self) -> Option<u16> {
        let mut packet = [0; 128];
        let (length, sender) = self.socket.recv_from(&mut packet).await.ok()?;
        let (at, reply) = icmp::reply_layout(sender, &packet);
        let &[kind, _, _, _, a, b, high, low] = packet[..length].get(at..)?.first_chunk()?;
        let is_ours = sender.ip() == self.to && kind == reply && [a, b] == self.id;
        is_ours.then_some(u16::from_be_bytes([high, low]))
    }
}

/// Evenly spread, and without the two themselves.
fn between(low: u16, high: u16) -> BTreeSet<u16> {
    let step = (high - low).div_ceil(SIZES_AT_ONCE + 1);
    (low + step..high).step_by(step.into()).collect()
}

/// Also has the kernel ignore what it remembers of the path, which may have been mended since.
fn forbid_fragments(socket: &UdpSocket, like: IpAddr) -> io::Result<()> {
    if like.is_ipv4() {
        return Ok(set_ip_mtu_discover(socket, Ipv4PathMtuDiscovery::PROBE)?);
    }
    setsockopt(socket, sockopt::Ipv6DontFrag, &true)?;
    Ok(set_ipv6_mtu_discover(socket, Ipv6PathMtuDiscovery::PROBE)?)
}
