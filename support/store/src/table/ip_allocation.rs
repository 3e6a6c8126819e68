use std::net::IpAddr;

use sea_orm::entity::prelude::*;

use crate::value::{NetworkId, PortId, SubnetId, Text};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "ip_allocations")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub network_id: NetworkId,
    /// The address again, in a form that sorts as the addresses do.
    #[sea_orm(primary_key, auto_increment = false)]
    pub ordinal: String,
    pub address: Text<IpAddr>,
    pub subnet_id: SubnetId,
    pub port_id: PortId,
    /// The port has given it up, but a pod may still be using it.
    pub released: bool,
}

plain_entity!();
