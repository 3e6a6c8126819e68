//! QoS specs of volume types.

use serde_json::{Value, json};

use super::Cinder;
use crate::http::{Error, Request, Response, Result};
use crate::table::{Row, fields, new_id};

impl Cinder {
    pub(super) fn serve_qos_specs(&mut self, request: &Request, path: &[&str]) -> Result {
        request.caller.require_admin("volume_extension:qos_specs_manage")?;
        let (mut row, below) = match (&*request.method, path) {
            ("GET", []) => {
                let all: Value = self.qos_specs.iter().cloned().collect();
                return Ok(Response::ok(json!({"qos_specs": all})));
            }
            ("POST", []) => (json!({"id": new_id(), "consumer": "back-end", "specs": {}}), path),
            (_, [id, below @ ..]) => {
                let missing = || Error::not_found(format!("No such QoS spec {id}."));
                (self.qos_specs.get(id).ok_or_else(missing)?.clone(), below)
            }
            _ => return Err(request.not_simulated()),
        };
        match (&*request.method, below) {
            ("POST" | "PUT", []) => {
                for (key, value) in fields(request.open("qos_specs")?) {
                    let is_own = matches!(key, "name" | "consumer");
                    let holder = if is_own { &mut row } else { &mut row["specs"] };
                    holder[key] = value.clone();
                }
            }
            ("PUT", ["delete_keys"]) => {
                row["specs"].keep(|key| !request.body.items("keys").contains(&key.into()));
            }
            ("GET", [verb @ ("associate" | "disassociate")]) => {
                let named = request.param("vol_type_id").unwrap_or_default();
                let mut user = self.find_type(named, &request.caller)?.clone();
                if *verb == "associate" && user["qos_specs_id"].is_string() {
                    return Err(Error::bad_request("The type has other qos specs already."));
                }
                user["qos_specs_id"] = json!((*verb == "associate").then(|| row.id()));
                self.types.put(user);
                return Ok(Response::empty(202));
            }
            ("DELETE", []) => {
                let users = Vec::from_iter(self.types.with("qos_specs_id", row.id()).cloned());
                if !users.is_empty() && !request.flag("force") {
                    return Err(Error::bad_request("Qos specs still in use."));
                }
                for mut user in users {
                    user["qos_specs_id"] = Value::Null;
                    self.types.put(user);
                }
                self.qos_specs.remove(row.id());
                return Ok(Response::empty(202));
            }
            _ => return Err(request.not_simulated()),
        }
        self.qos_specs.put(row.clone());
        Ok(Response::ok(json!({"qos_specs": row})))
    }
}
