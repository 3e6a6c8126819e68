//! The kernel's WireGuard.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::UNIX_EPOCH;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nl_wireguard::{
    WireguardHandle, WireguardIpAddress, WireguardParsed, WireguardParsedPeerFlags,
    WireguardPeerParsed,
};
use tokio_util::task::AbortOnDropHandle;
use trefoil_l2gw_protocol::{Implementation, PublicKey};

use crate::agent::links::{Change, Peer, Session, Status};
use crate::agent::{Context, Fault};

/// Stands for what somebody has taken from a peer by hand, so that the peer is set anew.
const NOWHERE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

pub(super) struct KernelWireGuard {
    device: String,
    handle: WireguardHandle,
    _connection: AbortOnDropHandle<()>,
}

impl KernelWireGuard {
    pub(super) fn open(device: &str) -> io::Result<Self> {
        let (connection, handle, _) = nl_wireguard::new_connection()?;
        let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
        Ok(Self { device: device.into(), handle, _connection })
    }

    /// Gives the device that port, and reads it.
    pub(super) async fn listen(&self, port: u16) -> Result<Status, Fault> {
        let seen = self.read().await?;
        if seen.listen_port != Some(port) {
            self.write(|settings| settings.listen_port = Some(port)).await?;
        }
        Ok(status(seen))
    }

    pub(super) async fn change(&self, change: &Change) -> Result<Status, Fault> {
        let peers = change.remove.iter().map(removal).chain(change.set.iter().map(addition));
        let peers = Vec::from_iter(peers);
        let private_key = change.private_key.as_ref().map(|key| BASE64_STANDARD.encode(key.0));
        self.write(|it| (it.private_key, it.peers) = (private_key, Some(peers))).await?;
        self.read().await.map(status)
    }

    async fn read(&self) -> Result<WireguardParsed, Fault> {
        self.handle.clone().get_by_name(&self.device).await.context(format!("read {}", self.device))
    }

    async fn write(&self, fill: impl FnOnce(&mut WireguardParsed)) -> Result<(), Fault> {
        let mut settings = WireguardParsed::default();
        settings.iface_name = Some(self.device.clone());
        fill(&mut settings);
        self.handle.clone().set(settings).await.context(format!("change {}", self.device))
    }
}

fn status(device: WireguardParsed) -> Status {
    let session = |seen: WireguardPeerParsed| {
        let address = match seen.allowed_ips.as_deref() {
            Some([only]) => only.ip_addr,
            _ => NOWHERE.ip(),
        };
        let (public_key, endpoint) =
            (seen.public_key?.parse().ok()?, seen.endpoint.unwrap_or(NOWHERE));
        let last_handshake = seen.last_handshake.map(|since| UNIX_EPOCH + since);
        Some(Session { peer: Peer { address, public_key, endpoint }, last_handshake })
    };
    Status {
        implementation: Implementation::Kernel,
        public_key: device.public_key.and_then(|key| key.parse().ok()),
        sessions: device.peers.into_iter().flatten().filter_map(session).collect(),
    }
}

fn removal(key: &PublicKey) -> WireguardPeerParsed {
    let mut entry = WireguardPeerParsed::default();
    entry.public_key = Some(key.to_string());
    entry.flags = Some(vec![WireguardParsedPeerFlags::RemoveMe]);
    entry
}

fn addition(peer: &Peer) -> WireguardPeerParsed {
    let prefix_length = if peer.address.is_ipv4() { 32 } else { 128 };
    let mut entry = WireguardPeerParsed::default();
    entry.public_key = Some(peer.public_key.to_string());
    entry.endpoint = Some(peer.endpoint);
    entry.persistent_keepalive = Some(Peer::KEEPALIVE_SECONDS);
    entry.allowed_ips =
        Some(vec![WireguardIpAddress { ip_addr: peer.address, prefix_length, flags: None }]);
    entry
}
