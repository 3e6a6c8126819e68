use std::net::{IpAddr, SocketAddr};

use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};

use crate::value::{GatewayId, Json, PodId, Secret, Text, VlanRange};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "l2_gateways")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: GatewayId,
    pub pod_id: PodId,
    pub driver: String,
    pub url: String,
    pub credential: Secret,
    /// PEM, or a fingerprint. If there is one, it alone vouches for the agent.
    pub ca_certificate: Option<String>,
    /// The pod's name for the host that the gateway's ports are bound to, or a switch's own name.
    pub host: String,
    pub tunnel_ip: Text<IpAddr>,
    /// Where other pods reach its WireGuard, if it is behind NAT.
    pub endpoint: Option<Text<SocketAddr>>,
    /// This and the next are as the agent last told them.
    pub public_key: Option<String>,
    pub wireguard_port: Option<i64>,
    pub population: bool,
    /// It forwards only what no other gateway of its pod can.
    pub drained: bool,
    /// A hardware switch has this, and an agent does not.
    pub switch: Option<Json<Wiring>>,
}

/// How a switch is cabled to its pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wiring {
    /// The pod's name for the trunk.
    pub physical_network: String,
    /// The switch's ports on that trunk.
    pub ports: Vec<String>,
    pub l2gw: Option<Handover>,
}

/// How a pod's networking-l2gw brings its VXLAN networks onto the trunk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handover {
    /// The pod's own switch, and its ports on the trunk.
    pub device: String,
    pub interfaces: Vec<String>,
    pub first_vlan: u16,
    pub last_vlan: u16,
}

impl Wiring {
    /// The VLANs that are set aside for handing networks over.
    pub fn vlans(&self) -> VlanRange {
        let ids = self.l2gw.as_ref().map(|it| it.first_vlan.into()..=it.last_vlan.into());
        VlanRange { physnet: self.physical_network.clone(), ids }
    }
}

plain_entity!();
