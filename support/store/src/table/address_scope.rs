use sea_orm::entity::prelude::*;

use crate::value::AddressScopeId;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "address_scopes")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AddressScopeId,
    pub project_id: String,
    pub name: String,
    pub ip_version: i64,
}

plain_entity!();
