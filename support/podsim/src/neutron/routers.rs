//! Routers, their routes and their external gateways.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::addresses::cidr;
use super::interfaces::is_interface;
use super::{Kind, Neutron, authorize, bad_request};
use crate::http::{Error, Result};
use crate::keystone::Caller;
use crate::table::Row;

pub(super) const GATEWAY_OWNER: &str = "network:router_gateway";
const GATEWAY: &str = "external_gateway_info";
const MAX_ROUTES: usize = 30;

impl Neutron {
    pub(super) fn create_router(&mut self, mut row: Value, caller: &Caller) -> Result<()> {
        self.choose_kind(&mut row)?;
        self.atomically(|neutron| neutron.set_gateway(row, caller))
    }

    /// Routes are checked, and stored, before the gateway is looked at.
    pub(super) fn update_router(
        &mut self,
        mut row: Value,
        changes: &Value,
        caller: &Caller,
    ) -> Result<()> {
        self.check_kind(self.find(Kind::Router, row.id())?, &row)?;
        row["routes"] = row.items("routes").into();
        if changes.get("routes").is_some() {
            self.check_routes(&row)?;
            self.amend(Kind::Router, row.id(), &json!({"routes": row["routes"]}));
        }
        if changes.get(GATEWAY).is_some() {
            return self.atomically(|neutron| neutron.set_gateway(row, caller));
        }
        self.atomically(|neutron| neutron.save_router(row))
    }

    fn save_router(&mut self, router: Value) -> Result<()> {
        let id = router.id().to_owned();
        self[Kind::Router].put(router);
        self.follow_kind(&id)
    }

    pub(super) fn release_router(&mut self, id: &str) -> Result<()> {
        if self.interfaces(id).next().is_some() {
            return Err(Error::typed(409, "RouterInUse", format!("Router {id} still has ports.")));
        }
        self.remove_ha_network(id);
        // A port that only names the router stays.
        for port in self[Kind::Port].clone().with("device_id", id).filter(|it| !is_interface(it)) {
            self[Kind::Port].remove(port.id());
        }
        Ok(())
    }

    pub(super) fn gateway_port(&self, router: &str) -> Option<&Value> {
        let mut ports = self[Kind::Port].iter();
        ports.find(|port| port["device_id"] == router && port["device_owner"] == GATEWAY_OWNER)
    }

    /// Stores the router, and makes its gateway port match.
    fn set_gateway(&mut self, mut router: Value, caller: &Caller) -> Result<()> {
        let info = router[GATEWAY].take();
        let (network, fixed_ips) = (info.text("network_id"), info.items("external_fixed_ips"));
        let is_plain = info["enable_snat"] != false && fixed_ips.is_empty();
        authorize(caller.is_admin() || is_plain, GATEWAY)?;
        let old = self.gateway_port(router.id()).cloned();
        if let Some(old) = old.as_ref().filter(|old| old["network_id"] != network) {
            if self[Kind::FloatingIp].with("router_id", router.id()).next().is_some() {
                let message = "The gateway is required by one or more floating IPs.";
                return Err(Error::typed(409, "RouterExternalGatewayInUseByFloatingIp", message));
            }
            self[Kind::Port].remove(old.id());
        }
        if !network.is_empty() {
            self.require_external(network, caller)?;
            let subnets: Vec<_> = self[Kind::Subnet].with("network_id", network).collect();
            let is_gateway = |ip: &Value| {
                subnets.iter().any(|it| ip.get("ip_address") == Some(&it["gateway_ip"]))
            };
            if fixed_ips.iter().any(is_gateway) {
                return Err(bad_request("the external IP is the same as the gateway IP"));
            }
            match old.filter(|old| old["network_id"] == network) {
                None => {
                    self.check_overlap(router.id(), &subnets)?;
                    self.add_service_port(network, GATEWAY_OWNER, router.id(), fixed_ips)?;
                }
                Some(port) if !fixed_ips.is_empty() => {
                    let fixed_ips = self.allocate(&port, Some(fixed_ips))?;
                    self.amend(Kind::Port, port.id(), &json!({"fixed_ips": fixed_ips}));
                }
                Some(_) => {}
            }
            router[GATEWAY] =
                json!({"network_id": network, "enable_snat": info["enable_snat"] != false});
        }
        self.check_routes(&router)?;
        self.save_router(router)
    }

    pub(super) fn require_external(&self, network: &str, caller: &Caller) -> Result<()> {
        self.visible(Kind::Network, network, caller)?;
        let refusal = || bad_request(format!("network {network} is not an external network"));
        self.is_external(network).then_some(()).ok_or_else(refusal)
    }

    /// A router has one port at most on any range of addresses.
    pub(super) fn check_overlap(&self, router: &str, new: &[&Value]) -> Result<()> {
        let outside = self.gateway_port(router).map_or("", |port| port.text("network_id"));
        let inside = self.interfaces(router).flat_map(|port| self.subnets_of(port));
        for old in inside.chain(self[Kind::Subnet].with("network_id", outside)).map(cidr) {
            if let Some(new) =
                new.iter().map(|it| cidr(it)).find(|it| it.contains(&old) || old.contains(it))
            {
                return Err(bad_request(format!(
                    "{new} overlaps with {old}, which the router has"
                )));
            }
        }
        Ok(())
    }

    fn check_routes(&self, router: &Value) -> Result<()> {
        let (count, project) = (router.items("routes").len(), router.text("project_id"));
        if !self.backend.is_zed() && !self.quotas.allows(project, "router_route", count as i64) {
            let message = "Quota exceeded for resources: ['router_route'].";
            return Err(Error::typed(409, "OverQuota", message));
        }
        if self.backend.is_zed() && count > MAX_ROUTES {
            let message = format!("The number of routes exceeds the maximum {MAX_ROUTES}.");
            return Err(Error::typed(400, "RoutesExhausted", message));
        }
        let ports = || self[Kind::Port].with("device_id", router.id());
        for nexthop in nexthops(router) {
            let mut own = ports().flat_map(|port| port.items("fixed_ips"));
            let flaw = if !ports()
                .flat_map(|it| self.subnets_of(it))
                .any(|it| cidr(it).contains(&nexthop))
            {
                "is not connected with the router"
            } else if own.any(|fixed_ip| fixed_ip["ip_address"] == nexthop.to_string()) {
                "is used by the router"
            } else {
                continue;
            };
            return Err(Error::typed(
                400,
                "InvalidRoutes",
                format!("The nexthop {nexthop} {flaw}."),
            ));
        }
        Ok(())
    }
}

pub(super) fn nexthops(router: &Value) -> impl Iterator<Item = IpAddr> {
    router.items("routes").iter().filter_map(|route| route.text("nexthop").parse().ok())
}
