//! Key pairs. The keys that are generated here have the right form, and open nothing.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::Nova;
use crate::http::{Error, Request, Response, Result};
use crate::schema::{self, Field, name, text};
use crate::table::{Row, new_id, now};

const FIELDS: &[Field] = &[
    ("name", 1, name),
    ("public_key", 1, Value::is_string),
    ("type", 2, |it| it == "ssh" || it == "x509"),
    ("user_id", 10, text),
];

pub(super) fn handle(nova: &mut Nova, request: &Request, rest: &[&str]) -> Result {
    let caller = &request.caller;
    let named = request.param("user_id").or(request.body["keypair"]["user_id"].as_str());
    let user = named.filter(|_| request.version >= 10).unwrap_or(&caller.user_id);
    if user != caller.user_id {
        caller.require_admin("os_compute_api:os-keypairs")?;
    }
    match (&*request.method, rest) {
        ("POST", []) => create(nova, request, user),
        ("GET", []) => {
            let pairs = nova.key_pairs.with("user_id", user);
            let pairs: Value = pairs.map(|pair| json!({"keypair": brief(pair, request)})).collect();
            Ok(Response::ok(json!({"keypairs": pairs})))
        }
        ("GET", [name]) => {
            let pair = schema::trim(find(nova, user, name)?, request, &[("type", 2)]);
            Ok(Response::ok(json!({"keypair": pair})))
        }
        ("DELETE", [name]) => {
            let id = find(nova, user, name)?.id().to_owned();
            nova.key_pairs.remove(&id);
            Ok(Response::empty(if request.version >= 2 { 204 } else { 202 }))
        }
        _ => Err(request.not_simulated()),
    }
}

pub(super) fn find<'a>(nova: &'a Nova, user: &str, name: &str) -> Result<&'a Value> {
    let pair = nova.key_pairs.iter().find(|pair| pair["user_id"] == user && pair["name"] == name);
    pair.ok_or_else(|| Error::not_found(format!("Keypair {name} not found for user {user}")))
}

fn create(nova: &mut Nova, request: &Request, user: &str) -> Result {
    let body = request.open("keypair")?;
    let required: &[_] = if request.version >= 92 { &["name", "public_key"] } else { &["name"] };
    schema::check(request, body, FIELDS, required)?;
    let generated = format!("ssh-rsa AAAA{} Simulated", new_id().replace('-', ""));
    let public_key = body["public_key"].as_str().unwrap_or(&generated);
    if !["ssh-", "ecdsa-", "-----BEGIN"].iter().any(|start| public_key.starts_with(start)) {
        return Err(Error::bad_request("Keypair data is invalid: failed to generate fingerprint"));
    }
    if find(nova, user, body.text("name")).is_ok() {
        return Err(Error::conflict(format!("Key pair {} already exists.", body["name"])));
    }
    let count = nova.key_pairs.with("user_id", user).count() as i64;
    nova.enforce_limits(&request.caller.project_id, &[("key_pairs", count, 1)])?;
    if !nova.quotas.allows(&request.caller.project_id, "key_pairs", count + 1) {
        return Err(Error::forbidden("Quota exceeded, too many key pairs."));
    }
    let pair = json!({
        "id": new_id(),
        "name": body["name"],
        "type": body["type"].as_str().unwrap_or("ssh"),
        "user_id": user,
        "public_key": public_key,
        "fingerprint": fingerprint(public_key),
        "created_at": now(),
        "deleted": false,
    });
    let mut view = brief(&pair, request);
    view["user_id"] = user.into();
    if body.get("public_key").is_none() {
        view["private_key"] = "A simulated pod makes no real keys.\n".into();
    }
    nova.key_pairs.put(pair);
    Ok(Response::new(if request.version >= 2 { 201 } else { 200 }, json!({"keypair": view})))
}

fn brief(pair: &Value, request: &Request) -> Value {
    let mut view = schema::trim(pair, request, &[("type", 2)]);
    view.keep(|field| matches!(field, "name" | "type" | "public_key" | "fingerprint"));
    view
}

fn fingerprint(public_key: &str) -> String {
    let mut hasher = DefaultHasher::new();
    public_key.hash(&mut hasher);
    let bytes = hasher.finish().to_be_bytes().repeat(2);
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
}
