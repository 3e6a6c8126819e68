use sea_orm::entity::prelude::*;

use crate::value::{LegPurpose, PortId, RouterId};

/// A port that the top has given a router in one pod, beside the interfaces that were asked for.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "router_legs")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub port_id: PortId,
    pub router_id: RouterId,
    pub purpose: LegPurpose,
    /// The interface that it serves. A leg on the bridge network serves all.
    pub interface_id: Option<PortId>,
}

plain_entity!();
