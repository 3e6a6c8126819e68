//! Floating IPs.

use serde_json::{Value, json};

use super::addresses::ipv4_addresses;
use super::{Kind, Neutron, authorize, bad_request};
use crate::http::{Error, Result};
use crate::keystone::Caller;
use crate::table::Row;

pub(super) const FLOATING_OWNER: &str = "network:floatingip";

impl Neutron {
    pub(super) fn create_floating_ip(
        &mut self,
        mut row: Value,
        body: &Value,
        caller: &Caller,
    ) -> Result<()> {
        let network = body.text("floating_network_id");
        let mut wanted =
            json!({"subnet_id": body["subnet_id"], "ip_address": body["floating_ip_address"]});
        authorize(caller.is_admin() || wanted["ip_address"].is_null(), "floating_ip_address")?;
        self.require_external(network, caller)?;
        if !self[Kind::Subnet].with("network_id", network).any(|subnet| subnet["ip_version"] == 4) {
            return Err(bad_request(format!("network {network} does not contain any IPv4 subnet")));
        }
        self.associate(&mut row, body, caller)?;

        let given = wanted.clone();
        wanted.keep(|field| !given[field].is_null());
        let fixed_ips = Vec::from_iter(Some(wanted).filter(|wanted| *wanted != json!({})));
        let port = self.add_service_port(network, FLOATING_OWNER, row.id(), &fixed_ips)?;
        row["floating_ip_address"] =
            ipv4_addresses(&port).next().unwrap_or(&Value::Null)["ip_address"].clone();
        row.keep(|field| field != "subnet_id");
        self[Kind::FloatingIp].put(row);
        Ok(())
    }

    pub(super) fn update_floating_ip(
        &mut self,
        mut row: Value,
        changes: &Value,
        caller: &Caller,
    ) -> Result<()> {
        if changes.get("port_id").or(changes.get("fixed_ip_address")).is_some() {
            self.associate(&mut row, changes, caller)?;
        }
        self[Kind::FloatingIp].put(row);
        Ok(())
    }

    /// Frees the floating IPs of a port that is about to go.
    pub(crate) fn disassociate_port(&mut self, port: &str) {
        for row in self[Kind::FloatingIp].iter_mut().filter(|row| row["port_id"] == port) {
            row.merge(&Kind::FloatingIp.defaults());
        }
        self.drop_forwardings(|it| it["internal_port_id"] == port);
    }

    fn associate(&self, row: &mut Value, body: &Value, caller: &Caller) -> Result<()> {
        let asked = body["fixed_ip_address"].as_str();
        let Some(port) = body["port_id"].as_str() else {
            row.merge(&Kind::FloatingIp.defaults());
            return asked.map_or(Ok(()), |_| Err(bad_request("fixed_ip_address needs a port_id")));
        };
        self.refuse_beside_forwardings(row.id(), port)?;
        let port = self.visible(Kind::Port, port, caller)?;
        let fitting =
            ipv4_addresses(port).filter(|it| asked.is_none_or(|asked| it["ip_address"] == asked));
        let [fixed_ip] = fitting.collect::<Vec<_>>()[..] else {
            return Err(bad_request("exactly one IPv4 address of the port must be meant"));
        };
        let router =
            self.router_between(fixed_ip.text("subnet_id"), row.text("floating_network_id"))?;
        row.merge(&json!({
            "port_id": port.id(),
            "fixed_ip_address": fixed_ip["ip_address"],
            "router_id": router,
            "status": "ACTIVE",
        }));
        let is_rival = |other: &Value| {
            let same = ["fixed_ip_address", "floating_network_id"];
            other.id() != row.id() && same.iter().all(|field| other[field] == row[field])
        };
        if self[Kind::FloatingIp].with("port_id", port.id()).any(is_rival) {
            let message = "That fixed IP already has a floating IP on this external network.";
            return Err(Error::typed(409, "FloatingIPPortAlreadyAssociated", message));
        }
        Ok(())
    }

    /// Among several, the one that has the subnet's gateway address.
    pub(super) fn router_between(&self, subnet: &str, external: &str) -> Result<&str> {
        let gateway = &self.find(Kind::Subnet, subnet)?["gateway_ip"];
        let routers =
            self.interfaces_on(subnet).map(|(port, ip)| (ip != gateway, port.text("device_id")));
        let leads_out =
            |router| self.gateway_port(router).is_some_and(|it| it["network_id"] == external);
        routers.filter(|it| leads_out(it.1)).min().map(|it| it.1).ok_or_else(|| {
            let message =
                format!("External network {external} is not reachable from subnet {subnet}.");
            Error::typed(404, "ExternalGatewayForFloatingIPNotFound", message)
        })
    }
}
