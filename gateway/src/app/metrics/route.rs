//! The `route` label: one of a fixed set of templates, whatever path a client sends.

use axum::extract::MatchedPath;
use axum::response::Response;

const UNKNOWN: &str = "other";

/// Those of Nova, Cinder and Placement, whose paths the router leaves to their handlers.
const COLLECTIONS: [&str; 21] = [
    "servers",
    "flavors",
    "images",
    "limits",
    "extensions",
    "os-keypairs",
    "os-server-groups",
    "os-quota-sets",
    "os-aggregates",
    "os-availability-zone",
    "os-simple-tenant-usage",
    "os-networks",
    "volumes",
    "snapshots",
    "backups",
    "attachments",
    "types",
    "resource_providers",
    "resource_classes",
    "allocations",
    "allocation_candidates",
];

/// Hands the route that was chosen to the layers around the router.
pub(crate) async fn keep_route(route: Option<MatchedPath>, mut response: Response) -> Response {
    if let Some(route) = route {
        response.extensions_mut().insert(route);
    }
    response
}

pub(super) fn template(path: &str, response: &Response) -> String {
    let route = response.extensions().get::<MatchedPath>().map_or(UNKNOWN, MatchedPath::as_str);
    match route.strip_suffix("/{*path}") {
        Some(api) => within(api, path),
        None => route.into(),
    }
}

fn within(api: &str, path: &str) -> String {
    let mut parts = path.split('/').filter(|part| !part.is_empty()).skip(1);
    // A version and a project id may come first.
    let Some(collection) = parts.by_ref().take(3).find(|part| COLLECTIONS.contains(part)) else {
        return [api, "/*"].concat();
    };
    let rest = match (parts.next(), parts.next()) {
        (None, _) => "",
        (Some("detail"), None) => "/detail",
        (Some(_), None) => "/{id}",
        (Some(_), Some("action")) => "/{id}/action",
        (Some(_), Some(_)) => "/{id}/*",
    };
    [api, "/", collection, rest].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_client_chose_gets_into_a_template() {
        for (api, path, expected) in [
            ("/compute", "/compute/v2.1/servers", "/compute/servers"),
            ("/compute", "/compute//v2.1/servers/detail/", "/compute/servers/detail"),
            ("/compute", "/compute/v2.1/os-keypairs/mine", "/compute/os-keypairs/{id}"),
            ("/compute", "/compute/v2.1/servers/1/metadata/key", "/compute/servers/{id}/*"),
            ("/volume", "/volume/v3/project/volumes/1/action", "/volume/volumes/{id}/action"),
            ("/volume", "/volume/v3/a/b/volumes", "/volume/*"),
        ] {
            assert_eq!(within(api, path), expected);
        }
    }
}
