//! Attachments and user messages. The top keeps no record of them, and asks the pods instead.

use serde_json::{Value, json};
use trefoil_plugin::compute::server;
use trefoil_store::table::Pod;
use trefoil_store::table::volume::Kind;

use super::locate::{Located, locate, require_same_pod};
use super::sorting;
use crate::relay::{Answer, Call, Fault, Fields, Merge, Outcome, Paging};

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    match (call.method.as_str(), path) {
        ("GET", [] | ["detail"]) => {
            Ok(Answer::ok(json!({ "attachments": list(call, &sorting::paging(call)?).await? })))
        }
        ("POST", []) => {
            let fields = Fields::open(&call.body, "attachment")?;
            let volume = locate(call, Kind::Volume, fields.required_text("volume_uuid")?).await?;
            check_server(call, &volume, fields).await?;
            call.relay(&volume.pod).await
        }
        _ => relay_to_holder(call).await,
    }
}

pub(super) async fn messages(call: &Call, path: &[&str]) -> Outcome {
    if call.method != "GET" || !path.is_empty() {
        return relay_to_holder(call).await;
    }
    let paging = sorting::paging(call)?;
    Ok(paging.answer(call, "messages", list(call, &paging).await?))
}

/// Refuses an `instance_uuid` in another pod. Like Cinder, this lets an unknown one pass.
pub(super) async fn check_server(
    call: &Call,
    volume: &Located,
    request: Fields<'_>,
) -> Result<(), Fault> {
    let Some(id) = request.parsed("instance_uuid")? else { return Ok(()) };
    match pod_of_server(call, id).await? {
        Some(pod) => require_same_pod(call, &volume.id.to_string(), &pod).await,
        None => Ok(()),
    }
}

/// `None` unless the caller may see the server.
pub(super) async fn pod_of_server(call: &Call, id: uuid::Uuid) -> Result<Option<Pod>, Fault> {
    let boot = server::find(call.app.plugin.db(), id).await?;
    let home = boot.filter(|boot| call.user.caller().speaks_for(&boot.project_id));
    let home = home.map(|boot| boot.pod_id);
    Ok(call.pods().await?.into_iter().find(|pod| Some(pod.id) == home))
}

async fn list(call: &Call, paging: &Paging) -> Result<Vec<Value>, Fault> {
    let (path, order) = (&call.path(), sorting::order(&call.query)?);
    let merge = Merge { call, path, envelope: path[0], order, paging, adapt: &|_, _| true };
    let pods = call.pods().await?.into_iter().map(|pod| (pod, call.query.clone())).collect();
    let page = merge.open(pods).await?.page(async { Err(paging.unknown_marker()) }).await?;
    Ok(page.into_iter().map(|(_, item)| item).collect())
}

async fn relay_to_holder(call: &Call) -> Outcome {
    let [collection, id, ..] = call.path()[..] else { return Err(Fault::method_not_allowed()) };
    match call.find(&call.pods().await?, &[collection, id]).await? {
        Some((pod, _)) => call.relay(&pod).await,
        None => Err(Fault::not_found(format!("{id} could not be found among the {collection}."))),
    }
}
