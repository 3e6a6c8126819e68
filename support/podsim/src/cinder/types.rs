//! Volume types and group types.

use serde_json::{Value, json};

use super::Cinder;
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::schema::{self, Field, any, name, optional_text};
use crate::table::{Row, fields, new_id};

const IS_PUBLIC: &str = "os-volume-type-access:is_public";

const NEW: &[Field] = &[
    ("name", 0, name),
    ("description", 0, optional_text),
    ("extra_specs", 0, schema::metadata),
    (IS_PUBLIC, 0, any),
];
const EDITABLE: &[Field] =
    &[("name", 0, name), ("description", 0, optional_text), ("is_public", 0, any)];

pub(super) fn new_type(wanted: &Value) -> Value {
    json!({
        "id": new_id(),
        "name": wanted["name"],
        "description": wanted["description"],
        "is_public": wanted[IS_PUBLIC] != false,
        "extra_specs": wanted["extra_specs"].as_object().cloned().unwrap_or_default(),
        "qos_specs_id": null,
        "_projects": [],
        "_encryption": {},
    })
}

impl Cinder {
    pub(super) fn serve_types(&mut self, request: &Request, path: &[&str]) -> Result {
        let view = |row: &Value| schema::trim(row, request, &[]);
        if request.method != "GET" || path.len() > 1 {
            request.caller.require_admin("volume_extension:types_manage")?;
        }
        let (id, below) = match (&*request.method, path) {
            ("GET", []) => {
                let all = request.caller.is_admin() && request.param("is_public") == Some("none");
                let listed = self.types.iter().filter(|it| all || is_open_to(it, &request.caller));
                return Ok(Response::ok(
                    json!({"volume_types": listed.map(view).collect::<Value>()}),
                ));
            }
            ("POST", []) => {
                schema::check(request, request.open("volume_type")?, NEW, &["name"])?;
                let new = new_type(request.open("volume_type")?);
                self.save_type(new.clone())?;
                return Ok(Response::ok(json!({"volume_type": view(&new)})));
            }
            ("GET", ["default"]) => (&*self.default_type, &[][..]),
            (_, [id, below @ ..]) => (*id, below),
            _ => return Err(request.not_simulated()),
        };
        let mut row = self.find_type(id, &request.caller)?.clone();
        let is_used = self.volumes.with("volume_type_id", row.id()).next().is_some();
        let response = match (&*request.method, below) {
            ("GET", []) => Response::ok(json!({"volume_type": view(&row)})),
            ("GET", ["encryption"]) => Response::ok(row["_encryption"].clone()),
            (_, ["encryption", ..]) if is_used => {
                return Err(Error::bad_request("Cannot change encryption specs. Type in use."));
            }
            ("POST", ["encryption"]) | ("PUT", ["encryption", _]) => {
                row["_encryption"].merge(request.open("encryption")?);
                row["_encryption"]["encryption_id"] = new_id().into();
                Response::ok(request.body.clone())
            }
            ("DELETE", ["encryption", _]) => {
                row["_encryption"] = json!({});
                Response::empty(202)
            }
            ("PUT", []) => {
                let mut changes = request.open("volume_type")?.clone();
                schema::check(request, &changes, EDITABLE, &[])?;
                changes.keep(|field| !request.body["volume_type"][field].is_null());
                row.merge(&changes);
                Response::ok(json!({"volume_type": view(&row)}))
            }
            ("DELETE", []) | ("POST" | "DELETE", ["extra_specs", ..]) if is_used => {
                return Err(Error::bad_request("Volume Type is currently in use."));
            }
            ("DELETE", []) if row.id() == self.default_type => {
                return Err(Error::bad_request("The default volume type cannot be deleted."));
            }
            ("DELETE", []) => {
                self.types.remove(row.id());
                return Ok(Response::empty(202));
            }
            ("POST", ["extra_specs"]) => {
                row["extra_specs"].merge(request.open("extra_specs")?);
                Response::ok(request.body.clone())
            }
            ("DELETE", ["extra_specs", key]) if row["extra_specs"].get(key).is_some() => {
                row["extra_specs"].keep(|own| own != *key);
                Response::empty(202)
            }
            ("GET", ["os-volume-type-access"]) if row["is_public"] == false => {
                let entry = |project| json!({"volume_type_id": row.id(), "project_id": project});
                let entries: Value = row.items("_projects").iter().map(entry).collect();
                Response::ok(json!({"volume_type_access": entries}))
            }
            ("POST", ["action"]) => change_access(request, &mut row)?,
            _ => return Err(request.not_simulated()),
        };
        self.save_type(row).map(|()| response)
    }

