//! `/qos-specs`, which the top keeps.

use axum::http::StatusCode;
use serde_json::{Value, json};
use trefoil_plugin::Error;
use trefoil_plugin::volume::qos::{self, Change};
use trefoil_store::table::volume::QosSpecs;
use trefoil_store::value::{Json, Text, Timestamp};
use uuid::Uuid;

use super::sorting;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, is_word};

const ENVELOPE: &str = "qos_specs";
const CONSUMERS: [&str; 3] = ["front-end", "back-end", "both"];

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    call.user.caller().require_admin("use QoS specs")?;
    let db = call.app.plugin.db();
    let volume_type = || {
        let named = call.query.get("vol_type_id").filter(|it| !it.is_empty());
        named.ok_or_else(|| Fields::missing("vol_type_id"))
    };
    match (call.method.as_str(), path) {
        ("GET", []) => list(call).await,
        ("POST", []) => create(call).await,
        ("GET", [id]) => Ok(answer(call, &qos::show(db, id).await?)),
        ("PUT", [id]) => {
            let set = pairs(Fields::open(&call.body, ENVELOPE)?)?;
            let edit = |it: &mut QosSpecs| {
                assign(it, &set);
                Ok(())
            };
            change(call, id, Change::Edit(&edit)).await.map(|_| Answer::ok(call.body.clone()))
        }
        ("PUT", [id, "delete_keys"]) => delete_keys(call, id).await,
        ("DELETE", [id]) => {
            let even_in_use = call.query.flag("force")?.unwrap_or(false);
            change(call, id, Change::Delete { even_in_use }).await
        }
        ("GET", [id, "associations"]) => {
            let users = qos::users(db, &qos::show(db, id).await?).await?.into_iter();
            let entries = users.map(
                |it| json!({ "association_type": "volume_type", "id": *it.id, "name": it.name }),
            );
            Ok(Answer::ok(json!({ "qos_associations": entries.collect::<Value>() })))
        }
        ("GET", [id, "associate"]) => change(call, id, Change::Associate(volume_type()?)).await,
        ("GET", [id, "disassociate"]) => {
            change(call, id, Change::Disassociate(Some(volume_type()?))).await
        }
        ("GET", [id, "disassociate_all"]) => change(call, id, Change::Disassociate(None)).await,
        _ => Err(Fault::no_such_resource()),
    }
}

async fn list(call: &Call) -> Outcome {
    let (paging, order) = (sorting::paging(call)?, sorting::order(&call.query)?);
    let sortable = |it: &QosSpecs| {
        let mut keys = view(it);
        keys["created_at"] = it.created_at.millis().into();
        (keys, view(it))
    };
    let mut rows = Vec::from_iter(qos::all(call.app.plugin.db()).await?.iter().map(sortable));
    for name in ["id", "name", "consumer"] {
        rows.retain(|(keys, _)| call.query.get(name).is_none_or(|wanted| keys[name] == wanted));
    }
    rows.sort_by(|(a, _), (b, _)| order.compare(a, b));
    let page = paging.cut(rows, |(keys, _)| keys["id"].as_str().unwrap_or_default())?;
    Ok(paging.answer(call, ENVELOPE, page.into_iter().map(|(_, shown)| shown).collect()))
}

async fn create(call: &Call) -> Outcome {
    let fields = Fields::open(&call.body, ENVELOPE)?;
    let mut new = QosSpecs {
        id: Text(Uuid::new_v4()),
        name: fields.name("name")?.trim().into(),
        consumer: "back-end".into(),
        specs: Json::default(),
        created_at: Timestamp::now(),
    };
    let mut set = pairs(fields)?;
    set.retain(|(key, _)| *key != "name");
    assign(&mut new, &set);
    qos::create(&call.app.plugin, &call.user.caller(), &new).await?;
    Ok(answer(call, &new))
}

async fn delete_keys(call: &Call, id: &str) -> Outcome {
    let keys = Fields::of(&call.body, "body")?.only(&["keys"])?.get("keys");
    let keys = keys.and_then(|it| it.as_array()?.iter().map(Value::as_str).collect());
    let keys: Vec<_> = keys.ok_or_else(|| Fields::invalid("keys", "it must be a list of keys"))?;
    let edit = |it: &mut QosSpecs| match keys.iter().find(|key| it.specs.0.remove(**key).is_none())
    {
        Some(key) => {
            Err(Error::not_found("KeyNotFound", format!("QoS spec {id} has no key {key}.")))
        }
        None => Ok(()),
    };
    change(call, id, Change::Edit(&edit)).await
}

async fn change(call: &Call, id: &str, change: Change<'_>) -> Outcome {
    let written = qos::change(&call.app.plugin, &call.user.caller(), id, &change).await?;
    call.app.jobs.run_now(&written.jobs).await;
    Ok(Answer::empty(StatusCode::ACCEPTED))
}

/// The keys that a request sets, of which `consumer` may be one.
fn pairs(fields: Fields<'_>) -> Result<Vec<(&str, &str)>, Fault> {
    let mut pairs = Vec::new();
    for key in fields.0.keys() {
        let value = fields.short_text(key)?.ok_or_else(|| Fields::missing(key))?;
        if !is_word(key, "-_:. ") {
            return Err(Fields::invalid(
                key,
                "a key has 1 to 255 letters, digits, spaces and any of -_:.",
            ));
        }
        if key == "consumer" && !CONSUMERS.contains(&value) {
            return Err(Fields::invalid(key, "it must be front-end, back-end or both"));
        }
        pairs.push((key.as_str(), value));
    }
    Ok(pairs)
}

fn assign(specs: &mut QosSpecs, pairs: &[(&str, &str)]) {
    for &(key, value) in pairs {
        match key {
            "consumer" => specs.consumer = value.into(),
            _ => drop(specs.specs.0.insert(key.into(), value.into())),
        }
    }
}

fn answer(call: &Call, specs: &QosSpecs) -> Answer {
    let links = call.links(&format!("qos-specs/{}", specs.id));
    Answer::ok(json!({ ENVELOPE: view(specs), "links": links }))
}

fn view(specs: &QosSpecs) -> Value {
    json!({ "id": *specs.id, "name": specs.name, "consumer": specs.consumer, "specs": *specs.specs })
}
