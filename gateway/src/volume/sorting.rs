//! Cinder's way to ask for an order and a page.

use super::LARGEST;
use crate::error::Fault;
use crate::relay::{Call, Order, Paging, Query, SortKey};

/// Sort keys, and where an item shows them.
const SORT_KEYS: [(&str, &str); 32] = [
    ("attach_status", "/status"),
    ("availability_zone", "/availability_zone"),
    ("bootable", "/bootable"),
    ("container", "/container"),
    ("created_at", "/created_at"),
    ("data_timestamp", "/data_timestamp"),
    ("description", "/description"),
    ("display_description", "/description"),
    ("display_name", "/name"),
    ("event_id", "/event_id"),
    ("fail_reason", "/fail_reason"),
    ("host", "/os-vol-host-attr:host"),
    ("id", "/id"),
    ("instance_uuid", "/instance"),
    ("is_public", "/is_public"),
    ("message_level", "/message_level"),
    ("migration_status", "/migration_status"),
    ("multiattach", "/multiattach"),
    ("name", "/name"),
    ("object_count", "/object_count"),
    ("project_id", "/os-backup-project-attr:project_id"),
    ("project_id", "/os-extended-snapshot-attributes:project_id"),
    ("project_id", "/os-vol-tenant-attr:tenant_id"),
    ("resource_uuid", "/resource_uuid"),
    ("size", "/size"),
    ("snapshot_id", "/snapshot_id"),
    ("source_volid", "/source_volid"),
    ("status", "/status"),
    ("updated_at", "/updated_at"),
    ("user_id", "/user_id"),
    ("volume_id", "/volume_id"),
    ("volume_size", "/size"),
];

pub(super) const PARAMETERS: [&str; 6] =
    ["limit", "marker", "offset", "sort", "sort_dir", "sort_key"];

pub(super) fn paging(call: &Call) -> Result<Paging, Fault> {
    let offset = call.query.count("offset")?.unwrap_or(0);
    if offset > LARGEST as usize {
        return Err(Fault::bad_request(format!("The offset must be at most {LARGEST}.")));
    }
    Ok(Paging { offset, ..Paging::read(&call.query)? })
}

/// The requested keys, each with whether it descends. The newest comes first by default.
pub(super) fn keys(query: &Query) -> Result<Vec<(&str, bool)>, Fault> {
    let asked = match (query.get("sort"), query.get("sort_key"), query.get("sort_dir")) {
        (Some(sort), None, None) => {
            sort.split(',').map(|part| part.split_once(':').unwrap_or((part, ""))).collect()
        }
        (None, key, direction) => vec![(key.unwrap_or("created_at"), direction.unwrap_or(""))],
        _ => {
            return Err(Fault::bad_request("'sort' cannot be used with 'sort_key' or 'sort_dir'."));
        }
    };
    let mut keys = Vec::new();
    for (key, direction) in asked {
        let descending = match direction.trim().to_lowercase().as_str() {
            "" | "desc" => true,
            "asc" => false,
            _ => return Err(Fault::bad_request("A sort direction must be 'asc' or 'desc'.")),
        };
        keys.push((key.trim(), descending));
    }
    Ok(keys)
}

/// Cinder breaks ties by time and id, in the first key's direction.
pub(super) fn order(query: &Query) -> Result<Order, Fault> {
    let mut keys = keys(query)?;
    keys.extend(["created_at", "id"].map(|key| (key, keys[0].1)));
    let shown = keys.into_iter().flat_map(|(key, descending)| {
        let pointers = SORT_KEYS.iter().filter(move |(name, _)| *name == key);
        pointers.map(move |&(_, pointer)| SortKey { pointer, descending })
    });
    Ok(Order(shown.collect()))
}
