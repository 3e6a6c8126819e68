//! Neutron: routes, ownership, and the steps that all resources share.

mod address_groups;
mod addresses;
mod agents;
mod attributes;
mod dhcp;
mod dns;
mod extensions;
mod floating_ips;
mod forwardings;
mod interfaces;
mod l2_gateways;
mod listing;
mod networks;
mod ports;
mod qos;
mod quotas;
mod router_kinds;
mod routers;
mod rules;
mod schema;
mod security_groups;
mod segments;
mod service_ports;
mod setup;
mod sharing;
mod subnets;
mod trunks;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

pub(crate) use schema::Kind;
use serde_json::{Value, json};
pub use setup::{Backend, Routers};

use crate::aggregates::Aggregates;
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::pod::hosts;
use crate::quotas::Quotas;
use crate::table::{Row, Table, new_id, now};

pub(crate) struct Neutron {
    /// The pod's number, which decides its hosts and its type of tenant network.
    number: usize,
    tables: [Table; Kind::ALL.len()],
    pub(crate) quotas: Quotas,
    /// The most items that a page of a list holds.
    pub(crate) page_size: Option<usize>,
    pub(crate) backend: Backend,
    pub(crate) routers: Routers,
    /// The first so many hosts have one, unless the back end is OVN.
    dhcp_agents: usize,
    pub(crate) has_metadata_agents: bool,
    pub(crate) has_dns_domain: bool,
    /// Whether the L3 agents take a router that has no gateway.
    pub(crate) hosts_internal_routers: bool,
    /// Whether a group is stateful unless it is told otherwise.
    pub(crate) is_stateful: bool,
    /// The ports that routers have taken. Others may name a router too.
    router_ports: BTreeSet<String>,
    /// Those whose status has yet to follow a change.
    ports_to_plug: Vec<String>,
    /// By host.
    pub(crate) physnets: BTreeMap<String, Vec<String>>,
    pub(crate) aggregates: Aggregates,
    pub(crate) l2gw: l2_gateways::L2Gateways,
    pub(crate) extensions: Vec<&'static str>,
}

impl Neutron {
    pub(crate) fn new(number: usize) -> Self {
        let quotas = Quotas::new(quotas::STOCK);
        Self {
            number,
            tables: Default::default(),
            quotas,
            page_size: None,
            backend: Backend::of_pod(number),
            routers: Routers::Legacy,
            has_metadata_agents: false,
            has_dns_domain: true,
            hosts_internal_routers: true,
            dhcp_agents: 1,
            is_stateful: true,
            router_ports: BTreeSet::new(),
            ports_to_plug: Vec::new(),
            physnets: agents::stock_physnets(hosts(number)),
            aggregates: Aggregates::default(),
            l2gw: Default::default(),
            extensions: extensions::STOCK.into(),
        }
    }

    pub(crate) fn tables(&mut self) -> impl Iterator<Item = (&'static str, &mut Table)> {
        Kind::ALL.into_iter().map(Kind::collection).zip(&mut self.tables).chain(self.l2gw.tables())
    }

