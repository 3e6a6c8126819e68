//! An admin's changes to the catalog.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use trefoil_plugin::Error;
use trefoil_plugin::compute::flavor;
use trefoil_store::table::compute::{Flavor, Size};
use trefoil_store::value::{Attribute, Json, Timestamp};
use uuid::Uuid;

use super::{access, answer};
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, is_word};

const EPHEMERAL: &str = "OS-FLV-EXT-DATA:ephemeral";
const IS_PUBLIC: &str = "os-flavor-access:is_public";
const LARGEST: i64 = i32::MAX as i64;

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    match (call.method.as_str(), path) {
        ("POST", []) => {
            let new = read_new(call)?;
            let written = flavor::create(&call.app.plugin, &call.user.caller(), &new).await?;
            call.app.jobs.run_now(&written.jobs).await;
            Ok(answer(call, &written.value))
        }
        ("PUT", [id]) if call.since(55) => {
            let fields = Fields::open(&call.body, "flavor")?.only(&["description"])?;
            if fields.0.is_empty() {
                return Err(Fields::missing("description"));
            }
            let description = description(fields)?;
            let describe = |flavor: &mut Flavor| flavor.description.clone_from(&description);
            Ok(answer(call, &set(call, id, describe).await?))
        }
        ("DELETE", [id]) => {
            set(call, id, |flavor| flavor.deleted = true).await?;
            Ok(Answer::empty(StatusCode::ACCEPTED))
        }
        ("POST", [id, "action"]) => change_access(call, id).await,
        ("POST", [id, "os-extra_specs"]) => {
            set_specs(call, id, Fields::open(&call.body, "extra_specs")?).await
        }
        ("PUT", [id, "os-extra_specs", key]) => match Fields::of(&call.body, "body")? {
            specs if specs.0.keys().eq([key]) => set_specs(call, id, specs).await,
            _ => Err(Fault::bad_request("The body must hold the URL's key and no other.")),
        },
        ("DELETE", [id, "os-extra_specs", key]) => {
            change(call, id, |flavor| {
                flavor.extra_specs.0.remove(*key).map(drop).ok_or_else(|| no_such_spec(id, key))
            })
            .await?;
            Ok(Answer::empty(StatusCode::OK))
        }
        _ => Err(Fault::no_such_resource()),
    }
}

fn read_new(call: &Call) -> Result<Flavor, Fault> {
    let mut known = vec!["id", "name", "vcpus", "ram", "disk", "swap"];
    known.extend((!call.since(102)).then_some("rxtx_factor"));
    known.extend([EPHEMERAL, IS_PUBLIC].into_iter().chain(call.since(55).then_some("description")));
    let fields = Fields::open(&call.body, "flavor")?.only(&known)?;
    let required = |name, least| fields.number(name, least..=LARGEST)?.ok_or(Fields::missing(name));
    let size = Size {
        vcpus: required("vcpus", 1)?,
        ram: required("ram", 1)?,
        disk: required("disk", 0)?,
        ephemeral: fields.number(EPHEMERAL, 0..=LARGEST)?.unwrap_or(0),
        swap: fields.number("swap", 0..=LARGEST)?.unwrap_or(0),
        rxtx_factor: fields.number("rxtx_factor", 0.001..=1e9)?.unwrap_or(1.0),
    };
    let id = fields.id("id")?.unwrap_or_else(|| Uuid::new_v4().to_string());
    if !is_word(&id, "._- ") || id.trim() != id || [".", "..", "detail"].contains(&id.as_str()) {
        return Err(Fields::invalid("id", "it must be letters, digits, inner spaces and ._-"));
    }
    Ok(Flavor {
        id,
        name: fields.name("name")?.into(),
        size: Json(size),
        is_public: fields.boolean(IS_PUBLIC)?.unwrap_or(true),
        description: description(fields)?,
        extra_specs: Json::default(),
        projects: Json::default(),
        copies: BTreeMap::new(),
        provenance: Json::default(),
        deleted: false,
        created_at: Timestamp::now(),
    })
}

fn description(fields: Fields<'_>) -> Result<Option<String>, Fault> {
    match fields.text("description")? {
        Some(text) if text.len() > 65_535 || text.contains(char::is_control) => {
            Err(Fields::invalid("description", "it must be printable, and at most 65535 bytes"))
        }
        text => Ok(text.map(String::from)),
    }
}

async fn set_specs(call: &Call, id: &str, fields: Fields<'_>) -> Outcome {
    let mut specs = BTreeMap::new();
    for key in fields.0.keys() {
        let value = fields.id(key)?.filter(|value| value.chars().count() <= 255);
        let rule = "a key is letters, digits, spaces and -_:. and a value at most 255 characters";
        let value = value.filter(|_| is_word(key, "-_:. ")).ok_or(Fields::invalid(key, rule))?;
        specs.insert(key.clone(), value);
    }
    set(call, id, |flavor| {
        // Even where the catalog has that value already, since a pod may have another.
        flavor.provenance.0.edited.extend(specs.keys().cloned().map(Attribute::Spec));
        flavor.extra_specs.0.extend(specs.clone());
    })
    .await?;
    Ok(Answer::ok(call.body.clone()))
}

async fn change_access(call: &Call, id: &str) -> Outcome {
    let is_grant = call.body.get("addTenantAccess").is_some();
    let action = if is_grant { "addTenantAccess" } else { "removeTenantAccess" };
    let project = Fields::open(&call.body, action)?.only(&["tenant"])?.name("tenant")?;
    let conflict = |message| Err(Error::conflict("FlavorAccessExists", message));
    let edit = |flavor: &mut Flavor| match is_grant {
        true if flavor.is_public => conflict("Can not add access to a public flavor.".into()),
        true if flavor.projects.0.insert(project.into()) => Ok(()),
        true => conflict(format!("Project {project} already has access to flavor {id}.")),
        false if flavor.projects.0.remove(project) => Ok(()),
        false => Err(Error::not_found(
            "FlavorAccessNotFound",
            format!("Project {project} has no access to flavor {id}."),
        )),
    };
    Ok(access(&change(call, id, edit).await?))
}

async fn set(call: &Call, id: &str, edit: impl Fn(&mut Flavor) + Sync) -> Result<Flavor, Fault> {
    change(call, id, |flavor| {
        edit(flavor);
        Ok(())
    })
    .await
}

async fn change(
    call: &Call,
    id: &str,
    edit: impl Fn(&mut Flavor) -> Result<(), Error> + Sync,
) -> Result<Flavor, Fault> {
    let written = flavor::change(&call.app.plugin, &call.user.caller(), id, &edit).await?;
    call.app.jobs.run_now(&written.jobs).await;
    Ok(written.value)
}

pub(super) fn no_such_spec(id: &str, key: &str) -> Error {
    let message = format!("Flavor {id} has no extra specs with key {key}.");
    Error::not_found("FlavorExtraSpecsNotFound", message)
}
