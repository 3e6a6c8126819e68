use sea_orm::entity::prelude::*;

use crate::value::{GatewayId, GatewayPortStatus, Mac, NetworkId, PodId, Secret};

/// A gateway that may hold state for a network. It repeats how the gateway was reached, so that the
/// state can still be withdrawn after the operator has moved the gateway or removed it.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "gateway_connections")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub network_id: NetworkId,
    #[sea_orm(primary_key, auto_increment = false)]
    pub gateway_id: GatewayId,
    pub pod_id: PodId,
    pub driver: String,
    pub url: String,
    pub credential: Secret,
    pub ca_certificate: Option<String>,
    pub host: String,
    /// The VLAN, from a switch's own range, on which a VXLAN pod hands the network over.
    pub vlan: Option<i64>,
    /// The port that a switch has forced on the network, in place of the agents' own.
    pub udp_port: Option<i64>,
    /// The port in the pod that `port_mac` was read from.
    pub port_id: Option<String>,
    /// Kept so that an agent can be told everything while the pod's API is down.
    pub port_mac: Option<Mac>,
    /// As last observed. `None` while a new port is given time to come up.
    pub port_status: Option<GatewayPortStatus>,
}

plain_entity!();
