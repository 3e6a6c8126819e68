//! What a gateway is told and what it answers. The JSON form is the agent's wire format.

mod join;
mod links;
mod mac;
mod probe;
mod validation;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
pub use join::JoinToken;
pub use links::{
    Implementation, LinkState, ObservedLink, ObservedLinks, PublicKey, WantedLink, WantedLinks,
    WireGuardPeer,
};
pub use mac::{InvalidMac, Mac};
pub use probe::{ProbeFrame, ProbePort, ProbeReport};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
pub use validation::{validate_credential, validate_local_macs};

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
    /// That port's MAC. Neutron's Open vSwitch agent ignores a port that is plugged without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port_mac: Option<Mac>,
    /// This gateway's tunnel address.
    pub tunnel_ip: IpAddr,
    /// One gateway of each other pod. Each pod gets a copy of every flooded frame.
    pub peers: BTreeSet<IpAddr>,
    /// Whether to install `remote_macs` and answer ARP and ND for them, or only flood and learn.
    pub population: bool,
    /// The ports in other pods.
    pub remote_macs: Vec<RemoteMac>,
    /// The ports in this pod. With `population`, frames for them are not sent to other pods.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub local_macs: BTreeSet<Mac>,
    /// This pod's gateways, this one included, most preferred first. Empty if it is alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<IpAddr>,
    /// For a peer, the other gateways of its pod. The one with the newest claim stands in for it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub standbys: BTreeMap<IpAddr, BTreeSet<IpAddr>>,
    /// The UDP port of this network's tunnels, if it is not the gateway's usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub udp_port: Option<u16>,
}

/// A change to some MACs of a network, which leaves all else as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Amendment {
    /// The generation that it applies to.
    pub after: u64,
    /// The generation that it makes.
    pub generation: u64,
    /// Each is added, or replaces the one with its MAC.
    #[serde(default)]
    pub set: Vec<RemoteMac>,
    /// Each is added, or replaces the remote one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub set_local: BTreeSet<Mac>,
    /// Remote and local ones.
    #[serde(default)]
    pub remove: Vec<Mac>,
}

/// A port in another pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoteMac {
    pub mac: Mac,
    pub ips: BTreeSet<IpAddr>,
    /// That pod's address among the `peers`.
    pub peer: IpAddr,
}

/// One network as read back from a gateway's data plane. What is missing there is `None` or empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observed {
    /// The generation that the gateway works towards.
    pub generation: u64,
    pub vni: u32,
    pub mtu: Option<u32>,
    pub port_id: Option<Uuid>,
    pub tunnel_ip: Option<IpAddr>,
    pub udp_port: Option<u16>,
    /// Where frames go: to a standby, if that has the newest claim.
    pub peers: BTreeSet<IpAddr>,
    /// Whether ARP and ND are being suppressed.
    pub population: bool,
    /// The static entries, in the order of their MACs.
    pub remote_macs: Vec<RemoteMac>,
    pub local_macs: BTreeSet<Mac>,
    /// Whether the pod lets one direction of a flow pass the gateway's port without the other.
    pub exempt: bool,
    /// What the gateway has yet to do, in words. Empty when the data plane is as wanted.
    pub pending: Vec<String>,
    pub role: Role,
    /// Whether it could forward: the network is built, and the pod has wired the port.
    pub ready: bool,
    /// The newest claim among this pod's gateways that it knows of.
    pub claim: Option<Claim>,
    /// For each other gateway of the network, whether heartbeats pass both ways.
    pub reachable: BTreeMap<IpAddr, bool>,
    /// For each other gateway of the network, how its packets travel. Empty of a switch.
    pub links: BTreeMap<IpAddr, ObservedLink>,
    pub counters: Counters,
}

impl Observed {
    /// Of a pod's gateways, the one that forwards has the greatest. One that is cut off may still
    /// think that it is active, but its claim is the older.
    pub fn precedence(&self) -> impl Ord + use<> {
        (self.role == Role::Active, self.claim)
    }
}

