//! What clients read to learn what this API can do.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use trefoil_plugin::pod::extension;
use trefoil_store::value::Extension;

use super::wire::Call;
use crate::App;
use crate::error::neutron::{NeutronError, Result};
use crate::http::NEUTRON_PREFIX;

/// Alias and name; the `openstack` CLI looks some up by name. Clients change what they send
/// according to this list, so it has only what works.
const EXTENSIONS: &[(&str, &str)] = &[
    ("address-group", "Address group"),
    ("address-scope", "Address scope"),
    ("allowed-address-pairs", "Allowed Address Pairs"),
    ("auto-allocated-topology", "Auto Allocated Topology Services"),
    ("availability_zone", "Availability Zone"),
    ("availability_zone_filter", "Availability Zone Filter Extension"),
    ("binding", "Port Binding"),
    ("default-subnetpools", "Default Subnetpools"),
    ("empty-string-filtering", "Empty String Filtering Extension"),
    ("ext-gw-mode", "Neutron L3 Configurable external gateway mode"),
    ("external-net", "Neutron external network"),
    ("extra_dhcp_opt", "Neutron Extra DHCP options"),
    ("extraroute", "Neutron Extra Route"),
    ("extraroute-atomic", "Atomically add/remove extra routes"),
    ("filter-validation", "Filter parameters validation"),
    ("ip-substring-filtering", "IP address substring filtering"),
    ("ip_allocation", "IP Allocation"),
    ("l2_adjacency", "L2 Adjacency"),
    ("net-mtu", "Network MTU"),
    ("net-mtu-writable", "Network MTU (writable)"),
    ("network-ip-availability", "Network IP Availability"),
    ("network_availability_zone", "Network Availability Zone"),
    ("pagination", "Pagination support"),
    ("port-security", "Port Security"),
    ("port-security-groups-filtering", "Port filtering on security groups"),
    ("project-id", "project_id field enabled"),
    ("provider", "Provider Network"),
    ("quota-check-limit", "Quota engine limit check"),
    ("quota_details", "Quota details management support"),
    ("quotas", "Quota management support"),
    ("rbac-address-group", "Add address_group type to RBAC"),
    ("rbac-address-scope", "Add address_scope type to RBAC"),
    ("rbac-policies", "RBAC Policies"),
    ("rbac-security-groups", "Add security_group type to network RBAC"),
    ("rbac-subnetpool", "Add subnetpool type to RBAC"),
    ("revision-if-match", "If-Match constraints based on revision_number"),
    ("router", "Neutron L3 Router"),
    ("router_availability_zone", "Router Availability Zone"),
    ("security-group", "security-group"),
    ("security-groups-normalized-cidr", "Normalized CIDR field for security group rules"),
    (
        "security-groups-remote-address-group",
        "Remote address group id field for security group rules",
    ),
    ("security-groups-shared-filtering", "Security group filtering on the shared field"),
    ("segment", "Segment"),
    ("segments-peer-subnet-host-routes", "Segments peer-subnet host routes"),
    ("service-type", "Neutron Service Type Management"),
    ("sort-key-validation", "Sort keys validation"),
    ("sorting", "Sorting support"),
    ("standard-attr-description", "Descriptions"),
    ("standard-attr-revisions", "Revision numbers"),
    ("standard-attr-segment", "Standard Attribute Segment Extension"),
    ("standard-attr-tag", "Tags"),
    ("standard-attr-timestamp", "Timestamps"),
    ("subnet-external-network", "Subnet belongs to an external network"),
    ("subnet-segmentid-writable", "Subnet SegmentID (writable)"),
    ("subnet_allocation", "Subnet pools"),
];

/// Those that are listed while any pod has the extension that they need.
const OF_SOME_PODS: &[(Extension, &[(&str, &str)])] = &[
    (
        Extension::Qos,
        &[
            ("qos", "Quality of Service"),
            ("qos-bw-limit-direction", "Direction for QoS bandwidth limit rule"),
            ("qos-default", "QoS default policy"),
        ],
    ),
    (Extension::FloatingIpQos, &[("qos-fip", "Floating IP QoS")]),
    (Extension::Trunk, &[("trunk", "Trunk Extension"), ("trunk-details", "Trunk port details")]),
    (
        Extension::PortForwarding,
        &[
            ("floating-ip-port-forwarding", "Floating IP Port Forwarding"),
            ("floating-ip-port-forwarding-description", "Port forwarding description"),
            ("expose-port-forwarding-in-fip", "Expose Floating IP Port Forwarding in FIP"),
        ],
    ),
    (
        Extension::PortForwardingRanges,
        &[("floating-ip-port-forwarding-port-ranges", "Port forwarding port ranges")],
    ),
    (Extension::StatelessGroups, &[("stateful-security-group", "Stateful security group")]),
    (Extension::Dns, &[("dns-integration", "DNS Integration")]),
];

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/", get(resources))
        .route("/extensions", get(extensions))
        .route("/extensions/{alias}", get(extension))
        .route("/service-providers", get(service_providers))
}

/// Needs no token.
pub(super) async fn versions(State(app): State<App>) -> Json<Value> {
    let links = own_link(format!("{}{NEUTRON_PREFIX}/v2.0/", app.public_url));
    Json(json!({ "versions": [{ "id": "v2.0", "status": "CURRENT", "links": links }] }))
}

async fn resources(call: Call) -> Json<Value> {
    let resources = ["network", "subnet", "subnetpool", "port"].map(|name| {
        let collection = format!("{name}s");
        json!({ "name": name, "links": own_link(call.url(&collection)), "collection": collection })
    });
    Json(json!({ "resources": resources }))
}

async fn offered(call: &Call) -> Result<Vec<&'static (&'static str, &'static str)>> {
    call.await_extensions().await?;
    let in_pods = extension::offered(call.app.plugin.db()).await?;
    let optional = OF_SOME_PODS.iter().filter(|(needed, _)| in_pods.contains(needed));
    Ok(EXTENSIONS.iter().chain(optional.flat_map(|(_, listed)| *listed)).collect())
}

async fn extensions(call: Call) -> Result<Json<Value>> {
    let all: Value = offered(&call).await?.into_iter().map(describe).collect();
    Ok(Json(json!({ "extensions": all })))
}

async fn extension(call: Call) -> Result<Json<Value>> {
    let wanted = call.parameter("alias");
    let found =
        offered(&call).await?.into_iter().find(|(alias, _)| *alias == wanted).ok_or_else(|| {
            NeutronError::http(StatusCode::NOT_FOUND, format!("There is no extension {wanted}."))
        })?;
    Ok(Json(json!({ "extension": describe(found) })))
}

/// The top has no VPN, firewall or other such service. `openstack project cleanup` asks this first.
async fn service_providers(_: Call) -> Json<Value> {
    Json(json!({ "service_providers": [] }))
}

fn describe(&(alias, name): &(&str, &str)) -> Value {
    let updated = "2022-10-05T00:00:00-00:00";
    json!({ "alias": alias, "name": name, "description": name, "updated": updated, "links": [] })
}

fn own_link(href: String) -> Value {
    json!([{ "rel": "self", "href": href }])
}
