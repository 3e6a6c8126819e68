//! `/os-keypairs`. Key pairs live at the top, and a pod gets one when a server there needs it.

use axum::http::StatusCode;
use serde_json::{Value, json};
use trefoil_plugin::compute::key_pair;
use trefoil_store::table::compute::KeyPair;
use trefoil_store::value::{Text, Timestamp};
use trefoil_xjob::flows::compute::prepare;
use trefoil_xjob::flows::compute::quota::admit;
use uuid::Uuid;

use super::{bad_reference, check_query};
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, Paging, is_word, time};

/// Several times an RSA key of 16,384 bits. Nova has no limit, but the top keeps and lists each.
const MAX_KEY_BYTES: usize = 16 << 10;

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    let (plugin, caller) = (&call.app.plugin, call.user.caller());
    let user_id = call.query.get("user_id").filter(|id| call.since(10) && !id.is_empty());
    let user_id = user_id.unwrap_or(&caller.user_id);
    match (call.method.as_str(), path) {
        ("GET", []) => list(call, user_id).await,
        ("POST", []) => create(call).await,
        ("GET", [name]) => {
            check_query(call, &["user_id"])?;
            let key = key_pair::show(plugin.db(), &caller, user_id, name).await?;
            Ok(Answer::ok(json!({ "keypair": detailed(call, &key) })))
        }
        ("DELETE", [name]) => {
            check_query(call, &["user_id"])?;
            call.app
                .jobs
                .run_now(&key_pair::delete(plugin, &caller, user_id, name).await?.jobs)
                .await;
            Ok(Answer::empty(if call.since(2) {
                StatusCode::NO_CONTENT
            } else {
                StatusCode::ACCEPTED
            }))
        }
        _ => Err(Fault::no_such_resource()),
    }
}

async fn list(call: &Call, user_id: &str) -> Outcome {
    check_query(call, &["user_id", "limit", "marker"])?;
    let mut keys = key_pair::list(call.app.plugin.db(), &call.user.caller(), user_id).await?;
    let mut body = json!({});
    if call.since(35) {
        let paging = Paging::read(&call.query)?;
        keys = paging.cut(keys, |key| &key.name)?;
        if let Some(last) = keys.last().filter(|_| keys.len() == paging.limit) {
            body["keypairs_links"] = call.next_links(&last.name);
        }
    }
    body["keypairs"] = keys.iter().map(|key| json!({ "keypair": brief(call, key) })).collect();
    Ok(Answer::ok(body))
}

async fn create(call: &Call) -> Outcome {
    let (plugin, caller) = (&call.app.plugin, call.user.caller());
    let fields = Fields::open(&call.body, "keypair")?;
    let name = fields.name("name")?;
    let punctuation = if call.since(92) { "_- .@" } else { "_- " };
    if !is_word(name, punctuation) || name.bytes().all(|byte| byte == b'.') {
        return Err(Fields::invalid(
            "name",
            format!("it must be letters, digits and '{punctuation}'"),
        ));
    }
    let user_id = match fields.text("user_id")? {
        None | Some("") => &caller.user_id,
        Some(_) => fields.name("user_id")?,
    };
    if fields.text("public_key")?.is_some_and(|key| key.len() > MAX_KEY_BYTES) {
        return Err(Fields::invalid(
            "public_key",
            format!("it can have at most {MAX_KEY_BYTES} bytes"),
        ));
    }
    let check = |limits| {
        let caller = &caller;
        async move {
            key_pair::check_new(plugin.db(), caller, &limits, user_id, name).await.map(|()| limits)
        }
    };
    let limits = admit(&call.flow, (call.project_id(), user_id), check).await?;

    let mut answer = call
        .ask_any(|pod| async move {
            call.adopt(prepare::examine_key(&call.flow, &pod, user_id, call.body.clone()).await?)
        })
        .await?;
    let made = Fields::open(&answer.body, "keypair")?;
    let key = KeyPair {
        id: Text(Uuid::new_v4()),
        user_id: user_id.into(),
        name: name.into(),
        kind: made.text("type")?.unwrap_or("ssh").into(),
        public_key: made.required_text("public_key")?.into(),
        fingerprint: made.required_text("fingerprint")?.into(),
        created_at: Timestamp::now(),
    };
    key_pair::create(plugin, &caller, &limits, &key).await?;
    answer.body["keypair"]["name"] = name.into();
    Ok(answer)
}

/// The caller's key pair that a boot or rebuild names.
pub(super) async fn requested(call: &Call, name: &str) -> Result<KeyPair, Fault> {
    let caller = call.user.caller();
    key_pair::show(call.app.plugin.db(), &caller, &caller.user_id, name)
        .await
        .map_err(bad_reference)
}

fn brief(call: &Call, key: &KeyPair) -> Value {
    let mut view =
        json!({ "name": key.name, "public_key": key.public_key, "fingerprint": key.fingerprint });
    if call.since(2) {
        view["type"] = json!(key.kind);
    }
    view
}

fn detailed(call: &Call, key: &KeyPair) -> Value {
    let mut view = brief(call, key);
    // Nova shows a row number, which nothing can be looked up by.
    view["id"] = json!(key.id.as_fields().0 >> 1);
    view["user_id"] = json!(key.user_id);
    view["created_at"] = json!(time(key.created_at));
    view["updated_at"] = Value::Null;
    view["deleted_at"] = Value::Null;
    view["deleted"] = json!(false);
    view
}
