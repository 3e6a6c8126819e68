//! HA and distributed routers, which only the L3 agents' plugin has.

use serde_json::{Value, json};

use super::interfaces::{DISTRIBUTED_OWNER, HA_OWNER, INTERFACE_OWNER};
use super::service_ports::service_port;
use super::{Kind, Neutron, Routers, bad_request, new_row};
use crate::http::{Error, Result};
use crate::table::Row;

pub(super) const SNAT_OWNER: &str = "network:router_centralized_snat";
const HEARTBEAT_OWNER: &str = "network:router_ha_interface";

impl Neutron {
    pub(super) fn choose_kind(&self, router: &mut Value) -> Result<()> {
        for (flag, kind) in [("ha", Routers::Ha), ("distributed", Routers::Distributed)] {
            if router.get(flag).is_none() && !self.backend.is_ovn() {
                router[flag] = (self.routers == kind).into();
            }
        }
        self.check_kind(router, router)
    }

    pub(super) fn check_kind(&self, old: &Value, new: &Value) -> Result<()> {
        let is_active = old["admin_state_up"] == true || new["admin_state_up"] == true;
        if self.backend.is_ovn() && new.get("distributed").is_some() {
            Err(Error::bad_request("Unrecognized attribute(s) 'distributed'"))
        } else if is_active && ["ha", "distributed"].iter().any(|flag| old[flag] != new[flag]) {
            Err(bad_request("the kind of an active router cannot change"))
        } else {
            Ok(())
        }
    }

    /// Gives a router's interfaces the owner that its kind has, and the router its further ports.
    pub(super) fn follow_kind(&mut self, id: &str) -> Result<()> {
        let router = self.find(Kind::Router, id)?.clone();
        let (is_ha, is_distributed) = (router["ha"] == true, router["distributed"] == true);
        let owner = interface_owner(&router);
        let interfaces: Vec<_> = self.interfaces(id).cloned().collect();
        for port in interfaces.iter().filter(|port| port["device_owner"] != owner) {
            self.amend(Kind::Port, port.id(), &json!({"device_owner": owner}));
        }
        for port in self.ports_of(id, SNAT_OWNER) {
            self[Kind::Port].remove(port.id());
        }
        let translates = is_distributed && self.gateway_port(id).is_some();
        for port in interfaces.iter().filter(|_| translates) {
            let subnets = self.subnets_of(port).map(|it| json!({"subnet_id": it.id()}));
            self.add_service_port(
                port.text("network_id"),
                SNAT_OWNER,
                id,
                &Vec::from_iter(subnets),
            )?;
        }
        if is_ha && self.ports_of(id, HEARTBEAT_OWNER).is_empty() {
            let name = json!({"name": "HA network"});
            let network = new_row(Kind::Network, router.text("project_id"), &name);
            self[Kind::Port].put(service_port(network.id(), "", HEARTBEAT_OWNER, id));
            self[Kind::Network].put(network);
        }
        Ok(())
    }

    pub(super) fn remove_ha_network(&mut self, router: &str) {
        for port in self.ports_of(router, HEARTBEAT_OWNER) {
            self[Kind::Network].remove(port.text("network_id"));
        }
    }

    fn ports_of(&self, router: &str, owner: &str) -> Vec<Value> {
        let ports = self[Kind::Port].with("device_id", router);
        ports.filter(|port| port["device_owner"] == owner).cloned().collect()
    }
}

pub(super) fn interface_owner(router: &Value) -> &'static str {
    match (router["distributed"] == true, router["ha"] == true) {
        (true, _) => DISTRIBUTED_OWNER,
        (false, true) => HA_OWNER,
        (false, false) => INTERFACE_OWNER,
    }
}
