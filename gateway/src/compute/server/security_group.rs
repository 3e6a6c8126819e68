//! A server's security groups, which are those of its ports: the top's, and any of its pod's own.

use axum::http::StatusCode;
use serde_json::{Value, json};
use trefoil_plugin::Error;
use trefoil_plugin::compute::ports::ports_of;
use trefoil_plugin::compute::{self, nic};
use trefoil_plugin::listing::Listing;
use trefoil_plugin::network::view::SecurityGroup;
use trefoil_store::table::Rule;
use trefoil_store::value::{Direction, Ethertype};

use super::{Addressed, pods_own};
use crate::relay::{Answer, Call, Fields, Outcome};

pub(super) async fn change(server: &Addressed<'_>, action: &str, is_member: bool) -> Outcome {
    let Addressed { call, record, .. } = server;
    let plugin = &call.app.plugin;
    if record.reservation_id.is_none() && ports_of(plugin.db(), record.id).await?.is_empty() {
        // A server from before its pod joined has the pod's own ports and groups.
        return server.relay().await;
    }
    let name = Fields::open(&call.body, action)?.name("name")?;
    let in_pod = pods_own::GroupChange::plan(server, name, is_member).await?;
    match nic::set_security_group(plugin, &call.user.caller(), record, name, is_member).await {
        Ok(written) => call.app.jobs.run_now(&written.jobs).await,
        Err(Error::NotFound(_)) if !in_pod.is_empty() => {}
        Err(error) => return Err(error.into()),
    }
    in_pod.apply().await?;
    Ok(Answer::empty(StatusCode::ACCEPTED))
}

pub(super) async fn list(server: &Addressed<'_>) -> Outcome {
    let Addressed { call, record, .. } = server;
    let (plugin, caller) = (&call.app.plugin, call.user.caller());
    let wirings =
        compute::wiring(plugin.db(), Vec::from_iter(record.server_id.map(|id| *id))).await?;
    let Some(wiring) = wirings.values().find(|wiring| !wiring.networks.is_empty()) else {
        return server.relay().await;
    };
    let listing = Listing::by("project_id", [&record.project_id]);
    let all = plugin.list::<SecurityGroup>(&caller, &listing).await?.items;
    let own = all.iter().filter(|group| wiring.security_groups.contains_key(&group.row.id));
    let mut groups: Vec<_> = own.map(|it| view(it, &all)).collect();

    // The pod's ids of copies have become the top's here, so what is left applies in the pod alone.
    let in_pod = server.translated(call.relay(&server.pod).await).await?.body;
    for group in in_pod["security_groups"].as_array().into_iter().flatten() {
        if groups.iter().all(|listed| listed["id"] != group["id"]) {
            groups.push(group.clone());
        }
    }
    Ok(Answer::ok(json!({ "security_groups": groups })))
}

/// Nova's old view of the project's groups.
pub(crate) async fn list_groups(call: &Call) -> Outcome {
    let (plugin, caller) = (&call.app.plugin, &call.user.caller);
    let listing = match caller.sees_all() && call.query.get("all_tenants").is_some() {
        true => Listing::default(),
        false => Listing::by("project_id", [call.project_id()]),
    };
    if call.user.identity.has_project() {
        plugin.ensure_default_group(caller, call.project_id()).await?;
    }
    let all = plugin.list::<SecurityGroup>(caller, &listing).await?.items;
    let groups = Value::from_iter(all.iter().map(|it| view(it, &all)));
    Ok(Answer::ok(json!({ "security_groups": groups })))
}

/// Nova's form has no room for egress rules.
fn view(group: &SecurityGroup, all: &[SecurityGroup]) -> Value {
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
