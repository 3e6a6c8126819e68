use sea_orm::entity::prelude::*;
use trefoil_telemetry::RequestId;
use uuid::Uuid;

use crate::job::Job;
use crate::value::{JobId, JobKind, Json, Obstacle, PodId, Text, Timestamp};

/// See [`crate::job`].
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "jobs")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: JobId,
    pub kind: JobKind,
    pub resource_id: Text<Uuid>,
    pub pod_id: PodId,
    pub project_id: String,
    pub requested: i64,
    pub completed: i64,
    pub fence: i64,
    /// Of its copies, when a resync last had it run.
    pub fingerprint: Option<i64>,
    /// The last resync has found that fingerprint again.
    pub is_unchanged: bool,
    /// How many runs in a row have failed, the last with `error`.
    pub failures: i64,
    pub error: Option<String>,
    pub obstacle: Option<Json<Obstacle>>,
    pub due_at: Option<Timestamp>,
    pub leased_until: Option<Timestamp>,
    pub updated_at: Timestamp,
    /// The request, or the run of another job, that last asked for this one.
    pub request_id: Option<Text<RequestId>>,
    /// The time of the oldest outstanding request or, without one, of the first failure.
    pub pending_since: Option<Timestamp>,
}

impl Model {
    /// Whether it has a request that no run has dealt with yet.
    pub fn is_outstanding(&self) -> bool {
        self.completed < self.requested
    }

    /// Whether it has requests outstanding, and nothing has gone wrong with them so far.
    pub fn is_under_way(&self) -> bool {
        self.is_outstanding() && self.failures == 0
    }

    pub fn job(&self) -> Job {
        Job::new(self.kind, *self.resource_id, self.pod_id)
    }
}

plain_entity!();
