//! Nova's quotas, limits and usage reports.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::{Nova, labels, servers};
use crate::http::{Error, Request, Response, Result};
use crate::table::{Row, fields};

pub(super) const STOCK: &[(&str, i64)] = &[
    ("instances", 10),
    ("cores", 20),
    ("ram", 51_200),
    ("key_pairs", 100),
    ("metadata_items", 128),
    ("server_groups", 10),
    ("server_group_members", 10),
    ("injected_files", 5),
    ("injected_file_content_bytes", 10_240),
    ("injected_file_path_bytes", 255),
];

pub(super) fn check_boot(nova: &Nova, server: &Value, count: i64) -> Result<()> {
    let project = server.text("tenant_id");
    labels::check_size(nova, project, &server["metadata"])?;
    if let Some(group) = server["_group"].as_str() {
        let members = nova.servers.with("_group", group).count() as i64;
        nova.enforce_limits(project, &[("server_group_members", members, count)])?;
        if !nova.quotas.allows(project, "server_group_members", members + count) {
            return Err(Error::forbidden("Quota exceeded, too many servers in group"));
        }
    }
    check(nova, project, |resource| count * cost(&server["_flavor"], resource))
}

pub(super) fn check_files(nova: &Nova, project: &str, request: &Value) -> Result<()> {
    let files = request.items("personality");
    let longest = |field| files.iter().map(|it| it.text(field).trim_end_matches('=').len()).max();
    for (resource, size, word) in [
        ("injected_files", files.len(), "limit"),
        ("injected_file_path_bytes", longest("path").unwrap_or(0), "path"),
        ("injected_file_content_bytes", longest("contents").unwrap_or(0) * 3 / 4, "content"),
    ] {
        nova.enforce_limits(project, &[(resource, 0, size as i64)])?;
        if size > 0 && !nova.quotas.allows(project, resource, size as i64) {
            return Err(Error::forbidden(format!("Personality file {word} exceeded")));
        }
    }
    Ok(())
}

pub(super) fn check_resize(nova: &Nova, server: &Value, flavor: &Value) -> Result<()> {
    let growth = |resource: &str| cost(flavor, resource) - cost(&server["_flavor"], resource);
    check(nova, server.text("tenant_id"), growth)
}

fn check(nova: &Nova, project: &str, requested: impl Fn(&str) -> i64) -> Result<()> {
    let wanted =
        ["instances", "cores", "ram"].map(|it| (it, used(nova, project, it), requested(it)));
    nova.enforce_limits(project, &wanted)?;
    for (resource, used, more) in wanted {
        if more > 0 && !nova.quotas.allows(project, resource, used + more) {
            let limit = &nova.quotas.of(project)[resource];
            return Err(Error::forbidden(format!(
                "Quota exceeded for {resource}: Requested {more}, but already used {used} of {limit} {resource}"
            )));
        }
    }
    Ok(())
}

fn cost(flavor: &Value, resource: &str) -> i64 {
    match resource {
        "instances" => 1,
        "cores" => flavor.number("vcpus").unwrap_or(0),
        "ram" => flavor.number("ram").unwrap_or(0),
        _ => 0,
    }
}

fn used(nova: &Nova, project: &str, resource: &str) -> i64 {
    match resource {
        "server_groups" => nova.groups.with("project_id", project).count() as i64,
        _ => nova.servers.with("tenant_id", project).map(|it| cost(&it["_flavor"], resource)).sum(),
    }
}

fn shown(nova: &Nova, project: &str) -> Value {
    nova.unified.as_ref().map_or_else(|| nova.quotas.of(project), |it| it.of(Some(project)))
}