    pub(crate) fn handle(&mut self, request: &Request) -> Result {
        let (caller, segments) = (&request.caller, request.segments());
        let segments =
            segments.strip_prefix(&["qos"]).filter(|it| !it.is_empty()).unwrap_or(&segments);
        let mut needed = segments.iter().filter_map(|it| Kind::of(it)?.extension());
        if needed.any(|alias| !self.extensions.contains(&alias)) {
            return Err(Error::typed(404, "HTTPNotFound", "The resource could not be found."));
        }
        let Some(kind) = Kind::of(segments[0]).filter(|&kind| kind != Kind::Forwarding) else {
            return match segments[0] {
                "agents" => self.handle_agents(request),
                "extensions" if segments.len() == 1 => Ok(self.list_extensions()),
                "quotas" => self.handle_quotas(request),
                l2_gateways::GATEWAYS | l2_gateways::CONNECTIONS => {
                    self.handle_l2_gateways(request)
                }
                _ => Err(request.not_simulated()),
            };
        };
        let name = kind.singular();
        let response = match (&*request.method, &segments[1..]) {
            ("GET", []) => self.list(kind, request)?,
            ("GET", [id]) => Response::ok(json!({name: self.show(kind, id, request)?})),
            ("GET", [id, "dhcp-agents"]) if kind == Kind::Network => {
                self.agents_of_network(id, request)?
            }
            ("GET", [id, "l3-agents"]) if kind == Kind::Router && !self.backend.is_ovn() => {
                self.agents_of_router(id, request)?
            }
            ("POST", []) if request.body[kind.plural()].is_array() => {
                let created = self.create_all(kind, request.body.items(&kind.plural()), caller)?;
                Response::new(201, json!({kind.plural(): created}))
            }
            ("POST", []) => {
                Response::new(201, json!({name: self.create(kind, request.open(name)?, caller)?}))
            }
            ("PUT", [id]) => {
                self.check_revision(kind, id, request)?;
                Response::ok(json!({name: self.update(kind, id, request.open(name)?, caller)?}))
            }
            ("DELETE", [id]) => {
                self.check_revision(kind, id, request)?;
                self.delete(kind, id, caller)?;
                Response::empty(204)
            }
            ("PUT", [id, "add_router_interface"]) if kind == Kind::Router => {
                self.atomically(|neutron| neutron.add_interface(id, request))?
            }
            ("PUT", [id, "remove_router_interface"]) if kind == Kind::Router => {
                self.remove_interface(id, request)?
            }
            ("PUT", [id, action @ ("add_addresses" | "remove_addresses")])
                if kind == Kind::AddressGroup =>
            {
                self.change_addresses(id, *action == "add_addresses", request)?
            }
            (_, [id, action @ ("add_subports" | "remove_subports")]) if kind == Kind::Trunk => self
                .atomically(|neutron| {
                    neutron.change_subports(id, *action == "add_subports", request)
                })?,
            (_, [id, "port_forwardings", rest @ ..]) if kind == Kind::FloatingIp => {
                self.handle_forwardings(id, rest.first().copied(), request)?
            }
            (_, [id, rules, rest @ ..]) if kind == Kind::QosPolicy && rules.ends_with("_rules") => {
                self.handle_qos_rules((id, rules), rest.first().copied(), request)?
            }
            ("PUT", [id, "tags"]) => {
                self.owned(kind, id, caller)?;
                let tags = json!({"tags": request.body.items("tags")});
                self.amend(kind, id, &tags);
                Response::ok(tags)
            }
            _ => return Err(request.not_simulated()),
        };
        if kind == Kind::Port && request.method != "GET" {
            self.plug_bound_ports();
        }
        Ok(response)
    }

    pub(crate) fn create(&mut self, kind: Kind, body: &Value, caller: &Caller) -> Result<Value> {
        kind.check_create(body)?;
        self.check_extensions(body)?;
        self.check_qos_policy(body, caller)?;
        let named = body["project_id"].as_str().or(body["tenant_id"].as_str());
        let project = named.unwrap_or(&caller.project_id);
        if !caller.controls(project) {
            return Err(Error::bad_request("Only admins may create resources for other projects."));
        }
        if kind != Kind::Segment {
            self.check_quota(kind, project, 1)?;
        }
        let mut row = new_row(kind, project, body);
        if kind == Kind::Network && row["qos_policy_id"].is_null() {
            row["qos_policy_id"] = json!(self.default_qos_policy(project));
        }
        let id = row.id().to_owned();
        match kind {
            Kind::Network => self.create_network(row, body, caller),
            Kind::Subnet => self.create_subnet(row, caller),
            Kind::Segment => self.create_segment(row, caller),
            Kind::Port => self.create_port(row, body, caller),
            Kind::Group => self.create_group(row, body),
            Kind::Rule => self.create_rule(row, caller),
            Kind::QosPolicy => self.save_qos_policy(row, body, caller),
            Kind::Trunk => self.atomically(|neutron| neutron.create_trunk(row, caller)),
            Kind::AddressGroup | Kind::Forwarding => {
                self[kind].put(row);
                Ok(())
            }
            Kind::Policy => self.create_policy(row, caller),
            Kind::Router => self.create_router(row, caller),
            Kind::FloatingIp => self.create_floating_ip(row, body, caller),
        }?;
        Ok(self.view(kind, self.find(kind, &id)?, caller))
    }

