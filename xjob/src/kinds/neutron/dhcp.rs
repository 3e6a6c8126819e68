//! What a pod's DHCP agents need from trefoil, which is mostly addresses.
//!
//! Each agent that hosts a network takes an address from the pool of each subnet with DHCP. No API
//! tells how many agents a network will get, so the pod is asked once it has chosen them. An agent
//! that has found no address tries again when the subnet changes.

use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::intent::{self, WantedNetwork};
use trefoil_store::value::{ResourceType, SubnetId};

use super::listed::Listed;
use super::owner;
use crate::JobError;
use crate::error::Result;
use crate::runner::run::Run;

#[derive(Deserialize)]
struct Named {
    id: String,
}

/// Has the copy's pools widened to what the pod needs, by the job's next run.
pub(super) async fn make_room(run: &Run, wanted: &WantedNetwork, network_id: &str) -> Result<()> {
    let Some(reserved) = wanted.service_addresses else { return Ok(()) };
    let needed = takers(run, network_id).await?.max(run.pod.service_addresses as usize);
    if needed <= reserved {
        return Ok(());
    }
    let (id, pod) = (wanted.network.id, run.pod.id);
    match run.write(async |op| intent::widen_pools(&op, id, pod, needed).await).await? {
        Some(subnet) => Err(JobError::Failed(format!(
            "the pod's DHCP service needs {needed} addresses on subnet {subnet}, which has too few \
             left; free one, or widen the subnet's allocation pools"
        ))),
        None => Ok(()),
    }
}

/// Has the agents read a subnet's network anew, by an update that changes nothing.
///
/// An agent with several segments of a network keeps only the last in its cache, and so tells only
/// that one's dnsmasq of a new or changed port.
pub(super) async fn refresh(run: &Run, subnet: SubnetId) -> Result<()> {
    let id = run.needed(ResourceType::Subnet, subnet).await?;
    run.neutron().update::<Value>("subnets", &id, &json!({})).await?;
    Ok(())
}

/// The pod's ids of each network that a DHCP agent hosts, and of that agent.
pub(super) async fn hosted_networks(run: &Run) -> Result<Vec<(String, String)>> {
    let mut hosted = Vec::new();
    let agents = run.neutron().list::<Named>("agents", &[("agent_type", "DHCP agent")]).await;
    for Named { id: agent } in none_if_absent(agents)? {
        let path = ["agents", &agent, "dhcp-networks"];
        let networks = run.neutron().pages::<Named>("networks", |client| client.get(&path)).await;
        hosted.extend(none_if_absent(networks)?.into_iter().map(|it| (it.id, agent.clone())));
    }
    Ok(hosted)
}

/// How many ports want an address, where DHCP agents are among them.
async fn takers(run: &Run, network_id: &str) -> Result<usize> {
    let (neutron, path) = (run.neutron(), ["networks", network_id, "dhcp-agents"]);
    let agents =
        none_if_absent(neutron.pages::<Named>("agents", |client| client.get(&path)).await)?;
    if agents.is_empty() {
        return Ok(0);
    }
    let owners = [owner::DHCP, owner::METADATA].map(|owner| ("device_owner", owner));
    let filters = [&[("network_id", network_id)], &owners[..]].concat();
    let ports: Vec<Listed> = neutron.list("ports", &filters).await?;
    let count = |owner| ports.iter().filter(|port| port.device_owner == owner).count();
    // The port of an agent that has left keeps its addresses. OVN can have agents too, for bare metal.
    Ok(agents.len().max(count(owner::DHCP)) + count(owner::METADATA))
}

/// A pod need not have the agents' API.
fn none_if_absent<T>(listed: Result<Vec<T>, trefoil_pods::Error>) -> Result<Vec<T>> {
    match listed {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        listed => Ok(listed?),
    }
}
