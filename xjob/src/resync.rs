//! The periodic look at everything in a pod, which repairs what was changed behind the top's back.

use std::time::Duration;

use trefoil_plugin::copy;
use trefoil_store::job::{self, Job};
use trefoil_store::value::{JobKind, Timestamp};

use crate::error::Result;
use crate::run::{Next, Run};

/// The jobs that look after a whole pod. Their resource is the pod.
const POD_WIDE: &[JobKind] = &[
    JobKind::Capacity,
    JobKind::Flavor,
    JobKind::Server,
    JobKind::VolumeType,
    JobKind::Volume,
    JobKind::GatewayWatch,
    JobKind::Orphans,
];
const PAGE: u64 = 500;
/// Between two copies' turns, so that a pod gets a trickle of calls and not a burst.
const SPACING: Duration = Duration::from_millis(50);
/// How long operators can see a job that has succeeded.
const HISTORY: Duration = Duration::from_secs(48 * 3600);

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let (pod, interval) = (run.pod.id, run.jobs.settings.resync);
    if run.pod.is_top() {
        return Ok(Next::Rest);
    }
    run.write(|op| async move {
        for &kind in POD_WIDE {
            op.tx.schedule(Job::new(kind, pod, pod), "", op.tx.now());
        }
        Ok(job::prune(&op.tx, op.tx.now() - HISTORY).await?)
    })
    .await?;

    let (mut after, mut due) = (0, Timestamp::now());
    loop {
        let page = &copy::page_of_pod(run.db(), pod, after, PAGE).await?;
        let Some(last) = page.last() else { break };
        after = last.id;
        let schedule = |op: trefoil_plugin::Operation| async move {
            let mut due = due;
            for routing in page {
                if let Some(job) = copy::job_of(routing) {
                    op.tx.schedule(job, &routing.project_id, due);
                    due = due + SPACING;
                }
            }
            Ok(due)
        };
        due = run.write(schedule).await?;
    }
    // A pod too large to get through in one interval is finished before it is started on again.
    Ok(Next::LookAgain(interval.max(due.since(Timestamp::now()))))
}
