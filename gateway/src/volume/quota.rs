//! `/os-quota-sets`, `/os-quota-class-sets` and `/limits`.

use axum::http::StatusCode;
use serde_json::{Map, Value, json};
use trefoil_plugin::quota::DEFAULT_CLASS;
use trefoil_plugin::volume::quota::{self, Amounts};
use trefoil_plugin::volume::{catalog, record};
use trefoil_store::table::volume::{Family, Measure};
use trefoil_store::value::QuotaService;
use trefoil_xjob::flows::volume::usage::{recount, refresh};

use super::LARGEST;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome};

/// What `/limits` calls a quota, and its usage.
const LIMIT_NAMES: [(&str, &str, &str); 5] = [
    ("volumes", "maxTotalVolumes", "totalVolumesUsed"),
    ("snapshots", "maxTotalSnapshots", "totalSnapshotsUsed"),
    ("gigabytes", "maxTotalVolumeGigabytes", "totalGigabytesUsed"),
    ("backups", "maxTotalBackups", "totalBackupsUsed"),
    ("backup_gigabytes", "maxTotalBackupGigabytes", "totalBackupGigabytesUsed"),
];

pub(super) async fn serve(call: &Call, project_id: &str, path: &[&str]) -> Outcome {
    check_access(call, project_id)?;
    let mut set = match (call.method.as_str(), path) {
        ("GET", []) if call.query.flag("usage")? == Some(true) => {
            detailed(call, project_id).await?
        }
        ("GET", []) => {
            call.app.jobs.read_caps(QuotaService::Volume, project_id).await?;
            plain(call, &limits(call, project_id).await?).await?
        }
        ("GET", ["defaults"]) => plain(call, &defaults(call).await?).await?,
        ("PUT", []) => return update(call, project_id).await,
        ("DELETE", []) => {
            quota::reset(&call.app.plugin, &call.user.caller(), project_id).await?;
            return Ok(Answer::empty(StatusCode::OK));
        }
        _ => return Err(Fault::no_such_resource()),
    };
    set.insert("id".into(), project_id.into());
    Ok(Answer::ok(json!({ "quota_set": set })))
}

/// Cinder heeds only the class `default`, and shows its limits for any other.
pub(super) async fn serve_class(call: &Call, class: &str) -> Outcome {
    let caller = call.user.caller();
    caller.require_admin("use quota classes")?;
    let is_change = call.method == "PUT";
    if is_change {
        Fields::check_quota_class(class)?;
        let wanted = wanted(call, "quota_class_set").await?;
        quota::set(&call.app.plugin, &caller, DEFAULT_CLASS, &wanted).await?;
    }
    let mut set = plain(call, &defaults(call).await?).await?;
    set.extend((!is_change).then(|| ("id".into(), class.into())));
    Ok(Answer::ok(json!({ "quota_class_set": set })))
}

async fn defaults(call: &Call) -> Result<Amounts, Fault> {
    let configured = &call.app.config.volume.terms.quotas;
    Ok(quota::set_at_top(call.app.plugin.db(), configured, DEFAULT_CLASS).await?)
}

pub(super) async fn absolute_limits(call: &Call) -> Outcome {
    let named = call.query.get("project_id").or(call.query.get("tenant_id"));
    let named = named.filter(|_| call.since(39) && call.user.caller().sees_all());
    let project_id = named.unwrap_or(call.project_id());
    let quotas = if project_id.is_empty() {
        // An admin without a project gets the defaults, as from Cinder.
        let defaults = defaults(call).await?;
        table(call, |it| json!({ "limit": defaults.limit(it), "in_use": 0 })).await?
    } else {
        check_access(call, project_id)?;
        detailed(call, project_id).await?
    };
    let mut absolute = Map::new();
    for (resource, limit, used) in LIMIT_NAMES {
        absolute.insert(limit.into(), quotas[resource]["limit"].clone());
        absolute.insert(used.into(), quotas[resource]["in_use"].clone());
    }
    Ok(Answer::ok(json!({ "limits": { "rate": [], "absolute": absolute } })))
}

fn check_access(call: &Call, project_id: &str) -> Result<(), Fault> {
    if project_id != call.project_id() {
        call.user.caller().require_admin("use another project's quotas")?;
    }
    Fields::check_name("project_id", project_id)
}

async fn update(call: &Call, project_id: &str) -> Outcome {
    call.user.caller().require_admin("change quotas")?;
    let wanted = wanted(call, "quota_set").await?;
    recount(&call.flow, Some(project_id)).await?;
    quota::set(&call.app.plugin, &call.user.caller(), project_id, &wanted).await?;
    let now = async { plain(call, &limits(call, project_id).await?).await };
    Ok(Answer::ok(json!({ "quota_set": now.await.map_err(Fault::after_sending)? })))
}

async fn wanted(call: &Call, envelope: &str) -> Result<Amounts, Fault> {
    let (fields, known) = (Fields::open(&call.body, envelope)?, measures(call).await?);
    let mut wanted = Amounts::default();
    for name in fields.0.keys().filter(|name| !["id", "tenant_id"].contains(&name.as_str())) {
        let Some(limit) = fields.number(name, -1..=LARGEST)? else { continue };
        match known.iter().find(|(known, _)| known == name) {
            Some(&(_, measure)) => wanted.0.extend([(measure, limit)]),
            None => return Err(Fields::invalid(name, "there is no such quota to set")),
        }
    }
    Ok(wanted)
}

async fn limits(call: &Call, project_id: &str) -> Result<Amounts, Fault> {
    let defaults = &call.app.config.volume.terms.quotas;
    Ok(quota::limits(call.app.plugin.db(), defaults, project_id).await?)
}

/// The measures that the caller may know of, by name.
async fn measures(call: &Call) -> Result<Vec<(String, Measure)>, Fault> {
    call.app.jobs.await_first_runs(catalog::job).await?;
    let types = catalog::list(call.app.plugin.db(), &call.user.caller(), Family::Volume).await?;
    Ok(quota::measures(&types).into_iter().map(|it| (quota::name(it, &types), it)).collect())
}

async fn plain(call: &Call, limits: &Amounts) -> Result<Map<String, Value>, Fault> {
    table(call, |measure| limits.limit(measure).into()).await
}

async fn detailed(call: &Call, project_id: &str) -> Result<Map<String, Value>, Fault> {
    call.app.jobs.await_first_runs(catalog::job).await?;
    refresh(&call.flow, project_id).await?;
    let limits = limits(call, project_id).await?;
    let records = record::list(call.app.plugin.db(), None, Some(project_id)).await?;
    let made = records.iter().filter(|record| record.bottom_id.is_some());
    let (all, in_use) = (Amounts::taken_by(&records), Amounts::taken_by(made));
    let detail = |it: Measure| {
        let (limit, in_use, all) = (limits.limit(it), in_use.used(it), all.used(it));
        json!({ "limit": limit, "in_use": in_use, "reserved": all - in_use })
    };
    table(call, detail).await
}

/// A value for each quota.
async fn table(call: &Call, value: impl Fn(Measure) -> Value) -> Result<Map<String, Value>, Fault> {
    Ok(measures(call).await?.into_iter().map(|(name, it)| (name, value(it))).collect())
}
