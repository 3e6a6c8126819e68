use sea_orm::entity::prelude::*;

use super::Limited;

/// A project's own limit, in place of the configured one. Negative means none.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "compute_quotas")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub project_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub resource: Limited,
    pub maximum: i64,
}

plain_entity!();
