//! The TUN device and its peers.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use boringtun::device::tun::TunSocket;
use boringtun::noise::errors::WireGuardError;
use boringtun::noise::handshake::parse_handshake_anon;
use boringtun::noise::rate_limiter::RateLimiter;
use boringtun::noise::{Packet, Tunn, TunnResult};
use boringtun::x25519;
use parking_lot::{Mutex, RwLock};
use trefoil_l2gw_protocol::{Implementation, PublicKey};

use super::socket::{LARGEST_DATAGRAM, Path, Socket, await_input};
use crate::agent::links::{Change, Peer, PrivateKey, Session, Status};
use crate::agent::{Context, Fault};

/// Beyond these in a second, a caller must first show that it can hear at its address.
const HANDSHAKES_PER_SECOND: u64 = 200;
const TICK: Duration = Duration::from_millis(250);
/// boringtun panics if a packet and its 32 bytes of overhead do not fit.
const SCRATCH: usize = LARGEST_DATAGRAM + 32;
/// boringtun keeps the low byte of an index for the session.
const INDICES: u32 = 1 << 24;
const PACKETS_AT_ONCE: usize = 64;

pub(super) struct Device {
    tun: File,
    socket: Socket,
    peers: RwLock<Peers>,
}

#[derive(Default)]
struct Peers {
    identity: Option<Identity>,
    by_address: HashMap<IpAddr, Arc<Remote>>,
    by_index: HashMap<u32, Arc<Remote>>,
}

struct Identity {
    secret: x25519::StaticSecret,
    public: x25519::PublicKey,
    limiter: Arc<RateLimiter>,
}

struct Remote {
    address: IpAddr,
    public_key: PublicKey,
    link: Mutex<Link>,
}

struct Link {
    protocol: Tunn,
    path: Path,
    /// Of the last session that has worked. boringtun also counts one whose reply was lost.
    last_handshake: Option<SystemTime>,
}

impl Device {
    pub(super) fn open(name: &str, listen: SocketAddr) -> Result<Self, Fault> {
        let socket = Socket::open(listen).context(format!("listen on UDP {listen}"))?;
        let tun = open_tun(name).context(format!("create the TUN device {name}"))?;
        Ok(Self { tun, socket, peers: RwLock::default() })
    }

    pub(super) fn address(&self) -> io::Result<SocketAddr> {
        self.socket.udp.local_addr()
    }

    pub(super) fn status(&self) -> Status {
        let peers = self.peers.read();
        let sessions = peers.by_address.values().map(|remote| {
            let (Remote { address, public_key, .. }, link) = (&**remote, remote.link.lock());
            let peer = Peer { address: *address, public_key: *public_key, endpoint: link.path.to };
            Session { peer, last_handshake: link.last_handshake }
        });
        Status {
            implementation: Implementation::Userspace,
            public_key: peers.identity.as_ref().map(|own| PublicKey(own.public.to_bytes())),
            sessions: sessions.collect(),
        }
    }

    pub(super) fn change(&self, Change { private_key, remove, set }: Change) {
        let mut peers = self.peers.write();
        if let Some(key) = private_key {
            peers.set_key(&key);
        }
        peers.by_address.retain(|_, remote| !remove.contains(&remote.public_key));
        peers.by_index.retain(|_, remote| !remove.contains(&remote.public_key));
        for peer in set {
            let Some(mut link) = peers.find_or_add(peer).map(|remote| remote.link.lock()) else {
                continue;
            };
            link.path = Path { to: peer.endpoint, from: None };
            self.shake_hands(&mut link);
        }
    }

