//! The agents on a pod's hosts, which tell the physical networks that each host reaches.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Kind, Neutron};
use crate::http::{Request, Response, Result};
use crate::table::is_spelled;

/// The first host reaches `rack1`, and the second `rack2`.
pub(super) fn stock_physnets(hosts: [String; 2]) -> BTreeMap<String, Vec<String>> {
    let own = |rack: &str| ["physnet1", "public", rack].map(String::from).into();
    hosts.into_iter().zip([own("rack1"), own("rack2")]).collect()
}

impl Neutron {
    /// For admins to see.
    pub(super) fn handle_agents(&self, request: &Request) -> Result {
        let mut agents = self.agents();
        agents.retain(|_| request.caller.is_admin());
        match (&*request.method, &request.segments()[1..]) {
            ("GET", []) => {
                for field in ["id", "host", "agent_type"] {
                    agents.retain(|it| {
                        request.param(field).is_none_or(|text| is_spelled(&it[field], text))
                    });
                }
                Ok(self.page("agents", agents, request))
            }
            ("GET", [id, "dhcp-networks"]) => Ok(self.networks_of_agent(id)),
            _ => Err(request.not_simulated()),
        }
    }

    pub(super) fn agents_of_router(&self, id: &str, request: &Request) -> Result {
        request.caller.require_admin("get_l3-agents")?;
        self.find(Kind::Router, id)?;
        let is_hosted = self.hosts_internal_routers || self.gateway_port(id).is_some();
        let host = self.physnets.keys().next().filter(|_| is_hosted);
        let agent = host.map(|host| {
            json!({"id": format!("{host}-L3-agent"), "host": host, "agent_type": "L3 agent"})
        });
        Ok(Response::ok(json!({"agents": Vec::from_iter(agent)})))
    }

    pub(super) fn agents(&self) -> Vec<Value> {
        let mut agents = Vec::new();
        for (at, (host, physnets)) in self.physnets.iter().enumerate() {
            let mut add = |kind: &str, configurations| {
                let id = format!("{host}-{}", kind.replace(' ', "-"));
                agents.push(json!({
                    "id": id, "host": host, "agent_type": kind, "configurations": configurations,
                    "alive": true, "admin_state_up": true,
                }));
            };
            if self.has_metadata_agents {
                add(
                    if self.backend.is_ovn() { "OVN Metadata agent" } else { "Metadata agent" },
                    json!({}),
                );
            }
            let bridges = physnets.iter().map(|physnet| (physnet, format!("br-{physnet}")));
            if self.backend.is_ovn() {
                let pairs: Vec<_> =
                    bridges.map(|(name, bridge)| format!("{name}:{bridge}")).collect();
                add("OVN Controller Gateway agent", json!({"bridge-mappings": pairs.join(",")}));
            } else {
                add("Open vSwitch agent", json!({"bridge_mappings": bridges.collect::<Value>()}));
                if at < self.dhcp_agents {
                    add("DHCP agent", json!({}));
                }
            }
        }
        agents
    }
}
