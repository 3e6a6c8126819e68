//! `/os-security-groups` and `/os-security-group-rules`.

use axum::http::StatusCode;
use serde_json::{Value, json};
use trefoil_plugin::Resource;
use trefoil_plugin::listing::Listing;
use trefoil_plugin::network::security_group::SecurityGroupRule;
use trefoil_plugin::network::view::SecurityGroup;
use trefoil_store::table::Rule;
use trefoil_store::value::{Direction, Ethertype};

use super::{created, neutron, page, parse};
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome};

const GROUP: &str = "security_group";
const RULE: &str = "security_group_rule";

pub(super) async fn groups(call: &Call, path: &[&str]) -> Outcome {
    let attributes = || {
        let fields = Fields::open(&call.body, GROUP)?;
        let description = fields.required_text("description")?;
        // Unlike Nova's other names, this one may have outer spaces.
        let name = fields.required_text("name")?;
        Fields::check_name("name", name.trim())?;
        Ok::<_, Fault>(json!({ GROUP: { "name": name, "description": description } }))
    };
    let id = match (call.method.as_str(), path) {
        ("GET", []) => return list(call).await,
        ("GET", [id]) => parse::<SecurityGroup>(id)?,
        ("POST", []) => {
            created::<SecurityGroup>(&change(call, "security-groups", attributes()?).await?[GROUP])?
        }
        ("PUT", [id]) => {
            let id = parse::<SecurityGroup>(id)?;
            change(call, &format!("security-groups/{id}"), attributes()?).await?;
            id
        }
        ("DELETE", [id]) => return delete::<SecurityGroup>(call, "security-groups", id).await,
        _ => return Err(Fault::no_such_resource()),
    };
    let shown = async {
        let group = call.app.plugin.show::<SecurityGroup>(&call.user.caller, id).await?;
        Ok(Answer::ok(json!({ GROUP: view(&group, &remotes(call, &group.rules).await?) })))
    };
    shown
        .await
        .map_err(|fault: Fault| if call.method.is_safe() { fault } else { fault.after_sending() })
}

pub(super) async fn rules(call: &Call, path: &[&str]) -> Outcome {
    match (call.method.as_str(), path) {
        ("POST", []) => {}
        ("DELETE", [id]) => {
            return delete::<SecurityGroupRule>(call, "security-group-rules", id).await;
        }
        _ => return Err(Fault::no_such_resource()),
    }
    let new = json!({ RULE: read_rule(Fields::open(&call.body, RULE)?)? });
    let id = created::<SecurityGroupRule>(&change(call, "security-group-rules", new).await?[RULE])?;
    let shown = async {
        let rules = [call.app.plugin.show::<SecurityGroupRule>(&call.user.caller, id).await?.row];
        Ok(Answer::ok(json!({ RULE: rule_view(&rules[0], &remotes(call, &rules).await?) })))
    };
    shown.await.map_err(Fault::after_sending)
}

async fn list(call: &Call) -> Outcome {
    let (plugin, caller) = (&call.app.plugin, &call.user.caller);
    let listing = match caller.sees_all() && call.query.get("all_tenants").is_some() {
        true => Listing::default(),
        false => Listing::by("project_id", [call.project_id()]),
    };
    if call.user.identity.has_project() {
        plugin.ensure_default_group(caller, call.project_id()).await?;
    }
    let mut all = plugin.list::<SecurityGroup>(caller, &listing).await?.items;
    all.sort_by(|a, b| (&a.row.project_id, &a.row.name).cmp(&(&b.row.project_id, &b.row.name)));
    let page = page(call, &all)?;
    Ok(Answer::ok(json!({ "security_groups": page.map(|it| view(it, &all)).collect::<Value>() })))
}

/// In Neutron's form.
fn read_rule(fields: Fields<'_>) -> Result<Value, Fault> {
    let protocol = fields.text("ip_protocol")?.map(str::to_lowercase);
    if protocol.as_deref().is_some_and(|it| !["tcp", "udp", "icmp"].contains(&it)) {
        return Err(Fields::invalid("ip_protocol", "it must be tcp, udp or icmp"));
    }
    let ports = [fields.number("from_port", -1..=65_535)?, fields.number("to_port", -1..=65_535)?];
    let group = fields.text("group_id")?;
    if group.is_none() && (protocol.is_none() || ports.contains(&None)) {
        return Err(Fault::bad_request("A rule for addresses needs its protocol and both ports."));
    }
    // -1 stands for any type or code of ICMP.
    let is_icmp = protocol.as_deref() == Some("icmp");
    let [lowest, highest] = ports.map(|port| port.filter(|&port| !is_icmp || port != -1));
    let cidr = group.is_none().then_some(fields.text("cidr")?.unwrap_or("0.0.0.0/0"));
    let parent = parse::<SecurityGroup>(fields.required_text("parent_group_id")?)?;
    Ok(json!({
        "security_group_id": parent,
        "direction": "ingress",
        "ethertype": if cidr.is_some_and(|it| it.contains(':')) { "IPv6" } else { "IPv4" },
        "protocol": protocol,
        "port_range_min": lowest,
        "port_range_max": highest,
        "remote_ip_prefix": cidr,
        "remote_group_id": group,
    }))
}

async fn delete<R: Resource>(call: &Call, collection: &str, id: &str) -> Outcome {
    change(call, &format!("{collection}/{}", parse::<R>(id)?), Value::Null).await?;
    Ok(Answer::empty(StatusCode::ACCEPTED))
}

async fn change(call: &Call, path: &str, body: Value) -> Result<Value, Fault> {
    neutron(call, call.method.clone(), path, body).await
}

/// The groups that the rules name.
async fn remotes(call: &Call, rules: &[Rule]) -> Result<Vec<SecurityGroup>, Fault> {
    let ids = Vec::from_iter(rules.iter().filter_map(|rule| rule.remote_group_id));
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    Ok(call.app.plugin.list(&call.user.caller, &Listing::by("id", ids)).await?.items)
}

/// Nova's form has no room for egress rules.
pub(in crate::compute) fn view(group: &SecurityGroup, all: &[SecurityGroup]) -> Value {
    let ingress = group.rules.iter().filter(|rule| rule.direction == Direction::Ingress);
    json!({
        "id": group.row.id,
        "name": group.row.name,
        "description": group.row.description,
        "tenant_id": group.row.project_id,
        "rules": ingress.map(|rule| rule_view(rule, all)).collect::<Value>(),
    })
}

fn rule_view(rule: &Rule, all: &[SecurityGroup]) -> Value {
    let remote = rule.remote_group_id.and_then(|id| all.iter().find(|group| group.row.id == id));
    let anywhere = if rule.ethertype == Ethertype::Ipv4 { "0.0.0.0/0" } else { "::/0" };
    let cidr = rule.remote_ip_prefix.map_or(anywhere.into(), |prefix| prefix.to_string());
    let (group, ip_range) = match remote {
        Some(it) => (json!({ "name": it.row.name, "tenant_id": it.row.project_id }), json!({})),
        None => (json!({}), json!({ "cidr": cidr })),
    };
    let (lowest, highest) = match rule.protocol.as_deref() {
        None => (None, None),
        Some("tcp" | "udp") => (Some(1), Some(65_535)),
        Some(_) => (Some(-1), Some(-1)),
    };
    json!({
        "id": rule.id,
        "parent_group_id": rule.security_group_id,
        "ip_protocol": rule.protocol,
        "from_port": rule.port_range_min.or(lowest),
        "to_port": rule.port_range_max.or(highest),
        "group": group,
        "ip_range": ip_range,
    })
}
