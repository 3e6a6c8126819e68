use sea_orm::entity::prelude::*;

use crate::value::{PodId, Text, Timestamp};

/// Ties a project to a pod. Of the pods with one zone and affinity tag, at most one has an active
/// binding to the project.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "bindings")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Text<Uuid>,
    pub project_id: String,
    pub pod_id: PodId,
    pub active: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
