use sea_orm::entity::prelude::*;
use uuid::Uuid;

use crate::job::Job;
use crate::value::{CounterpartKind, CounterpartState, JobKind, PodId, Text, Timestamp};

/// What stands for a project, a user or an image in a pod with a Keystone of its own. The row
/// outlasts it, since the pod's records of deleted servers go on naming it.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "counterparts")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Text<Uuid>,
    pub pod_id: PodId,
    pub kind: CounterpartKind,
    pub top_id: String,
    /// What finds it for as long as it is the one to use.
    pub slot: Option<String>,
    pub foreign_id: Option<String>,
    /// The project's counterpart that a user is in, or that an image was made in.
    pub parent_id: Option<Text<Uuid>>,
    pub state: CounterpartState,
    /// It is the pod's to delete: a project that an operator has named, or a shelved server's image.
    pub is_mapped: bool,
    /// How many backups of its kind a server keeps, once this image is one of them.
    pub rotation: Option<i64>,
    /// Why an image has not been copied.
    pub error: Option<String>,
    /// When it entered its state.
    pub updated_at: Timestamp,
}

impl Model {
    /// The one that copies an image.
    pub fn job(&self) -> Job {
        Job::new(JobKind::Image, *self.id, self.pod_id)
    }
}

plain_entity!();
