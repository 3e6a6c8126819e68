//! One line of a report.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use trefoil_store::table::JobRecord;
use trefoil_store::value::{JobId, JobKind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Finding {
    pub status: Status,
    /// What was looked at, in a word that scripts can rely on.
    pub check: String,
    pub subject: String,
    pub finding: String,
    pub remedy: Option<String>,
    pub job: Option<FailingJob>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// It works, but not as it should.
    Warning,
    Unchecked,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FailingJob {
    #[schema(value_type = String)]
    pub id: JobId,
    #[schema(value_type = String)]
    pub kind: JobKind,
    pub attempts: i64,
    pub error: String,
}

impl Finding {
    /// While the job that should mend it fails, that job's error is where to start.
    pub(crate) fn because_of(self, job: &JobRecord) -> Self {
        let JobRecord { id, kind, failures: attempts, .. } = *job;
        let error = job.error.clone().unwrap_or_default();
        let remedy =
            format!("Remove the cause of the job's error, then run `trefoil jobs redo {id}`.");
        Self { remedy: Some(remedy), job: Some(FailingJob { id, kind, attempts, error }), ..self }
    }
}

/// One check of one thing, before its outcome is known.
pub(crate) struct Check {
    name: &'static str,
    subject: String,
}

impl Check {
    pub(crate) fn new(name: &'static str, subject: impl Display) -> Self {
        Self { name, subject: subject.to_string() }
    }

    pub(crate) fn ok(&self, finding: impl Display) -> Finding {
        self.ends(Status::Ok, &finding, None)
    }

    pub(crate) fn warning(&self, finding: impl Display, remedy: impl Display) -> Finding {
        self.ends(Status::Warning, &finding, Some(&remedy))
    }

    pub(crate) fn unchecked(&self, why: impl Display) -> Finding {
        self.ends(Status::Unchecked, &why, None)
    }

    pub(crate) fn failed(&self, finding: impl Display, remedy: impl Display) -> Finding {
        self.ends(Status::Failed, &finding, Some(&remedy))
    }

    fn ends(&self, status: Status, finding: &dyn Display, remedy: Option<&dyn Display>) -> Finding {
        Finding {
            status,
            check: self.name.into(),
            subject: self.subject.clone(),
            finding: finding.to_string(),
            remedy: remedy.map(ToString::to_string),
            job: None,
        }
    }
}

/// The first few, with commas, and how many more there are.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 8;
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

/// The remedy for whatever in a pod differs from the top.
pub(crate) fn resync(region: &str) -> String {
    format!("Run `trefoil pods resync {region}`, or wait for the pod's next resync.")
}
