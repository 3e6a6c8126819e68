//! Moves of servers and volumes between pods, and the emptying of a pod.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewMove {
    /// Give this or `volume_id`.
    pub server_id: Option<Uuid>,
    pub volume_id: Option<Uuid>,
    /// Without one, trefoil chooses as for a new server or volume.
    pub target_pod_id: Option<Uuid>,
    /// Delete the source as soon as the target runs. A volume's move always does.
    pub confirm: bool,
    /// Only say what would be moved, or refuse as the move would.
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Move {
    /// Null after a dry run.
    pub id: Option<Uuid>,
    /// `server` or `volume`.
    pub kind: String,
    pub resource_id: Uuid,
    pub name: String,
    pub project_id: String,
    pub source_pod_id: Uuid,
    pub target_pod_id: Uuid,
    /// `migration`, `unshelving`, `attachment` or `creation`.
    pub purpose: String,
    /// `planned` after a dry run. Otherwise `queued`, `preparing`, `stopping`, `copying`,
    /// `starting`, `verifying` and `moved`, or `reverting` and `reverted`.
    pub state: String,
    /// False once it has ended, and while it waits to be confirmed.
    pub is_busy: bool,
    pub volume_ids: Vec<Uuid>,
    /// The size of all disks, and of those that have been copied.
    pub gigabytes: i64,
    pub copied_gigabytes: i64,
    /// From the call that stopped a running server until it ran in the target.
    pub downtime_seconds: Option<f64>,
    /// Why it has failed.
    pub error: Option<String>,
    /// Why its job's last run has failed. That is tried again.
    pub job_error: Option<String>,
    pub created_at: String,
    pub ended_at: Option<String>,
}

/// What a pod has that can be moved, and what keeps it from being removed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Evacuation {
    pub server_ids: Vec<Uuid>,
    /// Those that are not attached. The others go with their servers.
    pub volume_ids: Vec<Uuid>,
    pub router_ids: Vec<Uuid>,
    /// Such as `2 servers`. Empty if the pod can be removed.
    pub holdings: Vec<String>,
}
