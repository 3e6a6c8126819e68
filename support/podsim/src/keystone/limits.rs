//! Registered limits and projects' limits, which a Nova with the unified limits driver obeys.

use serde_json::{Value, json};

use super::{list, new_hex_id};
use crate::http::{Error, Request, Response, Result};
use crate::table::{Row, Table};

#[derive(Default)]
pub(crate) struct Limits {
    registered: Table,
    of_projects: Table,
}

impl Limits {
    pub(crate) fn register(&mut self, region: &str, resource: &str, limit: i64) {
        self.registered.put(json!({
            "id": format!("{region}-{resource}"),
            "service_id": "nova",
            "region_id": region,
            "resource_name": resource,
            "default_limit": limit,
        }));
    }

    /// What has no registered limit is not to be had.
    pub(crate) fn of(&self, region: &str, project: Option<&str>, resource: &str) -> i64 {
        let is_it = |row: &&Value| row["region_id"] == region && row["resource_name"] == resource;
        let own = project.and_then(|id| self.of_projects.with("project_id", id).find(is_it));
        let default = || self.registered.iter().find(is_it)?.number("default_limit");
        own.and_then(|own| own.number("resource_limit")).or_else(default).unwrap_or(0)
    }

    pub(super) fn handle(&mut self, request: &Request) -> Result {
        request.caller.require_admin("identity:limits")?;
        match (&*request.method, &*request.segments()) {
            ("GET", [kind @ "registered_limits"]) => {
                Ok(list(request, kind, self.registered.iter()))
            }
            ("GET", [kind @ "limits"]) => Ok(list(request, kind, self.of_projects.iter())),
            ("POST", ["limits"]) => {
                let made = request.body.items("limits").iter().map(|new| self.create(new));
                Ok(Response::new(201, json!({"limits": made.collect::<Result<Value>>()?})))
            }
            ("PATCH", ["limits", id]) => {
                let missing = || Error::not_found(format!("Could not find limit for {id}."));
                let limit = self.of_projects.get_mut(id).ok_or_else(missing)?;
                limit.merge(request.open("limit")?);
                Ok(Response::ok(json!({"limit": limit})))
            }
            _ => Err(request.not_simulated()),
        }
    }

    fn create(&mut self, new: &Value) -> Result<Value> {
        let is_alike = |row: &Value| {
            ["service_id", "region_id", "resource_name"].iter().all(|key| row[key] == new[key])
        };
        if !self.registered.iter().any(is_alike) {
            return Err(Error::forbidden("Unable to create a limit that has no registered limit."));
        }
        if self.of_projects.with("project_id", new.text("project_id")).any(is_alike) {
            return Err(Error::conflict("Conflict occurred attempting to store limit."));
        }
        let mut limit = json!({"id": new_hex_id(), "description": null});
        limit.merge(new);
        self.of_projects.put(limit.clone());
        Ok(limit)
    }
}
