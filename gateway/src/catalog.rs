//! Trefoil's entries in Keystone's catalog.

use trefoil_pods::{CatalogChange, CatalogEntry, Cloud, Error};

/// Type, name and path.
pub const SERVICES: &[(&str, &str, &str)] = &[
    ("network", "neutron", "/network"),
    ("compute", "nova", "/compute/v2.1"),
    ("volumev3", "cinder", "/volume/v3"),
    ("block-storage", "cinder", "/volume/v3"),
    ("placement", "placement", "/placement"),
    ("tricircle", "trefoil", "/admin/v1.0"),
];

/// Makes the catalog list the gateway at `public_url` in `region`, and returns what had to change.
pub async fn register_catalog(
    cloud: &Cloud,
    region: &str,
    public_url: &str,
) -> Result<Vec<CatalogChange>, Error> {
    let entry = |&(service_type, name, path): &(&str, &str, &str)| CatalogEntry {
        service_type: service_type.into(),
        name: name.into(),
        url: format!("{public_url}{path}"),
    };
    cloud.register_catalog(region, &SERVICES.iter().map(entry).collect::<Vec<_>>()).await
}
