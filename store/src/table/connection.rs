use sea_orm::entity::prelude::*;

use crate::value::{GatewayId, NetworkId, PodId, Secret};

/// A gateway that may hold state for a network. It repeats how the gateway was reached, so that the
/// state can still be withdrawn after the operator has moved the gateway to another host.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "l2_connections")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub network_id: NetworkId,
    #[sea_orm(primary_key, auto_increment = false)]
    pub pod_id: PodId,
    pub gateway_id: GatewayId,
    pub driver: String,
    pub url: String,
    pub credential: Secret,
    pub host: String,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
