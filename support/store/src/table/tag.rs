use sea_orm::entity::prelude::*;
use uuid::Uuid;

use crate::value::Text;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "tags")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub resource_id: Text<Uuid>,
    #[sea_orm(primary_key, auto_increment = false)]
    pub tag: String,
}

plain_entity!();
