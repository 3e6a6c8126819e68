use sea_orm::entity::prelude::*;

use crate::value::NetworkId;

/// A VLAN id or VNI in use.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "segment_allocations")]
pub struct Model {
    /// `vni`, or `vlan:<physical network>`.
    #[sea_orm(primary_key, auto_increment = false)]
    pub pool: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub number: i64,
    pub network_id: NetworkId,
}

plain_entity!();
