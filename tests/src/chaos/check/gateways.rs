//! A network that is in several pods is at each one's gateways, with the others' ports.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Promise::{GatewaysEqualIntent, NoOrphan};
use super::{Findings, addresses, is_gateways, is_placeholder, items, text};
use crate::chaos::snapshot::Snapshot;
use crate::chaos::world::GATEWAYS;

pub(super) fn check(snapshot: &Snapshot, findings: &mut Findings) {
    let mut plugged = BTreeSet::new();
    for (&(index, host, _), agent) in GATEWAYS.iter().zip(&snapshot.agents) {
        let (pod, mut stretched) = (&snapshot.pods[index], BTreeSet::new());
        for network in snapshot.top.all("networks").iter().filter(|it| uses_gateways(it)) {
            let others = snapshot.pods.iter().enumerate().filter(|(at, _)| *at != index);
            let others: Vec<_> = others
                .filter_map(|(at, pod)| Some((at, pod.users_of(pod.copy("networks", network)?))))
                .collect();
            let id = text(&network["id"]);
            let Some(copy) = pod.copy("networks", network).filter(|_| !others.is_empty()) else {
                continue;
            };
            stretched.insert(id);
            let Some(seen) = agent.get(id) else { continue };
            let of = |part: &str| format!("{part} of network {id} at the gateway on {host}");
            let in_pod = active(snapshot, index, network);
            findings.equal(GatewaysEqualIntent, &of("the number of active ones"), in_pod, 1);

            let vni = &network["provider:segmentation_id"];
            findings.equal(GatewaysEqualIntent, &of("the VNI"), &seen["vni"], vni);
            let port = pod.get("ports", &seen["port_id"]).map(|port| &port["network_id"]);
            findings.equal(GatewaysEqualIntent, &of("the port's network"), port, Some(&copy["id"]));
            plugged.insert(text(&seen["port_id"]));

            let peers = items(&seen["peers"]).iter().map(text).collect();
            let wanted = others.iter().map(|&(at, _)| peer(at)).collect();
            findings.same_set(GatewaysEqualIntent, &of("peers"), &peers, &wanted);
            let known = seen["reachable"].as_object().into_iter().flatten();
            let known = known.map(|(address, _)| address.as_str()).collect();
            let carries_it = |pod| pod == index || others.iter().any(|&(at, _)| at == pod);
            let wanted = GATEWAYS.iter().filter(|it| carries_it(it.0) && it.1 != host);
            let wanted = wanted.map(|&(.., tunnel_ip)| tunnel_ip).collect();
            findings.same_set(GatewaysEqualIntent, &of("the other gateways"), &known, &wanted);

            let table = items(&seen["remote_macs"]).iter().map(|entry| {
                let ips: BTreeSet<_> = items(&entry["ips"]).iter().map(text).collect();
                (text(&entry["mac"]), ips, text(&entry["peer"]))
            });
            let wanted = others.iter().flat_map(|(at, ports)| {
                let real = ports.iter().filter(|port| !is_placeholder(port));
                real.map(move |port| (text(&port["mac_address"]), addresses(port), peer(*at)))
            });
            findings.same_set(
                GatewaysEqualIntent,
                &of("ports"),
                &table.collect(),
                &wanted.collect(),
            );
        }
        let held = agent.keys().map(String::as_str).collect();
        let what = format!("the networks of the gateway on {host}");
        findings.same_set(GatewaysEqualIntent, &what, &held, &stretched);
    }
    let ports =
        snapshot.pods.iter().flat_map(|pod| pod.all("ports")).filter(|port| is_gateways(port));
    for port in ports.map(|port| text(&port["id"])).filter(|id| !plugged.contains(id)) {
        findings.add(NoOrphan, format!("no gateway uses port {port}"));
    }
}

/// A pod's first tunnel address stands for it. Only heartbeats steer frames to another.
fn peer(pod: usize) -> &'static str {
    GATEWAYS.iter().find(|it| it.0 == pod).expect("each pod has a gateway").2
}

/// How many of a pod's gateways forward for a network.
fn active(snapshot: &Snapshot, pod: usize, network: &Value) -> usize {
    let own = GATEWAYS.iter().zip(&snapshot.agents).filter(|((at, ..), _)| *at == pod);
    let seen = own.filter_map(|(_, agent)| agent.get(text(&network["id"])));
    seen.filter(|seen| seen["role"] == "active").count()
}

fn uses_gateways(network: &Value) -> bool {
    ["shared_vxlan", "mixed_vlan_vxlan"].contains(&text(&network["provider:network_type"]))
}
