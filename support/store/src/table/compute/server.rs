use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::job::Job;
use crate::value::{BootId, JobKind, Json, MoveId, PodId, PortId, Text, Timestamp};

/// A server, from before its pod is asked for it until it is gone there.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "boots")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: BootId,
    pub pod_id: PodId,
    /// Its id in the pod, once that has told it. Users know it by this, unless it has an alias.
    pub server_id: Option<Text<Uuid>>,
    pub project_id: String,
    pub user_id: String,
    /// What the servers of one request have in common. An adopted server has its pod's.
    pub reservation_id: Option<String>,
    pub group_id: Option<Text<Uuid>>,
    /// This and the next five are as last seen. The pod is the authority.
    pub name: String,
    pub status: String,
    pub host: String,
    /// The pod's name for its zone. Empty until the pod has chosen one.
    pub pod_zone: String,
    pub image_id: String,
    pub flavor_name: String,
    /// What the server counts against its project's quota.
    pub cores: i64,
    pub ram: i64,
    pub pending: Json<Vec<Pending>>,
    /// The move that has it in hand.
    pub move_id: Option<MoveId>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Model {
    pub fn job(&self) -> Job {
        Job::new(JobKind::Server, self.id, self.pod_id)
    }
}

/// A request that the pod may still be working on. What it needs is held for it meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub change: Change,
    /// In milliseconds since 1970.
    pub until: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Create,
    Delete,
    Resize,
    Attach(PortId),
    Detach(PortId),
}

plain_entity!();
