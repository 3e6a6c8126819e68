//! Router interfaces, which are added by port or subnet, and removed by port.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::addresses::{cidr, ipv4_addresses};
use super::router_kinds::{SNAT_OWNER, interface_owner};
use super::routers::{GATEWAY_OWNER, nexthops};
use super::{Backend, Kind, Neutron, bad_request};
use crate::http::{Error, Request, Response, Result};
use crate::table::Row;

pub(super) const INTERFACE_OWNER: &str = "network:router_interface";
pub(super) const HA_OWNER: &str = "network:ha_router_replicated_interface";
pub(super) const DISTRIBUTED_OWNER: &str = "network:router_interface_distributed";

impl Neutron {
    pub(super) fn add_interface(&mut self, router: &str, request: &Request) -> Result {
        self.owned(Kind::Router, router, &request.caller)?;
        let Some(subnet) = request.body["subnet_id"].as_str() else {
            let port = self.visible(Kind::Port, named_port(request)?, &request.caller)?.clone();
            return self.attach(router, port);
        };
        let subnet = self.owned(Kind::Subnet, subnet, &request.caller)?;
        let fixed_ip = json!({"subnet_id": subnet["id"], "ip_address": subnet["gateway_ip"]});
        let port = json!({
            "network_id": subnet["network_id"], "project_id": subnet["project_id"], "fixed_ips": [fixed_ip],
            "security_groups": [], "port_security_enabled": false,
        });
        self.atomically(|neutron| {
            let port = neutron.create(Kind::Port, &port, &request.caller)?;
            neutron.attach(router, port)
        })
    }

    fn attach(&mut self, router: &str, port: Value) -> Result {
        if port["device_id"] != "" {
            let message = format!("Port {} already has an attached device.", port.id());
            return Err(Error::typed(409, "PortInUse", message));
        }
        self.check_interface(router, &port)?;
        self.amend(
            Kind::Port,
            port.id(),
            &json!({"device_id": router, "device_owner": INTERFACE_OWNER}),
        );
        self.router_ports.insert(port.id().into());
        self.follow_kind(router)?;
        self.ports_to_plug.push(port.id().into());
        self.plug_bound_ports();
        Ok(describe(router, &port))
    }

    fn check_interface(&self, router: &str, port: &Value) -> Result<()> {
        let subnets: Vec<_> = self.subnets_of(port).collect();
        let has_ipv6 = |port| self.subnets_of(port).any(|subnet| subnet["ip_version"] == 6);
        let mut neighbours =
            self.interfaces(router).filter(|it| it["network_id"] == port["network_id"]);
        let has_another_router =
            |it: &&Value| it["ipv6_ra_mode"].is_null() && !it["ipv6_address_mode"].is_null();
        if subnets.is_empty() {
            Err(bad_request("a router port must have at least one fixed IP"))
        } else if subnets.iter().any(has_another_router) {
            Err(bad_request("the IPv6 subnet takes its RAs from an external router"))
        } else if self.backend != Backend::Ovn && has_ipv6(port) && neighbours.any(has_ipv6) {
            Err(bad_request("a network's IPv6 subnets must share one router port"))
        } else if subnets.iter().filter(|subnet| subnet["ip_version"] == 4).count() > 1 {
            Err(bad_request("a router port cannot have several IPv4 subnets"))
        } else {
            self.check_overlap(router, &subnets)
        }
    }

    /// The port goes too.
    pub(super) fn remove_interface(&mut self, id: &str, request: &Request) -> Result {
        let (router, port) = (self.owned(Kind::Router, id, &request.caller)?, named_port(request)?);
        // Even one that only names the router.
        let is_own =
            |it: &&Value| it["device_id"] == id && it["device_owner"] == interface_owner(router);
        let Some(port) = self[Kind::Port].get(port).filter(is_own).cloned() else {
            let message = format!("Router {id} does not have an interface with id {port}");
            return Err(Error::typed(404, "RouterInterfaceNotFound", message));
        };
        for net in self.subnets_of(&port).map(cidr) {
            let floating = self[Kind::FloatingIp].with("router_id", id);
            let targets = floating.flat_map(|it| {
                let forwarded = self.forwardings_of(it.id());
                forwarded
                    .map(|it| it["internal_ip_address"].clone())
                    .chain([it["fixed_ip_address"].clone()])
            });
            let mut served = targets.filter_map(|it| it.as_str()?.parse::<IpAddr>().ok());
            let error = if served.any(|address| net.contains(&address)) {
                "RouterInterfaceInUseByFloatingIP"
            } else if nexthops(router).any(|nexthop| net.contains(&nexthop)) {
                "RouterInterfaceInUseByRoute"
            } else {
                continue;
            };
            return Err(Error::typed(
                409,
                error,
                format!("The interface on {net} is still required."),
            ));
        }
        self[Kind::Port].remove(port.id());
        self.router_ports.remove(port.id());
        self.follow_kind(id)?;
        Ok(describe(id, &port))
    }

    pub(super) fn interfaces(&self, router: &str) -> impl Iterator<Item = &Value> {
        self[Kind::Port].with("device_id", router).filter(|port| self.is_attached(port))
    }

    fn is_attached(&self, port: &Value) -> bool {
        self.router_ports.contains(port.id()) && is_interface(port) && self.is_in_service(port)
    }

    /// What the back end has against a new or changed port that is meant for a router.
    pub(super) fn check_router_port(&self, port: &Value) -> Result<()> {
        let has_router = self[Kind::Router].get(port.text("device_id")).is_some();
        let is_routers =
            is_interface(port) || matches!(port.text("device_owner"), GATEWAY_OWNER | SNAT_OWNER);
        if self.backend == Backend::Ovn && is_routers && !has_router {
            return Err(Error::typed(
                500,
                "HTTPInternalServerError",
                "The mechanism driver failed.",
            ));
        }
        let is_readdressed = |old: &Value| {
            is_interface(old)
                && self.is_in_service(old)
                && !ipv4_addresses(old).eq(ipv4_addresses(port))
        };
        if !self.backend.is_ovn() && self[Kind::Port].get(port.id()).is_some_and(is_readdressed) {
            return Err(bad_request(format!("IP updates for port {} are not allowed", port.id())));
        }
        Ok(())
    }

    /// The attached interfaces that have an address on the subnet, each with that address.
    pub(super) fn interfaces_on(&self, subnet: &str) -> impl Iterator<Item = (&Value, &Value)> {
        let ports = self[Kind::Port].iter().filter(|port| self.is_attached(port));
        ports.filter_map(move |port| {
            let fixed_ip = port.items("fixed_ips").iter().find(|it| it["subnet_id"] == subnet)?;
            Some((port, &fixed_ip["ip_address"]))
        })
    }
}

/// Whether the port is meant for a router, attached or not.
pub(super) fn is_interface(port: &Value) -> bool {
    matches!(port.text("device_owner"), INTERFACE_OWNER | HA_OWNER | DISTRIBUTED_OWNER)
}

fn named_port(request: &Request) -> Result<&str> {
    request.body["port_id"].as_str().ok_or_else(|| bad_request("only port_id is simulated"))
}

fn describe(router: &str, port: &Value) -> Response {
    let subnets: Vec<_> = port.items("fixed_ips").iter().map(|it| &it["subnet_id"]).collect();
    Response::ok(json!({
        "id": router,
        "tenant_id": port["project_id"],
        "port_id": port["id"],
        "network_id": port["network_id"],
        "subnet_id": subnets.last(),
        "subnet_ids": subnets,
    }))
}
