//! `/os-quota-sets`, `/os-quota-class-sets` and `/limits`.

use axum::http::StatusCode;
use serde_json::{Map, Value, json};
use trefoil_plugin::compute::quota::{self, Amounts};
use trefoil_plugin::quota::DEFAULT_CLASS;
use trefoil_store::table::compute::Limited;
use trefoil_store::value::QuotaService;
use trefoil_xjob::flows::compute::quota::limits;

use super::check_query;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome};

/// Shown before 2.36 as unlimited, since Neutron's quotas apply.
const NETWORK_QUOTAS: [&str; 4] =
    ["fixed_ips", "floating_ips", "security_groups", "security_group_rules"];

/// Shown before 2.57 with Nova's defaults. The pods' own apply.
const FILE_QUOTAS: [(&str, i64); 3] = [
    ("injected_files", 5),
    ("injected_file_content_bytes", 10_240),
    ("injected_file_path_bytes", 255),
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
        ("GET", ["defaults"]) => plain(call, &defaults(call).await?),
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

/// Nova heeds only the class `default`, and shows its limits for any other.
pub(super) async fn serve_class(call: &Call, class: &str) -> Outcome {
    let caller = call.user.caller();
    caller.require_admin("use quota classes")?;
    let is_change = call.method == "PUT";
    if is_change {
        Fields::check_quota_class(class)?;
        let wanted = wanted(call, Fields::open(&call.body, "quota_class_set")?)?;
        quota::set(&call.app.plugin, &caller, DEFAULT_CLASS, &wanted, true).await?;
    }
    let mut set = plain(call, &defaults(call).await?);
    // This answer got the limits of server groups, and lost those of networks, at 2.50.
    if !call.since(50) {
        set.retain(|name, _| !name.starts_with("server_group"));
        set.extend(NETWORK_QUOTAS.map(|name| (name.into(), json!(-1))));
    }
    set.extend((!is_change).then(|| ("id".into(), class.into())));
    Ok(Answer::ok(json!({ "quota_class_set": set })))
}

async fn defaults(call: &Call) -> Result<Amounts, Fault> {
    let configured = &call.app.config.compute.quotas;
    Ok(quota::set_at_top(call.app.plugin.db(), configured, DEFAULT_CLASS).await?)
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
    let wanted = wanted(call, fields)?;
    let force = fields.boolean("force")?.unwrap_or(false);
    quota::set(&call.app.plugin, &call.user.caller(), project_id, &wanted, force).await?;
    let now =
        limits(&call.flow, project_id).await.map_err(|error| Fault::from(error).after_sending())?;
    Ok(Answer::ok(json!({ "quota_set": plain(call, &now) })))
}

fn wanted(call: &Call, fields: Fields<'_>) -> Result<Amounts, Fault> {
    let mut wanted = Amounts::default();
    for name in fields.0.keys().filter(|&name| name != "force") {
        let Some(limit) = fields.number(name, -1..=i64::from(i32::MAX))? else { continue };
        if let Ok(resource) = name.parse::<Limited>() {
            wanted.0.insert(resource, limit);
        // Some clients send back all that they have read.
        } else if !retired(true, !call.since(57)).any(|shown| shown == (name.as_str(), limit)) {
            return Err(Fields::invalid(name, "there is no such quota to set"));
        }
    }
    Ok(wanted)
}

/// The quotas that old microversions must show, but that the top does not keep.
fn retired(of_networks: bool, of_files: bool) -> impl Iterator<Item = (&'static str, i64)> {
    let networks = NETWORK_QUOTAS.into_iter().filter(move |_| of_networks).map(|name| (name, -1));
    networks.chain(FILE_QUOTAS.into_iter().filter(move |_| of_files))
}

fn plain(call: &Call, limits: &Amounts) -> Map<String, Value> {
    let kept = limits.0.iter().map(|(resource, &limit)| (resource.as_str(), limit));
    let all = kept.chain(retired(!call.since(36), !call.since(57)));
    all.map(|(name, limit)| (name.into(), limit.into())).collect()
}

async fn detailed(call: &Call, project_id: &str) -> Result<Map<String, Value>, Fault> {
    let used = quota::usage(call.app.plugin.db(), project_id).await?;
    let detail = |(name, limit): (String, Value)| {
        let in_use = name.parse().map_or(0, |resource| used.get(resource));
        (name, json!({ "limit": limit, "in_use": in_use, "reserved": 0 }))
    };
    Ok(plain(call, &current_limits(call, project_id).await?).into_iter().map(detail).collect())
}
