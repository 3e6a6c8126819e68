//! What `doctor` and `trace` have found, for people.

use trefoil_diagnosis::{FailingJob, Finding, Status};
use trefoil_operator::{Table, printable};

/// A row for each, and under it what to do.
pub(crate) fn table(findings: &[Finding]) -> String {
    let row = |it: &Finding| {
        let status = match it.status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Unchecked => "not checked",
            Status::Failed => "FAILED",
        };
        [status.into(), it.check.clone(), it.subject.clone(), it.finding.clone()]
    };
    let table = Table::of(["RESULT", "CHECK", "SUBJECT", "FINDING"], findings.iter().map(row));
    let mut rows = table.lines().into_iter();
    let mut lines = Vec::from_iter(rows.next());
    for (row, finding) in rows.zip(findings) {
        lines.push(row);
        if let Some(FailingJob { id, kind, attempts, error }) = &finding.job {
            lines.push(printable(&format!("  job: {kind} {id}, attempt {attempts}: {error}")));
        }
        lines.extend(finding.remedy.iter().map(|it| printable(&format!("  remedy: {it}"))));
    }
    lines.join("\n")
}

pub(crate) fn count(findings: &[Finding], status: Status) -> usize {
    findings.iter().filter(|finding| finding.status == status).count()
}