    /// Returns when the device has been deleted.
    pub(super) fn keep_sending(&self) -> io::Result<()> {
        let (mut buffer, mut scratch) = (vec![0; LARGEST_DATAGRAM], vec![0; SCRATCH]);
        let mut batch = self.socket.batch();
        loop {
            await_input(&self.tun)?;
            let peers = self.peers.read();
            for _ in 0..PACKETS_AT_ONCE {
                let packet = match (&self.tun).read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                    Err(error) if error.raw_os_error() == Some(nix::libc::EBADFD) => return Ok(()),
                    length => &buffer[..length?],
                };
                let remote = Tunn::dst_address(packet).and_then(|to| peers.by_address.get(&to));
                let Some(mut link) = remote.map(|remote| remote.link.lock()) else { continue };
                let (sealed, path) = (link.protocol.encapsulate(packet, &mut scratch), link.path);
                drop(link);
                if let TunnResult::WriteToNetwork(datagram) = sealed {
                    batch.push(path, datagram);
                }
            }
            batch.flush();
        }
    }

    pub(super) fn keep_receiving(&self) -> io::Result<()> {
        let (mut buffer, mut scratch) = (vec![0; LARGEST_DATAGRAM], vec![0; SCRATCH]);
        loop {
            self.socket.receive(&mut buffer, |path, datagram| {
                if let Some(remote) = self.sender_of(path, datagram, &mut scratch) {
                    self.take(&remote, path, datagram, &mut scratch);
                }
            })?;
        }
    }

    pub(super) fn keep_time(&self) -> io::Result<()> {
        let mut scratch = vec![0; SCRATCH];
        loop {
            thread::sleep(TICK);
            let peers = self.peers.read();
            peers.identity.iter().for_each(|own| own.limiter.reset_count());
            for mut link in peers.by_address.values().map(|remote| remote.link.lock()) {
                match link.protocol.update_timers(&mut scratch) {
                    TunnResult::WriteToNetwork(datagram) => self.socket.send(link.path, datagram),
                    // A peer may be unable to call us, so we never stop calling it.
                    TunnResult::Err(WireGuardError::ConnectionExpired) => {
                        self.shake_hands(&mut link)
                    }
                    _ => {}
                }
            }
        }
    }

    /// The peer that a datagram claims to be from.
    fn sender_of(&self, path: Path, datagram: &[u8], scratch: &mut [u8]) -> Option<Arc<Remote>> {
        let peers = self.peers.read();
        let own = peers.identity.as_ref()?;
        let index = match own.limiter.verify_packet(Some(path.to.ip()), datagram, scratch) {
            Ok(Packet::PacketData(packet)) => packet.receiver_idx,
            Ok(Packet::HandshakeResponse(packet)) => packet.receiver_idx,
            Ok(Packet::PacketCookieReply(packet)) => packet.receiver_idx,
            Ok(Packet::HandshakeInit(packet)) => {
                let caller = parse_handshake_anon(&own.secret, &own.public, &packet).ok()?;
                let is_caller = |it: &&Arc<Remote>| it.public_key.0 == caller.peer_static_public;
                return peers.by_address.values().find(is_caller).cloned();
            }
            Err(TunnResult::WriteToNetwork(cookie)) => {
                self.socket.send(path, cookie);
                return None;
            }
            Err(_) => return None,
        };
        peers.by_index.get(&(index >> 8)).cloned()
    }

    fn take(&self, remote: &Remote, path: Path, datagram: &[u8], scratch: &mut [u8]) {
        let mut link = remote.link.lock();
        let inner = match link.protocol.decapsulate(Some(path.to.ip()), datagram, scratch) {
            TunnResult::Err(_) => return,
            TunnResult::WriteToNetwork(reply) => {
                self.socket.send(path, reply);
                // That is how a handshake of ours ends.
                if is_data(reply) {
                    link.confirm(path);
                    self.send_backlog(&mut link, scratch);
                }
                return;
            }
            TunnResult::WriteToTunnelV4(packet, source) => Some((packet, IpAddr::from(source))),
            TunnResult::WriteToTunnelV6(packet, source) => Some((packet, IpAddr::from(source))),
            TunnResult::Done => None,
        };
        // Unlike a handshake's first message, data cannot be replayed. So only that moves a peer.
        if !is_data(datagram) {
            return;
        }
        link.confirm(path);
        match inner {
            // A keepalive, with which a peer ends its handshake.
            None => self.send_backlog(&mut link, scratch),
            Some((packet, source)) if source == remote.address => {
                drop(link);
                _ = (&self.tun).write(packet);
            }
            Some(_) => {}
        }
    }

    /// Sends what has waited for a handshake.
    fn send_backlog(&self, link: &mut Link, scratch: &mut [u8]) {
        while let TunnResult::WriteToNetwork(datagram) =
            link.protocol.decapsulate(None, &[], scratch)
        {
            self.socket.send(link.path, datagram);
        }
    }

    fn shake_hands(&self, link: &mut Link) {
        let scratch = &mut [0; 256];
        if let TunnResult::WriteToNetwork(datagram) =
            link.protocol.format_handshake_initiation(scratch, true)
        {
            self.socket.send(link.path, datagram);
        }
    }
}

impl Peers {
    fn set_key(&mut self, key: &PrivateKey) {
        let secret = x25519::StaticSecret::from(key.0);
        let public = x25519::PublicKey::from(&secret);
        let limiter = Arc::new(RateLimiter::new(&public, HANDSHAKES_PER_SECOND));
        for remote in self.by_address.values() {
            let mut link = remote.link.lock();
            link.last_handshake = None;
            link.protocol.set_static_private(secret.clone(), public, Some(limiter.clone()));
        }
        self.identity = Some(Identity { secret, public, limiter });
    }

    /// `None` while the device has no key.
    fn find_or_add(&mut self, Peer { address, public_key, endpoint }: Peer) -> Option<&Remote> {
        let Identity { secret, limiter, .. } = self.identity.as_ref()?;
        let remote = self.by_address.entry(address).or_insert_with(|| {
            let mut indices = std::iter::repeat_with(|| rand::random_range(0..INDICES));
            let index = indices.find(|it| !self.by_index.contains_key(it)).unwrap_or_default();
            let (keepalive, limiter) = (Some(Peer::KEEPALIVE_SECONDS), Some(limiter.clone()));
            let protocol =
                Tunn::new(secret.clone(), public_key.0.into(), None, keepalive, index, limiter);
            let link =
                Link { protocol, path: Path { to: endpoint, from: None }, last_handshake: None };
            let remote = Arc::new(Remote { address, public_key, link: link.into() });
            self.by_index.insert(index, remote.clone());
            remote
        });
        Some(remote)
    }
}

impl Link {
    /// The peer has shown that it has the session, and is at the end of `path`.
    fn confirm(&mut self, path: Path) {
        self.path = path;
        let age = self.protocol.time_since_last_handshake();
        self.last_handshake = age.map(|age| SystemTime::now() - age);
    }
}

fn is_data(datagram: &[u8]) -> bool {
    matches!(Tunn::parse_incoming_packet(datagram), Ok(Packet::PacketData(_)))
}

/// The device lasts as long as the file.
#[allow(unsafe_code, reason = "boringtun gives its TUN device only as a raw descriptor")]
fn open_tun(name: &str) -> Result<File, boringtun::device::Error> {
    let tun = TunSocket::new(name)?.set_non_blocking()?;
    // SAFETY: `tun` keeps the descriptor open until it has been duplicated.
    Ok(unsafe { BorrowedFd::borrow_raw(tun.as_raw_fd()) }.try_clone_to_owned()?.into())
}
