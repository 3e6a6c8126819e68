//! `/types/{id}/encryption`.

use axum::http::{Method, StatusCode};
use serde_json::{Value, json};
use trefoil_plugin::Error;
use trefoil_store::table::volume::{Encryption, Family, Imposed, VolumeType};

use super::manage::change_unused;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, time};

pub(super) async fn serve(call: &Call, of: &VolumeType, path: &[&str]) -> Outcome {
    let (old, id) = (current(call, of).await?, of.id.to_string());
    let missing = || Fault::not_found(format!("Volume type {id} has no such encryption."));
    let new = match (call.method.as_str(), path, old) {
        ("GET", [], old) => return Ok(Answer::ok(old.map_or(json!({}), |it| view(of, &it)))),
        ("GET", [key], Some(old)) => {
            let value = view(of, &old).get(key).cloned().ok_or_else(missing)?;
            return Ok(Answer::ok(json!({ *key: value })));
        }
        ("POST", [], Some(_)) => {
            return Err(Fault::bad_request(format!("Volume type {id} has encryption already.")));
        }
        ("POST", [], old) | ("PUT", [_], old @ Some(_)) => Imposed::Value(read(call, old)?),
        ("DELETE", [_], Some(_)) => Imposed::Absence,
        _ => return Err(missing()),
    };
    let edit = |it: &mut VolumeType| {
        it.encryption.0 = new.clone();
        Ok::<_, Error>(())
    };
    change_unused(call, (Family::Volume, &id), &edit).await?;
    let Imposed::Value(settings) = &new else { return Ok(Answer::empty(StatusCode::ACCEPTED)) };
    let mut body = call.body.clone();
    if let Some(size) = body["encryption"].get_mut("key_size") {
        *size = json!(settings.key_size);
    }
    if call.method == Method::POST {
        body["encryption"]["volume_type_id"] = id.as_str().into();
        body["encryption"]["encryption_id"] = id.into();
    }
    Ok(Answer::ok(body))
}

/// Until an admin has decided, a pod that has the type says what it is.
async fn current(call: &Call, of: &VolumeType) -> Result<Option<Encryption>, Fault> {
    match &*of.encryption {
        Imposed::Value(settings) => return Ok(Some(settings.clone())),
        Imposed::Absence => return Ok(None),
        Imposed::Nothing => {}
    }
    let mut outage = None;
    for pod in call.pods().await? {
        let Some(id) = of.copies.get(&pod.id).and_then(|it| it.id.as_ref()) else { continue };
        match call.send(call.request(&pod, Method::GET, &["types", id, "encryption"])).await {
            Ok(answer) => return Ok(serde_json::from_value(answer.body).ok()),
            Err(fault) => outage = Some(fault),
        }
    }
    outage.map_or(Ok(None), Err)
}

/// `old`, with what the request sets.
fn read(call: &Call, old: Option<Encryption>) -> Result<Encryption, Fault> {
    let fields = Fields::open(&call.body, "encryption")?;
    let required = |name, old: Option<&String>| {
        let value = fields.short_text(name)?.or(old.map(String::as_str));
        value.map(String::from).ok_or_else(|| Fields::missing(name))
    };
    let provider = required("provider", old.as_ref().map(|it| &it.provider))?;
    let control_location =
        required("control_location", old.as_ref().map(|it| &it.control_location))?;
    if !["front-end", "back-end"].contains(&control_location.as_str()) {
        return Err(Fields::invalid("control_location", "it must be front-end or back-end"));
    }
    let mut new = Encryption { provider, control_location, ..old.unwrap_or_default() };
    if fields.0.contains_key("cipher") {
        new.cipher = fields.short_text("cipher")?.map(String::from);
    }
    if fields.0.contains_key("key_size") {
        new.key_size = fields.number("key_size", 0..=i32::MAX.unsigned_abs())?;
    }
    Ok(new)
}

/// A type has at most one, so that goes by the type's id.
fn view(of: &VolumeType, settings: &Encryption) -> Value {
    json!({
        "encryption_id": *of.id,
        "volume_type_id": *of.id,
        "provider": settings.provider,
        "control_location": settings.control_location,
        "cipher": settings.cipher,
        "key_size": settings.key_size,
        "created_at": time(of.created_at),
        "updated_at": null,
        "deleted": false,
        "deleted_at": null,
    })
}
