//! Which frames are sent, and what it means where each was last seen. No I/O.

use std::collections::BTreeMap;

use trefoil_l2gw_protocol::{Mac, ProbeFrame, ProbeReport};

use super::CHECK;
use crate::Finding;
use crate::finding::{Check, listed};

/// A host with a gateway and a probe.
#[derive(Clone)]
pub(super) struct Place {
    region: String,
    host: String,
    mac: Mac,
    pub(super) seen: ProbeReport,
    pub(super) is_active: bool,
    /// Why its agent did not answer last time.
    pub(super) silence: Option<String>,
}

/// A frame that should get from one place to another, both by their index.
pub(super) struct Trial {
    pub(super) from: usize,
    to: usize,
    kind: Kind,
    pub(super) frame: ProbeFrame,
}

/// Each needs what those before it need, so the first that fails says most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Broadcast,
    Unicast,
    FullSize,
}

impl Place {
    pub(super) fn new(region: &str, host: &str, mac: Mac) -> Self {
        let (region, host) = (region.into(), host.into());
        Self { region, host, mac, seen: ProbeReport::default(), is_active: false, silence: None }
    }
}

impl Trial {
    pub(super) fn has_arrived(&self, places: &[Place]) -> bool {
        places[self.to].seen.at_probe.contains(&self.frame.id)
    }
}

pub(super) fn plan(places: &[Place], mtu: u16) -> Vec<Trial> {
    let (mut trials, mut last_id, small) = (Vec::new(), 0, ProbeFrame::SMALLEST);
    let mut frame = |to, size| {
        last_id += 1;
        ProbeFrame { id: last_id, to, size }
    };
    for (from, source) in places.iter().enumerate() {
        let broadcast = frame(Mac::BROADCAST, small);
        for (to, target) in places.iter().enumerate().filter(|(_, it)| it.region != source.region) {
            let frames = [
                (Kind::Broadcast, broadcast),
                (Kind::Unicast, frame(target.mac, small)),
                (Kind::FullSize, frame(target.mac, mtu)),
            ];
            trials.extend(frames.map(|(kind, frame)| Trial { from, to, kind, frame }));
        }
    }
    trials
}

/// One finding for each direction between two pods.
pub(super) fn judge(places: &[Place], trials: &[Trial], mtu: u16) -> Vec<Finding> {
    let mut by_pods = BTreeMap::<_, Vec<&Trial>>::new();
    for trial in trials {
        let pods = (&places[trial.from].region, &places[trial.to].region);
        by_pods.entry(pods).or_default().push(trial);
    }
    let mut findings = Vec::new();
    for ((from, to), trials) in by_pods {
        let check = Check::new(CHECK, format!("{from} to {to}"));
        let ends = || places.iter().filter(|place| [from, to].contains(&&place.region));
        let lost = trials.iter().filter(|it| !it.has_arrived(places)).min_by_key(|it| it.kind);
        findings.push(match (lost, ends().find_map(|place| place.silence.as_ref())) {
            (None, _) => {
                let active = listed(ends().filter(|it| it.is_active).map(|it| &it.host));
                check.ok(format!("broadcast and unicast pass, up to {mtu} bytes; active: {active}"))
            }
            (Some(_), Some(why)) => check.unchecked(why),
            (Some(trial), None) => locate(&check, places, trial),
        });
    }
    findings
}

