//! L2 gateways, and the links between them.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use trefoil_l2gw_protocol::LinkState;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::Name;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Gateway {
    pub id: Uuid,
    pub pod_id: Uuid,
    pub driver: String,
    pub url: String,
    pub host: String,
    #[schema(value_type = String)]
    pub tunnel_ip: IpAddr,
    /// Where other pods reach its WireGuard, if it is behind NAT.
    pub endpoint: Option<String>,
    /// WireGuard's, once the agent has told it.
    pub public_key: Option<String>,
    pub population: bool,
    pub drained: bool,
    /// PEM, or `sha256:` and a fingerprint.
    pub ca_certificate: Option<String>,
    pub switch: Option<Switch>,
}

/// What is left out keeps its value. A new agent needs `pod_id`, and either `join_token` or `url`,
/// `credential`, `host` and `tunnel_ip`.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GatewayChange {
    pub pod_id: Option<Name>,
    /// It stands for the attributes that it holds, unless they are given too.
    pub join_token: Option<String>,
    pub driver: Option<Name>,
    pub url: Option<Name>,
    /// It is never read back.
    pub credential: Option<String>,
    pub host: Option<Name>,
    #[schema(value_type = Option<String>)]
    pub tunnel_ip: Option<IpAddr>,
    /// `ADDRESS:PORT`, or empty for none.
    pub endpoint: Option<String>,
    /// Only the agent sets it, but a caller may send back what it has read.
    pub public_key: Option<String>,
    pub population: Option<bool>,
    pub drained: Option<bool>,
    /// Empty removes it.
    pub ca_certificate: Option<String>,
    pub switch: Option<Switch>,
}

/// How a hardware switch is cabled to its pod.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    pub physical_network: String,
    pub ports: Vec<String>,
    pub l2gw: Option<Handover>,
}

/// How a pod's networking-l2gw brings its VXLAN networks onto the trunk.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Handover {
    pub device: String,
    pub interfaces: Vec<String>,
    pub first_vlan: u16,
    pub last_vlan: u16,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct NewGateway {
    pub l2_gateway: Gateway,
    pub warnings: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct GatewayStatus {
    pub gateway_id: Uuid,
    pub drained: bool,
    pub wanted: WantedNetworks,
    pub observed: Option<HeldNetworks>,
    /// Why the gateway could not be asked.
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct WantedNetworks {
    pub networks: usize,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct HeldNetworks {
    pub networks: usize,
    pub active: usize,
    pub not_ready: Vec<Uuid>,
    pub missing: Vec<Uuid>,
    pub stray: Vec<Uuid>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Link {
    pub gateway_ids: [Uuid; 2],
    pub pod_ids: [Uuid; 2],
    pub hosts: [String; 2],
    /// As the operator wants it.
    pub encrypted: bool,
    #[serde(flatten)]
    pub observed: Encryption,
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Encryption {
    /// As the agents tell it, if any does.
    pub encryption: Option<LinkState>,
    /// How long ago the last handshake was.
    pub handshake_seconds: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkChoice {
    pub pod_ids: [String; 2],
    pub encrypted: bool,
}
