//! The links of a pod's agents to all other gateways.

use std::time::Duration;

use futures::future::join_all;
use trefoil_l2gw_protocol::{ObservedLinks, WantedLink, WantedLinks, WireGuardPeer};
use trefoil_plugin::pod::links::{self, Mesh};
use trefoil_store::table::Gateway;

use crate::error::Result;
use crate::runner::run::{Next, Run};
use crate::{JobError, Jobs};

/// Between calls to an agent that has never answered. It may be registered before it is installed.
const FIRST_CONTACT: Duration = Duration::from_secs(5);

/// No agent's trouble keeps another from being served.
pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let mesh = &Mesh::read(run.db()).await?;
    let own = Vec::from_iter(mesh.agents().filter(|agent| agent.pod_id == run.pod.id));
    let mut next = Next::Rest;
    for (agent, outcome) in own.iter().zip(join_all(own.iter().map(|it| tell(run, mesh, it))).await)
    {
        match outcome {
            Err(JobError::Gateway(_)) if agent.public_key.is_none() => {
                next = Next::LookAgain(FIRST_CONTACT)
            }
            outcome => outcome?,
        }
    }
    Ok(next)
}

async fn tell(run: &Run, mesh: &Mesh, agent: &Gateway) -> Result<()> {
    let peers = mesh.peers_of(agent).map(|peer| (*peer.tunnel_ip, link(mesh, agent, peer)));
    let generation = run.lease.fence.unsigned_abs();
    let wanted = WantedLinks { generation, tunnel_ip: *agent.tunnel_ip, peers: peers.collect() };
    let line = run.jobs.lines.to_gateway(agent)?;
    let ObservedLinks { public_key, port, .. } = line.call(line.driver.set_links(&wanted)).await?;
    let public_key = &public_key.to_string();
    if (agent.public_key.as_ref(), agent.wireguard_port) == (Some(public_key), Some(port.into())) {
        return Ok(());
    }
    run.write(async |op| links::note_key(&op.tx, agent.id, public_key, port).await).await
}

fn link(mesh: &Mesh, from: &Gateway, to: &Gateway) -> WantedLink {
    let public_key = to.public_key.as_ref().and_then(|key| key.parse().ok());
    match public_key.zip(links::endpoint(from, to)) {
        _ if mesh.clear.join(from, to) => WantedLink::Clear,
        Some((public_key, endpoint)) => {
            WantedLink::Encrypted(WireGuardPeer { public_key, endpoint })
        }
        None => WantedLink::Keyless,
    }
}

impl Jobs {
    /// Returns once the other agents have the new key. The links are down until they do.
    pub async fn rotate_key(&self, agent: &Gateway) -> Result<()> {
        let line = self.lines.to_gateway(agent)?;
        let rotated = line.call(line.driver.rotate_key()).await;
        // Even after an error, since it may be the answer that was lost.
        let own = links::job(agent.pod_id);
        self.enqueue(own, "").await?;
        rotated?;
        self.finish(own).await?;
        let jobs = Mesh::read(self.plugin.db()).await?.jobs();
        join_all(jobs.into_iter().map(|job| self.finish(job))).await.into_iter().collect()
    }
}
