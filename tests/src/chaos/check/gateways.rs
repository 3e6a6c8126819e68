//! A network that is in several pods is at each one's gateway, with the others' ports.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Promise::{GatewaysEqualIntent, NoOrphan};
use super::{Findings, addresses, is_gateways, is_placeholder, items, text};
use crate::chaos::snapshot::Snapshot;

pub(super) fn check(snapshot: &Snapshot, findings: &mut Findings) {
    let tunnel_ip = |index: usize| format!("192.0.2.{}", index + 1);
    for (index, (pod, agent)) in snapshot.pods.iter().zip(&snapshot.agents).enumerate() {
        let (mut stretched, mut plugged) = (BTreeSet::new(), BTreeSet::new());
        for network in snapshot.top.all("networks").iter().filter(|it| uses_gateways(it)) {
            let others = snapshot.pods.iter().enumerate().filter(|(at, _)| *at != index);
            let others: Vec<_> = others
                .filter_map(|(at, pod)| {
                    Some((tunnel_ip(at), pod.users_of(pod.copy("networks", network)?)))
                })
                .collect();
            let id = text(&network["id"]);
            let Some(copy) = pod.copy("networks", network).filter(|_| !others.is_empty()) else {
                continue;
            };
            stretched.insert(id);
            let Some(seen) = agent.get(id) else { continue };
            let of = |part: &str| format!("{part} of network {id} at gateway {}", index + 1);

            let vni = &network["provider:segmentation_id"];
            findings.equal(GatewaysEqualIntent, &of("the VNI"), &seen["vni"], vni);
            let port = pod.get("ports", &seen["port_id"]).map(|port| &port["network_id"]);
            findings.equal(GatewaysEqualIntent, &of("the port's network"), port, Some(&copy["id"]));
            plugged.insert(text(&seen["port_id"]));

            let peers = items(&seen["peers"]).iter().map(text).collect();
            let wanted = others.iter().map(|(peer, _)| peer.as_str()).collect();
            findings.same_set(GatewaysEqualIntent, &of("peers"), &peers, &wanted);

            let table = items(&seen["remote_macs"]).iter().map(|entry| {
                let ips: BTreeSet<_> = items(&entry["ips"]).iter().map(text).collect();
                (text(&entry["mac"]), ips, text(&entry["peer"]))
            });
            let wanted = others.iter().flat_map(|(peer, ports)| {
                let real = ports.iter().filter(|port| !is_placeholder(port));
                real.map(move |port| (text(&port["mac_address"]), addresses(port), peer.as_str()))
            });
            findings.same_set(
                GatewaysEqualIntent,
                &of("ports"),
                &table.collect(),
                &wanted.collect(),
            );
        }
        let held = agent.keys().map(String::as_str).collect();
        let what = format!("gateway {}'s networks", index + 1);
        findings.same_set(GatewaysEqualIntent, &what, &held, &stretched);

        let ports = pod.all("ports").iter().filter(|port| is_gateways(port));
        for port in ports.map(|port| text(&port["id"])).filter(|id| !plugged.contains(id)) {
            findings.add(NoOrphan, format!("gateway {} does not use port {port}", index + 1));
        }
    }
}

fn uses_gateways(network: &Value) -> bool {
    ["shared_vxlan", "mixed_vlan_vxlan"].contains(&text(&network["provider:network_type"]))
}