/// Whether a gateway forwards a network. Of a pod's gateways, one does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Active,
    Standby,
}

/// A gateway's right to forward a network for its pod. The greater claim is the newer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Claim {
    pub number: u64,
    #[schema(value_type = String)]
    pub holder: IpAddr,
}

/// A network's traffic to and from other pods, since its devices and filters were made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Counters {
    pub sent_packets: u64,
    pub sent_bytes: u64,
    pub received_packets: u64,
    pub received_bytes: u64,
    /// Broadcast and multicast frames that were over the limit.
    pub rate_limited: u64,
    /// VXLAN packets from anyone but a peer with the newest claim.
    pub rejected: u64,
}

/// A network that a gateway holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub network: Uuid,
    pub generation: u64,
    pub vni: u32,
    pub role: Role,
    /// As [`Observed::ready`], when it was last read back. `None` until then, and of a switch.
    pub ready: Option<bool>,
    /// The peers of whose pods no gateway exchanges heartbeats with this one.
    pub unheard: Vec<IpAddr>,
}

/// The body of every answer of the agent that is not a success.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Refusal {
    #[serde(flatten)]
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "error", rename_all = "snake_case")]
pub enum Reason {
    Invalid,
    Unauthorized,
    NoSuchCall,
    NotHeld,
    Stale { generation: u64 },
    VniInUse { network: Uuid },
    Diverged,
    Unavailable,
}

impl Refusal {
    pub fn stale(generation: u64) -> Self {
        let message = format!("generation {generation} has been seen already");
        Reason::Stale { generation }.because(message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.reason {
            Reason::Invalid => StatusCode::BAD_REQUEST,
            Reason::Unauthorized => StatusCode::UNAUTHORIZED,
            Reason::NoSuchCall | Reason::NotHeld => StatusCode::NOT_FOUND,
            Reason::Stale { .. } | Reason::VniInUse { .. } | Reason::Diverged => {
                StatusCode::CONFLICT
            }
            Reason::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, Json(self)).into_response()
    }
}

impl Reason {
    pub fn because(self, message: impl ToString) -> Refusal {
        Refusal { reason: self, message: message.to_string() }
    }
}

impl Wanted {
    /// A copy without the remote and the local MACs.
    pub fn settings(&self) -> Self {
        Self {
            peers: self.peers.clone(),
            members: self.members.clone(),
            standbys: self.standbys.clone(),
            remote_macs: Vec::new(),
            local_macs: BTreeSet::new(),
            ..*self
        }
    }

    /// This pod's other gateways, most preferred first.
    pub fn siblings(&self) -> impl Iterator<Item = IpAddr> {
        self.members.iter().copied().filter(|&member| member != self.tunnel_ip)
    }

    /// All of the network's gateways but this one.
    pub fn other_gateways(&self) -> impl Iterator<Item = IpAddr> {
        self.siblings().chain(self.remote_gateways())
    }

    /// Those of the other pods.
    pub fn remote_gateways(&self) -> impl Iterator<Item = IpAddr> {
        self.peers.iter().flat_map(|&peer| self.pod_of(peer))
    }

    /// All the gateways of that peer's pod.
    pub fn pod_of(&self, peer: IpAddr) -> impl Iterator<Item = IpAddr> {
        [peer].into_iter().chain(self.standbys.get(&peer).into_iter().flatten().copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn precedence(role: Role, claim: Option<u64>) -> impl Ord {
        let claim = claim.map(|number| Claim { number, holder: [192, 0, 2, 1].into() });
        Observed { role, claim, ..Observed::default() }.precedence()
    }

    #[test]
    fn the_active_gateway_with_the_newest_claim_has_precedence() {
        assert!(precedence(Role::Active, Some(2)) > precedence(Role::Active, Some(1)));
        assert!(precedence(Role::Active, Some(1)) > precedence(Role::Active, None));
        assert!(precedence(Role::Active, None) > precedence(Role::Standby, Some(2)));
    }
}
