//! Regions, services and endpoints.

use serde_json::{Value, json};

use super::{list, new_hex_id};
use crate::api::Api;
use crate::http::{Error, Request, Response, Result};
use crate::table::{Row, Table};

const INTERFACES: [&str; 3] = ["public", "internal", "admin"];

#[derive(Default)]
pub(crate) struct Catalog {
    regions: Table,
    services: Table,
    endpoints: Table,
}

impl Catalog {
    pub(crate) fn register(&mut self, api: Api, region: &str, url: &str) {
        let (kind, name, path) = api.catalog_entry();
        self.regions.put(record("regions", &json!({"id": region})));
        let known = self.services.with("type", kind).next().cloned();
        let service =
            known.unwrap_or_else(|| record("services", &json!({"type": kind, "name": name})));
        for interface in INTERFACES {
            let endpoint = json!({
                "service_id": service["id"],
                "region_id": region,
                "interface": interface,
                "url": format!("{url}{path}"),
            });
            self.endpoints.put(record("endpoints", &endpoint));
        }
        self.services.put(service);
    }

    /// The catalog in a token for this project.
    pub(super) fn view(&self, project_id: &str) -> Value {
        let is_enabled = |row: &&Value| row["enabled"] == true;
        let listed = |endpoint: &Value| {
            let mut listed = endpoint.clone();
            listed.keep(|field| matches!(field, "id" | "interface" | "region" | "region_id"));
            listed["url"] = endpoint.text("url").replace("%(project_id)s", project_id).into();
            listed
        };
        let entry = |service: &Value| {
            let endpoints = self.endpoints.with("service_id", service.id()).filter(is_enabled);
            json!({
                "id": service["id"],
                "type": service["type"],
                "name": service["name"],
                "endpoints": endpoints.map(listed).collect::<Value>(),
            })
        };
        self.services.iter().filter(is_enabled).map(entry).collect()
    }

    pub(super) fn handle(&mut self, request: &Request) -> Result {
        let kind = &*request.path[0];
        let name = kind.trim_end_matches('s');
        if (&*request.method, kind) != ("GET", "regions") {
            request.caller.require_admin(&format!("identity:{kind}"))?;
        }
        let (status, row) = match (&*request.method, &request.path[1..]) {
            ("GET", []) => return Ok(list(request, kind, self.table(kind).iter())),
            ("GET", [id]) => (200, self.find(kind, id)?),
            ("POST", []) => {
                let row = record(kind, request.open(name)?);
                if self.table(kind).get(row.id()).is_some() {
                    return Err(Error::conflict(format!("Duplicate {name} {}.", row.id())));
                }
                (201, self.save(kind, row)?)
            }
            ("PATCH", [id]) => {
                let mut row = self.find(kind, id)?;
                row.merge(request.open(name)?);
                (200, self.save(kind, row)?)
            }
            ("DELETE", [id]) => {
                self.find(kind, id)?;
                if self.endpoints.with("region_id", id).next().is_some() {
                    return Err(Error::forbidden(format!("Region {id} has endpoints.")));
                }
                self.table(kind).remove(id);
                self.endpoints.remove_with("service_id", id);
                return Ok(Response::empty(204));
            }
            _ => return Err(request.not_simulated()),
        };
        Ok(Response::new(status, json!({name: row})))
    }

    fn table(&mut self, kind: &str) -> &mut Table {
        match kind {
            "regions" => &mut self.regions,
            "services" => &mut self.services,
            _ => &mut self.endpoints,
        }
    }

    fn find(&mut self, kind: &str, id: &str) -> Result<Value> {
        let missing = || Error::not_found(format!("Could not find {id} among the {kind}."));
        self.table(kind).get(id).cloned().ok_or_else(missing)
    }

    fn save(&mut self, kind: &str, row: Value) -> Result<Value> {
        let flaw = match kind {
            "services" if row.text("type").is_empty() => "type",
            "endpoints" if !INTERFACES.contains(&row.text("interface")) => "interface",
            "endpoints" if !row.text("url").contains("://") => "url",
            "endpoints" if self.services.get(row.text("service_id")).is_none() => "service_id",
            "endpoints" if self.regions.get(row.text("region_id")).is_none() => "region_id",
            _ => {
                self.table(kind).put(row.clone());
                return Ok(row);
            }
        };
        Err(Error::bad_request(format!("Invalid input for field {flaw}.")))
    }
}

fn record(kind: &str, given: &Value) -> Value {
    let mut row = match kind {
        "regions" => json!({"description": "", "parent_region_id": null}),
        "services" => json!({"enabled": true, "name": ""}),
        _ => {
            let region = given.get("region_id").unwrap_or(&given["region"]);
            json!({"enabled": true, "region": region, "region_id": region})
        }
    };
    row.merge(&json!({"id": new_hex_id(), "links": {}}));
    row.merge(given);
    row
}
