//! What a gateway is told and what it answers. The JSON form is the agent's wire format.

use std::{collections::BTreeSet, net::IpAddr, ops::RangeInclusive};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Mac;

const VNIS: RangeInclusive<u32> = 1..=0xff_ffff;
/// From IPv4's minimum to the most that still fits a VXLAN packet over IPv6.
const MTUS: RangeInclusive<u32> = 68..=65_465;
const IPV6_MIN_MTU: u32 = 1280;

/// The whole wanted state of one network at one gateway.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    /// Orders the calls about this network. A gateway refuses one below the last that it took.
    pub generation: u64,
    /// The network's VNI between the gateways.
    pub vni: u32,
    pub mtu: u32,
    /// The gateway's Neutron port on the pod's copy of the network.
    pub port_id: Uuid,
    /// This gateway's tunnel address.
    pub tunnel_ip: IpAddr,
    /// The other pods' gateways. Each gets a copy of every flooded frame.
    pub peers: BTreeSet<IpAddr>,
    /// Whether to install `remote_macs` and answer ARP and ND for them, or only flood and learn.
    pub population: bool,
    /// The ports in other pods.
    pub remote_macs: Vec<RemoteMac>,
}

/// A port in another pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoteMac {
    pub mac: Mac,
    pub ips: BTreeSet<IpAddr>,
    /// The tunnel address of that pod's gateway.
    pub peer: IpAddr,
}

/// One network as read back from a gateway's data plane. What is missing there is `None` or empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observed {
    /// The generation that the gateway works towards.
    pub generation: u64,
    pub vni: u32,
    pub mtu: Option<u32>,
    pub port_id: Option<Uuid>,
    pub tunnel_ip: Option<IpAddr>,
    pub peers: BTreeSet<IpAddr>,
    /// Whether ARP and ND are being suppressed.
    pub population: bool,
    /// The static entries, in the order of their MACs.
    pub remote_macs: Vec<RemoteMac>,
    /// Whether the pod lets one direction of a flow pass the gateway's port without the other.
    #[serde(default)]
    pub exempt: bool,
    /// What the gateway has yet to do, in words. Empty when the data plane is as wanted.
    pub pending: Vec<String>,
}

/// A network that a gateway holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub network: Uuid,
    pub generation: u64,
    pub vni: u32,
}

/// The body of every answer of the agent that is not a success.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub(crate) struct Refusal {
    #[serde(flatten)]
    pub(crate) reason: Reason,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "error", rename_all = "snake_case")]
pub(crate) enum Reason {
    Invalid,
    Unauthorized,
    NoSuchCall,
    NotHeld,
    Stale { generation: u64 },
    VniInUse { network: Uuid },
    Unavailable,
}

impl Reason {
    pub(crate) fn because(self, message: impl ToString) -> Refusal {
        Refusal { reason: self, message: message.to_string() }
    }
}

impl Wanted {
    /// Names the first thing that no gateway could carry out.
    pub(crate) fn validate(&self) -> Result<(), String> {
        within("vni", self.vni, &VNIS)?;
        within("mtu", self.mtu, &MTUS)?;
        unicast("tunnel_ip", self.tunnel_ip)?;
        self.validate_peers()?;
        self.validate_remote_macs()
    }

    fn validate_peers(&self) -> Result<(), String> {
        for &peer in &self.peers {
            unicast("peers", peer)?;
            if peer == self.tunnel_ip {
                return Err(format!("peers: {peer} is this gateway's own tunnel address"));
            }
            if peer.is_ipv4() != self.tunnel_ip.is_ipv4() {
                return Err(format!("peers: {peer} and tunnel_ip differ in IP version"));
            }
        }
        Ok(())
    }

    fn validate_remote_macs(&self) -> Result<(), String> {
        let (mut macs_seen, mut ips_seen) = (BTreeSet::new(), BTreeSet::new());
        for RemoteMac { mac, ips, peer } in &self.remote_macs {
            if !mac.is_unicast() {
                return Err(format!("remote_macs: {mac} is not a unicast address"));
            }
            if !macs_seen.insert(mac) {
                return Err(format!("remote_macs: {mac} is listed twice"));
            }
            if !self.peers.contains(peer) {
                return Err(format!("remote_macs: {mac} is at {peer}, which is not a peer"));
            }
            for &ip in ips {
                unicast("remote_macs", ip)?;
                if !ips_seen.insert(ip) {
                    return Err(format!("remote_macs: {ip} belongs to two MACs"));
                }
                if ip.is_ipv6() && self.mtu < IPV6_MIN_MTU {
                    return Err(format!("remote_macs: {ip} needs an mtu of {IPV6_MIN_MTU}"));
                }
            }
        }
        Ok(())
    }
}

/// A credential must fit an `Authorization` header unchanged.
pub(crate) fn validate_credential(credential: &SecretString) -> Result<(), String> {
    let text = credential.expose_secret();
    if text.is_empty() || !text.bytes().all(|c| c.is_ascii_graphic()) {
        return Err("the credential must be printable ASCII without spaces, and not empty".into());
    }
    Ok(())
}

fn within(field: &str, value: u32, range: &RangeInclusive<u32>) -> Result<(), String> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(format!("{field}: {value} is not between {} and {}", range.start(), range.end()))
}

fn unicast(field: &str, ip: IpAddr) -> Result<(), String> {
    let broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
    if ip.is_unspecified() || ip.is_multicast() || broadcast {
        return Err(format!("{field}: {ip} is not a unicast address"));
    }
    Ok(())
}
