use sea_orm::entity::prelude::*;

use crate::value::{HostRoute, Json, PodId, PortId, RouterId, SubnetId, Timestamp};

/// Its interfaces are the ports of role `Interface` that have its id as their device.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "routers")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: RouterId,
    pub project_id: String,
    pub name: String,
    pub admin_state_up: bool,
    pub availability_zone_hints: Json<Vec<String>>,
    pub routes: Json<Vec<HostRoute>>,
    pub gateway_port_id: Option<PortId>,
    pub enable_snat: bool,
    /// Subnets of an adopted network on which the pod has yet to give the gateway an address.
    pub pending_subnets: Json<Vec<SubnetId>>,
    /// Pods that an operator has moved its subnets away from.
    pub avoided_pods: Json<Vec<PodId>>,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();
