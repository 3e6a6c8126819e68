//! Whether a network's frames pass between two pods, as their gateways tell it.

use std::collections::BTreeSet;

use serde::Serialize;
use trefoil_l2gw_protocol::{LinkState, ObservedLink, Role};
use trefoil_store::value::PodId;
use trefoil_xjob::Inspection;

#[derive(Serialize)]
pub(super) struct Tunnel {
    pub(super) pod_ids: [PodId; 2],
    pub(super) state: TunnelState,
    #[serde(flatten)]
    encryption: Encryption,
}

#[derive(Serialize)]
pub(super) struct Encryption {
    /// `None` if no agent says.
    pub(super) encryption: Option<LinkState>,
    pub(super) handshake_seconds: Option<u64>,
}

impl Encryption {
    /// The least safe state and the latest handshake.
    pub(super) fn of(links: impl IntoIterator<Item = ObservedLink>) -> Self {
        let links = Vec::from_iter(links);
        Self {
            encryption: links.iter().map(|link| link.state).max(),
            handshake_seconds: links.iter().filter_map(|link| link.handshake_seconds).min(),
        }
    }
}

/// Of the two ends' views, the later in this order holds. One end can vouch for both, since it
/// counts a peer as reachable only while heartbeats pass both ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TunnelState {
    Unknown,
    Up,
    Down,
}

/// `inspections` are those of one network.
pub(super) fn between_pods(inspections: &[Inspection]) -> Vec<Tunnel> {
    let pods: BTreeSet<_> = inspections.iter().map(|it| it.connection.pod_id).collect();
    let pairs = pods.iter().flat_map(|&a| pods.range(a..).skip(1).map(move |&b| (a, b)));
    let tunnel = |(a, b)| Tunnel {
        pod_ids: [a, b],
        state: seen_from(inspections, a, b).max(seen_from(inspections, b, a)),
        encryption: Encryption::of(links(inspections, a, b).chain(links(inspections, b, a))),
    };
    pairs.map(tunnel).collect()
}

/// Those of all the gateways in one pod to all in another.
fn links(
    inspections: &[Inspection],
    here: PodId,
    there: PodId,
) -> impl Iterator<Item = ObservedLink> {
    inspections.iter().filter(move |it| it.connection.pod_id == here).flat_map(move |it| {
        let remotes = it.remotes.iter().filter(move |remote| remote.pod_id == there);
        remotes.filter_map(|remote| it.seen()?.links.get(&remote.tunnel_ip).copied())
    })
}

fn seen_from(inspections: &[Inspection], here: PodId, there: PodId) -> TunnelState {
    let mut local = inspections.iter().filter(|it| it.connection.pod_id == here);
    let answered = local.clone().filter_map(|it| Some((it, it.seen()?)));
    let active = answered.filter(|(_, seen)| seen.role == Role::Active);
    let Some((inspection, seen)) = active.max_by_key(|(_, seen)| seen.precedence()) else {
        let is_any_silent = local.any(|it| it.observed.is_err());
        return if is_any_silent { TunnelState::Unknown } else { TunnelState::Down };
    };
    if !seen.ready {
        return TunnelState::Down;
    }
    let mut remotes = inspection.remotes.iter().filter(|remote| remote.pod_id == there);
    let Some(remote) = remotes.find(|remote| seen.peers.contains(&remote.tunnel_ip)) else {
        return TunnelState::Down;
    };
    match seen.reachable.get(&remote.tunnel_ip).filter(|_| !remote.is_switch) {
        Some(true) => TunnelState::Up,
        Some(false) => TunnelState::Down,
        None => TunnelState::Unknown,
    }
}
