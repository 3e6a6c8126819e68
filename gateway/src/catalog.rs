//! Trefoil's entries in Keystone's catalog.

use trefoil_pods::{CatalogChange, CatalogEntry, Cloud, Error, TakeOverError};

/// Type, name and path.
pub const SERVICES: &[(&str, &str, &str)] = &[
    ("network", "neutron", "/network"),
    ("compute", "nova", "/compute/v2.1"),
    ("volumev3", "cinder", "/volume/v3"),
    ("block-storage", "cinder", "/volume/v3"),
    ("placement", "placement", "/placement"),
    ("tricircle", "trefoil", "/admin/v1.0"),
];

/// The types of service that tenants' clients call.
const FOR_TENANTS: [&str; 4] = ["network", "compute", "volumev3", "block-storage"];

/// Makes the catalog list the gateway at `public_url` in `region`, and returns what had to change.
pub async fn register_catalog(
    cloud: &Cloud,
    region: &str,
    public_url: &str,
) -> Result<Vec<CatalogChange>, Error> {
    cloud.register_catalog(region, &entries(public_url)).await
}

/// Sends the clients of a pod's region to the gateway.
pub async fn take_over_catalog(
    cloud: &Cloud,
    region: &str,
    public_url: &str,
) -> Result<Vec<CatalogChange>, TakeOverError> {
    let mut entries = entries(public_url);
    entries.retain(|it| FOR_TENANTS.contains(&it.service_type.as_str()));
    cloud.take_over(region, &entries).await
}

fn entries(public_url: &str) -> Vec<CatalogEntry> {
    let entry = |&(service_type, name, path): &(&str, &str, &str)| CatalogEntry {
        service_type: service_type.into(),
        name: name.into(),
        url: format!("{public_url}{path}"),
    };
    SERVICES.iter().map(entry).collect()
}
