use sea_orm::entity::prelude::*;

use super::Limited;

/// What one user may have of a project's quota. Negative means all of it.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "compute_user_quotas")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub project_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub user_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub resource: Limited,
    pub maximum: i64,
}

plain_entity!();
