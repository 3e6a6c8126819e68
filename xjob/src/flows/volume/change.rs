//! The actions on a volume that need quota.

use serde_json::Value;
use trefoil_plugin::volume::reservation;
use trefoil_pods::{Method, Reply};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Record, VolumeType};

use super::{pod_quota, prepare, usage};
use crate::Failure;
use crate::flows::Flow;

pub enum Change {
    Extend { size: i64 },
    Retype(Box<VolumeType>),
}

/// `body` is as the user has sent it.
pub async fn run(
    flow: &Flow,
    (pod, volume): (&Pod, &Record),
    change: Change,
    mut body: Value,
) -> Result<Reply, Failure> {
    let (size, type_id) = match change {
        Change::Extend { size } => (Some(size), None),
        Change::Retype(wanted) => {
            body["os-retype"]["new_type"] = prepare::volume_type(flow, pod, &wanted).await?.into();
            (None, Some(*wanted.id))
        }
    };
    let (project_id, terms) = (&volume.project_id, &flow.jobs.volume.terms);
    let take = |op| async move { reservation::claim(&op, terms, volume, size, type_id).await };
    let claim = usage::take(flow, project_id, take).await?;
    let id = volume.bottom_id.unwrap_or(volume.id).to_string();
    let action = || flow.request(pod, Method::POST, &["volumes", &id, "action"]).body(&body);
    let outcome = pod_quota::send(flow, pod, project_id, &action).await;
    if !outcome.as_ref().is_err_and(Failure::is_unknown) {
        flow.note(|op| async move { reservation::end_claim(&op, volume, claim).await }).await;
    }
    outcome
}
