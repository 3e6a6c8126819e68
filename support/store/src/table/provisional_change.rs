use sea_orm::entity::prelude::*;
use uuid::Uuid;

use crate::job::Job;
use crate::value::{JobKind, PodId, Text, Timestamp};

/// An update that is committed, but is taken back unless a pod grants it.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "provisional_changes")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Text<Uuid>,
    /// The port or router.
    pub resource_id: Text<Uuid>,
    pub pod_id: PodId,
    /// The update that restores what this one has overwritten, as JSON.
    pub inverse: String,
    /// The request keeps this in the future for as long as it waits for the pod.
    pub expires_at: Timestamp,
}

impl Model {
    pub fn job(&self) -> Job {
        Job::new(JobKind::Undo, *self.id, self.pod_id)
    }
}

plain_entity!();
