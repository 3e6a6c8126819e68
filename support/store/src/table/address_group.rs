use std::collections::BTreeSet;

use ipnet::IpNet;
use sea_orm::entity::prelude::*;

use crate::value::{AddressGroupId, Json, Timestamp};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "address_groups")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AddressGroupId,
    pub project_id: String,
    pub name: String,
    pub addresses: Json<BTreeSet<IpNet>>,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();
