//! Finds the pod that a request means by a host or a physical network.

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use moka::future::Cache;
use trefoil_plugin::pod::zone;
use trefoil_pods::agents::reaching;
use trefoil_store::Db;
use trefoil_store::table::Pod;
use trefoil_store::value::PodId;

use crate::error::Result;
use crate::{Clients, JobError, Jobs};

/// Long enough that a burst of ports does not ask every pod for each.
const REMEMBERED: Duration = Duration::from_secs(2);

/// The hosts that have just been found.
#[derive(Clone)]
pub(crate) struct KnownHosts(Cache<String, PodId>);

impl KnownHosts {
    pub(crate) fn new() -> Self {
        Self(Cache::builder().time_to_live(REMEMBERED).build())
    }
}

impl Jobs {
    /// The pod whose Neutron has an agent on `host`. It fails if a pod that may have it is silent.
    pub async fn pod_of_host(&self, host: &str) -> Result<Option<PodId>> {
        if let Some(pod) = self.hosts.0.get(host).await {
            return Ok(Some(pod));
        }
        let found = ask_for_host(self.plugin.db(), &self.clients, host).await?;
        if let Some(pod) = found {
            self.hosts.0.insert(host.into(), pod).await;
        }
        Ok(found)
    }
}

async fn ask_for_host(db: &Db, clients: &Clients, host: &str) -> Result<Option<PodId>> {
    let mut answers = FuturesUnordered::new();
    for pod in zone::pods(db).await? {
        let neutron = clients.of(&pod).neutron();
        answers.push(async move { (pod, neutron.agents(&[("host", host)]).await) });
    }
    let mut outcome = Ok(None);
    while let Some((pod, answer)) = answers.next().await {
        match answer {
            Ok(agents) if agents.iter().any(|agent| agent.host == host) => {
                if !pod.is_foreign() {
                    return Ok(Some(pod.id));
                }
                // Its word counts only if no other pod has the host.
                outcome = outcome.map(|_| Some(pod.id));
            }
            Err(error) if outcome.as_ref().is_ok_and(Option::is_none) || !pod.is_foreign() => {
                outcome = Err(JobError::from(error));
            }
            _ => {}
        }
    }
    outcome
}

/// The pods that have a host or a VLAN range on `physnet`. It fails if one is silent.
pub async fn pods_with_physnet(db: &Db, clients: &Clients, physnet: &str) -> Result<Vec<Pod>> {
    let has_it = async |pod: Pod| {
        let has_it = pod.vlan_ranges.iter().any(|range| range.physnet == physnet)
            || !reaching(&clients.of(&pod).neutron().agents(&[]).await?, physnet).is_empty();
        Ok(has_it.then_some(pod))
    };
    let answers = join_all(zone::pods(db).await?.into_iter().map(has_it)).await;
    answers.into_iter().filter_map(Result::transpose).collect()
}
