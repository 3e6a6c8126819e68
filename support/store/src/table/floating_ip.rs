use std::net::IpAddr;

use sea_orm::entity::prelude::*;

use crate::value::{FloatingIpId, NetworkId, PortId, RouterId, SubnetId, Text, Timestamp};

/// `port_id`, `fixed_ip_address` and `router_id` are all set or all empty.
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
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();
