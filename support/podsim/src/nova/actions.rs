//! Server actions, which all finish at once.

use serde_json::{Value, json};

use super::scheduler::choose_host;
use super::servers::{self, HOST, require};
use super::{flavors, interfaces, quotas, zones};
use crate::glance::Glance;
use crate::http::{Error, Request, Response, Result};
use crate::pod::State;
use crate::schema;
use crate::table::{Row, fields, new_id};

const SHELVED: &str = "SHELVED_OFFLOADED";

/// The statuses that an action starts from, and the one that it leads to.
fn transition(action: &str) -> Option<(&'static [&'static str], &'static str)> {
    Some(match action {
        "os-stop" => (&["ACTIVE", "ERROR", "RESCUE"], "SHUTOFF"),
        "os-start" => (&["SHUTOFF"], "ACTIVE"),
        "reboot" => (&["ACTIVE", "SHUTOFF", "PAUSED", "SUSPENDED"], "ACTIVE"),
        "pause" => (&["ACTIVE"], "PAUSED"),
        "unpause" => (&["PAUSED"], "ACTIVE"),
        "suspend" => (&["ACTIVE"], "SUSPENDED"),
        "resume" => (&["SUSPENDED"], "ACTIVE"),
        "rebuild" => (&["ACTIVE", "SHUTOFF", "ERROR"], "ACTIVE"),
        "resize" | "migrate" => (&["ACTIVE", "SHUTOFF"], "VERIFY_RESIZE"),
        "confirmResize" | "revertResize" => (&["VERIFY_RESIZE"], "ACTIVE"),
        "os-migrateLive" => (&["ACTIVE"], "ACTIVE"),
        "shelve" => (&["ACTIVE", "SHUTOFF", "PAUSED", "SUSPENDED"], SHELVED),
        "unshelve" => (&[SHELVED], "ACTIVE"),
        "os-resetState" => (&["BUILD", "ACTIVE", "SHUTOFF", "ERROR"], "ERROR"),
        _ => return None,
    })
}

pub(super) fn perform(pod: &mut State, request: &Request, server: &mut Value) -> Result {
    let malformed = || Error::bad_request("Malformed request body");
    let (action, options) = fields(&request.body).next().ok_or_else(malformed)?;
    if let "lock" | "unlock" = action {
        note(request, server, action);
        server
            .merge(&json!({"locked": action == "lock", "locked_reason": options["locked_reason"]}));
        return Ok(Response::empty(202));
    }
    if action == "os-getConsoleOutput" {
        return Ok(Response::ok(json!({"output": "A simulated server runs nothing.\n"})));
    }
    if action == "createImage" {
        require(request, server, action, &["ACTIVE", "SHUTOFF", "PAUSED", "SUSPENDED"])?;
        let id = snapshot(pod, request, server, options.text("name"));
        let link = super::links(request, "images", &id);
        return Ok(match request.version {
            ..45 => Response::empty(202).with_header("location", link[0].text("href")),
            _ => Response::new(202, json!({"image_id": id})),
        });
    }
    let unknown = || Error::bad_request(format!("Action {action} is unknown or not simulated."));
    let (from, to) = transition(action).ok_or_else(unknown)?;
    if let "migrate" | "os-migrateLive" | "os-resetState" = action {
        request.caller.require_admin("os_compute_api:os-migrate-server")?;
    }
    require(request, server, action, from)?;
    match action {
        "rebuild" => rebuild(&pod.glance, server, options)?,
        "resize" => resize(pod, request, server, options)?,
        "migrate" | "os-migrateLive" => {
            remember(server);
            server[HOST] = choose_host(pod, server, server.text(HOST))?.into();
        }
        "revertResize" => server.merge(&server["_before"].clone()),
        "shelve" => {
            server[HOST] = Value::Null;
            if !server.text("_image").is_empty() {
                let name = format!("{}-shelved", server.text("name"));
                server["_shelved_image"] = snapshot(pod, request, server, &name).into();
            }
        }
        "unshelve" => {
            pod.glance.remove(server.text("_shelved_image"));
            if let Some(zone) = options.get("availability_zone") {
                pod.nova.check_zone(zone)?;
                server["_zone"] = zone.clone();
            }
            server[HOST] = choose_host(pod, server, "")?.into();
        }
        _ => {}
    }
    server["status"] = to.into();
    server[zones::FIELD] = pod.nova.zone_of(server).into();
    note(request, server, action.trim_start_matches("os-"));
    interfaces::rebind_all(pod, server);
    Ok(match action {
        "rebuild" => Response { status: 202, ..servers::show(pod, request, server) },
        "confirmResize" => Response::empty(204),
        _ => Response::empty(202),
    })
}

/// Adds to the server's instance actions.
pub(super) fn note(request: &Request, server: &mut Value, action: &str) {
    let entry = json!({
        "action": action,
        "request_id": format!("req-{}", new_id()),
        "start_time": chrono::Utc::now().format("%Y-%m-%dT%H:%M:%S%.6f").to_string(),
        "user_id": request.caller.user_id,
        "project_id": request.caller.project_id,
    });
    server["_actions"] = [&[entry], server.items("_actions")].concat().into();
}

/// Of its root disk.
fn snapshot(pod: &State, request: &Request, server: &Value, name: &str) -> String {
    let mut image = server["_image_properties"].clone();
    image.merge(&json!({"name": name, "instance_uuid": server.id(), "_data": server["_data"]}));
    pod.glance.upload(image, &request.caller)
}

/// Metadata that is given replaces all that the server had.
fn rebuild(glance: &Glance, server: &mut Value, options: &Value) -> Result<()> {
    let image = options["imageRef"].as_str();
    glance.requested(
        image.ok_or_else(|| schema::invalid("imageRef", "It is a required property"))?,
    )?;
    if let Some(items) = options.get("metadata").filter(|items| !schema::metadata(items)) {
        return Err(schema::invalid("metadata", &format!("Value: {items}")));
    }
    let mut changes = options.clone();
    changes.keep(|field| matches!(field, "name" | "metadata" | "description" | "key_name"));
    server.merge(&changes);
    Ok(())
}

fn resize(pod: &State, request: &Request, server: &mut Value, options: &Value) -> Result<()> {
    let flavor = flavors::requested(&pod.nova, request, &options["flavorRef"])?;
    if flavor.id() == server["_flavor"].id() {
        return Err(Error::bad_request("When resizing, instances must change flavor!"));
    }
    quotas::check_resize(&pod.nova, server, &flavor)?;
    remember(server);
    server["_flavor"] = flavor;
    server[HOST] = choose_host(pod, server, "")?.into();
    Ok(())
}

/// Keeps what `revertResize` goes back to.
fn remember(server: &mut Value) {
    server["_before"] = json!({"_flavor": server["_flavor"], HOST: server[HOST]});
}

pub(super) fn history(server: &Value) -> Response {
    let mut actions = server.items("_actions").to_vec();
    for action in &mut actions {
        action.merge(&json!({"instance_uuid": server.id()}));
    }
    Response::ok(json!({"instanceActions": actions}))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::IMAGE_ID;

    #[test]
    fn a_rebuild_refuses_metadata_that_is_no_map() {
        let mut server = json!({"metadata": {"a": "1"}});
        let refusal = rebuild(
            &Glance::default(),
            &mut server,
            &json!({"imageRef": IMAGE_ID, "metadata": "text"}),
        );
        assert_eq!(refusal.unwrap_err().status, 400);
        assert_eq!(server["metadata"], json!({"a": "1"}));
    }
}
