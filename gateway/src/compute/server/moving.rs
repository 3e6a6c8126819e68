//! The requests that move a server to another pod, and a server while it is on its way.

use axum::http::StatusCode;
use serde_json::Value;
use trefoil_plugin::compute::server;
use trefoil_plugin::moves::choice::Target;
use trefoil_plugin::moves::progress;
use trefoil_plugin::{Caller, Operation};
use trefoil_store::table::Move;
use trefoil_store::value::{MovePurpose, MoveState};
use trefoil_xjob::flows::moves::{Order, Subject};

use super::{Addressed, host, view};
use crate::error::Fault;
use crate::relay::{Answer, Fields, Outcome};

/// `None` unless an admin has named a host that only another pod has.
pub(super) async fn migrate(server: &Addressed<'_>) -> Result<Option<Answer>, Fault> {
    let Addressed { call, pod, .. } = server;
    let is_allowed = call.since(56) && call.user.caller().is_admin();
    let Some(name) = call.body["migrate"]["host"].as_str().filter(|_| is_allowed) else {
        return Ok(None);
    };
    if host::look_up(call, pod, Some(name), None).await?.is_some() {
        return Ok(None);
    }
    Fields::open(&call.body, "migrate")?.only(&["host"])?;
    let (name, pods) = host::find(call, (Some(name), None), None).await?;
    let target = Target { zone: None, host: Some(name), pods: Some(pods) };
    start(server, MovePurpose::Migration, target).await.map(Some)
}

/// For a zone that the server's pod has no part in.
pub(super) async fn unshelve(server: &Addressed<'_>, zone: &str) -> Outcome {
    let (call, shown) = (server.call, server.fetch().await?.body["server"].take());
    let fields = Fields::open(&call.body, "unshelve")?;
    let fields = fields.only(if call.since(91) {
        &["availability_zone", "host"]
    } else {
        &["availability_zone"]
    })?;
    if shown["status"] != "SHELVED_OFFLOADED" {
        return Err(Fault::conflict(
            "Only a server that is SHELVED_OFFLOADED can be given a zone.",
        ));
    }
    let mut target = Target { zone: Some(zone.into()), ..Target::default() };
    if let Some(name) = fields.text("host")? {
        // No policy can grant this, since the move then acts as an admin.
        if !call.user.caller.is_admin() {
            return Err(Fault::forbidden("Only an admin may name a host."));
        }
        let (name, pods) = host::find(call, (Some(name), None), Some(zone)).await?;
        (target.host, target.pods) = (Some(name), Some(pods));
    }
    start(server, MovePurpose::Unshelving, target).await
}

/// Answers a change to a server that `moving` holds. `None` lets it through to the pod.
pub(super) async fn intercept(
    server: &Addressed<'_>,
    moving: &Move,
    below: &[&str],
) -> Result<Option<Answer>, Fault> {
    let call = server.call;
    let action = match (call.method.as_str(), below) {
        ("DELETE", []) => "delete",
        ("POST", ["action"]) => Fields::action(&call.body)?,
        ("POST", ["remote-consoles"]) => return Ok(None),
        _ => "",
    };
    let is_verifying = moving.state == MoveState::Verifying && !moving.confirms_itself;
    let status = match action {
        _ if action.starts_with("os-get") => return Ok(None),
        "delete" => StatusCode::NO_CONTENT,
        "forceDelete" => StatusCode::ACCEPTED,
        "confirmResize" if is_verifying => StatusCode::NO_CONTENT,
        "revertResize" if is_verifying => StatusCode::ACCEPTED,
        _ => return Err(server::being_moved().into()),
    };
    moving.server().map_or(Ok(()), |item| require_unlocked(server, &item.original))?;
    let change = async |op: Operation| match action {
        "confirmResize" => progress::confirm(&op, moving.id).await.map(drop),
        "revertResize" => progress::revert(&op, moving.id, None).await.map(drop),
        _ => progress::delete_server(&op, moving.id).await,
    };
    call.app.plugin.write(&Caller::system(), change).await?;
    Ok(Some(Answer::empty(status)))
}

/// The statuses are those of Nova's own migrations. Terraform fails on `RESIZE`.
pub(super) fn show_progress(moving: &Move, server: &mut Value) {
    let (status, vm_state, task) = match (moving.state, moving.purpose) {
        (_, MovePurpose::Unshelving) => {
            ("SHELVED_OFFLOADED", "shelved_offloaded", Some("unshelving"))
        }
        (MoveState::Verifying, _) if !moving.confirms_itself => ("VERIFY_RESIZE", "resized", None),
        (MoveState::Reverting, _) if moving.started_at.is_some() => {
            ("REVERT_RESIZE", "resized", Some("resize_reverting"))
        }
        _ => ("MIGRATING", "active", Some("migrating")),
    };
    server["status"] = status.into();
    view::replace(server, "OS-EXT-STS:vm_state", vm_state);
    let task = if moving.ends_in_deletion { Some("deleting") } else { task };
    view::replace(server, "OS-EXT-STS:task_state", task);
}

pub(super) fn require_unlocked(server: &Addressed<'_>, shown: &Value) -> Result<(), Fault> {
    match shown["locked"] == true && !server.call.user.caller().is_admin() {
        true => Err(Fault::conflict(format!("Instance {} is locked", server.id))),
        false => Ok(()),
    }
}

async fn start(server: &Addressed<'_>, purpose: MovePurpose, target: Target) -> Outcome {
    let Addressed { call, record, .. } = server;
    let order = Order {
        subject: Subject::Server(record.clone()),
        target,
        purpose,
        user_id: call.user.identity.user_id.clone(),
        confirms_itself: purpose == MovePurpose::Unshelving,
        attachment: None,
    };
    let planned = crate::moves::plan(&call.app, order).await?;
    planned.server().map_or(Ok(()), |item| require_unlocked(server, &item.original))?;
    call.app.jobs.start_move(&planned).await?;
    Ok(Answer::empty(StatusCode::ACCEPTED))
}
