use sea_orm::entity::prelude::*;
use uuid::Uuid;

use crate::value::{Grant, PolicyId, SharedObject, Text};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "rbac_policies")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: PolicyId,
    pub project_id: String,
    pub object_type: SharedObject,
    pub object_id: Text<Uuid>,
    pub action: Grant,
    /// A project id, or `*` for all.
    pub target_tenant: String,
}

plain_entity!();
