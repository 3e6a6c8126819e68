//! The version documents.

use serde_json::{Value, json};
use trefoil_pods::Microversion;

use super::API;
use crate::relay::Answer;

pub(super) fn describe(url: &str, root: Option<&str>, newest: Microversion) -> Answer {
    let links = |root| json!([{ "rel": "self", "href": format!("{url}/{root}/") }]);
    let legacy = json!({
        "id": "v2.0",
        "status": "SUPPORTED",
        "version": "",
        "min_version": "",
        "updated": "2011-01-21T11:33:21Z",
        "links": links("v2"),
    });
    let current = json!({
        "id": API.root,
        "status": "CURRENT",
        "version": newest.to_string(),
        "min_version": API.oldest.to_string(),
        "updated": "2013-07-23T11:33:21Z",
        "links": links(API.root),
    });
    Answer::ok(match root {
        None => json!({ "versions": [legacy, current] }),
        Some("v2") => alone(legacy, "2"),
        Some(_) => alone(current, "2.1"),
    })
}

fn alone(mut version: Value, number: &str) -> Value {
    let media_type = format!("application/vnd.openstack.compute+json;version={number}");
    version["media-types"] = json!([{ "base": "application/json", "type": media_type }]);
    json!({ "version": version })
}
