use sea_orm::entity::prelude::*;
use uuid::Uuid;

use super::GroupPolicy;
use crate::value::{Text, Timestamp};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "server_groups")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Text<Uuid>,
    pub project_id: String,
    pub user_id: String,
    pub name: String,
    pub policy: GroupPolicy,
    pub max_server_per_host: Option<i64>,
    pub created_at: Timestamp,
}

plain_entity!();
