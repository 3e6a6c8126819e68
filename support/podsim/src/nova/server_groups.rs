//! Server groups.

use serde_json::{Value, json};

use super::Nova;
use crate::http::{Error, Request, Response, Result};
use crate::schema::{self, Field, invalid, name};
use crate::table::{Row, new_id};

const OLD_FIELDS: &[Field] = &[("name", 1, name), ("policies", 1, Value::is_array)];
const FIELDS: &[Field] =
    &[("name", 1, name), ("policy", 64, Value::is_string), ("rules", 64, Value::is_object)];

pub(super) fn handle(nova: &mut Nova, request: &Request, rest: &[&str]) -> Result {
    let caller = &request.caller;
    let find = |id| {
        let group = nova.groups.get(id).filter(|group| caller.controls(group.text("project_id")));
        group.ok_or_else(|| Error::not_found(format!("Instance group {id} could not be found.")))
    };
    let body = match (&*request.method, rest) {
        ("POST", []) => {
            let group = requested(nova, request)?;
            nova.groups.put(group.clone());
            json!({"server_group": view(nova, request, &group)})
        }
        ("GET", []) => {
            let all = caller.is_admin() && request.param("all_projects").is_some();
            let groups =
                nova.groups.iter().filter(|it| all || it["project_id"] == caller.project_id);
            json!({"server_groups": groups.map(|it| view(nova, request, it)).collect::<Value>()})
        }
        ("GET", [id]) => json!({"server_group": view(nova, request, find(id)?)}),
        ("DELETE", [id]) => {
            find(id)?;
            nova.groups.remove(id);
            return Ok(Response::empty(204));
        }
        _ => return Err(request.not_simulated()),
    };
    Ok(Response::ok(body))
}

fn requested(nova: &Nova, request: &Request) -> Result<Value> {
    let (body, project) = (request.open("server_group")?, &request.caller.project_id);
    schema::check(
        request,
        body,
        if request.version >= 64 { FIELDS } else { OLD_FIELDS },
        &["name"],
    )?;
    let policy = body.get("policy").unwrap_or(&body["policies"][0]);
    match policy.as_str() {
        Some("affinity" | "anti-affinity") => {}
        Some("soft-affinity" | "soft-anti-affinity") if request.version >= 15 => {}
        _ => return Err(invalid("policy", &format!("Value: {policy}"))),
    }
    let count = nova.groups.with("project_id", project).count() as i64;
    nova.enforce_limits(project, &[("server_groups", count, 1)])?;
    if !nova.quotas.allows(project, "server_groups", count + 1) {
        return Err(Error::forbidden("Quota exceeded, too many server groups."));
    }
    Ok(json!({
        "id": new_id(),
        "name": body["name"],
        "policy": policy,
        "rules": body.get("rules").unwrap_or(&json!({})),
        "project_id": project,
        "user_id": request.caller.user_id,
    }))
}

fn view(nova: &Nova, request: &Request, group: &Value) -> Value {
    let arrivals = [("project_id", 13), ("user_id", 13), ("policy", 64), ("rules", 64)];
    let mut view = schema::trim(group, request, &arrivals);
    view["members"] = nova.servers.with("_group", group.id()).map(Row::id).collect();
    if request.version < 64 {
        view.merge(&json!({"policies": [group["policy"]], "metadata": {}}));
    }
    view
}
