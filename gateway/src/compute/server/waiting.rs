//! A server that [waits](trefoil_xjob::flows::compute::waiting) for its image, and so is in no pod yet.

use axum::http::StatusCode;
use serde_json::{Value, json};
use trefoil_plugin::compute::{flavor, server, waiting};
use trefoil_plugin::pod::zone;
use trefoil_plugin::{Caller, Operation};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Server, WaitingBoot};
use trefoil_store::value::{BootId, Text};

use super::{stubs, view};
use crate::App;
use crate::error::Fault;
use crate::relay::{Answer, Call, Outcome, Query, marker};

/// The filters that such a server can meet. It is on no host, and has no address yet.
const FILTERS: [&str; 19] = [
    "all_tenants",
    "availability_zone",
    "deleted",
    "flavor",
    "image",
    "key_name",
    "limit",
    "marker",
    "name",
    "not-tags",
    "not-tags-any",
    "project_id",
    "reservation_id",
    "sort_dir",
    "sort_key",
    "status",
    "tags",
    "tags-any",
    "user_id",
];

/// `None` if the id is of no such server.
pub(super) async fn serve(call: &Call, id: &str, below: &[&str]) -> Result<Option<Answer>, Fault> {
    let (db, Ok(id)) = (call.app.plugin.db(), id.parse::<BootId>()) else { return Ok(None) };
    let Some(row) = waiting::get(db, id).await? else { return Ok(None) };
    let record = server::get(db, id).await?.filter(|it| call.user.caller.sees(&it.project_id));
    let Some(record) = record else { return Ok(None) };
    call.check_owner(&record.project_id, Some(&record.user_id))?;
    call.user.caller.require_reader()?;
    let shown = shown(call, &zone::pod(db, record.pod_id).await?, &row, &record).await?;
    Ok(Some(Answer::ok(match (call.method.as_str(), below) {
        ("GET", []) => json!({ "server": shown }),
        ("GET", ["ips"]) => json!({"addresses": {}}),
        ("GET", [part @ ("metadata" | "tags")]) => json!({ *part: shown[part] }),
        ("GET", ["os-interface"]) => json!({"interfaceAttachments": []}),
        ("GET", ["os-volume_attachments"]) => json!({"volumeAttachments": []}),
        ("GET", ["os-instance-actions"]) => json!({"instanceActions": []}),
        ("GET", ["os-security-groups"]) => json!({"security_groups": []}),
        ("DELETE", []) => return delete(call, &record).await.map(Some),
        _ => return Err(Fault::conflict(format!("Instance {id} has not been built."))),
    })))
}

async fn delete(call: &Call, record: &Server) -> Outcome {
    let App { plugin, jobs, .. } = &call.app;
    call.user.caller.require_member()?;
    for _ in 0..2 {
        let cancel = async |op: Operation| waiting::cancel(&op, record).await;
        let written = plugin.write(&Caller::system(), cancel).await?;
        if written.value {
            jobs.run_now(&written.jobs).await;
            return Ok(Answer::empty(StatusCode::NO_CONTENT));
        }
        jobs.run_now(&server::refresh(plugin, record).await?.jobs).await;
        if waiting::get(plugin.db(), record.id).await?.is_none() {
            // That has the request served again, under the pod's id.
            return Err(server::missing(record.id).into());
        }
    }
    Err(Fault::conflict("The instance is being created in its zone. Try again in a moment."))
}

