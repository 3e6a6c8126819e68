use sea_orm::entity::prelude::*;

use crate::value::{GroupId, Timestamp};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "security_groups")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: GroupId,
    pub project_id: String,
    pub name: String,
    /// The project again, if this is its default group; a unique index allows only one.
    pub default_for: Option<String>,
    pub stateful: bool,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();
