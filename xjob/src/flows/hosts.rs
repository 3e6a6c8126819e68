//! Finds the pod that a request means by a host or a physical network.

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use trefoil_plugin::pod::zone;
use trefoil_pods::Cloud;
use trefoil_pods::agents::reaching;
use trefoil_store::Db;
use trefoil_store::table::Pod;
use trefoil_store::value::PodId;

use crate::JobError;
use crate::error::Result;

/// The pod whose Neutron has an agent on `host`. It fails if a pod that may have it is silent.
pub async fn pod_of_host(db: &Db, cloud: &Cloud, host: &str) -> Result<Option<PodId>> {
    let pods = zone::pods(db).await?;
    let mut answers = FuturesUnordered::new();
    for pod in pods {
        let neutron = cloud.region(&pod.region_name).neutron();
        answers.push(async move { (pod.id, neutron.agents(&[("host", host)]).await) });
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
pub async fn pods_with_physnet(db: &Db, cloud: &Cloud, physnet: &str) -> Result<Vec<Pod>> {
    let has_it = async |pod: Pod| {
        let has_it = pod.vlan_ranges.iter().any(|range| range.physnet == physnet)
            || !reaching(&cloud.region(&pod.region_name).neutron().agents(&[]).await?, physnet)
                .is_empty();
        Ok(has_it.then_some(pod))
    };
    let answers = join_all(zone::pods(db).await?.into_iter().map(has_it)).await;
    answers.into_iter().filter_map(Result::transpose).collect()
}