    pub(super) fn serve_group_types(&mut self, request: &Request, path: &[&str]) -> Result {
        request.caller.require_admin("group:group_types_manage")?;
        let (mut row, below) = match (&*request.method, path) {
            ("GET", []) => {
                let all: Value = self.group_types.iter().cloned().collect();
                return Ok(Response::ok(json!({"group_types": all})));
            }
            ("POST", []) => {
                let mut new = json!({"id": new_id(), "is_public": true, "group_specs": {}});
                new.merge(request.open("group_type")?);
                self.group_types.put(new.clone());
                return Ok(Response::new(202, json!({"group_type": new})));
            }
            (_, [id, below @ ..]) => {
                let missing = || Error::not_found(format!("Group type {id} could not be found."));
                (self.group_types.get(id).ok_or_else(missing)?.clone(), below)
            }
            _ => return Err(request.not_simulated()),
        };
        match (&*request.method, below) {
            ("PUT", []) => row.merge(request.open("group_type")?),
            ("POST", ["group_specs"]) => row["group_specs"].merge(request.open("group_specs")?),
            ("DELETE", ["group_specs", key]) => row["group_specs"].keep(|own| own != *key),
            ("DELETE", []) if self.groups.with("group_type", row.id()).next().is_some() => {
                return Err(Error::bad_request("Target group type is still in use."));
            }
            ("DELETE", []) => {
                self.group_types.remove(row.id());
                return Ok(Response::empty(202));
            }
            _ => return Err(request.not_simulated()),
        }
        self.group_types.put(row);
        Ok(Response::empty(202))
    }

    /// By id or by name.
    pub(super) fn find_type(&self, reference: &str, caller: &Caller) -> Result<&Value> {
        let mut usable = self.types.iter().filter(|it| caller.is_admin() || is_open_to(it, caller));
        let found = usable.find(|it| it.id() == reference || it["name"] == reference);
        found
            .ok_or_else(|| Error::not_found(format!("Volume type {reference} could not be found.")))
    }

    fn save_type(&mut self, row: Value) -> Result<()> {
        let name = row.text("name");
        if self
            .types
            .iter()
            .any(|it| it.id() != row.id() && it.text("name").eq_ignore_ascii_case(name))
        {
            return Err(Error::conflict(format!("Volume Type {name} already exists.")));
        }
        self.types.put(row);
        Ok(())
    }
}

fn is_open_to(row: &Value, caller: &Caller) -> bool {
    row["is_public"] == true || row.items("_projects").iter().any(|it| *it == caller.project_id)
}

fn change_access(request: &Request, row: &mut Value) -> Result {
    let (action, body) = fields(&request.body).next().ok_or_else(|| request.not_simulated())?;
    if row["is_public"] == true {
        return Err(Error::bad_request(
            "Type access modification is not applicable to a public type.",
        ));
    }
    let mut projects = row.items("_projects").to_vec();
    match (action, projects.iter().position(|it| *it == body["project"])) {
        ("addProjectAccess", None) => projects.push(body["project"].clone()),
        ("addProjectAccess", _) => return Err(Error::conflict("The access already exists.")),
        ("removeProjectAccess", Some(at)) => drop(projects.remove(at)),
        _ => return Err(Error::not_found("Volume type access not found.")),
    }
    row["_projects"] = projects.into();
    Ok(Response::empty(202))
}
