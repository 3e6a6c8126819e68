//! What each gateway should have for each network, beside what it says that it has.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use trefoil_l2gw_protocol::{Claim, Counters, Role};
use utoipa::ToSchema;
use uuid::Uuid;

/// What every row has.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Place {
    pub network_id: Uuid,
    pub gateway_id: Uuid,
    pub pod_id: Uuid,
    /// Why the gateway could not be asked.
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Connection {
    pub id: String,
    pub wanted: Option<WantedConnection>,
    pub observed: Option<ObservedConnection>,
    /// Of the gateway's port, as last observed. Null while a new one comes up.
    pub port_status: Option<String>,
    pub in_sync: bool,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct WantedConnection {
    pub role: Role,
    pub vni: u32,
    pub mtu: u32,
    pub udp_port: Option<u16>,
    pub port_id: Option<Uuid>,
    pub vlan: Option<u16>,
    #[schema(value_type = Vec<String>)]
    pub members: Vec<IpAddr>,
    pub remote_macs: usize,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ObservedConnection {
    pub role: Role,
    pub vni: u32,
    pub mtu: Option<u32>,
    pub udp_port: Option<u16>,
    pub port_id: Option<Uuid>,
    pub ready: bool,
    pub claim: Option<Claim>,
    #[schema(value_type = BTreeMap<String, bool>)]
    pub members_reachable: BTreeMap<IpAddr, bool>,
    pub remote_macs: usize,
    pub counters: Counters,
    pub pending: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct RemoteConnection {
    #[schema(value_type = String)]
    pub tunnel_ip: IpAddr,
    pub wanted: Option<WantedPeer>,
    pub observed: Option<ObservedPeer>,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct WantedPeer {
    pub gateway_id: Uuid,
    pub pod_id: Uuid,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ObservedPeer {
    pub in_use: bool,
    pub reachable: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct RemoteMac {
    pub mac: String,
    pub wanted: Option<MacEntry>,
    pub observed: Option<MacEntry>,
    pub in_sync: bool,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct MacEntry {
    #[schema(value_type = BTreeSet<String>)]
    pub ips: BTreeSet<IpAddr>,
    pub pod_id: Option<Uuid>,
    /// Of an entry that is observed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub tunnel_ip: Option<IpAddr>,
}
