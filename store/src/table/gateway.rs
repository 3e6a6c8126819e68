use std::net::IpAddr;

use sea_orm::entity::prelude::*;

use crate::value::{GatewayId, PodId, Secret, Text};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "l2_gateways")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: GatewayId,
    pub pod_id: PodId,
    pub driver: String,
    pub url: String,
    pub credential: Secret,
    /// The pod's name for the host that the gateway's ports are bound to.
    pub host: String,
    pub tunnel_ip: Text<IpAddr>,
    pub population: bool,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
