//! What clients read to learn what this API can do.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::PREFIX;
use super::error::{NeutronError, Result};
use super::wire::Call;
use crate::App;

/// Alias and name. Clients change what they send according to this list, so it has only what works.
const EXTENSIONS: &[(&str, &str)] = &[
    ("allowed-address-pairs", "Allowed address pairs"),
    ("availability_zone", "Availability zones"),
    ("availability_zone_filter", "Availability zone filters"),
    ("binding", "Port bindings"),
    ("default-subnetpools", "Default subnet pools"),
    ("empty-string-filtering", "Filters for empty values"),
    ("ext-gw-mode", "Router gateways without SNAT"),
    ("external-net", "External networks"),
    ("extra_dhcp_opt", "Extra DHCP options"),
    ("extraroute", "Extra routes"),
    ("extraroute-atomic", "Adding and removing extra routes"),
    ("filter-validation", "Filter validation"),
    ("ip-substring-filtering", "Port filters for part of an address"),
    ("ip_allocation", "The moment of a port's IP allocation"),
    ("l2_adjacency", "L2 adjacency"),
    ("net-mtu", "Network MTU"),
    ("net-mtu-writable", "Writable network MTU"),
    ("network-ip-availability", "Network IP availability"),
    ("network_availability_zone", "Network availability zones"),
    ("pagination", "Paging"),
    ("port-security", "Port security"),
    ("port-security-groups-filtering", "Port filters for security groups"),
    ("project-id", "The project_id attribute"),
    ("provider", "Provider networks"),
    ("quota-check-limit", "Checking new quotas against usage"),
    ("quota_details", "Quota usage"),
    ("quotas", "Quotas"),
    ("rbac-policies", "RBAC policies"),
    ("revision-if-match", "If-Match on revision numbers"),
    ("router", "Routers and floating IPs"),
    ("router_availability_zone", "Router availability zones"),
    ("security-group", "Security groups"),
    ("security-groups-normalized-cidr", "Normalized CIDRs in security group rules"),
    ("security-groups-shared-filtering", "The shared attribute of security groups"),
    ("segment", "Segments"),
    ("sort-key-validation", "Sort key validation"),
    ("sorting", "Sorting"),
    ("standard-attr-description", "Descriptions"),
    ("standard-attr-revisions", "Revision numbers"),
    ("standard-attr-segment", "Standard attributes of segments"),
    ("standard-attr-tag", "Tags"),
    ("standard-attr-timestamp", "Timestamps"),
    ("subnet_allocation", "Subnet pools"),
];

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/", get(resources))
        .route("/extensions", get(extensions))
        .route("/extensions/{alias}", get(extension))
        .route("/agents", get(agents))
}

/// Needs no token.
pub(super) async fn versions(State(app): State<App>) -> Json<Value> {
    let links = own_link(format!("{}{PREFIX}/v2.0/", app.public_url));
    Json(json!({ "versions": [{ "id": "v2.0", "status": "CURRENT", "links": links }] }))
}

async fn resources(call: Call) -> Json<Value> {
    let resources = ["network", "subnet", "subnetpool", "port"].map(|name| {
        let collection = format!("{name}s");
        json!({ "name": name, "links": own_link(call.url(&collection)), "collection": collection })
    });
    Json(json!({ "resources": resources }))
}

async fn extensions(_: Call) -> Json<Value> {
    Json(json!({ "extensions": EXTENSIONS.iter().map(describe).collect::<Value>() }))
}

async fn extension(call: Call) -> Result<Json<Value>> {
    let wanted = call.parameter("alias");
    let found = EXTENSIONS.iter().find(|(alias, _)| *alias == wanted).ok_or_else(|| {
        NeutronError::http(StatusCode::NOT_FOUND, format!("There is no extension {wanted}."))
    })?;
    Ok(Json(json!({ "extension": describe(found) })))
}

/// Agents run in the pods, and the top has none.
async fn agents(_: Call) -> Json<Value> {
    Json(json!({ "agents": [] }))
}

fn describe(&(alias, name): &(&str, &str)) -> Value {
    let updated = "2022-10-05T00:00:00-00:00";
    json!({ "alias": alias, "name": name, "description": name, "updated": updated, "links": [] })
}

fn own_link(href: String) -> Value {
    json!([{ "rel": "self", "href": href }])
}