    fn create_all(&mut self, kind: Kind, bodies: &[Value], caller: &Caller) -> Result<Vec<Value>> {
        if bodies.is_empty() {
            return Err(Error::bad_request("Resources required"));
        }
        self.atomically(|neutron| {
            bodies.iter().map(|body| neutron.create(kind, body, caller)).collect()
        })
    }

    /// Undoes all of `steps` if it fails.
    fn atomically<T>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = (self.tables.clone(), self.router_ports.clone());
        steps(self).inspect_err(|_| (self.tables, self.router_ports) = before)
    }

    fn update(&mut self, kind: Kind, id: &str, changes: &Value, caller: &Caller) -> Result<Value> {
        kind.check_update(changes)?;
        self.check_extensions(changes)?;
        self.check_qos_policy(changes, caller)?;
        let mut row = self.owned(kind, id, caller)?.clone();
        row.merge(changes);
        match kind {
            Kind::Network => self.update_network(row, changes, caller),
            Kind::Subnet => self.update_subnet(row),
            Kind::QosPolicy => self.save_qos_policy(row, changes, caller),
            Kind::Segment | Kind::AddressGroup | Kind::Trunk | Kind::Forwarding => {
                self[kind].put(row);
                Ok(())
            }
            Kind::Port => self.update_port(row, changes, caller),
            Kind::Group => self.update_group(row),
            Kind::Rule => Err(Error::new(501, "Rules cannot be changed.")),
            Kind::Policy => self.update_policy(row, caller),
            Kind::Router => self.update_router(row, changes, caller),
            Kind::FloatingIp => self.update_floating_ip(row, changes, caller),
        }?;
        self.amend(kind, id, &Value::Null);
        Ok(self.view(kind, self.find(kind, id)?, caller))
    }

    pub(crate) fn delete(&mut self, kind: Kind, id: &str, caller: &Caller) -> Result<()> {
        let row = self.owned(kind, id, caller)?.clone();
        match kind {
            Kind::Network => self.release_network(id)?,
            Kind::Subnet => self.release_subnet(&row)?,
            Kind::Group => self.release_group(&row, caller)?,
            Kind::AddressGroup => self.release_address_group(id)?,
            Kind::Policy => self.release_policy(&row)?,
            Kind::Segment => self.release_segment(id)?,
            Kind::Port => self.release_port(&row)?,
            Kind::Router => self.release_router(id)?,
            Kind::FloatingIp => {
                self[Kind::Port].remove_with("device_id", id);
                self[Kind::Forwarding].remove_with("floatingip_id", id);
            }
            Kind::QosPolicy => self.release_qos_policy(id, caller)?,
            Kind::Trunk => self.release_trunk(&row)?,
            Kind::Rule | Kind::Forwarding => {}
        }
        self[kind].remove(id);
        self[Kind::Policy].remove_with("object_id", id);
        if kind == Kind::Subnet {
            self.address_dhcp_ports(row.text("network_id"));
        }
        Ok(())
    }

    /// Changes a resource without any check.
    pub(crate) fn amend(&mut self, kind: Kind, id: &str, changes: &Value) {
        if let Some(row) = self[kind].get_mut(id) {
            row.merge(changes);
            if let Some(revision) = row.number("revision_number") {
                row.merge(&json!({"revision_number": revision + 1, "updated_at": now()}));
            }
        }
    }

    fn check_revision(&self, kind: Kind, id: &str, request: &Request) -> Result<()> {
        let wanted = request.header("if-match").and_then(|it| it.strip_prefix("revision_number="));
        let current = self.visible(kind, id, &request.caller)?.number("revision_number");
        if wanted.is_some_and(|wanted| wanted.parse().ok() != current) {
            let message = "The revision is not the current one.";
            return Err(Error::typed(412, "RevisionNumberConstraintFailed", message));
        }
        Ok(())
    }

    pub(crate) fn find(&self, kind: Kind, id: &str) -> Result<&Value> {
        self[kind].get(id).ok_or_else(|| kind.not_found(id))
    }

    pub(crate) fn visible(&self, kind: Kind, id: &str, caller: &Caller) -> Result<&Value> {
        let row = self[kind].get(id).filter(|row| self.is_visible(kind, row, caller));
        row.ok_or_else(|| kind.not_found(id))
    }

    fn owned(&self, kind: Kind, id: &str, caller: &Caller) -> Result<&Value> {
        let row = self.visible(kind, id, caller)?;
        authorize(caller.controls(row.text("project_id")), kind.singular())?;
        Ok(row)
    }

    /// The resource with what other resources contribute to it, as an admin sees it.
    pub(crate) fn complete(&self, kind: Kind, row: &Value) -> Value {
        let mut view = row.clone();
        match kind {
            Kind::Network => {
                let subnets = self[Kind::Subnet].with("network_id", row.id());
                view["subnets"] = subnets.map(Row::id).collect();
                view["router:external"] = self.is_external(row.id()).into();
                self.show_segments(&mut view);
                self.show_dns(kind, &mut view);
            }
            Kind::Port => {
                self.show_dns(kind, &mut view);
                return view;
            }
            Kind::Group => {
                let rules = self[Kind::Rule].with("security_group_id", row.id());
                view["security_group_rules"] = rules.cloned().collect();
            }
            Kind::Router => {
                if let Some(port) = self.gateway_port(row.id()) {
                    view["external_gateway_info"]["external_fixed_ips"] = port["fixed_ips"].clone();
                }
                return view;
            }
            Kind::FloatingIp => {
                view["port_forwardings"] = self.forwardings_of(row.id()).collect();
                return view;
            }
            Kind::Trunk => {
                view["status"] = self.trunk_status(row).into();
                return view;
            }
            Kind::QosPolicy => {}
            _ => return view,
        }
        view["shared"] = self.is_shared(row.id(), "*").into();
        view
    }

    fn view(&self, kind: Kind, row: &Value, caller: &Caller) -> Value {
        let mut view = self.complete(kind, row);
        if matches!(kind, Kind::Network | Kind::Group | Kind::QosPolicy) {
            view["shared"] = self.is_shared(row.id(), &caller.project_id).into();
        }
        view.keep(|field| caller.is_admin() || !kind.hides(field));
        view
    }
}

