//! `/groups` and `/group_snapshots`. A group is in one pod, with its members and its snapshots.

use serde_json::json;
use trefoil_plugin::alias;
use trefoil_plugin::pod::scheduling::Demand;
use trefoil_plugin::pod::zone;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::volume::{Family, Kind};
use trefoil_xjob::flows;
use trefoil_xjob::flows::volume::group::{self, Copy, NewGroup};
use uuid::Uuid;

use super::locate::{self, Located, locate};
use super::view::View;
use super::{create, placement, types, unrecorded};
use crate::error::Fault;
use crate::relay::{self, Call, Fields, Outcome};

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    match (call.method.as_str(), path) {
        ("GET", [] | ["detail"]) => unrecorded::serve(call).await,
        ("POST", [] | ["action"]) if !call.user.identity.has_project() => {
            Err(relay::out_of_scope())
        }
        ("POST", []) => Box::pin(create(call)).await,
        ("POST", ["action"]) if call.since(14) => Box::pin(create_from_source(call)).await,
        ("GET" | "PUT", [id]) | ("POST", [id, "action"]) => {
            let group = locate(call, Kind::Group, id).await?;
            call.check_owner(&group.record.project_id, None)?;
            let view = View::load(call).await?.with_group_types(call).await?;
            let outcome = match call.method.as_str() {
                "GET" => call.relay(&group.pod).await,
                "PUT" => update(call, &group).await,
                _ => act(call, &group).await,
            };
            view.present(&group.pod, &group.record, outcome)
        }
        _ => Err(Fault::no_such_resource()),
    }
}

pub(super) async fn serve_snapshots(call: &Call, path: &[&str]) -> Outcome {
    match (call.method.as_str(), path) {
        ("POST", []) if !call.user.identity.has_project() => Err(relay::out_of_scope()),
        ("POST", []) => {
            let id = Fields::open(&call.body, "group_snapshot")?.required_text("group_id")?;
            copy(call, &locate(call, Kind::Group, id).await?, Copy::Snapshot).await
        }
        ("GET", []) | ("GET" | "DELETE", [_]) => unrecorded::serve(call).await,
        ("POST", [_, "action"]) if Fields::action(&call.body)? == "reset_status" => {
            unrecorded::serve(call).await
        }
        _ => Err(Fault::no_such_resource()),
    }
}

async fn create(call: &Call) -> Outcome {
    let (fields, pods) = (Fields::open(&call.body, "group")?, call.pods().await?);
    let mut demand =
        Demand::new(Workload::Volume, call.project_id(), flows::health(&call.app.jobs));
    demand.zone = fields.text("availability_zone")?.filter(|it| !it.is_empty()).map(String::from);
    call.app.jobs.look_for_zones(demand.zone.as_slice()).await?;
    let named = fields.get("volume_types").and_then(|it| it.as_array()).filter(|it| !it.is_empty());
    let invalid = || Fields::invalid("volume_types", "it must list one or more volume types");
    let (named, mut volume_types) = (named.ok_or_else(invalid)?, Vec::new());
    Fields::check_length("volume_types", named.len())?;
    for reference in named {
        volume_types.push(types::requested(call, reference.as_str().ok_or_else(invalid)?).await?);
    }
    let reference = fields.required_text("group_type")?;
    let group_type = types::requested_of(call, Family::Group, reference).await?;
    for wanted in volume_types.iter().chain([&group_type]) {
        placement::require_type(&mut demand, wanted, &pods);
    }
    let wanted = NewGroup { demand, name: create::name(fields)?, group_type, volume_types };
    let mut answer = create::answer(call, group::create(&call.flow, wanted, &call.body).await?)?;
    let made = &answer.body["group"];
    answer.body = json!({ "group": { "id": made["id"], "name": made["name"] } });
    Ok(answer)
}

async fn create_from_source(call: &Call) -> Outcome {
    let fields = Fields::open(&call.body, "create-from-src")?;
    match (fields.text("source_group_id")?, fields.parsed::<Uuid>("group_snapshot_id")?) {
        (Some(id), None) => copy(call, &locate(call, Kind::Group, id).await?, Copy::Clone).await,
        (None, Some(id)) => {
            let found =
                call.find(&call.pods().await?, &["group_snapshots", &id.to_string()]).await?;
            let missing = || Fault::not_found(format!("Group snapshot {id} could not be found."));
            let (_, shown) = found.ok_or_else(missing)?;
            let group = shown.body["group_snapshot"]["group_id"].as_str().unwrap_or_default();
            copy(call, &locate(call, Kind::Group, group).await?, Copy::Restore(id)).await
        }
        _ => Err(Fault::bad_request("Give either a source_group_id or a group_snapshot_id.")),
    }
}

async fn copy(call: &Call, of: &Located, copy: Copy) -> Outcome {
    let view = View::load(call).await?.with_group_types(call).await?;
    let outcome = group::copy(&call.flow, (&of.pod, &of.record), copy, &call.body).await;
    let mut answer = view.present(&of.pod, &of.record, call.answer(outcome))?;
    answer
        .body
        .get_mut("group_snapshot")
        .into_iter()
        .for_each(|it| view.adapt_unmarked(&of.pod, it));
    Ok(answer)
}

/// Its volumes come as one text, so those that have moved still need their present ids.
async fn update(call: &Call, group: &Located) -> Outcome {
    let (fields, mut body) = (Fields::open(&call.body, "group")?, call.body.clone());
    for name in ["add_volumes", "remove_volumes"] {
        let (Some(list), mut ids) = (fields.short_text(name)?, Vec::new()) else { continue };
        for id in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let id = id.parse().map_err(|_| Fields::invalid(name, format!("{id} is not an id")))?;
            let id = alias::current_id(call.app.plugin.db(), id).await?.to_string();
            require_beside(call, &id, group).await?;
            ids.push(id);
        }
        body["group"][name] = ids.join(",").into();
    }
    call.send(call.forward(&group.pod).body(&body)).await
}

async fn require_beside(call: &Call, id: &str, group: &Located) -> Result<(), Fault> {
    let home = locate(call, Kind::Volume, id).await?.pod;
    if home.id == group.pod.id {
        return Ok(());
    }
    Err(Fault::bad_request(format!(
        "Volume {id} is in zone {} and the group in zone {}, in another pod.",
        zone::label(&home),
        zone::label(&group.pod)
    )))
}

async fn act(call: &Call, group: &Located) -> Outcome {
    match Fields::action(&call.body)? {
        // No other spelling of a copy may get past the quota.
        "create-from-src" => Err(Fault::no_such_resource()),
        _ => locate::relay_change(call, group).await,
    }
}
