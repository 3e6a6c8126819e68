use sea_orm::entity::prelude::*;

use crate::job::Job;
use crate::value::{AdoptionId, AdoptionState, JobKind, Json, PodId, Timestamp};

/// The top's taking over of what a project has in a pod. It lasts until the project is released.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "adoptions")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AdoptionId,
    pub pod_id: PodId,
    pub project_id: String,
    pub state: AdoptionState,
    /// What the last look at the pod has found, as operators see it.
    pub report: Json<serde_json::Value>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Model {
    pub fn job(&self) -> Job {
        Job::new(JobKind::Adoption, self.id, self.pod_id)
    }

    /// Whether the top has yet to record all that the project has.
    pub fn is_incomplete(&self) -> bool {
        matches!(self.state, AdoptionState::Adopting | AdoptionState::Blocked)
    }
}

plain_entity!();
