use sea_orm::entity::prelude::*;

use crate::value::{PortId, Timestamp, TrunkId};

/// Its parent and its subports name it in their `trunk_id`.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "trunks")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: TrunkId,
    pub project_id: String,
    pub name: String,
    /// The parent.
    pub port_id: PortId,
    pub admin_state_up: bool,
    pub status: String,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();
