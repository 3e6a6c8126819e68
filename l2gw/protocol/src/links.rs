//! The links between gateways: which are encrypted, and with whose keys.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::validation::unicast;

/// A gateway's public WireGuard key. Its text is base64, as `wg` shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(derive_more::Display, SerializeDisplay, DeserializeFromStr)]
#[display("{}", BASE64_STANDARD.encode(_0))]
pub struct PublicKey(pub [u8; 32]);

/// All of one gateway's links.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WantedLinks {
    /// Orders the calls. A gateway refuses one below the last that it took.
    pub generation: u64,
    pub tunnel_ip: IpAddr,
    /// By the other gateways' tunnel addresses.
    pub peers: BTreeMap<IpAddr, WantedLink>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WantedLink {
    Clear,
    /// To be encrypted, with a peer that has not told its key yet.
    Keyless,
    Encrypted(WireGuardPeer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WireGuardPeer {
    pub public_key: PublicKey,
    /// Where to try it first. Behind NAT it may turn up elsewhere, and is then answered there.
    pub endpoint: SocketAddr,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObservedLinks {
    pub public_key: PublicKey,
    /// WireGuard's UDP port.
    pub port: u16,
    /// `None` while no link needs WireGuard.
    pub implementation: Option<Implementation>,
    pub peers: BTreeMap<IpAddr, ObservedLink>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Implementation {
    Kernel,
    Userspace,
    #[value(skip)]
    Simulated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObservedLink {
    pub state: LinkState,
    /// Where the peer was last heard from, or is being tried.
    pub endpoint: Option<SocketAddr>,
    /// How long ago the last handshake was.
    pub handshake_seconds: Option<u64>,
}

/// From the safest to the least safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LinkState {
    /// Nothing passes but through WireGuard.
    Encrypted,
    /// It was clear, and stays so until WireGuard works at both ends.
    StillClear,
    Clear,
}

impl ObservedLinks {
    /// Whether the link to `peer` needs a WireGuard session and has none, so that nothing passes in it.
    pub fn lacks_session(&self, peer: IpAddr) -> bool {
        let lacks = |link: &ObservedLink| link.state != LinkState::Clear && !link.has_session();
        self.implementation != Some(Implementation::Simulated)
            && self.peers.get(&peer).is_some_and(lacks)
    }
}

impl ObservedLink {
    /// WireGuard renews a session in use every two minutes, and gives it up after three.
    pub const SESSION: Duration = Duration::from_secs(180);

    pub fn has_session(&self) -> bool {
        self.handshake_seconds.is_some_and(|age| age < Self::SESSION.as_secs())
    }
}

impl WantedLinks {
    pub fn validate(&self, own_key: PublicKey) -> Result<(), String> {
        unicast("tunnel_ip", self.tunnel_ip)?;
        let mut keys = BTreeSet::from([own_key]);
        for (&address, link) in &self.peers {
            unicast("peers", address)?;
            if address == self.tunnel_ip || address.is_ipv4() != self.tunnel_ip.is_ipv4() {
                return Err(format!(
                    "peers: {address} is this gateway's, or of another IP version"
                ));
            }
            let WantedLink::Encrypted(WireGuardPeer { public_key, endpoint }) = *link else {
                continue;
            };
            unicast("endpoint", endpoint.ip())?;
            if endpoint.port() == 0 || endpoint.is_ipv4() != address.is_ipv4() {
                return Err(format!("endpoint: {endpoint} has no port, or another IP version"));
            }
            if !keys.insert(public_key) {
                return Err(format!("public_key: {address} has the same as another gateway"));
            }
        }
        Ok(())
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = BASE64_STANDARD.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or("a key is 32 bytes in base64")
    }
}
