//! What counts as a difference between two answers.

use reqwest::Method;
use serde_json::Value;

use super::{Answer, Player, Step};

/// Each cloud chooses these for itself, so only their presence is compared.
const OWN_CHOICE: &[&str] =
    &["created_at", "updated_at", "revision_number", "href", "availability_zones"];

/// These may be missing on either side. They describe the back end, or belong to extensions that
/// trefoil does not advertise.
const NOT_COMPARED: &[&str] = &[
    "provider:network_type",
    "provider:physical_network",
    "provider:segmentation_id",
    "distributed",
    "gw_port_id",
    "ha",
    "ha_vr_id",
    "port_details",
    "qos_network_policy_id",
    "resource_request",
    "service_types",
    "standard_attr_id",
    "vlan_transparent",
];

/// Whether trefoil is meant to answer this step differently.
pub(super) fn is_deliberate(step: &Step) -> bool {
    let body = step.body.as_ref().map(Value::to_string).unwrap_or_default();
    let has = |text: &str| step.path.contains(text) || body.contains(text);
    [
        // The lab's pods lack these filters, or have them for only some resources.
        has("changed_since") || step.path.ends_with('=') || has("_substr"),
        // They ignore an unknown marker on some resources, and so start again from the top.
        has("marker=nothing"),
        // Zed lets any project add a subnet to a network that is shared with it, and hides other
        // projects' subnets from the network's owner.
        step.user != "demo" && step.collection() == "subnets" && step.method == Method::POST,
        // Neutron puts no upper bound on numbers that it cannot store.
        has("4294967296") || has(&u64::MAX.to_string()),
        // Zed takes a list of policies only as "rbac_policys".
        has("rbac_policies"),
        // This belongs to an extension that trefoil does not advertise.
        has(r#""mac_address":null"#),
        // Zed ignores a negative limit on this list, and refuses it on the others.
        has("limit=-1") && step.collection() == "rbac-policies",
    ]
    .contains(&true)
}

/// Zed lets anybody who can see a resource change its tags. Trefoil lets only the owner.
pub(super) fn is_tagging_by_a_stranger(step: &Step, found: &Answer) -> bool {
    step.path.contains("/tags") && step.method != Method::GET && found.status == 403
}

pub(super) fn difference(
    step: &Step,
    (stock, expected): (&Player, &Answer),
    (ours, found): (&Player, &Answer),
) -> Option<String> {
    // Where Neutron crashes, any orderly answer will do.
    if expected.status >= 500 && found.status < 500 {
        return None;
    }
    let both_refuse = [expected, found].iter().all(|answer| (400..500).contains(&answer.status));
    if both_refuse && may_have_two_faults(step, [expected.status, found.status]) {
        return None;
    }
    // Zed's answer has no type where its policy, and not its query, hides the resource.
    if (expected.status, found.status) == (404, 404) && step.user == "alt" {
        return None;
    }
    if (expected.status, &expected.error_type) != (found.status, &found.error_type) {
        let brief = |answer: &Answer| {
            let message = answer.body["NeutronError"]["message"].as_str().unwrap_or_default();
            format!("{} {} {message:.200}", answer.status, answer.error_type)
        };
        return Some(format!("stock: {}\n  ours:  {}", brief(expected), brief(found)));
    }
    let [expected, found] = [stock.with_labels(&expected.body), ours.with_labels(&found.body)]
        .map(|body| comparable("", body, step));
    mismatch("", &expected, &found)
}

/// Either of two faults is a right one to name.
fn may_have_two_faults(step: &Step, statuses: [u16; 2]) -> bool {
    let Some(body) = &step.body else { return false };
    let is_bulk = body[step.collection().replace('-', "_")].is_array();
    let names_another_project =
        step.user == "demo" && body.to_string().contains(r#""tenant_id":"$alt""#);
    let is_stranger_with_bad_input = step.user == "alt" && statuses.contains(&400);
    let policy = &body["rbac_policy"];
    let has_odd_policy = policy["action"] == "access" || policy["object_type"] == "port";
    let has_pair_and_option = ["allowed_address_pairs", "extra_dhcp_opts"]
        .iter()
        .all(|it| body["port"].get(it).is_some());
    let has_odd_prefix = body["subnet"]["ip_version"] == 4 && body["subnet"]["prefixlen"] == 64;
    is_bulk
        || (has_pair_and_option || has_odd_prefix) && statuses == [400, 400]
        || has_odd_policy && statuses == [400, 400]
        || names_another_project
        || is_stranger_with_bad_input
}

/// `value`, the value of `key`, without what two equal clouds would not agree on.
fn comparable(key: &str, value: Value, step: &Step) -> Value {
    match value {
        _ if key == "NeutronError" || OWN_CHOICE.contains(&key) => Value::Null,
        Value::Object(mut object) => {
            object.retain(|name, value| is_compared(key, name, value));
            object.sort_keys();
            let entries = object.into_iter();
            entries.map(|(key, value)| (key.clone(), comparable(&key, value, step))).collect()
        }
        Value::Array(items) => {
            let mut items: Vec<_> =
                items.into_iter().map(|item| comparable(key, item, step)).collect();
            if key != "dns_nameservers" && !step.path.contains("sort_key") {
                items.sort_by_key(Value::to_string);
            }
            items.into()
        }
        // Only its answer to an update has these as numbers.
        Value::Number(number) if key.ends_with("_prefixlen") && step.method == Method::PUT => {
            number.to_string().into()
        }
        Value::Null if key == "description" => "".into(),
        // Zed keeps a MAC as it was spelt.
        Value::String(text) if key == "mac_address" && text.starts_with("02") => {
            text.to_lowercase().replace('-', ":").into()
        }
        Value::String(text) if is_generated(key, &text) => "generated".into(),
        value => value,
    }
}

/// Neutron shows some attributes in only some of its answers.
pub(super) fn is_compared(parent: &str, name: &str, value: &Value) -> bool {
    match name {
        "is_default" => parent.starts_with("subnetpool"),
        "tags" => parent != "security_group_rules",
        // Only later releases have it on subnets.
        "router:external" => !parent.starts_with("subnet"),
        "default_quota" | "address_scope_id" => !value.is_null(),
        _ => !NOT_COMPARED.contains(&name),
    }
}

fn is_generated(key: &str, text: &str) -> bool {
    const EXPLICIT_ADDRESSES: &[&str] = &["10.1.200.", "192.0.2.", "fd01::200:", "fd09:"];
    match key {
        "mac_address" => true,
        "hostname" | "fqdn" => text.starts_with("host-"),
        "ip_address" => !EXPLICIT_ADDRESSES.iter().any(|start| text.starts_with(start)),
        // Default groups and rules have no labels.
        _ => text.parse::<uuid::Uuid>().is_ok(),
    }
}

fn mismatch(path: &str, expected: &Value, found: &Value) -> Option<String> {
    let inner: Vec<_> = match (expected, found) {
        _ if expected == found => return None,
        (Value::Object(a), Value::Object(b)) => {
            let keys: std::collections::BTreeSet<_> = a.keys().chain(b.keys()).collect();
            let compare = |key: &String| match (a.get(key), b.get(key)) {
                (Some(a), Some(b)) => mismatch(&format!("{path}.{key}"), a, b),
                (a, b) => Some(format!("{path}.{key}: stock {a:?}, ours {b:?}")),
            };
            keys.into_iter().filter_map(compare).collect()
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).find_map(|(a, b)| mismatch(path, a, b)).into_iter().collect()
        }
        _ => vec![format!(
            "{path}: stock {:.300}, ours {:.300}",
            expected.to_string(),
            found.to_string()
        )],
    };
    Some(inner.join("\n  "))
}
