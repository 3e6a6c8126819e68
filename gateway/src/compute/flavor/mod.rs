//! `/flavors`, answered from the top's catalog.

mod manage;

use regex::{Regex, RegexBuilder};
use serde_json::{Value, json};
use trefoil_plugin::compute::flavor;
use trefoil_store::table::compute::Flavor;

use super::check_query;
use crate::error::Fault;
use crate::relay::{Answer, Call, Order, Outcome, Paging, SortKey};

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    call.app.jobs.await_first_runs(flavor::job).await?;
    let show = async |id| flavor::show(call.app.plugin.db(), &call.user.caller(), id).await;
    match (call.method.as_str(), path) {
        ("GET", []) => list(call, brief).await,
        ("GET", ["detail"]) => list(call, detailed).await,
        ("GET", [id]) => Ok(answer(call, &show(id).await?)),
        ("GET", [id, "os-extra_specs"]) => {
            Ok(Answer::ok(json!({ "extra_specs": *show(id).await?.extra_specs })))
        }
        ("GET", [id, "os-extra_specs", key]) => match show(id).await?.extra_specs.get(*key) {
            Some(value) => Ok(Answer::ok(json!({ *key: value }))),
            None => Err(manage::no_such_spec(id, key).into()),
        },
        ("GET", [id, "os-flavor-access"]) => {
            call.user.caller().require_admin("see who may use a flavor")?;
            match show(id).await? {
                flavor if flavor.is_public => {
                    Err(Fault::not_found("Access list not available for public flavors."))
                }
                flavor => Ok(access(&flavor)),
            }
        }
        _ => manage::serve(call, path).await,
    }
}

/// The flavor that a boot or resize names, by id or by link.
pub(super) async fn requested(call: &Call, reference: &str) -> Result<Flavor, Fault> {
    call.app.jobs.await_first_runs(flavor::job).await?;
    let id = reference.rsplit('/').next().unwrap_or(reference);
    let found = flavor::show(call.app.plugin.db(), &call.user.caller(), id).await;
    found.map_err(super::bad_reference)
}

async fn list(call: &Call, view: fn(&Call, &Flavor) -> Value) -> Outcome {
    let mut known =
        vec!["limit", "marker", "is_public", "minRam", "minDisk", "sort_key", "sort_dir"];
    known.extend(call.since(102).then_some("name"));
    check_query(call, &known)?;
    let name = call.query.get("name").filter(|_| call.since(102)).map(name_pattern).transpose()?;
    let (caller, paging) = (call.user.caller(), Paging::read(&call.query)?);
    let least = |key| Ok::<_, Fault>(call.query.count(key)?.unwrap_or(0) as u64);
    let (ram, disk) = (least("minRam")?, least("minDisk")?);
    let is_public = match call.query.get("is_public") {
        _ if !caller.sees_all() => Some(true),
        Some(text) if text.eq_ignore_ascii_case("none") => None,
        _ => Some(call.query.flag("is_public")?.unwrap_or(true)),
    };
    let matches = |flavor: &Flavor| {
        // As in Nova, a project's private flavors count as public for it.
        let is_open = flavor.is_public || flavor.projects.contains(&caller.project_id);
        let is_wanted =
            is_public.is_none_or(|wanted| if wanted { is_open } else { !flavor.is_public });
        is_wanted
            && name.as_ref().is_none_or(|pattern| pattern.is_match(&flavor.name))
            && flavor.size.ram.unsigned_abs() >= ram
            && flavor.size.disk.unsigned_abs() >= disk
    };

    let flavors = flavor::list(call.app.plugin.db(), &caller).await?;
    let mut flavors: Vec<_> =
        flavors.into_iter().filter(matches).map(|it| (columns(&it), it)).collect();
    let order = order(call)?;
    flavors.sort_by(|(a, _), (b, _)| order.compare(a, b));
    let page = paging.cut(flavors, |(_, flavor)| &flavor.id)?;
    Ok(paging.answer(call, "flavors", page.iter().map(|(_, flavor)| view(call, flavor)).collect()))
}

/// Nova hands it to its database, and MySQL ignores case.
fn name_pattern(text: &str) -> Result<Regex, Fault> {
    let pattern = RegexBuilder::new(text).case_insensitive(true).size_limit(1 << 20).build();
    pattern.map_err(|_| {
        Fault::bad_request(format!(
            "Invalid input for query parameter name: '{text}' is not a regular expression."
        ))
    })
}

/// What flavors are sorted by, under the names of Nova's columns.
fn columns(flavor: &Flavor) -> Value {
    let mut columns = json!(*flavor.size);
    columns["flavorid"] = json!(flavor.id);
    columns["name"] = json!(flavor.name);
    columns["description"] = json!(flavor.description);
    columns["is_public"] = json!(flavor.is_public);
    columns["created_at"] = json!(flavor.created_at.millis());
    columns
}

fn order(call: &Call) -> Result<Order, Fault> {
    let invalid = |key, text| Fault::bad_request(format!("Flavors have no {key} '{text}'."));
    let pointer = match call.query.get("sort_key").unwrap_or("flavorid") {
        "flavorid" | "disabled" | "vcpu_weight" => "/flavorid",
        "id" | "created_at" | "updated_at" => "/created_at",
        "name" => "/name",
        "description" => "/description",
        "is_public" => "/is_public",
        "vcpus" => "/vcpus",
        "memory_mb" => "/ram",
        "root_gb" => "/disk",
        "ephemeral_gb" => "/ephemeral",
        "swap" => "/swap",
        "rxtx_factor" if !call.since(102) => "/rxtx_factor",
        other => return Err(invalid("sort_key", other)),
    };
    let descending = match call.query.get("sort_dir").unwrap_or("asc") {
        "asc" => false,
        "desc" => true,
        other => return Err(invalid("sort_dir", other)),
    };
    Ok(Order(vec![SortKey { pointer, descending }]))
}

fn answer(call: &Call, flavor: &Flavor) -> Answer {
    Answer::ok(json!({ "flavor": detailed(call, flavor) }))
}

fn access(flavor: &Flavor) -> Answer {
    let grant = |project| json!({ "flavor_id": flavor.id, "tenant_id": project });
    Answer::ok(json!({ "flavor_access": flavor.projects.iter().map(grant).collect::<Value>() }))
}

fn brief(call: &Call, flavor: &Flavor) -> Value {
    let links = call.links(&format!("flavors/{}", flavor.id));
    let mut view = json!({ "id": flavor.id, "name": flavor.name, "links": links });
    if call.since(55) {
        view["description"] = json!(flavor.description);
    }
    view
}

fn detailed(call: &Call, flavor: &Flavor) -> Value {
    let (mut view, size) = (brief(call, flavor), *flavor.size);
    view["vcpus"] = json!(size.vcpus);
    view["ram"] = json!(size.ram);
    view["disk"] = json!(size.disk);
    view["swap"] = if size.swap == 0 && !call.since(75) { json!("") } else { json!(size.swap) };
    view["OS-FLV-EXT-DATA:ephemeral"] = json!(size.ephemeral);
    view["os-flavor-access:is_public"] = json!(flavor.is_public);
    if !call.since(102) {
        view["rxtx_factor"] = json!(size.rxtx_factor);
        view["OS-FLV-DISABLED:disabled"] = json!(false);
    }
    if call.since(61) {
        view["extra_specs"] = json!(*flavor.extra_specs);
    }
    view
}
