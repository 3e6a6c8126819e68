//! `/servers/{id}/os-instance-actions`, which for a server that has moved span several pods.

use axum::http::StatusCode;
use serde_json::{Value, json};
use trefoil_plugin::{alias, moves};
use trefoil_store::table::Move;
use trefoil_store::value::{MovePurpose, MoveState};

use super::Addressed;
use crate::relay::{Answer, Outcome, time};

/// A pod knows only its own part of the history, and takes a move's steps for a user's actions.
pub(super) async fn serve(server: &Addressed<'_>, request_id: &[&str]) -> Outcome {
    let (call, db) = (server.call, server.call.app.plugin.db());
    let id = server.record.server_id.map(|id| *id).unwrap_or_default();
    let moves = moves::of_resource(db, alias::top_id(db, id).await?).await?;
    let mut known = Vec::from_iter(moves.iter().map(as_action));
    known.extend(moves.iter().flat_map(|row| row.cargo.history.iter().cloned()));
    if !call.since(58) {
        known
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|it| _ = it.shift_remove("updated_at"));
    }
    let outcome = match request_id {
        [] if !moves.is_empty() => {
            let mut answer = server.relay().await?;
            // A filtered or later page is the pod's alone.
            known.retain(|_| call.query.0.is_empty());
            let listed = answer.body["instanceActions"].as_array().into_iter().flatten();
            let mut all = Vec::from_iter(listed.cloned().chain(known));
            let service_user = &call.app.cloud.service_identity().await?.user_id;
            // A volume that has followed the server was attached at a user's wish.
            let is_users = |it: &Value| it["action"] == "attach_volume" || is_of_a_move(&moves, it);
            all.retain(|it| it["user_id"] != **service_user || is_users(it));
            all.sort_by_key(|it| {
                std::cmp::Reverse([&it["start_time"], &it["request_id"]].map(Value::to_string))
            });
            all.dedup_by(|a, b| a["request_id"] == b["request_id"] && a["action"] == b["action"]);
            answer.body["instanceActions"] = all.into();
            Ok(answer)
        }
        _ => match (
            server.relay().await,
            known.iter().find(|it| [it["request_id"].as_str().unwrap_or_default()] == request_id),
        ) {
            (Err(fault), Some(action)) if fault.status == StatusCode::NOT_FOUND => {
                let mut action = action.clone();
                if call.since(51) {
                    action["events"] = json!([]);
                }
                Ok(Answer::ok(json!({ "instanceAction": action })))
            }
            (outcome, _) => outcome,
        },
    };
    server.translated(outcome).await
}

fn is_of_a_move(moves: &[Move], action: &Value) -> bool {
    moves.iter().any(|row| action["request_id"] == request_id(row))
}

fn request_id(row: &Move) -> String {
    format!("req-{}", row.id)
}

fn as_action(row: &Move) -> Value {
    let message = match (&row.error, row.state) {
        // The cause may name pods and hosts, so only operators read it.
        (Some(_), _) => Some("Error"),
        (None, MoveState::Reverting | MoveState::Reverted) => Some("Reverted"),
        (None, _) => None,
    };
    json!({
        "action": if row.purpose == MovePurpose::Unshelving { "unshelve" } else { "migrate" },
        "instance_uuid": *row.top_id,
        "request_id": request_id(row),
        "user_id": row.user_id,
        "project_id": row.project_id,
        "start_time": time(row.created_at),
        "updated_at": time(row.updated_at),
        "message": message,
    })
}
