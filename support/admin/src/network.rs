//! Networks and routers, as operators see them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use trefoil_l2gw_protocol::{Counters, Role};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Encryption, Job};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct NetworkSummary {
    pub id: Uuid,
    pub name: String,
    pub project_id: String,
    pub r#type: String,
    pub physical_network: Option<String>,
    pub segmentation_id: Option<i64>,
    pub mtu: i64,
    pub pod_ids: Vec<Uuid>,
    pub sync: SyncState,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Network {
    #[serde(flatten)]
    pub summary: NetworkSummary,
    pub pods: Vec<NetworkInPod>,
    pub segments: Vec<Segment>,
    pub subnets: Vec<Subnet>,
    pub gateways: Vec<NetworkAtGateway>,
    pub tunnels: Vec<Tunnel>,
    /// The unfinished jobs of the network, its ports and its routers, 100 at most.
    pub jobs: Vec<Job>,
}

/// From best to worst.
#[derive(Default, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SyncState {
    #[default]
    InSync,
    /// No job is open, and yet a gateway is not as it should be.
    Degraded,
    Syncing,
    Failing,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct NetworkInPod {
    pub pod_id: Uuid,
    pub region_name: String,
    pub az_name: String,
    pub zones: Vec<String>,
    pub bottom_id: Option<String>,
    pub ports: i64,
    pub expires_at: Option<String>,
    pub sync: Option<SyncState>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Segment {
    pub id: Uuid,
    pub pod_id: Uuid,
    pub name: Option<String>,
    pub declared: bool,
    pub network_type: String,
    pub physical_network: String,
    pub segmentation_id: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Subnet {
    pub id: Uuid,
    pub name: String,
    pub cidr: String,
    /// Set on routed networks.
    pub segment_id: Option<Uuid>,
    /// At most 2^64 - 1.
    pub total: u64,
    pub used: u64,
    pub used_by_pod: BTreeMap<Uuid, i64>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct NetworkAtGateway {
    pub gateway_id: Uuid,
    pub pod_id: Uuid,
    pub host: String,
    pub driver: String,
    #[schema(value_type = Option<String>)]
    pub tunnel_ip: Option<IpAddr>,
    pub drained: bool,
    pub role: Option<Role>,
    pub port_status: Option<String>,
    pub in_sync: bool,
    pub remote_macs: Option<usize>,
    pub counters: Option<Counters>,
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Tunnel {
    pub pod_ids: [Uuid; 2],
    pub state: TunnelState,
    #[serde(flatten)]
    pub encryption: Encryption,
}

/// Of the two ends' views, the later in this order holds. One end can vouch for both, since it
/// counts a peer as reachable only while heartbeats pass both ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TunnelState {
    Unknown,
    Up,
    Down,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Router {
    pub id: Uuid,
    pub avoided_pods: Vec<Uuid>,
    pub hub_pod_id: Option<Uuid>,
    pub interfaces: Vec<Interface>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Interface {
    pub port_id: Uuid,
    pub home_pod_id: Option<Uuid>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RouterChange {
    pub avoided_pods: Vec<Uuid>,
}
