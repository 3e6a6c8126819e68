//! Whether a network's frames pass between two pods, as their gateways tell it.

use std::collections::BTreeSet;

use trefoil_admin::{Encryption, Tunnel, TunnelState};
use trefoil_l2gw_protocol::{ObservedLink, Role};
use trefoil_store::value::PodId;
use trefoil_xjob::Inspection;

/// The least safe state and the latest handshake.
pub(super) fn encryption(links: impl IntoIterator<Item = ObservedLink>) -> Encryption {
    let links = Vec::from_iter(links);
    Encryption {
        encryption: links.iter().map(|link| link.state).max(),
        handshake_seconds: links.iter().filter_map(|link| link.handshake_seconds).min(),
    }
}

/// `inspections` are those of one network.
pub(super) fn between_pods(inspections: &[Inspection]) -> Vec<Tunnel> {
    let pods: BTreeSet<_> = inspections.iter().map(|it| it.connection.pod_id).collect();
    let pairs = pods.iter().flat_map(|&a| pods.range(a..).skip(1).map(move |&b| (a, b)));
    let tunnel = |(a, b): (PodId, PodId)| Tunnel {
        pod_ids: [a.into(), b.into()],
        state: seen_from(inspections, a, b).max(seen_from(inspections, b, a)),
        encryption: encryption(links(inspections, a, b).chain(links(inspections, b, a))),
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
