use sea_orm::entity::prelude::*;

use crate::value::{Json, NetworkId, NetworkType, PodId, QosPolicyId, Timestamp};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "networks")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: NetworkId,
    pub project_id: String,
    pub name: String,
    pub admin_state_up: bool,
    pub mtu: i64,
    pub port_security_enabled: bool,
    pub external: bool,
    /// The external network that auto-allocated networks are routed to.
    pub is_default: bool,
    pub availability_zone_hints: Json<Vec<String>>,
    pub driver: NetworkType,
    /// The driver's name or, for a provider network, the type in its pod.
    pub network_type: String,
    pub physical_network: Option<String>,
    pub segmentation_id: Option<i64>,
    /// The pod of an external or an adopted network, which holds it whether or not a port needs it.
    pub home_pod_id: Option<PodId>,
    pub qos_policy_id: Option<QosPolicyId>,
    pub dns_domain: String,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();