impl Index<Kind> for Neutron {
    type Output = Table;

    fn index(&self, kind: Kind) -> &Table {
        &self.tables[kind as usize]
    }
}

impl IndexMut<Kind> for Neutron {
    fn index_mut(&mut self, kind: Kind) -> &mut Table {
        &mut self.tables[kind as usize]
    }
}

fn new_row(kind: Kind, project: &str, attributes: &Value) -> Value {
    let mut row = kind.defaults();
    if kind != Kind::Policy {
        row.merge(&json!({
            "description": "",
            "tags": [],
            "revision_number": 1,
            "created_at": now(),
            "updated_at": now(),
        }));
    }
    row.merge(attributes);
    row.merge(&json!({"id": new_id(), "project_id": project, "tenant_id": project}));
    row
}

fn authorize(allowed: bool, what: &str) -> Result<()> {
    let message = format!("Setting or changing {what} is disallowed by policy");
    allowed.then_some(()).ok_or_else(|| Error::typed(403, "PolicyNotAuthorized", message))
}

fn invalid_input(reason: impl std::fmt::Display) -> Error {
    Error::typed(400, "InvalidInput", format!("Invalid input for operation: {reason}."))
}

fn bad_request(reason: impl std::fmt::Display) -> Error {
    Error::typed(400, "BadRequest", format!("Bad request: {reason}."))
}
