//! Attributes that several resources show.

use serde_json::{Value, json};
use trefoil_store::value::Timestamp;

/// The attributes of several objects in one.
pub(crate) fn merged<const N: usize>(objects: [Value; N]) -> Value {
    let attributes = |object| match object {
        Value::Object(attributes) => attributes,
        _ => serde_json::Map::new(),
    };
    objects.into_iter().flat_map(attributes).collect()
}

pub(crate) fn project(id: &str) -> Value {
    json!({ "project_id": id, "tenant_id": id })
}

pub(crate) fn time(time: Timestamp) -> String {
    time.utc().to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// Neutron's standard attributes, from any row that has their columns.
macro_rules! standard {
    ($row:expr) => {
        serde_json::json!({
            "id": $row.id,
            "description": $row.description,
            "revision_number": $row.revision,
            "created_at": $crate::network::wire::view::time($row.created_at),
            "updated_at": $crate::network::wire::view::time($row.updated_at),
        })
    };
}
pub(crate) use standard;
