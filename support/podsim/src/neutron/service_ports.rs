//! The ports that Neutron makes and guards for itself.

use serde_json::{Value, json};

use super::floating_ips::FLOATING_OWNER;
use super::interfaces::is_interface;
use super::ports::random_mac;
use super::routers::GATEWAY_OWNER;
use super::{Kind, Neutron, new_row};
use crate::http::{Error, Result};
use crate::table::Row;

/// The owner of the port that OVN adds to every network.
pub(super) const METADATA_OWNER: &str = "network:distributed";
pub(super) const DHCP_OWNER: &str = "network:dhcp";

impl Neutron {
    pub(super) fn add_metadata_port(&mut self, network: &Value) {
        let device = format!("ovnmeta-{}", network.id());
        let port = service_port(network.id(), network.text("project_id"), METADATA_OWNER, &device);
        self[Kind::Port].put(port);
    }

    /// A port of no project. With no `fixed_ips`, Neutron chooses them.
    pub(super) fn add_service_port(
        &mut self,
        network: &str,
        owner: &str,
        device: &str,
        fixed_ips: &[Value],
    ) -> Result<Value> {
        let mut port = service_port(network, "", owner, device);
        port["fixed_ips"] = self.allocate(&port, Some(fixed_ips).filter(|it| !it.is_empty()))?;
        self[Kind::Port].put(port.clone());
        Ok(port)
    }

    /// Whether the port belongs to a router or floating IP that exists.
    pub(super) fn is_in_service(&self, port: &Value) -> bool {
        let kind = match port.text("device_owner") {
            GATEWAY_OWNER => Kind::Router,
            _ if is_interface(port) => Kind::Router,
            FLOATING_OWNER => Kind::FloatingIp,
            _ => return false,
        };
        self[kind].get(port.text("device_id")).is_some()
    }

    pub(super) fn release_port(&mut self, port: &Value) -> Result<()> {
        if self.is_in_service(port) && !port.items("fixed_ips").is_empty() {
            let message =
                format!("Port {} cannot be deleted directly via the port API.", port.id());
            return Err(Error::typed(409, "ServicePortInUse", message));
        }
        self.require_untrunked(port.id())?;
        self.disassociate_port(port.id());
        Ok(())
    }
}

pub(super) fn service_port(network: &str, project: &str, owner: &str, device: &str) -> Value {
    let port = json!({
        "network_id": network,
        "device_owner": owner,
        "device_id": device,
        "mac_address": random_mac(),
        "fixed_ips": [],
        "ip_allocation": "none",
        "port_security_enabled": false,
        "security_groups": [],
    });
    new_row(Kind::Port, project, &port)
}
