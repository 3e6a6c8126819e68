//! `/os-quota-sets`, `/os-quota-class-sets` and `/limits`.

use axum::http::StatusCode;
use serde_json::{Map, Value, json};
use trefoil_plugin::compute::quota::{self, Amounts};
use trefoil_plugin::compute::user_quota;
use trefoil_plugin::quota::DEFAULT_CLASS;
use trefoil_store::table::compute::Limited;
use trefoil_store::value::QuotaService;
use trefoil_xjob::flows::compute::quota::limits;

use super::check_query;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome};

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

/// A project, and perhaps one of its users.
type Holder<'a> = (&'a str, Option<&'a str>);

async fn current_limits(call: &Call, holder: Holder<'_>) -> Result<Amounts, Fault> {
    call.app.jobs.read_caps(QuotaService::Compute, holder.0).await?;
    known_limits(call, holder).await
}

/// With the pods' caps as they were last read. A user's own limits stand in for the project's.
async fn known_limits(call: &Call, (project_id, user_id): Holder<'_>) -> Result<Amounts, Fault> {
    let mut limits = limits(&call.flow, project_id).await?;
    if let Some(user_id) = user_id {
        limits.0.extend(user_quota::own(call.app.plugin.db(), project_id, user_id).await?.0);
    }
    Ok(limits)
}

pub(super) async fn serve(call: &Call, project_id: &str, path: &[&str]) -> Outcome {
    check_query(call, &["user_id"])?;
    check_access(call, project_id)?;
    let user_id = call.query.get("user_id").filter(|id| !id.is_empty());
    if user_id.is_some_and(|id| id.len() > 255) {
        return Err(Fault::bad_request("A user id has at most 255 characters."));
    }
    let (plugin, holder) = (&call.app.plugin, (project_id, user_id));
    let mut set = match (call.method.as_str(), path) {
        ("GET", []) => plain(call, &current_limits(call, holder).await?),
        ("GET", ["defaults"]) => plain(call, &defaults(call).await?),
        ("GET", ["detail"]) => detailed(call, holder).await?,
        ("PUT", []) => return update(call, holder).await,
        ("DELETE", []) => {
            match user_id {
                Some(id) => user_quota::reset(plugin, &call.user.caller(), project_id, id).await?,
                None => quota::reset(plugin, &call.user.caller(), project_id).await?,
            }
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
    // Before 2.50, those of server groups can be set here but do not show.
    set.retain(|name, _| call.since(50) || !name.starts_with("server_group"));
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
    let quotas = detailed(call, (project_id, None)).await?;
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

async fn update(call: &Call, holder @ (project_id, user_id): Holder<'_>) -> Outcome {
    let (plugin, caller) = (&call.app.plugin, call.user.caller());
    let fields = Fields::open(&call.body, "quota_set")?;
    let wanted = wanted(call, fields)?;
    let force = fields.boolean("force")?.unwrap_or(false);
    if let Some(user_id) = user_id {
        let project = current_limits(call, (project_id, None)).await?;
        let within = Some(&project).filter(|_| !force);
        user_quota::set(plugin, &caller, (project_id, user_id), &wanted, within).await?;
    } else {
        quota::set(plugin, &caller, project_id, &wanted, force).await?;
    }
    let now = known_limits(call, holder).await.map_err(Fault::after_sending)?;
    Ok(Answer::ok(json!({ "quota_set": plain(call, &now) })))
}

fn wanted(call: &Call, fields: Fields<'_>) -> Result<Amounts, Fault> {
    let mut wanted = Amounts::default();
    for name in fields.0.keys().filter(|&name| name != "force") {
        let Some(limit) = fields.number(name, -1..=i64::from(i32::MAX))? else { continue };
        let resource = name.parse().ok().filter(|&it| exists(call, it));
        let unknown = || Fields::invalid(name, "there is no such quota to set");
        wanted.0.insert(resource.ok_or_else(unknown)?, limit);
    }
    Ok(wanted)
}

/// Whether the request's microversion has this quota.
fn exists(call: &Call, resource: Limited) -> bool {
    let networks_end = if call.path().starts_with(&["os-quota-class-sets"]) { 50 } else { 36 };
    let is_retired = Limited::OF_NETWORKS.contains(&resource) && call.since(networks_end)
        || Limited::OF_FILES.contains(&resource) && call.since(57);
    !is_retired
}

fn plain(call: &Call, limits: &Amounts) -> Map<String, Value> {
    let shown = limits.0.iter().filter(|&(&resource, _)| exists(call, resource));
    shown.map(|(resource, &limit)| (resource.to_string(), limit.into())).collect()
}

async fn detailed(call: &Call, holder: Holder<'_>) -> Result<Map<String, Value>, Fault> {
    let used = quota::usage(call.app.plugin.db(), holder.0, holder.1).await?;
    let detail = |(name, limit): (String, Value)| {
        let in_use = name.parse().map_or(0, |resource| used.get(resource));
        (name, json!({ "limit": limit, "in_use": in_use, "reserved": 0 }))
    };
    Ok(plain(call, &current_limits(call, holder).await?).into_iter().map(detail).collect())
}
