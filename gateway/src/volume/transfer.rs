//! Transfers of volumes to other projects, under both of Cinder's names for them. A transfer lives
//! in its volume's pod.

use axum::http::StatusCode;
use serde_json::json;
use trefoil_store::table::volume::Kind;
use trefoil_xjob::flows::volume::{change, transfer};
use uuid::Uuid;

use super::locate::locate;
use super::unrecorded;
use crate::error::Fault;
use crate::relay::{self, Answer, Call, Fields, Outcome};

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    match (call.method.as_str(), path) {
        ("GET", [] | ["detail"]) => unrecorded::serve(call).await,
        ("POST", []) => create(call).await,
        ("GET" | "DELETE", [id]) => {
            let holder = call.find(&call.pods().await?, &call.path()).await?;
            call.relay(&holder.ok_or_else(|| transfer::missing(id))?.0).await
        }
        ("POST", [id, "accept"]) => accept(call, id).await,
        (_, [] | [_] | [_, "accept"]) => Err(Fault::method_not_allowed()),
        _ => Err(Fault::no_such_resource()),
    }
}

async fn create(call: &Call) -> Outcome {
    let id = Fields::open(&call.body, "transfer")?.parsed::<Uuid>("volume_id")?;
    let id = id.ok_or_else(|| Fields::missing("volume_id"))?;
    let volume = locate(call, Kind::Volume, &id.to_string()).await?;
    call.check_owner(&volume.record.project_id, None)?;
    call.answer(change::in_place(&call.flow, &volume.record, call.forward(&volume.pod)).await)
}

/// The answer is made here, so that it is the same after a lost reply.
async fn accept(call: &Call, id: &str) -> Outcome {
    if !call.user.identity.has_project() {
        return Err(relay::out_of_scope());
    }
    let key = Fields::open(&call.body, "accept")?.only(&["auth_key"])?.id("auth_key")?;
    key.ok_or_else(|| Fields::missing("auth_key"))?;
    let id = id.parse().map_err(|_| transfer::missing(id))?;
    let accepted = Box::pin(transfer::accept(&call.flow, id, &call.path(), &call.body)).await?;
    let shown = json!({
        "id": id,
        "volume_id": accepted.volume_id,
        "name": accepted.name,
        "links": call.links(&format!("os-volume-transfer/{id}")),
    });
    Ok(Answer::new(StatusCode::ACCEPTED, json!({ "transfer": shown })))
}
