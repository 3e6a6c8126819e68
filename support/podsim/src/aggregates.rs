//! Nova's aggregates and Placement's providers for segments. Neutron makes and deletes both.

use serde_json::{Value, json};

use crate::http::{Error, Request, Response, Result};
use crate::table::{Row, Table, new_id};

#[derive(Default)]
pub(crate) struct Aggregates {
    aggregates: Vec<Value>,
    providers: Table,
    last_id: i64,
    /// Neutron loses the task of deleting them.
    pub(crate) are_left_behind: bool,
}

impl Aggregates {
    pub(crate) fn add_segment(&mut self, segment: &str, hosts: Vec<String>) {
        if self.providers.get(segment).is_none() {
            let aggregate = self.create(&name_of(segment), hosts);
            self.providers.put(json!({
                "id": segment,
                "aggregates": [aggregate["uuid"]],
                "inventories": {"IPV4_ADDRESS": {"min_unit": 1, "max_unit": 1}},
            }));
        }
    }

    pub(crate) fn forget_segment(&mut self, segment: &str) {
        if self.are_left_behind {
            return;
        }
        let own = self.providers.get(segment).map_or(&[][..], |it| it.items("aggregates"));
        self.aggregates.retain(|aggregate| !own.contains(&aggregate["uuid"]));
        self.providers.remove(segment);
    }

    /// `None` if the segment has no aggregate.
    pub(crate) fn hosts_of(&self, segment: &str) -> Option<&[Value]> {
        let own = self.providers.get(segment)?.items("aggregates");
        Some(self.aggregates.iter().find(|it| own.contains(&it["uuid"]))?.items("hosts"))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.aggregates.iter().map(|aggregate| aggregate.text("name"))
    }

    /// `/os-aggregates`, in a Nova that has `hosts` and the aggregates `of_zones`.
    pub(crate) fn handle_nova(
        &mut self,
        request: &Request,
        path: &[&str],
        hosts: &[String],
        of_zones: Vec<Value>,
    ) -> Result {
        request.caller.require_admin("os_compute_api:os-aggregates")?;
        let aggregate = match (&*request.method, path) {
            ("GET", []) => {
                let all = [self.aggregates.clone(), of_zones].concat();
                return Ok(Response::ok(json!({"aggregates": all})));
            }
            ("POST", []) => {
                let name = request.open("aggregate")?.text("name");
                if self.names().any(|taken| taken == name) {
                    return Err(Error::conflict(format!("Aggregate {name} already exists.")));
                }
                self.create(name, Vec::new())
            }
            ("POST", [id, "action"]) if request.body["remove_host"].is_object() => {
                let host = &request.body["remove_host"]["host"];
                let found =
                    self.aggregates.iter_mut().find(|it| it.number("id") == id.parse().ok());
                let found = found.filter(|it| it.items("hosts").contains(host));
                let found =
                    found.ok_or_else(|| Error::not_found("The aggregate has no such host."))?;
                found["hosts"] =
                    found.items("hosts").iter().filter(|it| *it != host).cloned().collect();
                found.clone()
            }
            ("POST", [id, "action"]) => {
                let host = &request.open("add_host")?["host"];
                let found =
                    self.aggregates.iter_mut().find(|it| it.number("id") == id.parse().ok());
                let found = found.filter(|_| hosts.iter().any(|own| host == own));
                let found = found.ok_or_else(|| Error::not_found("No such aggregate or host."))?;
                if found.items("hosts").contains(host) {
                    return Err(Error::conflict(format!("The aggregate has host {host} already.")));
                }
                found.append("hosts", host.clone());
                found.clone()
            }
            ("DELETE", [id]) => {
                let at = self.aggregates.iter().position(|it| it.number("id") == id.parse().ok());
                let at = at.ok_or_else(|| Error::not_found("No such aggregate."))?;
                if !self.aggregates[at].items("hosts").is_empty() {
                    return Err(Error::bad_request("The aggregate still has hosts."));
                }
                self.aggregates.remove(at);
                return Ok(Response::empty(200));
            }
            _ => return Err(request.not_simulated()),
        };
        Ok(Response::ok(json!({"aggregate": aggregate})))
    }

    /// `None` if the request is about no segment's provider.
    pub(crate) fn handle_placement(&mut self, request: &Request) -> Option<Response> {
        match (&*request.method, &*request.segments()) {
            ("POST", ["resource_providers"]) => {
                let id = &request.body["uuid"];
                self.providers.put(json!({"id": id, "aggregates": [], "inventories": {}}));
                Some(Response::empty(201))
            }
            ("GET", ["resource_providers", id, part @ ("aggregates" | "inventories")]) => {
                Some(Response::ok(json!({*part: self.providers.get(id)?[part]})))
            }
            ("PUT", ["resource_providers", id, "aggregates"]) if request.body.is_array() => {
                self.providers.get_mut(id)?["aggregates"] = request.body.clone();
                Some(Response::ok(json!({"aggregates": request.body})))
            }
            ("DELETE", ["resource_providers", id]) => {
                self.providers.get(id)?;
                self.providers.remove(id);
                Some(Response::empty(204))
            }
            _ => None,
        }
    }

    fn create(&mut self, name: &str, hosts: Vec<String>) -> Value {
        self.last_id += 1;
        let aggregate = json!({"id": self.last_id, "uuid": new_id(), "name": name, "hosts": hosts});
        self.aggregates.push(aggregate.clone());
        aggregate
    }
}

fn name_of(segment: &str) -> String {
    format!("Neutron segment id {segment}")
}
