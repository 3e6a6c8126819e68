use std::collections::BTreeSet;

use sea_orm::entity::prelude::*;
use uuid::Uuid;

use crate::value::{Json, PodId, Text, Timestamp};

/// Ties a project to a pod. In each zone, at most one pod with each affinity tag has an active
/// binding to the project.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "bindings")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Text<Uuid>,
    pub project_id: String,
    pub pod_id: PodId,
    pub active: bool,
    /// The zones that it holds for, where other pods have the project in the rest of the pod's.
    pub zones: Option<Json<BTreeSet<String>>>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();
