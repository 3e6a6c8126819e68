//! A pod's default limits must not get in the way of the top's. Its operator's caps hold.

use axum::http::StatusCode;
use serde_json::Value;
use trefoil_plugin::pod::zone;
use trefoil_plugin::pod_quota::{Limits, is_below};
use trefoil_plugin::volume::quota::{self, Amounts};
use trefoil_plugin::volume::record;
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Limited, Measure};
use trefoil_store::value::{BootId, QuotaService};

use crate::error::Fault;
use crate::relay::{Call, Outcome};

/// Sends the request with `body`. If only the pod's quotas forbid it, raises them and sends it again.
pub(super) async fn send(call: &Call, pod: &Pod, project_id: &str, body: &Value) -> Outcome {
    let is_over = |fault: &Fault| fault.status == StatusCode::PAYLOAD_TOO_LARGE;
    let mut outcome = call.send(call.forward(pod).body(body)).await;
    if outcome.as_ref().is_err_and(is_over) && raise(call, pod, project_id).await.is_some() {
        outcome = call.send(call.forward(pod).body(body)).await;
    }
    outcome.map_err(|fault| match is_over(&fault) {
        true => {
            let (zone, why) = (zone::label(pod), fault.message);
            let message =
                format!("Quota exceeded in zone {zone}, which has a limit of its own: {why}");
            Fault::new(fault.status, message)
        }
        false => fault,
    })
}

/// Makes room for the volumes that are reserved for `boots`, or refuses them. Nova asks Cinder
/// only after it has accepted a boot, which is too late for either.
pub(super) async fn make_room(call: &Call, pod: &Pod, boots: &[BootId]) -> Result<(), Fault> {
    let (db, project_id) = (call.app.plugin.db(), call.project_id());
    let caps = raise(call, pod, project_id).await.unwrap_or_default();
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
            return Err(Fault::forbidden(format!(
                "Quota exceeded for {name} in zone {}: its operator limits this project to {cap}.",
                zone::label(pod)
            )));
        }
    }
    Ok(())
}

/// Lifts the pod's limits to the top's, as far as allowed. Returns the caps if that went well.
async fn raise(call: &Call, pod: &Pod, project_id: &str) -> Option<Limits> {
    let complain = |fault: &Fault| {
        tracing::warn!(pod = pod.region_name, cause = fault.message, "cannot raise volume quotas");
    };
    lift(call, pod, project_id).await.inspect_err(complain).ok()
}

async fn lift(call: &Call, pod: &Pod, project_id: &str) -> Result<Limits, Fault> {
    let db = call.app.plugin.db();
    let in_pod = call.app.jobs.pod_limits(pod, QuotaService::Volume, project_id).await?;
    let tops = quota::limits(db, &call.app.config.volume.terms.quotas, project_id).await?;
    in_pod.raise(quota::by_names_in(db, pod.id, |it| Some(tops.limit(it))).await?).await?;
    Ok(in_pod.caps)
}
