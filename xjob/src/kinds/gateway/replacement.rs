//! Letting a new gateway in although the pod's only one cannot be told of it.
//!
//! The old one believes itself alone, and would forward beside the new one whenever it came back. So
//! its port is deleted first. It learns of its next port and of the new gateway in one call.

use futures::future::join_all;
use trefoil_l2gw_drivers::Switch;
use trefoil_l2gw_protocol::Observed;
use trefoil_plugin::intent::{self, GatewayIntent, Link, connection_to};
use trefoil_store::table::Gateway;

use crate::error::Result;
use crate::kinds::neutron::InPod;
use crate::runner::run::Run;

/// True if the old gateway can do no more harm. One that has only lost trefoil is left forwarding,
/// unless the operator has drained it.
pub(super) async fn cut_off_if_dead(
    run: &Run,
    intent: &GatewayIntent,
    link: &Link,
) -> Result<bool> {
    let old = link.members.iter().find(|member| intent.connection_of(member.id).is_some());
    let Some(old) = old.filter(|old| old.switch.is_none()) else { return Ok(false) };
    if ask(run, link, old).await.is_some() || !(old.drained || is_unheard(run, link, old).await) {
        return Ok(false);
    }
    tracing::warn!(host = old.host, "replacing a gateway that does not answer");
    if let Some(port) = intent.part_of(old.id) {
        InPod::new(run, port).delete().await?;
        let network = link.network.id;
        run.write(|op| async move { intent::gateway_part_removed(&op, network, port).await })
            .await?;
    }
    Ok(true)
}

/// Whether some agent in another pod misses its heartbeats, and none has them.
async fn is_unheard(run: &Run, link: &Link, old: &Gateway) -> bool {
    let agents = link.peers.iter().flatten().filter(|peer| peer.switch.is_none());
    let answers = join_all(agents.map(|peer| ask(run, link, peer))).await;
    let hears = |seen: &Observed| seen.reachable.get(&*old.tunnel_ip).copied();
    answers.iter().flatten().filter_map(hears).max() == Some(false)
}

/// `None` unless it answers, and holds the network.
async fn ask(run: &Run, link: &Link, agent: &Gateway) -> Option<Observed> {
    let to = connection_to(agent, link.network.id, None);
    let line = run.jobs.lines.to(&to, Switch::default()).ok()?;
    line.call(line.driver.observe(link.network.id.into())).await.ok()?
}
