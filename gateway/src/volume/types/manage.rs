//! An admin's changes to the catalog.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use trefoil_plugin::Error;
use trefoil_plugin::volume::catalog;
use trefoil_store::table::volume::{Family, VolumeType, Words};
use trefoil_store::value::Json;
use trefoil_xjob::flows::volume::usage;

use super::answer;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, is_word};

type Edit<'a> = &'a (dyn Fn(&mut VolumeType) -> Result<(), Error> + Sync);
/// A type's family and id.
type Named<'a> = (Family, &'a str);

pub(super) async fn serve(call: &Call, family: Family, path: &[&str]) -> Outcome {
    let accepted = |_| Answer::empty(StatusCode::ACCEPTED);
    // Cinder answers these at once, and still says 202 for group types.
    let status = if family == Family::Group { StatusCode::ACCEPTED } else { StatusCode::OK };
    let (created, specs_key) = (|answer| Answer { status, ..answer }, family.words().specs);
    match (call.method.as_str(), path) {
        ("POST", []) => create(call, family).await.map(created),
        ("PUT", [id]) => update(call, (family, id)).await,
        ("DELETE", [id]) => {
            let delete = |it: &mut VolumeType| {
                it.deleted = true;
                Ok(())
            };
            change_unused(call, (family, id), &delete).await.map(accepted)
        }
        ("POST", [id, "action"]) if family == Family::Volume => {
            change_access(call, id).await.map(accepted)
        }
        ("POST", [id, below]) if *below == specs_key => {
            set_specs(call, (family, id), Fields::open(&call.body, specs_key)?).await.map(created)
        }
        ("PUT", [id, below, key]) if *below == specs_key => match Fields::of(&call.body, "body")? {
            spec if spec.0.keys().eq([key]) => set_specs(call, (family, id), spec).await,
            _ => Err(Fault::bad_request("The body must hold the URL's key and no other.")),
        },
        ("DELETE", [id, below, key]) if *below == specs_key => {
            let unset = |it: &mut VolumeType| {
                it.edited_specs.0.insert((*key).into());
                it.extra_specs.0.remove(*key).map(drop).ok_or_else(|| no_such_spec(id, key))
            };
            change_unused(call, (family, id), &unset).await.map(accepted)
        }
        _ => Err(Fault::no_such_resource()),
    }
}

pub(super) fn no_such_spec(id: &str, key: &str) -> Error {
    Error::not_found("SpecNotFound", format!("Type {id} has no spec with key {key}."))
}

async fn create(call: &Call, family: Family) -> Outcome {
    let Words { one, specs: specs_key, is_public, .. } = family.words();
    let fields =
        Fields::open(&call.body, one)?.only(&["name", "description", specs_key, is_public])?;
    let new = VolumeType {
        description: description(fields)?,
        is_public: fields.boolean(is_public)?.unwrap_or(true),
        extra_specs: Json(fields.object(specs_key)?.map(specs).transpose()?.unwrap_or_default()),
        ..catalog::blank(family, fields.name("name")?)
    };
    let written = catalog::create(&call.app.plugin, &call.user.caller(), &new).await?;
    call.app.jobs.run_now(&written.jobs).await;
    Ok(answer(call, &new))
}

async fn update(call: &Call, id: Named<'_>) -> Outcome {
    let words = id.0.words();
    let fields =
        Fields::open(&call.body, words.one)?.only(&["name", "description", "is_public"])?;
    let name = fields.get("name").map(|_| fields.name("name")).transpose()?;
    let (description, is_public) = (description(fields)?, fields.boolean("is_public")?);
    if name.is_none() && description.is_none() && is_public.is_none() {
        return Err(Fault::bad_request("Give a name, a description or is_public to change."));
    }
    let update = |it: &mut VolumeType| {
        it.name = name.unwrap_or(&it.name).into();
        it.description = description.clone().or(it.description.take());
        it.is_public = is_public.unwrap_or(it.is_public);
        Ok(())
    };
    let mut answer = answer(call, &change(call, id, &update).await?);
    // Cinder leaves it out of this answer alone.
    answer
        .body
        .get_mut("volume_type")
        .and_then(|it| it.as_object_mut())
        .map(|it| it.shift_remove(words.is_public));
    Ok(answer)
}

async fn set_specs(call: &Call, id: Named<'_>, fields: Fields<'_>) -> Outcome {
    let specs = specs(fields)?;
    let set = |it: &mut VolumeType| {
        it.edited_specs.0.extend(specs.keys().cloned());
        it.extra_specs.0.extend(specs.clone());
        Ok(())
    };
    change_unused(call, id, &set).await?;
    Ok(Answer::ok(call.body.clone()))
}

async fn change_access(call: &Call, id: &str) -> Result<VolumeType, Fault> {
    let is_grant = call.body.get("removeProjectAccess").is_none();
    let action = if is_grant { "addProjectAccess" } else { "removeProjectAccess" };
    Fields::of(&call.body, "body")?.only(&[action])?;
    let project = Fields::open(&call.body, action)?.only(&["project"])?.name("project")?;
    let edit = |it: &mut VolumeType| {
        let access = format!("access to volume type {id} for project {project}");
        if it.is_public {
            Err(Error::invalid_input("a public volume type has no access list"))
        } else if is_grant && !it.projects.0.insert(project.into()) {
            Err(Error::conflict("AccessExists", format!("There already is {access}.")))
        } else if !is_grant && !it.projects.0.remove(project) {
            Err(Error::not_found("AccessNotFound", format!("There is no {access}.")))
        } else {
            Ok(())
        }
    };
    change(call, (Family::Volume, id), &edit).await
}

/// For a change that depends on whether any pod has a volume of the type.
pub(super) async fn change_unused(
    call: &Call,
    id: Named<'_>,
    edit: Edit<'_>,
) -> Result<VolumeType, Fault> {
    call.user.caller().require_admin("change volume types")?;
    usage::recount(&call.flow, None).await?;
    change(call, id, edit).await
}

async fn change(call: &Call, id: Named<'_>, edit: Edit<'_>) -> Result<VolumeType, Fault> {
    let written = catalog::change(&call.app.plugin, &call.user.caller(), id, edit).await?;
    call.app.jobs.run_now(&written.jobs).await;
    Ok(written.value)
}

fn description(fields: Fields<'_>) -> Result<Option<String>, Fault> {
    Ok(fields.short_text("description")?.map(String::from))
}

fn specs(fields: Fields<'_>) -> Result<BTreeMap<String, String>, Fault> {
    let read = |key: &String| {
        if !is_word(key, "-_:.") {
            return Err(Fields::invalid(key, "a key has 1 to 255 letters, digits and any of -_:."));
        }
        Ok((key.clone(), fields.short_text(key)?.ok_or_else(|| Fields::missing(key))?.to_owned()))
    };
    fields.0.keys().map(read).collect()
}
