use std::net::IpAddr;

use sea_orm::entity::prelude::*;

use crate::value::{
    FloatingIpId, NetworkId, PortId, QosPolicyId, RouterId, SubnetId, Text, Timestamp,
};

/// An association sets `port_id`, `fixed_ip_address` and `router_id`, and port forwardings the last.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "floating_ips")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: FloatingIpId,
    pub project_id: String,
    pub floating_network_id: NetworkId,
    /// The port that holds its address.
    pub floating_port_id: PortId,
    /// Empty only until the pod of an adopted network has chosen one, from `subnet_id` if given.
    pub floating_ip_address: Option<Text<IpAddr>>,
    pub subnet_id: Option<SubnetId>,
    pub status: String,
    pub port_id: Option<PortId>,
    pub fixed_ip_address: Option<Text<IpAddr>>,
    pub router_id: Option<RouterId>,
    pub qos_policy_id: Option<QosPolicyId>,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();

impl Model {
    pub fn has_forwardings(&self) -> bool {
        self.router_id.is_some() && self.port_id.is_none()
    }
}
