//! What one pod's active gateway has in its tables about another's.

use std::net::IpAddr;

use trefoil_l2gw_protocol::{Mac, Observed};

use crate::Finding;
use crate::finding::Check;
use crate::trace::bottom::Member;

#[derive(Clone, Copy)]
pub(super) struct Active<'a> {
    pub(super) member: &'a Member,
    pub(super) seen: &'a Observed,
}

pub(super) fn flooding(check: &Check, near: Active, far: &Member, repair: &str) -> Finding {
    let (host, peer) = (&near.member.host, format!("{} ({})", far.host, far.tunnel_ip));
    // A switch answers no heartbeats.
    let is_heard = near.seen.reachable.get(&far.tunnel_ip).filter(|_| !far.is_switch);
    match (is_heard, near.seen.peers.contains(&far.tunnel_ip)) {
        (Some(false), _) => check.failed(
            format!("no heartbeats pass between {host} and {peer}"),
            format!(
                "Mend the WAN between {} and {}, and let VXLAN and heartbeats (UDP) through its \
                 firewalls. `trefoil doctor` probes it.",
                near.member.tunnel_ip, far.tunnel_ip
            ),
        ),
        (_, false) => check.failed(format!("{host} has no tunnel to {peer}"), repair),
        (Some(true), true) => check.ok(format!("{host} has a tunnel to {peer}, and hears it")),
        (None, true) => {
            check.unchecked(format!("{host} has a tunnel to {peer}, but no heartbeats"))
        }
    }
}

/// Without an entry a frame is flooded, and still arrives. With a wrong one it does not.
pub(super) fn entry(
    check: &Check,
    Active { member: Member { host, .. }, seen }: Active,
    far: &Member,
    (mac, ip): (Mac, IpAddr),
    repair: &str,
) -> Finding {
    let usurper = seen.remote_macs.iter().find(|it| it.ips.contains(&ip) && it.mac != mac);
    match (usurper, seen.remote_macs.iter().find(|it| it.mac == mac)) {
        (Some(other), _) => {
            check.failed(format!("{host} answers for {ip} with {}, not {mac}", other.mac), repair)
        }
        (None, Some(own)) if own.peer != far.tunnel_ip => check
            .failed(format!("{host} sends {mac} to {}, not {}", own.peer, far.tunnel_ip), repair),
        (None, Some(_)) => check.ok(format!("{host} has the remote MAC {mac} of {ip}")),
        (None, None) if seen.population => {
            check.warning(format!("{host} lacks the remote MAC {mac} of {ip}, and floods"), repair)
        }
        (None, None) => check.ok(format!("{host} floods, and learns {mac}")),
    }
}

#[cfg(test)]
mod tests {
    use trefoil_l2gw_protocol::RemoteMac;

    use super::*;
    use crate::Status;

    const MAC: Mac = Mac([2, 0, 0, 0, 0, 1]);

    fn ip(last: u8) -> IpAddr {
        [192, 0, 2, last].into()
    }

    fn judge(is_switch: bool, change: fn(&mut Observed)) -> [Status; 2] {
        let member = |last, is_switch| Member {
            host: format!("host{last}"),
            tunnel_ip: ip(last),
            is_switch,
            port_id: None,
            observed: Ok(None),
        };
        let mut seen = Observed {
            peers: [ip(2)].into(),
            reachable: [(ip(2), true)].into(),
            population: true,
            remote_macs: vec![RemoteMac { mac: MAC, ips: [ip(9)].into(), peer: ip(2) }],
            ..Observed::default()
        };
        change(&mut seen);
        let (own, far, check) = (member(1, false), member(2, is_switch), Check::new("", ""));
        let near = Active { member: &own, seen: &seen };
        [flooding(&check, near, &far, ""), entry(&check, near, &far, (MAC, ip(9)), "")]
            .map(|it| it.status)
    }

    #[test]
    fn only_what_loses_frames_is_a_failure() {
        use Status::{Failed, Ok, Unchecked, Warning};

        assert_eq!(judge(false, |_| {}), [Ok, Ok]);
        assert_eq!(judge(false, |it| it.peers.clear()), [Failed, Ok]);
        assert_eq!(judge(false, |it| it.reachable = [(ip(2), false)].into()), [Failed, Ok]);
        assert_eq!(judge(true, |it| it.reachable = [(ip(2), false)].into()), [Unchecked, Ok]);
        assert_eq!(judge(false, |it| it.reachable.clear()), [Unchecked, Ok]);
        assert_eq!(judge(false, |it| it.remote_macs[0].peer = ip(3)), [Ok, Failed]);
        assert_eq!(judge(false, |it| it.remote_macs[0].mac = Mac([2; 6])), [Ok, Failed]);
        assert_eq!(judge(false, |it| it.remote_macs.clear()), [Ok, Warning]);
        assert_eq!(judge(false, |it| (it.population, it.remote_macs) = (false, vec![])), [Ok, Ok]);
    }
}
