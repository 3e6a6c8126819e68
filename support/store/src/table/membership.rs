use sea_orm::entity::prelude::*;

use crate::value::{GroupId, PortId};

/// A port in a security group.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "memberships")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub port_id: PortId,
    #[sea_orm(primary_key, auto_increment = false)]
    pub security_group_id: GroupId,
}

plain_entity!();
