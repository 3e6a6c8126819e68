//! DHCP agents. Each hosts every network that has a subnet, and wants a port there.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::service_ports::{DHCP_OWNER, service_port};
use super::{Kind, Neutron};
use crate::http::{Request, Response, Result};
use crate::table::Row;

impl Neutron {
    pub(super) fn agents_of_network(&self, id: &str, request: &Request) -> Result {
        request.caller.require_admin("get_dhcp-agents")?;
        let mut agents = self.dhcp_agents();
        agents.retain(|_| self.is_hosted(id));
        Ok(Response::ok(json!({"agents": agents})))
    }

    pub(super) fn networks_of_agent(&self, id: &str) -> Response {
        let is_dhcp = self.dhcp_agents().iter().any(|agent| agent.id() == id);
        let networks = self[Kind::Network].iter().filter(|it| is_dhcp && self.is_hosted(it.id()));
        Response::ok(json!({"networks": networks.cloned().collect::<Value>()}))
    }

    pub(crate) fn set_dhcp_agents(&mut self, count: usize) {
        self.dhcp_agents = count;
        for network in self[Kind::Network].clone().iter() {
            self.address_dhcp_ports(network.id());
        }
    }

    /// Each agent has a port per segment that it reaches. One that cannot have an address on each
    /// subnet with DHCP stays as it is, and tells nobody.
    pub(super) fn address_dhcp_ports(&mut self, network: &str) {
        let mut segments = BTreeMap::<String, Vec<String>>::new();
        for subnet in self[Kind::Subnet].with("network_id", network) {
            let served = segments.entry(subnet.text("segment_id").into()).or_default();
            served.extend((subnet["enable_dhcp"] == true).then(|| subnet.id().to_owned()));
        }
        for agent in self.dhcp_agents() {
            for (segment, subnets) in &segments {
                if segment.is_empty() || self.reaches(agent.text("host"), segment) {
                    self.address_dhcp_port(network, agent.text("host"), segment, subnets);
                }
            }
        }
    }

    fn address_dhcp_port(&mut self, network: &str, host: &str, segment: &str, subnets: &[String]) {
        let device = format!("dhcp-{host}-{network}-{segment}");
        if subnets.is_empty() {
            return self[Kind::Port].remove_with("device_id", &device);
        }
        let project = self[Kind::Network].get(network).map_or("", |it| it.text("project_id"));
        let known = self[Kind::Port].with("device_id", &device).next().cloned();
        let mut port = known.unwrap_or_else(|| service_port(network, project, DHCP_OWNER, &device));
        port.merge(&json!({"binding:host_id": host, "binding:vif_type": "ovs"}));
        let on = |subnet: &String| {
            let held = port.items("fixed_ips").iter().find(|it| it["subnet_id"] == *subnet);
            held.cloned().unwrap_or_else(|| json!({"subnet_id": subnet}))
        };
        if let Ok(fixed_ips) = self.allocate(&port, Some(&Vec::from_iter(subnets.iter().map(on)))) {
            port["fixed_ips"] = fixed_ips;
            self[Kind::Port].put(port);
        }
    }

    fn is_hosted(&self, network: &str) -> bool {
        self[Kind::Subnet].with("network_id", network).next().is_some()
    }

    fn dhcp_agents(&self) -> Vec<Value> {
        self.agents().into_iter().filter(|agent| agent["agent_type"] == "DHCP agent").collect()
    }
}
