//! Taking over what a project has in a pod, and giving it back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAdoption {
    pub pod_id: Uuid,
    pub project_id: String,
    /// Only say what would be adopted, and what is in the way.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Adoption {
    /// Null after a dry run.
    pub id: Option<Uuid>,
    pub pod_id: Uuid,
    pub project_id: String,
    /// `planned` after a dry run. Otherwise `adopting`, `blocked`, `adopted` or `releasing`.
    pub state: String,
    /// Whether its job has yet to finish what was last asked of it.
    pub is_busy: bool,
    /// Why the job's last run has failed. It is tried again.
    pub error: Option<String>,
    pub report: AdoptionReport,
}

/// What the last look at the pod has found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct AdoptionReport {
    /// How many the project has of each kind of resource.
    pub found: BTreeMap<String, u64>,
    /// How many of those the top has yet to record.
    pub remaining: u64,
    /// What stops the adoption or the release. Of an adopted project, what could not be taken in.
    pub obstacles: Vec<Hindrance>,
    /// What stops nothing, but may need the operator.
    pub notes: Vec<Hindrance>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Hindrance {
    /// A kind of resource, and its id.
    pub subject: String,
    pub problem: String,
    pub remedy: String,
    /// The project whose adoption would remove it.
    pub needs_project: Option<String>,
}

impl Hindrance {
    pub fn new(subject: impl ToString, problem: impl ToString, remedy: impl ToString) -> Self {
        let (subject, problem) = (subject.to_string(), problem.to_string());
        Self { subject, problem, remedy: remedy.to_string(), needs_project: None }
    }
}

impl AdoptionReport {
    /// Whether nothing is in the way but projects that have to go first.
    pub fn only_waits(&self) -> bool {
        self.obstacles.iter().all(|it| it.needs_project.is_some())
    }
}
