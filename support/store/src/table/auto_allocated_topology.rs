use sea_orm::entity::prelude::*;

use crate::value::{NetworkId, RouterId};

/// What Neutron calls a project's auto-allocated topology.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "first_networks")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub project_id: String,
    pub network_id: NetworkId,
    /// The project may have deleted it since.
    pub router_id: RouterId,
}

plain_entity!();
