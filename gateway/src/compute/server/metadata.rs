//! A server's metadata, in which the top keeps a marker that users neither see nor lose.

use serde_json::{Map, Value};
use trefoil_plugin::compute::Allowance;
use trefoil_store::table::compute::{Limited, Server};
use trefoil_xjob::flows::compute::pod_quota;
use trefoil_xjob::flows::compute::quota::admit;

use super::Addressed;
use crate::error::Fault;
use crate::relay::{Call, Fields, Outcome, marker};

pub(super) async fn serve(server: &Addressed<'_>, key: &[&str]) -> Outcome {
    let Addressed { call, pod, record, .. } = server;
    let mut body = call.body.clone();
    match (call.method.as_str(), key) {
        ("GET" | "DELETE", [key]) if marker::is_key(key) => {
            return Err(Fault::not_found("Metadata item was not found"));
        }
        ("PUT", []) => {
            Fields::open(&body, "metadata")?;
            replace_in(call, record, &mut body).await?;
        }
        ("POST", []) => check_addition(server, Fields::open(&body, "metadata")?).await?,
        ("PUT", [_]) => check_addition(server, Fields::open(&body, "meta")?).await?,
        _ => return server.relay().await.map(marker::hidden),
    }
    let request = || call.forward(pod).body(&body);
    call.answer(pod_quota::send(&call.flow, pod, &record.project_id, &request).await)
        .map(marker::hidden)
}

/// Checks the `metadata` of a request that sets all of it, and adds the marker.
pub(super) async fn replace_in(
    call: &Call,
    record: &Server,
    request: &mut Value,
) -> Result<(), Fault> {
    check(call, &record.project_id, Fields::of(request, "body")?.object("metadata")?).await?;
    mark(call, record, request);
    Ok(())
}

pub(super) async fn check(
    call: &Call,
    project_id: &str,
    items: Option<Fields<'_>>,
) -> Result<(), Fault> {
    marker::check(items)?;
    let Some(count) = items.map(|items| items.0.len()) else { return Ok(()) };
    let fits =
        |limits: Allowance| async move { limits.require(Limited::MetadataItems, count as i64) };
    Ok(admit(&call.flow, (project_id, &call.user.identity.user_id), fits).await?)
}

/// `request` has passed [`check`]. A server that the top did not boot gets no marker.
pub(super) fn mark(call: &Call, record: &Server, request: &mut Value) {
    if record.reservation_id.is_some() {
        call.app.jobs.markers().add_to(request, record.id);
    }
}

async fn check_addition(server: &Addressed<'_>, added: Fields<'_>) -> Result<(), Fault> {
    let mut current = server.fetch().await?.body["server"].clone();
    marker::hide(&mut current);
    let mut all: Map<_, _> = current["metadata"].as_object().cloned().unwrap_or_default();
    all.extend(added.0.clone());
    check(server.call, &server.record.project_id, Some(Fields(&all))).await
}
