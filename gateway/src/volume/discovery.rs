//! What the API says of itself.

use axum::http::StatusCode;
use serde_json::json;
use trefoil_pods::Microversion;

use super::API;
use crate::relay::{Answer, Call, Outcome};

/// The extensions that work at the top.
const EXTENSIONS: [&str; 23] = [
    "OS-SCH-HNT",
    "backups",
    "encryption",
    "os-admin-actions",
    "os-availability-zone",
    "os-extended-snapshot-attributes",
    "os-quota-class-sets",
    "os-quota-sets",
    "os-snapshot-actions",
    "os-snapshot-unmanage",
    "os-types-extra-specs",
    "os-types-manage",
    "os-used-limits",
    "os-vol-host-attr",
    "os-vol-image-meta",
    "os-vol-mig-status-attr",
    "os-vol-tenant-attr",
    "os-volume-actions",
    "os-volume-encryption-metadata",
    "os-volume-transfer",
    "os-volume-type-access",
    "os-volume-unmanage",
    "qos-specs",
];

/// The collections that the top leaves to each pod.
pub(super) const PER_POD: [&str; 12] = [
    "capabilities",
    "cgsnapshots",
    "clusters",
    "consistencygroups",
    "default-types",
    "manageable_snapshots",
    "manageable_volumes",
    "os-hosts",
    "os-services",
    "os-snapshot-manage",
    "os-volume-manage",
    "scheduler-stats",
];

pub(super) fn describe(url: &str, root: Option<&str>, newest: Microversion) -> Answer {
    let media_type = "application/vnd.openstack.volume+json;version=3";
    let version = json!({
        "id": "v3.0",
        "status": "CURRENT",
        "version": newest.to_string(),
        "min_version": API.oldest.to_string(),
        "updated": "2022-08-31T00:00:00Z",
        "links": [{ "rel": "self", "href": format!("{url}/{}/", API.root) }],
        "media-types": [{ "base": "application/json", "type": media_type }],
    });
    let status = if root.is_some() { StatusCode::OK } else { StatusCode::MULTIPLE_CHOICES };
    Answer::new(status, json!({ "versions": [version] }))
}

pub(super) async fn extensions(call: &Call) -> Outcome {
    let mut answer = call.relay_to_any().await?;
    if let Some(listed) = answer.body["extensions"].as_array_mut() {
        listed.retain(|extension| EXTENSIONS.iter().any(|alias| extension["alias"] == *alias));
    }
    Ok(answer)
}
