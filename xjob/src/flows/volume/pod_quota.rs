//! A pod's default limits must not get in the way of the top's. Its operator's caps hold.

use trefoil_plugin::pod::zone;
use trefoil_plugin::pod_quota::{Limits, is_below};
use trefoil_plugin::volume::quota::{self, Amounts};
use trefoil_plugin::volume::record;
use trefoil_pods::{Refusal, Reply, Request, StatusCode};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Limited, Measure};
use trefoil_store::value::{BootId, QuotaService};

use crate::flows::{Flow, flow};
use crate::{Failure, JobError};

/// If only the pod's quotas forbid the request, raises them and sends it again.
pub(crate) async fn send(
    flow: &Flow,
    pod: &Pod,
    project_id: &str,
    request: &(dyn Fn() -> Request + Sync),
) -> Result<Reply, Failure> {
    const OVER: StatusCode = StatusCode::PAYLOAD_TOO_LARGE;
    let mut outcome = flow::send(request()).await;
    if matches!(&outcome, Err(Failure::Refused(it)) if it.status == OVER)
        && raise(flow, pod, project_id).await.is_some()
    {
        outcome = flow::send(request()).await;
    }
    outcome.map_err(|failure| match failure {
        Failure::Refused(Refusal { status: OVER, message: why, .. }) => {
            let zone = zone::label(pod);
            let message =
                format!("Quota exceeded in zone {zone}, which has a limit of its own: {why}");
            Failure::over_quota(OVER, message)
        }
        other => other,
    })
}

/// Makes room for the volumes that are reserved for `boots`, or refuses them. Nova asks Cinder
/// only after it has accepted a boot, which is too late for either.
pub(super) async fn make_room(flow: &Flow, pod: &Pod, boots: &[BootId]) -> Result<(), Failure> {
    let (db, project_id) = (flow.db(), flow.project_id());
    let caps = raise(flow, pod, project_id).await.unwrap_or_default();
    if caps.is_empty() {
        return Ok(());
    }
    let all = record::list(db, Some(pod.id), Some(project_id)).await?;
    let new =
        Vec::from_iter(all.iter().filter(|it| it.boot_id.is_some_and(|id| boots.contains(&id))));
    let (total, added) = (Amounts::taken_by(&all), Amounts::taken_by(new.iter().copied()));
    let needed = |measure: Measure| match measure.resource {
        Limited::PerVolumeGigabytes => new.iter().map(|record| record.size).max(),
        _ => (added.used(measure) > 0).then(|| total.used(measure)),
    };
    for (name, needed) in quota::by_names_in(db, pod.id, needed).await? {
        if let Some(cap) = caps.get(&name).filter(|&&cap| is_below(cap, needed)) {
            return Err(Failure::over_quota(
                StatusCode::FORBIDDEN,
                format!(
                    "Quota exceeded for {name} in zone {}: its operator limits this project to {cap}.",
                    zone::label(pod)
                ),
            ));
        }
    }
    Ok(())
}

/// Lifts the pod's limits to the top's, as far as allowed. Returns the caps if that went well.
pub(super) async fn raise(flow: &Flow, pod: &Pod, project_id: &str) -> Option<Limits> {
    let complain = |error: &JobError| {
        tracing::warn!(pod = pod.region_name, cause = error.detail(), "cannot raise volume quotas");
    };
    lift(flow, pod, project_id).await.inspect_err(complain).ok()
}

async fn lift(flow: &Flow, pod: &Pod, project_id: &str) -> Result<Limits, JobError> {
    let db = flow.db();
    let in_pod = flow.jobs.pod_limits(pod, QuotaService::Volume, project_id).await?;
    let tops = quota::limits(db, &flow.jobs.volume.terms.quotas, project_id).await?;
    in_pod.raise(quota::by_names_in(db, pod.id, |it| Some(tops.limit(it))).await?).await?;
    Ok(in_pod.caps)
}
