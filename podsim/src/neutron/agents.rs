//! The agents on a pod's hosts, which tell the physical networks that each host reaches.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Neutron;
use crate::http::{Request, Response};

/// What binds a pod's ports.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    /// Zed with OVN, as in the lab.
    Ovn,
    /// Zed with the Open vSwitch agent. Only the first host has a DHCP agent.
    OpenVswitch,
    /// The same from 2023.1 on, when a host can have several segments of a network.
    OpenVswitchAntelope,
}

/// The first host reaches `rack1`, and the second `rack2`.
pub(super) fn stock_physnets(hosts: [String; 2]) -> BTreeMap<String, Vec<String>> {
    let own = |rack: &str| ["physnet1", "public", rack].map(String::from).into();
    hosts.into_iter().zip([own("rack1"), own("rack2")]).collect()
}

impl Neutron {
    /// For admins to see.
    pub(super) fn agents(&self, request: &Request) -> Response {
        let mut agents = Vec::new();
        for (at, (host, physnets)) in self.physnets.iter().enumerate() {
            let mut add = |kind: &str, configurations| {
                agents.push(json!({
                    "host": host, "agent_type": kind, "configurations": configurations,
                    "alive": true, "admin_state_up": true,
                }));
            };
            let bridges = physnets.iter().map(|physnet| (physnet, format!("br-{physnet}")));
            if self.backend == Backend::Ovn {
                let pairs: Vec<_> =
                    bridges.map(|(name, bridge)| format!("{name}:{bridge}")).collect();
                add("OVN Controller Gateway agent", json!({"bridge-mappings": pairs.join(",")}));
            } else {
                add("Open vSwitch agent", json!({"bridge_mappings": bridges.collect::<Value>()}));
                if at == 0 {
                    add("DHCP agent", json!({}));
                }
            }
        }
        agents.retain(|agent| {
            request.caller.is_admin() && request.param("host").is_none_or(|it| agent["host"] == it)
        });
        Response::ok(json!({"agents": agents}))
    }
}
