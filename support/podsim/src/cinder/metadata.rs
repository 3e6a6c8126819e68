//! The metadata of volumes and snapshots.

use serde_json::{Value, json};

use crate::http::{Error, Request, Response, Result};
use crate::schema;
use crate::table::{Row, fields};

pub(super) fn is_valid(items: &Value) -> bool {
    items.is_null() || schema::metadata(items)
}

pub(super) fn handle(request: &Request, holder: &mut Value, key: &[&str]) -> Result {
    let given = |envelope| match request.open(envelope)? {
        items if is_valid(items) => Ok(items),
        _ => Err(schema::invalid(envelope, "Keys and values are short strings")),
    };
    let items = &mut holder["metadata"];
    match (&*request.method, key) {
        ("GET", []) => {}
        ("POST", []) => items.merge(given("metadata")?),
        ("PUT", []) => *items = given("metadata")?.clone(),
        ("PUT", [key]) => {
            if !fields(given("meta")?).map(|(key, _)| key).eq([*key]) {
                return Err(Error::bad_request("Request body and URI mismatch"));
            }
            items.merge(given("meta")?);
            return Ok(Response::ok(request.body.clone()));
        }
        (_, [key]) if items.get(key).is_none() => {
            return Err(Error::not_found(format!("There is no metadata with key {key}.")));
        }
        ("GET", [key]) => return Ok(Response::ok(json!({"meta": {*key: items[key]}}))),
        ("DELETE", [key]) => {
            items.keep(|own| own != *key);
            return Ok(Response::empty(200));
        }
        _ => return Err(request.not_simulated()),
    }
    Ok(Response::ok(json!({"metadata": items})))
}
