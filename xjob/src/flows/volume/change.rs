//! The requests about a volume that need quota, or that no move may overtake.

use serde_json::Value;
use trefoil_plugin::volume::reservation;
use trefoil_pods::{Method, Reply, Request};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Record, VolumeType};
use uuid::Uuid;

use super::{pod_quota, prepare, usage};
use crate::Failure;
use crate::flows::{Flow, flow};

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
    let id = volume.bottom_id.unwrap_or(volume.id).to_string();
    let action = || flow.request(pod, Method::POST, &["volumes", &id, "action"]).body(&body);
    let send = pod_quota::send(flow, pod, &volume.project_id, &action);
    with_claim(flow, volume, (size, type_id), Box::pin(send)).await
}

/// For a request whose effect would be left behind if the volume moved meanwhile. Once the pod has
/// answered, the volume's status keeps it there.
pub async fn in_place(flow: &Flow, volume: &Record, request: Request) -> Result<Reply, Failure> {
    with_claim(flow, volume, (None, None), Box::pin(flow::send(request))).await
}

async fn with_claim(
    flow: &Flow,
    volume: &Record,
    (size, type_id): (Option<i64>, Option<Uuid>),
    send: impl Future<Output = Result<Reply, Failure>>,
) -> Result<Reply, Failure> {
    let terms = &flow.jobs.volume.terms;
    let take = |op| async move { reservation::claim(&op, terms, volume, size, type_id).await };
    let claim = usage::take(flow, &volume.project_id, take).await?;
    let outcome = send.await;
    if !outcome.as_ref().is_err_and(Failure::is_unknown) {
        flow.note(|op| async move { reservation::end_claim(&op, volume, claim).await }).await;
    }
    outcome
}
