use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Kind;
use crate::job::Job;
use crate::value::{BootId, JobKind, Json, MoveId, PodId, Text, Timestamp};

/// A volume, snapshot, backup or group, from before its pod is asked for it until it is gone there.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "volume_records")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Text<Uuid>,
    pub kind: Kind,
    pub pod_id: PodId,
    /// Its id in the pod, once that has told it. Users know it by this, unless it has an alias.
    pub bottom_id: Option<Text<Uuid>>,
    pub project_id: String,
    pub name: Option<String>,
    /// In GiB.
    pub size: i64,
    /// The top's id of its type, if the catalog has that. A backup has none.
    pub type_id: Option<Text<Uuid>>,
    /// The pod's name for a volume's zone, as last seen.
    pub pod_zone: String,
    /// The zone of the pod's Nova that a volume was asked for, if Cinder has none of that name.
    pub server_zone: Option<String>,
    /// The volume that a snapshot or backup is of. A backup outlives it.
    pub volume_id: Option<Text<Uuid>>,
    /// The boot for which Nova is yet to make this volume.
    pub boot_id: Option<BootId>,
    pub claims: Json<Vec<Claim>>,
    /// The move that has it in hand.
    pub move_id: Option<MoveId>,
    pub created_at: Timestamp,
}

impl Model {
    pub fn job(&self) -> Job {
        Job::new(JobKind::Volume, *self.id, self.pod_id)
    }
}

/// What a request may turn a volume into. It counts against the quota until the pod shows the end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub size: i64,
    pub type_id: Option<Uuid>,
    /// When the request can no longer reach the pod, in milliseconds since 1970.
    pub until: i64,
    /// What tells a new item where no marker can: the id of what a transfer is about to bring or
    /// of what it is made from, or for a group the top's id of its type.
    #[serde(default)]
    pub source: Option<Uuid>,
}

plain_entity!();
