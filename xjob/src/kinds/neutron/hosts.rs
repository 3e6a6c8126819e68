//! A pod's hosts and their physical networks, as its Neutron's agents tell.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use serde::Deserialize;
use serde_json::Value;
use trefoil_plugin::pod::zone;
use trefoil_pods::{Error, Neutron};
use trefoil_store::table::Pod;
use trefoil_store::value::PodId;

use crate::error::Result;
use crate::{JobError, Jobs};

const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Agent {
    pub(super) host: String,
    pub(super) agent_type: String,
    alive: bool,
    admin_state_up: bool,
    configurations: Value,
}

impl Agent {
    pub(super) fn reaches(&self, physnet: &str) -> bool {
        let settings = &self.configurations;
        // OVN passes on the chassis's `physnet:bridge,...` as it is.
        let mut of_chassis = settings["bridge-mappings"].as_str().unwrap_or_default().split(',');
        let tables = ["bridge_mappings", "interface_mappings", "device_mappings"];
        of_chassis.any(|it| it.split_once(':').is_some_and(|(name, _)| name.trim() == physnet))
            || tables.iter().any(|table| settings[table].get(physnet).is_some())
    }

    /// OVN answers DHCP on each host by itself.
    pub(super) fn serves_dhcp(&self) -> bool {
        let is_server =
            self.agent_type == "DHCP agent" || self.agent_type.starts_with("OVN Controller");
        is_server && self.alive && self.admin_state_up
    }

    pub(super) fn takes_several_segments(&self) -> bool {
        self.agent_type == "Open vSwitch agent"
    }
}

pub(super) async fn agents(neutron: &Neutron) -> Result<Vec<Agent>, Error> {
    ask(neutron, &[]).await
}

pub(super) fn reaching<'a>(agents: &'a [Agent], physnet: &str) -> BTreeSet<&'a str> {
    agents.iter().filter(|agent| agent.reaches(physnet)).map(|agent| &*agent.host).collect()
}

async fn ask(neutron: &Neutron, filters: &[(&str, &str)]) -> Result<Vec<Agent>, Error> {
    neutron
        .pages("agents", |client| client.get(&["agents"]).query(filters).deadline(DEADLINE))
        .await
}

impl Jobs {
    /// The pod whose Neutron has an agent on `host`. It fails if a pod that may have it is silent.
    pub async fn pod_of_host(&self, host: &str) -> Result<Option<PodId>> {
        let pods = zone::pods(self.plugin.db()).await?;
        let mut answers = FuturesUnordered::new();
        for pod in pods {
            let neutron = self.client(&pod).neutron();
            answers.push(async move { (pod.id, ask(&neutron, &[("host", host)]).await) });
        }
        let mut outcome = Ok(None);
        while let Some((pod, answer)) = answers.next().await {
            match answer {
                Ok(agents) if agents.iter().any(|agent| agent.host == host) => {
                    return Ok(Some(pod));
                }
                Ok(_) => {}
                Err(error) => outcome = Err(JobError::from(error)),
            }
        }
        outcome
    }

    /// The pods that have a host or a VLAN range on `physnet`. It fails if one is silent.
    pub async fn pods_with_physnet(&self, physnet: &str) -> Result<Vec<Pod>> {
        let has_it = async |pod: Pod| {
            let has_it = pod.vlan_ranges.iter().any(|range| range.physnet == physnet)
                || !reaching(&agents(&self.client(&pod).neutron()).await?, physnet).is_empty();
            Ok(has_it.then_some(pod))
        };
        let answers = join_all(zone::pods(self.plugin.db()).await?.into_iter().map(has_it)).await;
        answers.into_iter().filter_map(Result::transpose).collect()
    }
}
