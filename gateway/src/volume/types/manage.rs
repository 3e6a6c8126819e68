//! An admin's changes to the catalog.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use trefoil_plugin::Error;
use trefoil_plugin::volume::catalog;
use trefoil_store::table::volume::VolumeType;
use trefoil_store::value::Json;
use trefoil_xjob::flows::volume::usage;

use super::{IS_PUBLIC, answer};
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, is_word};

type Edit<'a> = &'a (dyn Fn(&mut VolumeType) -> Result<(), Error> + Sync);

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    let accepted = |_| Answer::empty(StatusCode::ACCEPTED);
    match (call.method.as_str(), path) {
        ("POST", []) => create(call).await,
        ("PUT", [id]) => update(call, id).await,
        ("DELETE", [id]) => {
            let delete = |it: &mut VolumeType| {
                it.deleted = true;
                Ok(())
            };
            change_unused(call, id, &delete).await.map(accepted)
        }
        ("POST", [id, "action"]) => change_access(call, id).await.map(accepted),
        ("POST", [id, "extra_specs"]) => {
            set_specs(call, id, Fields::open(&call.body, "extra_specs")?).await
        }
        ("PUT", [id, "extra_specs", key]) => match Fields::of(&call.body, "body")? {
            spec if spec.0.keys().eq([key]) => set_specs(call, id, spec).await,
            _ => Err(Fault::bad_request("The body must hold the URL's key and no other.")),
        },
        ("DELETE", [id, "extra_specs", key]) => {
            let unset = |it: &mut VolumeType| {
                it.edited_specs.0.insert((*key).into());
                it.extra_specs.0.remove(*key).map(drop).ok_or_else(|| no_such_spec(id, key))
            };
            change_unused(call, id, &unset).await.map(accepted)
        }
        _ => Err(Fault::no_such_resource()),
    }
}

pub(super) fn no_such_spec(id: &str, key: &str) -> Error {
    Error::not_found("SpecNotFound", format!("Volume type {id} has no extra spec with key {key}."))
}

async fn create(call: &Call) -> Outcome {
    let known = ["name", "description", "extra_specs", IS_PUBLIC];
    let fields = Fields::open(&call.body, "volume_type")?.only(&known)?;
    let new = VolumeType {
        description: description(fields)?,
        is_public: fields.boolean(IS_PUBLIC)?.unwrap_or(true),
        extra_specs: Json(
            fields.object("extra_specs")?.map(specs).transpose()?.unwrap_or_default(),
        ),
        ..catalog::blank(fields.name("name")?)
    };
    let written = catalog::create(&call.app.plugin, &call.user.caller(), &new).await?;
    call.app.jobs.run_now(&written.jobs).await;
    Ok(answer(call, &new))
}

async fn update(call: &Call, id: &str) -> Outcome {
    let fields =
        Fields::open(&call.body, "volume_type")?.only(&["name", "description", "is_public"])?;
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
    answer.body["volume_type"].as_object_mut().map(|it| it.shift_remove(IS_PUBLIC));
    Ok(answer)
}

async fn set_specs(call: &Call, id: &str, fields: Fields<'_>) -> Outcome {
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
    change(call, id, &edit).await
}

/// For a change that depends on whether any pod has a volume of the type.
async fn change_unused(call: &Call, id: &str, edit: Edit<'_>) -> Result<VolumeType, Fault> {
    call.user.caller().require_admin("change volume types")?;
    usage::recount(&call.flow, None).await?;
    change(call, id, edit).await
}

async fn change(call: &Call, id: &str, edit: Edit<'_>) -> Result<VolumeType, Fault> {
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
