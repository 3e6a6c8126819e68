//! Finding the pod of a volume, snapshot, backup or group, and asking that about it. Nova's API does too.

use axum::http::Method;
use futures::future::join_all;
use tokio::time::timeout;
use trefoil_plugin::pod::scheduling::Constraint;
use trefoil_plugin::pod::zone;
use trefoil_plugin::volume::{self, record};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Kind, Record};
use trefoil_xjob::flows::afterwards;
use uuid::Uuid;

use crate::error::Fault;
use crate::relay::{Call, Outcome};

/// A volume, snapshot, backup or group that the caller may see.
pub(super) struct Located {
    pub(super) id: Uuid,
    pub(super) record: Record,
    pub(super) pod: Pod,
}

impl Located {
    /// For what must be in the same pod.
    pub(super) fn constraint(&self) -> Constraint {
        let Self { id, record, pod } = self;
        let reason =
            format!("{} {id} is in another pod, in zone {}", record.kind, zone::label(pod));
        Constraint::only([pod.id], reason)
    }
}

pub(super) async fn locate(call: &Call, kind: Kind, id: &str) -> Result<Located, Fault> {
    let missing = || Fault::from(record::missing(kind, id));
    let id = id.parse().map_err(|_| missing())?;
    let (db, pods) = (call.app.plugin.db(), call.pods().await?);
    let record = match record::find(db, id).await? {
        Some(record) => record,
        None => search(call, &pods, kind, id).await?.ok_or_else(missing)?,
    };
    let is_visible = record.kind == kind && call.user.caller().sees(&record.project_id);
    let pod = pods.into_iter().find(|pod| is_visible && pod.id == record.pod_id);
    let pod = pod.ok_or_else(missing)?;
    if !call.method.is_safe() {
        record::require_at_rest(&record)?;
    }
    Ok(Located { id, record, pod })
}

pub(crate) async fn is_elsewhere(call: &Call, id: &str, pod: &Pod) -> Result<bool, Fault> {
    Ok(locate(call, Kind::Volume, id).await?.pod.id != pod.id)
}

/// Refuses to attach a volume to a server in `pod` unless it is there too.
pub(crate) async fn require_same_pod(call: &Call, id: &str, pod: &Pod) -> Result<(), Fault> {
    let home = locate(call, Kind::Volume, id).await?.pod;
    if home.id == pod.id {
        return Ok(());
    }
    Err(Fault::bad_request(format!(
        "Volume {id} is in zone {} and the server in zone {}, in another pod. \
         Only Nova's call to attach a volume brings it over.",
        zone::label(&home),
        zone::label(pod)
    )))
}

/// Looks for what was made in a pod since its last survey.
async fn search(call: &Call, pods: &[Pod], kind: Kind, id: Uuid) -> Result<Option<Record>, Fault> {
    let deadline = call.app.config.volume.read_deadline;
    let asked = pods.iter().map(|pod| timeout(deadline, call.app.jobs.adopt_volume(pod, kind, id)));
    let outcomes = join_all(asked).await;
    if let Some(found) = record::find(call.app.plugin.db(), id).await? {
        return Ok(Some(found));
    }
    for (pod, outcome) in pods.iter().zip(outcomes) {
        if !matches!(outcome, Ok(Ok(()))) && may_have_more(call, pod).await? {
            return Err(Fault::unavailable(format!(
                "The {kind} may be in a pod of zone {}, which is not answering.",
                zone::label(pod)
            )));
        }
    }
    Ok(None)
}

/// A pod that is down must not keep other pods' deleted volumes from being 404. So its records
/// speak for it, unless they are known to be incomplete.
async fn may_have_more(call: &Call, pod: &Pod) -> Result<bool, Fault> {
    let db = call.app.plugin.db();
    let survey = volume::survey_job(pod.id).record(db).await?;
    let own = record::list(db, Some(pod.id), Some(call.project_id())).await?;
    Ok(survey.is_none_or(|job| job.completed == 0) || own.iter().any(|it| it.bottom_id.is_none()))
}

/// The item as its pod shows it.
pub(super) async fn fetch(call: &Call, item: &Located) -> Outcome {
    let path = [item.record.kind.plural(), &item.id.to_string()];
    call.send(call.request(&item.pod, Method::GET, &path)).await
}

/// Has the record follow what the request does.
pub(super) async fn relay_change(call: &Call, item: &Located) -> Outcome {
    let outcome = call.relay(&item.pod).await;
    if outcome.as_ref().err().is_none_or(Fault::may_have_acted) {
        afterwards(call.app.jobs.enqueue(item.record.job(), &item.record.project_id)).await;
    }
    outcome
}
