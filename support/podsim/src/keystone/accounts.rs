//! The domains, projects and users that are made through the API.

use serde_json::{Value, json};

use super::directory::{Directory, User};
use super::new_hex_id;
use crate::http::{Error, Request, Response, Result};
use crate::table::Row;

impl Directory {
    /// Such a user logs in by id, and has only the roles that it has been granted.
    pub(super) fn made_user(&self, claimed: &Value) -> Option<User> {
        let known =
            self.made.get(claimed.id()).filter(|it| it["_password"] == claimed["password"])?;
        let (id, name) = (known.id().into(), known.text("name").into());
        Some(User {
            id,
            name,
            project_id: String::new(),
            project_name: String::new(),
            roles: Vec::new(),
        })
    }

    pub(super) fn change_account(&mut self, request: &Request) -> Result {
        let (kind, id) = (&*request.path[0], request.path.get(1).map_or("", String::as_str));
        let name = kind.trim_end_matches('s');
        request.caller.require_admin(&format!("identity:update_{name}"))?;
        let known = self.made.get(id).filter(|it| it["_kind"] == kind).cloned();
        let missing = || Error::not_found(format!("Could not find {name}: {id}."));
        let (status, mut row) = match &*request.method {
            "POST" => (201, json!({"id": new_hex_id(), "enabled": true, "_kind": kind})),
            "PATCH" => (200, known.ok_or_else(missing)?),
            _ => return self.delete_account(&known.ok_or_else(missing)?),
        };
        row.merge(request.open(name)?);
        if let Some(password) = row.as_object_mut().and_then(|it| it.remove("password")) {
            row["_password"] = password;
        }
        if kind != "domains" && self.made.get(row.text("domain_id")).is_none() {
            return Err(Error::not_found(format!("Could not find domain: {}.", row["domain_id"])));
        }
        let is_namesake =
            |it: &&Value| ["name", "domain_id"].iter().all(|field| it[field] == row[field]);
        if self.made.with("_kind", kind).filter(is_namesake).any(|it| it.id() != row.id()) {
            return Err(Error::conflict(format!(
                "Duplicate entry found with name {}.",
                row["name"]
            )));
        }
        self.made.put(row.clone());
        Ok(Response::new(status, json!({ name: shown(&row) })))
    }

    fn delete_account(&mut self, row: &Value) -> Result {
        if row["_kind"] == "domains" && row["enabled"] == true {
            return Err(Error::forbidden(
                "Cannot delete a domain that is enabled, please disable it first.",
            ));
        }
        let within = self.made.with("domain_id", row.id());
        for id in Vec::from_iter(within.chain([row]).map(|it| it.id().to_owned())) {
            self.made.remove(&id);
            self.grants.retain(|(project, user, _)| ![project, user].contains(&&id));
        }
        Ok(Response::empty(204))
    }
}

pub(super) fn shown(row: &Value) -> Value {
    let mut shown = row.clone();
    shown.keep(|field| !field.starts_with('_'));
    shown
}
