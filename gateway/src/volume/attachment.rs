//! Attachments, which are made in their volume's pod.

use trefoil_plugin::compute::server;
use trefoil_store::table::Pod;
use trefoil_store::table::volume::Kind;

use super::locate::{Located, locate, require_same_pod};
use super::unrecorded;
use crate::error::Fault;
use crate::relay::{Call, Fields, Outcome};

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    match (call.method.as_str(), path) {
        ("POST", []) => {
            let fields = Fields::open(&call.body, "attachment")?;
            let volume = locate(call, Kind::Volume, fields.required_text("volume_uuid")?).await?;
            check_server(call, &volume, fields).await?;
            call.relay(&volume.pod).await
        }
        _ => unrecorded::serve(call).await,
    }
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
