use std::net::IpAddr;

use sea_orm::entity::prelude::*;

use crate::value::{
    FloatingIpId, ForwardedProtocol, ForwardingId, PortId, PortRange, TargetId, Text,
};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "port_forwardings")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: ForwardingId,
    pub floating_ip_id: FloatingIpId,
    pub port_id: PortId,
    pub address: Text<IpAddr>,
    /// The same for all that lead to one address of one port.
    pub target_id: TargetId,
    pub protocol: ForwardedProtocol,
    pub external: PortRange,
    pub internal: PortRange,
    pub description: String,
}

plain_entity!();
