//! Jobs and routings, in Tricircle's form.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::Name;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: Uuid,
    pub project_id: String,
    /// Tricircle's name for the kind.
    pub r#type: String,
    pub status: JobStatus,
    pub timestamp: String,
    pub resource: BTreeMap<String, String>,
    pub kind: String,
    pub resource_id: Uuid,
    pub pod_id: Uuid,
    /// How many runs in a row have failed.
    pub attempts: i64,
    pub error: Option<String>,
    /// The request that last asked for the job.
    pub request_id: Option<String>,
    pub pending_since: Option<String>,
    pub next_run: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum JobStatus {
    New,
    Running,
    Success,
    Fail,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJob {
    pub r#type: String,
    pub project_id: String,
    /// The keys that `/jobs/schemas` gives. Tricircle's client sends null for one that was left out.
    pub resource: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct JobSchema {
    pub r#type: String,
    pub resource: Vec<String>,
}

/// Which resource in a pod stands for which at the top.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Routing {
    pub id: i64,
    pub resource_type: String,
    pub top_id: String,
    /// Null until the copy has been made.
    pub bottom_id: Option<String>,
    pub pod_id: Uuid,
    pub project_id: String,
    pub managed: bool,
    pub created_at: String,
    pub updated_at: String,
}

/// A new routing needs every field.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RoutingChange {
    pub resource_type: Option<Name>,
    pub top_id: Option<Name>,
    pub bottom_id: Option<Name>,
    pub pod_id: Option<Name>,
    pub project_id: Option<Name>,
}

/// By id. What is unknown or has no name is left out.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Names {
    pub projects: BTreeMap<String, String>,
    pub resources: BTreeMap<Uuid, String>,
}
