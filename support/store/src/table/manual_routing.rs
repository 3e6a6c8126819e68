use sea_orm::entity::prelude::*;

use crate::value::{PodId, Timestamp};

/// A routing that an operator wrote. It may name anything in a pod, so it is kept apart from the
/// [ledger](super::copy), which jobs act on.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "manual_routings")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub resource_type: String,
    pub top_id: String,
    pub bottom_id: String,
    pub pod_id: PodId,
    pub project_id: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();
