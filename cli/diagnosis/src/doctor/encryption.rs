//! Whether each of a gateway's links is encrypted and has a handshake, or is clear by choice.

use std::net::IpAddr;

use trefoil_l2gw_drivers::Error;
use trefoil_l2gw_protocol::{LinkState, ObservedLinks};
use trefoil_plugin::pod::links::Mesh;
use trefoil_store::table::Gateway;

use crate::Finding;
use crate::finding::{Check, listed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Encrypted,
    /// Simulated agents have no handshakes.
    Untried,
    Clear,
    /// A switch cannot encrypt, and the operator has not chosen a clear link.
    Lacking,
    Untold,
    StillClear,
    NoHandshake,
}

/// `seen` is `None` of a switch. Peers with the same verdict share a finding.
pub(super) fn judge(
    check: &Check,
    mesh: &Mesh,
    gateway: &Gateway,
    seen: Option<Result<ObservedLinks, Error>>,
) -> Vec<Finding> {
    let seen = match seen.transpose() {
        Ok(seen) => seen,
        Err(error) => return vec![check.failed(error, "Read the agent's log.")],
    };
    let link = |peer: &Gateway| seen.as_ref()?.peers.get(&*peer.tunnel_ip).copied();
    let verdict = |peer: &Gateway| match (mesh.clear.join(gateway, peer), &seen) {
        _ if mesh.clear.are_lacking(gateway, peer) => Verdict::Lacking,
        (_, None) => Verdict::Clear,
        (is_clear, Some(seen)) => of_agent(is_clear, seen, *peer.tunnel_ip),
    };
    let mut peers = Vec::from_iter(mesh.peers_of(gateway).map(|peer| (verdict(peer), peer)));
    peers.sort_by_key(|&(verdict, _)| verdict);
    let finding = |alike: &[(Verdict, &Gateway)]| {
        let name = |(_, peer): &(_, &Gateway)| match link(peer).and_then(|it| it.handshake_seconds)
        {
            Some(age) => format!("{} (last handshake {age} s ago)", peer.host),
            None => peer.host.clone(),
        };
        describe(check, alike[0].0, &listed(alike.iter().map(name)))
    };
    peers.chunk_by(|one, next| one.0 == next.0).map(finding).collect()
}

fn of_agent(is_clear: bool, seen: &ObservedLinks, peer: IpAddr) -> Verdict {
    let Some(link) = seen.peers.get(&peer) else { return Verdict::Untold };
    match (is_clear, link.state) {
        (true, LinkState::Clear) => Verdict::Clear,
        (true, _) | (false, LinkState::Clear) => Verdict::Untold,
        (false, LinkState::StillClear) => Verdict::StillClear,
        _ if link.has_session() => Verdict::Encrypted,
        _ if seen.lacks_session(peer) => Verdict::NoHandshake,
        _ => Verdict::Untried,
    }
}

fn describe(check: &Check, verdict: Verdict, peers: &str) -> Finding {
    const REACH: &str = "See that both agents answer trefoil, and that one of the two reaches the other's \
                         WireGuard, on UDP 9798 by default. Behind NAT, set the gateway's --public-endpoint.";
    match verdict {
        Verdict::Encrypted => check.ok(format!("encrypted to {peers}")),
        Verdict::Untried => {
            check.unchecked(format!("to be encrypted to {peers}, but it is a simulated agent"))
        }
        Verdict::Clear => check.warning(
            format!("clear by choice to {peers}"),
            "Unless you trust the way between them, run `trefoil links encrypt` with the two pods.",
        ),
        Verdict::Lacking => check.failed(
            format!("nothing passes to {peers}, since a switch cannot encrypt"),
            "If you trust the way between the two pods, run `trefoil links clear` for them.",
        ),
        Verdict::Untold => check.failed(
            format!("it has not been told of its links to {peers}"),
            "See that trefoil runs, and look for a failing job with `trefoil jobs list`.",
        ),
        Verdict::StillClear => {
            check.failed(format!("still clear to {peers}, until WireGuard works"), REACH)
        }
        Verdict::NoHandshake => {
            check.failed(format!("no WireGuard session with {peers}, so nothing passes"), REACH)
        }
    }
}

#[cfg(test)]
mod tests {
    use trefoil_l2gw_protocol::{Implementation, ObservedLink};

    use super::*;

    #[test]
    fn only_a_link_with_a_recent_handshake_counts_as_encrypted() {
        for (is_clear, state, handshake_seconds, verdict) in [
            (false, LinkState::Encrypted, Some(100), Verdict::Encrypted),
            (false, LinkState::Encrypted, Some(1000), Verdict::NoHandshake),
            (false, LinkState::Encrypted, None, Verdict::NoHandshake),
            (false, LinkState::StillClear, Some(1), Verdict::StillClear),
            (false, LinkState::Clear, None, Verdict::Untold),
            (true, LinkState::Clear, None, Verdict::Clear),
            (true, LinkState::Encrypted, Some(1), Verdict::Untold),
        ] {
            let link = ObservedLink { state, endpoint: None, handshake_seconds };
            let peer = IpAddr::from([192, 0, 2, 1]);
            let seen = ObservedLinks {
                public_key: format!("{}=", "A".repeat(43)).parse().unwrap(),
                port: 9798,
                implementation: Some(Implementation::Kernel),
                peers: [(peer, link)].into(),
            };
            assert_eq!(of_agent(is_clear, &seen, peer), verdict);
        }
    }
}