/// Names the first hop that the frame did not pass.
fn locate(check: &Check, places: &[Place], trial: &Trial) -> Finding {
    let (source, target, ProbeFrame { id, size, .. }) =
        (&places[trial.from], &places[trial.to], trial.frame);
    let what = match trial.kind {
        Kind::Broadcast => "broadcast is".into(),
        Kind::Unicast => "broadcast passes, but unicast is".into(),
        Kind::FullSize => format!("small frames pass, but those of {size} bytes are"),
    };
    let active = |end: &Place| places.iter().find(|it| it.region == end.region && it.is_active);
    let (near, far) = match (active(source), active(target)) {
        (Some(near), Some(far)) => (near, far),
        (near, _) => {
            let region = if near.is_none() { &source.region } else { &target.region };
            return check.failed(
                format!("{what} lost, and no gateway of {region} that could be probed is active"),
                "Mend that pod's other findings, and the WAN: a gateway that hears no other stands by.",
            );
        }
    };
    let in_pod = |from: &Place, to: &Place| {
        let remedy = match trial.kind {
            Kind::FullSize => "Raise the MTU between the pod's hosts, or lower network.mtu.",
            Kind::Unicast if from.host == to.host => {
                "With ML2/OVS, turn explicitly_egress_direct off on that host: it keeps the unicast \
                 of the host's own servers and routers from the gateway."
            }
            _ => "Mend the pod's own network between those hosts: its tunnels or its VLAN trunk.",
        };
        (format!("in {}, between {} and {}", from.region, from.host, to.host), remedy)
    };
    let in_gateway = |place: &Place| {
        let remedy = "Read its agent's log, and see that no firewall of that host drops VXLAN.";
        (format!("inside the gateway {}", place.host), remedy)
    };
    let (hop, remedy) = if !near.seen.at_port.contains(&id) {
        let (hop, remedy) = in_pod(source, near);
        (format!("{hop}, on the way to the gateway"), remedy)
    } else if !near.seen.at_tunnel.contains(&id) {
        in_gateway(near)
    } else if !far.seen.at_tunnel.contains(&id) {
        let remedy = match trial.kind {
            Kind::FullSize => {
                "Raise the WAN's MTU, or lower network.mtu. `path-mtu` has the figures."
            }
            _ => {
                "Mend the WAN between their tunnel addresses, and let VXLAN (UDP) through its firewalls."
            }
        };
        (format!("on the WAN, between {} and {}", near.host, far.host), remedy)
    } else if !far.seen.at_port.contains(&id) {
        in_gateway(far)
    } else {
        let (hop, remedy) = in_pod(far, target);
        (format!("{hop}, on the way from the gateway"), remedy)
    };
    check.failed(format!("{what} lost {hop}"), remedy)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;

    /// What is said of East to West, if frames of that kind and later ones pass only so many of the
    /// five places where they can be seen.
    fn east_to_west(kind: Kind, hops: usize, change: fn(&mut [Place])) -> (Status, String) {
        let hosts = [("East", "e1"), ("East", "e2"), ("West", "w1")];
        let mut places = hosts.map(|(region, host)| Place::new(region, host, Mac([2; 6])));
        (places[1].is_active, places[2].is_active) = (true, true);
        let trials = plan(&places, 1442);
        for trial in &trials {
            let [_, near, far] = &mut places;
            let way = [
                &mut near.seen.at_port,
                &mut near.seen.at_tunnel,
                &mut far.seen.at_tunnel,
                &mut far.seen.at_port,
                &mut far.seen.at_probe,
            ];
            for seen in way.into_iter().take(if trial.kind >= kind { hops } else { 5 }) {
                seen.insert(trial.frame.id);
            }
        }
        change(&mut places);
        let found = judge(&places, &trials, 1442).remove(0);
        assert_eq!(found.subject, "East to West");
        (found.status, found.finding)
    }

    #[test]
    fn the_first_hop_that_a_frame_did_not_pass_is_named() {
        for (kind, hops, finding) in [
            (Kind::Broadcast, 0, "broadcast is lost in East, between e1 and e2, on the way to"),
            (Kind::Broadcast, 1, "broadcast is lost inside the gateway e2"),
            (
                Kind::FullSize,
                2,
                "small frames pass, but those of 1442 bytes are lost on the WAN, between e2 and w1",
            ),
            (Kind::Unicast, 3, "broadcast passes, but unicast is lost inside the gateway w1"),
            (Kind::Broadcast, 4, "broadcast is lost in West, between w1 and w1, on the way from"),
        ] {
            let (status, found) = east_to_west(kind, hops, |_| {});
            assert!(status == Status::Failed && found.starts_with(finding), "{found}");
        }
    }

    #[test]
    fn nothing_is_blamed_that_was_not_seen() {
        assert_eq!(east_to_west(Kind::Broadcast, 5, |_| {}).0, Status::Ok);
        let silent = east_to_west(Kind::Broadcast, 2, |all| all[2].silence = Some("gone".into()));
        assert_eq!(silent, (Status::Unchecked, "gone".into()));
        let (status, idle) = east_to_west(Kind::Broadcast, 2, |all| all[2].is_active = false);
        assert!(status == Status::Failed && idle.contains("no gateway of West"), "{idle}");
    }
}
