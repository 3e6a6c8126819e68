use sea_orm::entity::prelude::*;

use crate::value::{NetworkId, PodId};

/// A VLAN id, VNI or address that a pod uses for something that the top has no record of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, DeriveEntityModel)]
#[sea_orm(table_name = "withheld")]
pub struct Model {
    /// `vni`, `vlan:<physical network>` or, for an address, its network's id.
    #[sea_orm(primary_key, auto_increment = false)]
    pub pool: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub item: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub pod_id: PodId,
    /// The network that has it, which the top may have forgotten.
    pub network_id: NetworkId,
}

plain_entity!();