/// Those of the pod that meet the request's filters, but for the ones that the list applies itself.
pub(super) async fn listed(
    call: &Call,
    pod: &Pod,
    project: Option<&str>,
) -> Result<Vec<Value>, Fault> {
    let (query, mut servers) = (call.query.clone().without(&["tenant_id"]), Vec::new());
    let Ok(name) = stubs::name_pattern(&query) else { return Ok(servers) };
    if query.only(&FILTERS).is_err() || stubs::includes_deleted(call)? {
        return Ok(servers);
    }
    for (row, record) in waiting::in_pod(call.app.plugin.db(), pod.id, project).await? {
        let statuses = query.all("status");
        let flavor_id = || call.app.jobs.open_waiting(&row).map(|it| it.flavor_id);
        if name.is_match(&record.name)
            && (statuses.is_empty()
                || statuses.iter().any(|it| it.eq_ignore_ascii_case(&record.status)))
            && query
                .get("reservation_id")
                .is_none_or(|id| record.reservation_id.as_deref() == Some(id))
            && query.get("flavor").is_none_or(|id| flavor_id().as_deref() == Some(id))
        {
            servers.push(shown(call, pod, &row, &record).await?);
        }
    }
    servers.retain(|server| !call.since(26) || has_wanted_tags(&query, &server["tags"]));
    Ok(servers)
}

fn has_wanted_tags(query: &Query, own: &Value) -> bool {
    let has = |tag: &str| own.as_array().is_some_and(|own| own.iter().any(|it| it == tag));
    let all = |name| query.get(name).map(|tags| tags.split(',').all(has));
    let any = |name| query.get(name).map(|tags| tags.split(',').any(has));
    ![all("tags"), any("tags-any")].contains(&Some(false))
        && ![all("not-tags"), any("not-tags-any")].contains(&Some(true))
}

/// As Nova shows a server that it has not scheduled yet.
async fn shown(call: &Call, pod: &Pod, row: &WaitingBoot, record: &Server) -> Result<Value, Fault> {
    let (body, flavor_id) =
        call.app.jobs.open_waiting(row).map(|it| (it.body, it.flavor_id)).unwrap_or_default();
    let asked = |field: &str, default: Value| body["server"].get(field).cloned().unwrap_or(default);
    let time = record.updated_at.utc().format("%Y-%m-%dT%H:%M:%SZ").to_string();
    let mut server = view::stub(
        call,
        pod,
        &Server { server_id: Some(Text(record.id.into())), ..record.clone() },
    );
    let flavor = match flavor::show(call.app.plugin.db(), &Caller::system(), &flavor_id).await {
        Ok(flavor) if call.since(47) => flavor::embedded(&flavor),
        _ => {
            json!({"id": flavor_id, "links": [{"rel": "bookmark", "href": call.link("bookmark", &format!("flavors/{flavor_id}"))}]})
        }
    };
    let (state, task) =
        if row.fault.is_some() { ("error", None) } else { ("building", Some("scheduling")) };
    let fields = [
        (1, "status", json!(record.status)),
        (1, "updated", json!(time)),
        (1, "flavor", flavor),
        (1, "hostId", json!("")),
        (1, "addresses", json!({})),
        (1, "metadata", asked("metadata", json!({}))),
        (1, "key_name", asked("key_name", Value::Null)),
        (1, "accessIPv4", asked("accessIPv4", json!(""))),
        (1, "accessIPv6", asked("accessIPv6", json!(""))),
        (1, "config_drive", json!("")),
        (1, "OS-DCF:diskConfig", asked("OS-DCF:diskConfig", json!("MANUAL"))),
        (1, "OS-EXT-STS:vm_state", json!(state)),
        (1, "OS-EXT-STS:task_state", json!(task)),
        (1, "OS-SRV-USG:launched_at", Value::Null),
        (1, "OS-SRV-USG:terminated_at", Value::Null),
        (1, "os-extended-volumes:volumes_attached", json!([])),
        (9, "locked", json!(false)),
        (19, "description", asked("description", Value::Null)),
        (26, "tags", asked("tags", json!([]))),
        (63, "trusted_image_certificates", asked("trusted_image_certificates", Value::Null)),
        (71, "server_groups", Value::from_iter(record.group_id.map(|id| id.to_string()))),
        (73, "locked_reason", Value::Null),
    ];
    for (_, name, value) in fields.into_iter().filter(|(minor, ..)| call.since(*minor)) {
        server[name] = value;
    }
    match &row.fault {
        Some(message) => {
            server["fault"] = json!({"code": 500, "created": time, "message": message})
        }
        None => server["progress"] = 0.into(),
    }
    marker::hide(&mut server);
    Ok(server)
}
