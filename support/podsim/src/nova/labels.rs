//! A server's metadata and tags.

use serde_json::{Value, json};

use super::Nova;
use super::servers::require;
use crate::http::{Error, Request, Response, Result};
use crate::schema::{self, invalid};
use crate::table::{Row, fields};

/// Those in which labels may change.
const STATUSES: &[&str] = &["ACTIVE", "PAUSED", "SUSPENDED", "SHUTOFF"];

pub(super) fn metadata(
    nova: &Nova,
    request: &Request,
    server: &mut Value,
    key: Option<&str>,
) -> Result {
    let given = |envelope| {
        let given = request.body.get(envelope).filter(|given| schema::metadata(given));
        given.ok_or_else(|| invalid(envelope, "It must map keys to strings"))
    };
    let mut items = server["metadata"].clone();
    match (&*request.method, key) {
        ("GET" | "DELETE", Some(key)) if items.get(key).is_none() => {
            return Err(Error::not_found("Metadata item was not found"));
        }
        ("GET", _) => {}
        ("PUT", None) => items = given("metadata")?.clone(),
        ("POST", None) => items.merge(given("metadata")?),
        ("PUT", Some(key)) if fields(given("meta")?).map(|(key, _)| key).ne([key]) => {
            return Err(Error::bad_request("Request body and URI mismatch"));
        }
        ("PUT", Some(_)) => items.merge(given("meta")?),
        ("DELETE", Some(key)) => items.keep(|other| other != key),
        _ => return Err(request.not_simulated()),
    }
    if request.method != "GET" {
        require(request, server, "update metadata", STATUSES)?;
        check_size(nova, &request.caller.project_id, &items)?;
        server["metadata"] = items.clone();
    }
    Ok(match key {
        _ if request.method == "DELETE" => Response::empty(204),
        Some(key) => Response::ok(json!({"meta": {key: items[key]}})),
        None => Response::ok(json!({"metadata": items})),
    })
}

pub(super) fn check_size(nova: &Nova, project: &str, metadata: &Value) -> Result<()> {
    let count = fields(metadata).count() as i64;
    nova.enforce_limits(project, &[("metadata_items", 0, count)])?;
    if !nova.quotas.allows(project, "metadata_items", count) {
        let limit = &nova.quotas.of(project)["metadata_items"];
        let message = format!("Maximum number of metadata items exceeds {limit}");
        return Err(Error::forbidden(message));
    }
    Ok(())
}

pub(super) fn tags(request: &Request, server: &mut Value, tag: Option<&str>) -> Result {
    let old = server.items("tags");
    let is_present = tag.is_some_and(|tag| old.contains(&tag.into()));
    let (tags, response): (Value, _) = match (&*request.method, tag) {
        ("GET" | "DELETE", Some(tag)) if !is_present => {
            return Err(Error::not_found(format!("Server {} has no tag '{tag}'", server.id())));
        }
        ("GET", None) => return Ok(Response::ok(json!({"tags": old}))),
        ("GET" | "PUT", Some(_)) if is_present => return Ok(Response::empty(204)),
        ("PUT", None) => (request.body["tags"].clone(), Response::ok(request.body.clone())),
        ("PUT", Some(tag)) => ([old, &[tag.into()]].concat().into(), Response::empty(201)),
        ("DELETE", _) => {
            let kept = old.iter().filter(|other| tag.is_some_and(|tag| *other != tag));
            (kept.cloned().collect(), Response::empty(204))
        }
        _ => return Err(request.not_simulated()),
    };
    if !schema::tags(&tags) {
        return Err(invalid("tags", &format!("Value: {tags}")));
    }
    require(request, server, "update tag", STATUSES)?;
    server["tags"] = tags;
    Ok(response)
}