pub(super) fn handle(nova: &mut Nova, request: &Request, project: &str, rest: &[&str]) -> Result {
    if request.method != "GET" || request.caller.project_id != project {
        request.caller.require_admin("os_compute_api:os-quota-sets")?;
    }
    let mut set = match (&*request.method, rest) {
        ("GET", []) => shown(nova, project),
        ("GET", ["defaults"]) => {
            nova.unified.as_ref().map_or_else(|| nova.quotas.defaults(), |it| it.of(None))
        }
        ("GET", ["detail"]) => {
            let detail = |(name, limit)| {
                (name, json!({"limit": limit, "in_use": used(nova, project, name), "reserved": 0}))
            };
            fields(&shown(nova, project)).map(detail).collect()
        }
        ("PUT", []) => {
            if nova.unified.is_none() {
                nova.quotas.set(project, request.open("quota_set")?)?;
            }
            return Ok(Response::ok(json!({"quota_set": shown(nova, project)})));
        }
        ("DELETE", []) => {
            nova.quotas.reset(project);
            return Ok(Response::empty(202));
        }
        _ => return Err(request.not_simulated()),
    };
    if let Some(set) = set.as_object_mut().filter(|_| request.version >= 57) {
        set.retain(|name, _| !name.starts_with("injected_"));
    }
    set["id"] = project.into();
    Ok(Response::ok(json!({"quota_set": set})))
}

pub(super) fn limits(nova: &Nova, request: &Request) -> Response {
    let named = request.param("tenant_id").filter(|_| request.caller.is_admin());
    let project = named.unwrap_or(&request.caller.project_id);
    let limits = shown(nova, project);
    let absolute = json!({
        "maxTotalInstances": limits["instances"],
        "maxTotalCores": limits["cores"],
        "maxTotalRAMSize": limits["ram"],
        "maxTotalKeypairs": limits["key_pairs"],
        "maxServerMeta": limits["metadata_items"],
        "maxServerGroups": limits["server_groups"],
        "maxServerGroupMembers": limits["server_group_members"],
        "totalInstancesUsed": used(nova, project, "instances"),
        "totalCoresUsed": used(nova, project, "cores"),
        "totalRAMUsed": used(nova, project, "ram"),
        "totalServerGroupsUsed": used(nova, project, "server_groups"),
    });
    Response::ok(json!({"limits": {"rate": [], "absolute": absolute}}))
}

/// Covers the whole life of the servers that exist, whatever period is asked for.
pub(super) fn usage(nova: &Nova, request: &Request, project: Option<&str>) -> Result {
    if project != Some(&request.caller.project_id) {
        request.caller.require_admin("os_compute_api:os-simple-tenant-usage")?;
    }
    if let Some(project) = project {
        return Ok(Response::ok(json!({"tenant_usage": project_usage(nova, project)})));
    }
    let mut projects: Vec<_> = nova.servers.iter().map(|server| server.text("tenant_id")).collect();
    projects.sort_unstable();
    projects.dedup();
    let mut usages: Vec<_> = projects.iter().map(|project| project_usage(nova, project)).collect();
    for usage in &mut usages {
        usage.keep(|field| field != "server_usages" || request.flag("detailed"));
    }
    Ok(Response::ok(json!({"tenant_usages": usages})))
}

fn project_usage(nova: &Nova, project: &str) -> Value {
    let servers: Vec<_> = nova.servers.with("tenant_id", project).map(server_usage).collect();
    if servers.is_empty() {
        return json!({});
    }
    let total = |field: &str| -> f64 {
        let share = |server: &Value| {
            Some(server["hours"].as_f64()? * server[field].as_f64().unwrap_or(1.0))
        };
        servers.iter().filter_map(share).sum()
    };
    json!({
        "tenant_id": project,
        "total_hours": total(""),
        "total_vcpus_usage": total("vcpus"),
        "total_memory_mb_usage": total("memory_mb"),
        "total_local_gb_usage": total("local_gb"),
        "server_usages": servers,
    })
}

fn server_usage(server: &Value) -> Value {
    let created: DateTime<Utc> = server.text("created").parse().unwrap_or_default();
    let (uptime, flavor) = ((Utc::now() - created).as_seconds_f64(), &server["_flavor"]);
    json!({
        "instance_id": server.id(),
        "name": server["name"],
        "tenant_id": server["tenant_id"],
        "state": servers::vm_state(server).0,
        "flavor": flavor["name"],
        "vcpus": flavor["vcpus"],
        "memory_mb": flavor["ram"],
        "local_gb": flavor["disk"],
        "started_at": server["created"],
        "ended_at": null,
        "uptime": uptime as i64,
        "hours": uptime / 3600.0,
    })
}
