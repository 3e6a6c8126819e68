//! `/os-quota-sets` and `/limits`.

use axum::http::StatusCode;
use serde_json::{Map, Value, json};
use trefoil_plugin::compute::quota::{self, Amounts};
use trefoil_store::table::compute::Limited;
use trefoil_store::value::QuotaService;
use trefoil_xjob::flows::compute::quota::limits;

use super::check_query;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome};

/// Quotas that old microversions must show but that the top does not keep: the name, Nova's
/// default, and the minor version that dropped it.
const RETIRED: [(&str, i64, u32); 7] = [
    ("fixed_ips", -1, 36),
    ("floating_ips", -1, 36),
    ("security_groups", -1, 36),
    ("security_group_rules", -1, 36),
    ("injected_files", 5, 57),
    ("injected_file_content_bytes", 10_240, 57),
    ("injected_file_path_bytes", 255, 57),
];

/// What `/limits` calls a quota, and its usage.
const LIMIT_NAMES: [(&str, &str, Option<&str>); 12] = [
    ("instances", "maxTotalInstances", Some("totalInstancesUsed")),
    ("cores", "maxTotalCores", Some("totalCoresUsed")),
    ("ram", "maxTotalRAMSize", Some("totalRAMUsed")),
    ("key_pairs", "maxTotalKeypairs", None),
    ("metadata_items", "maxServerMeta", None),
    ("server_groups", "maxServerGroups", Some("totalServerGroupsUsed")),
    ("server_group_members", "maxServerGroupMembers", None),
    ("floating_ips", "maxTotalFloatingIps", Some("totalFloatingIpsUsed")),
    ("security_groups", "maxSecurityGroups", Some("totalSecurityGroupsUsed")),
    ("security_group_rules", "maxSecurityGroupRules", None),
    ("injected_files", "maxPersonality", None),
    ("injected_file_content_bytes", "maxPersonalitySize", None),
];

async fn current_limits(call: &Call, project_id: &str) -> Result<Amounts, Fault> {
    call.app.jobs.read_caps(QuotaService::Compute, project_id).await?;
    Ok(limits(&call.flow, project_id).await?)
}

pub(super) async fn serve(call: &Call, project_id: &str, path: &[&str]) -> Outcome {
    check_query(call, &["user_id"])?;
    check_access(call, project_id)?;
    let mut set = match (call.method.as_str(), path) {
        ("GET", []) => plain(call, &current_limits(call, project_id).await?),
        ("GET", ["defaults"]) => plain(call, &call.app.config.compute.quotas),
        ("GET", ["detail"]) => detailed(call, project_id).await?,
        ("PUT" | "DELETE", []) if call.query.get("user_id").is_some() => {
            return Err(Fault::bad_request("Quotas are kept for projects, and not for users."));
        }
        ("PUT", []) => return update(call, project_id).await,
        ("DELETE", []) => {
            quota::reset(&call.app.plugin, &call.user.caller(), project_id).await?;
            return Ok(Answer::empty(StatusCode::ACCEPTED));
        }
        _ => return Err(Fault::no_such_resource()),
    };
    set.insert("id".into(), project_id.into());
    Ok(Answer::ok(json!({ "quota_set": set })))
}

pub(super) async fn absolute_limits(call: &Call) -> Outcome {
    check_query(call, &["tenant_id", "reserved"])?;
    let project_id = call.query.get("tenant_id").unwrap_or(call.project_id());
    check_access(call, project_id)?;
    let quotas = detailed(call, project_id).await?;
    let mut absolute = Map::new();
    for (resource, limit, used) in LIMIT_NAMES {
        let Some(quota) = quotas.get(resource) else { continue };
        absolute.insert(limit.into(), quota["limit"].clone());
        absolute.extend(used.map(|used| (used.into(), quota["in_use"].clone())));
    }
    if !call.since(39) {
        absolute.insert("maxImageMeta".into(), absolute["maxServerMeta"].clone());
    }
    Ok(Answer::ok(json!({ "limits": { "rate": [], "absolute": absolute } })))
}

fn check_access(call: &Call, project_id: &str) -> Result<(), Fault> {
    let caller = call.user.caller();
    caller.require_reader()?;
    if !caller.speaks_for(project_id) {
        caller.require_admin("use another project's quotas")?;
    }
    match project_id.len() {
        0..=255 => Ok(()),
        _ => Err(Fault::bad_request("A project id has at most 255 characters.")),
    }
}

async fn update(call: &Call, project_id: &str) -> Outcome {
    let fields = Fields::open(&call.body, "quota_set")?;
    let mut wanted = Amounts::default();
    for name in fields.0.keys().filter(|&name| name != "force") {
        let Some(limit) = fields.number(name, -1..=i64::from(i32::MAX))? else { continue };
        if let Ok(resource) = name.parse::<Limited>() {
            wanted.0.insert(resource, limit);
        // Some clients send back all that they have read.
        } else if !retired(call).any(|shown| shown == (name.as_str(), limit)) {
            return Err(Fields::invalid(name, "there is no such quota to set"));
        }
    }
    let force = fields.boolean("force")?.unwrap_or(false);
    quota::set(&call.app.plugin, &call.user.caller(), project_id, &wanted, force).await?;
    let now =
        limits(&call.flow, project_id).await.map_err(|error| Fault::from(error).after_sending())?;
    Ok(Answer::ok(json!({ "quota_set": plain(call, &now) })))
}

fn retired(call: &Call) -> impl Iterator<Item = (&'static str, i64)> {
    let shown = RETIRED.into_iter().filter(|&(_, _, dropped)| !call.since(dropped));
    shown.map(|(name, limit, _)| (name, limit))
}

fn plain(call: &Call, limits: &Amounts) -> Map<String, Value> {
    let kept = limits.0.iter().map(|(resource, &limit)| (resource.as_str(), limit));
    kept.chain(retired(call)).map(|(name, limit)| (name.into(), limit.into())).collect()
}

async fn detailed(call: &Call, project_id: &str) -> Result<Map<String, Value>, Fault> {
    let used = quota::usage(call.app.plugin.db(), project_id).await?;
    let detail = |(name, limit): (String, Value)| {
        let in_use = name.parse().map_or(0, |resource| used.get(resource));
        (name, json!({ "limit": limit, "in_use": in_use, "reserved": 0 }))
    };
    Ok(plain(call, &current_limits(call, project_id).await?).into_iter().map(detail).collect())
}
