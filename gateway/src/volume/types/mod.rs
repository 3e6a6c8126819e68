//! `/types` and `/group_types`, answered from the top's catalog.

mod encryption;
mod manage;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trefoil_plugin::volume::catalog::{self, ZONES_SPEC};
use trefoil_store::table::volume::{Family, Imposed, VolumeType, Words};

use super::sorting;
use crate::error::Fault;
use crate::relay::{Answer, Call, Outcome};

/// The specs that Cinder shows to everybody.
const PUBLIC_SPECS: [&str; 3] = [ZONES_SPEC, "multiattach", "replication_enabled"];
const SORT_KEYS: [&str; 5] = ["created_at", "description", "id", "is_public", "name"];

pub(super) async fn serve(call: &Call, family: Family, path: &[&str]) -> Outcome {
    call.app.jobs.await_first_runs(catalog::job).await?;
    let show =
        async |id| catalog::show(call.app.plugin.db(), &call.user.caller(), family, id).await;
    let specs_key = family.words().specs;
    if family == Family::Group && path.len() > 1 {
        call.user.caller().require_admin("use the specs of a group type")?;
    }
    match (call.method.as_str(), path) {
        ("GET", []) => list(call, family).await,
        ("GET", ["default"]) => Ok(answer(call, &default(call, family).await?)),
        ("GET", [id]) => Ok(answer(call, &show(id).await?)),
        ("GET", [id, below]) if *below == specs_key => {
            Ok(Answer::ok(json!({ specs_key: specs(call, &show(id).await?) })))
        }
        ("GET", [id, below, key]) if *below == specs_key => {
            match specs(call, &show(id).await?).get(*key) {
                Some(value) => Ok(Answer::ok(json!({ *key: value }))),
                None => Err(manage::no_such_spec(id, key).into()),
            }
        }
        ("GET", [id, "os-volume-type-access"]) if family == Family::Volume => {
            call.user.caller().require_admin("see who may use a volume type")?;
            access(&show(id).await?)
        }
        (_, [id, "encryption", below @ ..]) if family == Family::Volume => {
            call.user.caller().require_admin("use the encryption of a volume type")?;
            encryption::serve(call, &show(id).await?, below).await
        }
        _ => manage::serve(call, family, path).await,
    }
}

/// The volume type that a request names, by id or by name.
pub(super) async fn requested(call: &Call, reference: &str) -> Result<VolumeType, Fault> {
    requested_of(call, Family::Volume, reference).await
}

pub(super) async fn requested_of(
    call: &Call,
    family: Family,
    reference: &str,
) -> Result<VolumeType, Fault> {
    call.app.jobs.await_first_runs(catalog::job).await?;
    Ok(catalog::requested(call.app.plugin.db(), &call.user.caller(), family, reference).await?)
}

/// That of the oldest pod. Each pod applies its own.
async fn default(call: &Call, family: Family) -> Result<VolumeType, Fault> {
    let types = catalog::list(call.app.plugin.db(), &call.user.caller(), family).await?;
    let found = call.pods().await?.iter().find_map(|pod| catalog::default_in(&types, pod.id));
    Ok(found.cloned().ok_or_else(|| catalog::missing(family, "default"))?)
}

async fn list(call: &Call, family: Family) -> Outcome {
    let (query, paging) = (&call.query, sorting::paging(call)?);
    if call.since(52) && family == Family::Volume {
        let filters = ["all_tenants", "extra_specs", "is_public", "name"];
        query.clone().without(&sorting::PARAMETERS).only(&filters)?;
    }
    if let Some((key, _)) = sorting::keys(query)?.iter().find(|(key, _)| !SORT_KEYS.contains(key)) {
        return Err(Fault::bad_request(format!("Invalid sort key {key}.")));
    }
    let is_public = match query.get("is_public") {
        _ if !call.user.caller().sees_all() => Some(true),
        Some(text) if text.eq_ignore_ascii_case("none") => None,
        _ => Some(query.flag("is_public")?.unwrap_or(true)),
    };
    let wanted_specs = spec_filter(call)?;
    let passes = |it: &&VolumeType| {
        let is_granted = it.projects.contains(call.project_id());
        is_public.is_none_or(|wanted| it.is_public == wanted || wanted && is_granted)
            && query.get("name").is_none_or(|name| catalog::is_named(it, name))
            && wanted_specs.iter().all(|(key, value)| specs(call, it).get(key) == Some(value))
    };
    let types = catalog::list(call.app.plugin.db(), &call.user.caller(), family).await?;
    let sortable = |it: &VolumeType| {
        let mut keys = view(call, it);
        keys["created_at"] = it.created_at.millis().into();
        (keys, view(call, it))
    };
    let (order, mut rows) =
        (sorting::order(query)?, Vec::from_iter(types.iter().filter(passes).map(sortable)));
    rows.sort_by(|(a, _), (b, _)| order.compare(a, b));
    let page = paging.cut(rows, |(keys, _)| keys["id"].as_str().unwrap_or_default())?;

    // Cinder names the list and its links differently.
    let Words { one, many, .. } = family.words();
    let mut answer = paging.answer(call, one, page.into_iter().map(|row| row.1).collect());
    if let Some(body) = answer.body.as_object_mut() {
        let page = body.shift_remove(one);
        body.insert(many.into(), page.unwrap_or_default());
    }
    Ok(answer)
}

/// Clients write it as Python does.
fn spec_filter(call: &Call) -> Result<BTreeMap<String, String>, Fault> {
    let text = call.query.get("extra_specs").filter(|_| call.since(52)).unwrap_or("{}");
    serde_json::from_str(&text.replace('\'', "\""))
        .map_err(|_| Fault::bad_request("The filter extra_specs must look like {'key': 'value'}."))
}

fn access(volume_type: &VolumeType) -> Outcome {
    if volume_type.is_public {
        return Err(Fault::not_found("Access list not available for public volume types."));
    }
    let entry = |project| json!({ "volume_type_id": *volume_type.id, "project_id": project });
    let entries: Value = volume_type.projects.iter().map(entry).collect();
    Ok(Answer::ok(json!({ "volume_type_access": entries })))
}

fn answer(call: &Call, volume_type: &VolumeType) -> Answer {
    Answer::ok(json!({ volume_type.family.words().one: view(call, volume_type) }))
}

pub(super) fn view(call: &Call, volume_type: &VolumeType) -> Value {
    let mut view = json!({
        "id": *volume_type.id,
        "name": volume_type.name,
        "description": volume_type.description,
        "is_public": volume_type.is_public,
    });
    let (words, sees_all) = (volume_type.family.words(), call.user.caller().sees_all());
    let is_of_volumes = volume_type.family == Family::Volume;
    view[words.is_public] = volume_type.is_public.into();
    if is_of_volumes || sees_all {
        view[words.specs] = json!(specs(call, volume_type));
    }
    if is_of_volumes && sees_all && call.method == "GET" {
        view["qos_specs_id"] = match *volume_type.qos {
            Imposed::Value(id) => json!(id),
            _ => Value::Null,
        };
    }
    view
}

fn specs(call: &Call, volume_type: &VolumeType) -> BTreeMap<String, String> {
    let mut specs = volume_type.extra_specs.0.clone();
    let by_policy = call.user.judge.as_ref().map(|judge| {
        let rule = "volume_extension:types_extra_specs:read_sensitive";
        judge.allows(rule, &json!({ "project_id": call.project_id() }))
    });
    let sees_all = by_policy.unwrap_or(call.user.caller.sees_all());
    specs.retain(|key, _| sees_all || PUBLIC_SPECS.contains(&key.as_str()));
    specs
}
