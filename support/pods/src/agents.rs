//! A pod's hosts and their physical networks, as its Neutron's agents tell.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Neutron};

const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub host: String,
    pub agent_type: String,
    alive: bool,
    admin_state_up: bool,
    configurations: Value,
}

impl Agent {
    /// Open vSwitch's own firewall tracks every connection, although its pod takes stateless
    /// groups. The other one, iptables, has servers plugged through a Linux bridge.
    pub fn ignores_statelessness(&self) -> bool {
        self.agent_type == "Open vSwitch agent" && self.configurations["ovs_hybrid_plug"] != true
    }

    pub fn reaches(&self, physnet: &str) -> bool {
        let settings = &self.configurations;
        // OVN passes on the chassis's `physnet:bridge,...` as it is.
        let mut of_chassis = settings["bridge-mappings"].as_str().unwrap_or_default().split(',');
        let tables = ["bridge_mappings", "interface_mappings", "device_mappings"];
        of_chassis.any(|it| it.split_once(':').is_some_and(|(name, _)| name.trim() == physnet))
            || tables.iter().any(|table| settings[table].get(physnet).is_some())
    }

    /// OVN answers DHCP on each host by itself.
    pub fn serves_dhcp(&self) -> bool {
        let is_server =
            self.agent_type == "DHCP agent" || self.agent_type.starts_with("OVN Controller");
        is_server && self.alive && self.admin_state_up
    }

    pub fn takes_several_segments(&self) -> bool {
        self.agent_type == "Open vSwitch agent"
    }
}

impl Neutron {
    pub async fn agents(&self, filters: &[(&str, &str)]) -> Result<Vec<Agent>, Error> {
        self.pages("agents", |client| client.get(&["agents"]).query(filters).deadline(DEADLINE))
            .await
    }
}

pub fn reaching<'a>(agents: &'a [Agent], physnet: &str) -> BTreeSet<&'a str> {
    agents.iter().filter(|agent| agent.reaches(physnet)).map(|agent| &*agent.host).collect()
}
