use serde::{Deserialize, Serialize};

/// Why a job has failed, if not for an outage. Waiting is unlikely to clear it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// The pod has turned a request down.
    Refusal { status: u16, kind: String, message: String },
    /// The pod lacks something that only the job's error names.
    Blocked,
}
