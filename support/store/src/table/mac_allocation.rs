use sea_orm::entity::prelude::*;

use crate::value::{Mac, NetworkId, PortId};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "mac_allocations")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub network_id: NetworkId,
    #[sea_orm(primary_key, auto_increment = false)]
    pub address: Mac,
    pub port_id: PortId,
    /// The port has given it up, but a pod may still be using it.
    pub released: bool,
}

plain_entity!();
