use sea_orm::entity::prelude::*;
use uuid::Uuid;

use super::CopyKind;
use crate::value::{PodId, Text};

/// A key pair or server group in one pod. The row appears before the copy and goes after it.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "compute_copies")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub top_id: Text<Uuid>,
    #[sea_orm(primary_key, auto_increment = false)]
    pub pod_id: PodId,
    pub kind: CopyKind,
    pub user_id: String,
    /// Its name in the pod.
    pub name: String,
    /// A server group's id in the pod, once it is known.
    pub bottom_id: Option<String>,
    /// The original has been deleted.
    pub is_leftover: bool,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
