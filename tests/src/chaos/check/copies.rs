//! The pods hold what the top's servers and ports need, as the top has it, and nothing else.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Promise::{NoOrphan, PodsEqualIntent};
use super::{
    Findings, addresses, is_gateways, is_placeholder, is_tenants, items, name, original, pods, text,
};
use crate::chaos::snapshot::{Cloud, Snapshot};
use crate::chaos::workload::is_routed;

/// The attributes that a copy shares with its original.
const MIRRORED: [(&str, &[&str]); 8] = [
    ("networks", &["name", "admin_state_up", "project_id", "router:external", "shared"]),
    ("subnets", &["name", "cidr", "gateway_ip", "enable_dhcp", "dns_nameservers", "project_id"]),
    ("ports", &["name", "mac_address", "admin_state_up", "port_security_enabled", "project_id"]),
    ("security-groups", &["project_id", "stateful"]),
    ("trunks", &["name", "project_id", "status"]),
    ("qos/policies", &["name", "project_id", "shared"]),
    ("routers", &["admin_state_up"]),
    ("floatingips", &["floating_ip_address", "project_id"]),
];

pub(super) fn check(snapshot: &Snapshot, findings: &mut Findings) {
    let top = &snapshot.top;
    for (region, pod) in pods(snapshot) {
        originals(top, &region, pod, findings);
        networks(top, &region, pod, findings);
    }
    for port in top.all("ports").iter().filter(|port| is_tenants(port)) {
        self::port(snapshot, port, findings);
    }
    for collection in ["servers", "volumes"] {
        let describe = |it: &Value| format!("{} {}", name(it), it["status"]);
        let in_pods = snapshot.pods.iter().flat_map(|pod| pod.all(collection)).map(describe);
        let at_top = top.all(collection).iter().map(describe).collect();
        findings.same_set(PodsEqualIntent, collection, &in_pods.clone().collect(), &at_top);
        let what = format!("the number of {collection} in the pods");
        findings.equal(NoOrphan, &what, in_pods.count(), at_top.len());
    }
    for stopped in top.with("servers", "status", &json!("SHUTOFF")) {
        findings.add(PodsEqualIntent, format!("a move has left {} stopped", name(stopped)));
    }
    for left in &snapshot.scaffolding {
        findings.add(NoOrphan, format!("a move has left {left}"));
    }
}

/// Everything in the pod is the one copy of something at the top, or the pod's own.
fn originals(top: &Cloud, region: &str, pod: &Cloud, findings: &mut Findings) {
    for (collection, attributes) in MIRRORED {
        let mut copied = BTreeSet::new();
        for copy in pod.all(collection).iter().filter(|it| !is_pods_own(it) && !is_gateways(it)) {
            let what = format!("{region}'s {collection} {}", name(copy));
            let id = json!(original(copy));
            if !copied.insert(original(copy)) {
                findings.add(NoOrphan, format!("{what} has a twin"));
            }
            match top.get(collection, &id) {
                Some(wanted) => {
                    // The top shows no project for a router's leg.
                    let is_leg = wanted["device_owner"] == "network:router_leg";
                    for &attribute in attributes.iter().filter(|&&it| !is_leg || it != "project_id")
                    {
                        let what = format!("{attribute} of {what}");
                        findings.equal(
                            PodsEqualIntent,
                            &what,
                            &copy[attribute],
                            &wanted[attribute],
                        );
                    }
                }
                None if is_placeholder(copy) && serves_floating_ip(pod, copy) => {}
                None if collection == "qos/policies" && copy["name"] == "trefoil-l2gw" => {}
                None if collection == "routers" && is_relay(top, pod, copy) => {}
                None => findings.add(NoOrphan, format!("{what} has no original")),
            }
        }
    }
}

fn is_pods_own(resource: &Value) -> bool {
    original(resource).is_none() && (resource["name"] == "default" || !is_tenants(resource))
}

fn serves_floating_ip(pod: &Cloud, port: &Value) -> bool {
    pod.all("floatingips").iter().any(|it| {
        let mut forwardings = items(&it["port_forwardings"]).iter();
        it["port_id"] == port["id"] || forwardings.any(|it| it["internal_port_id"] == port["id"])
    })
}

/// A router that exists for the sake of a port which the top still has.
fn is_relay(top: &Cloud, pod: &Cloud, router: &Value) -> bool {
    let ports = pod.with("ports", "device_id", &router["id"]);
    ports.iter().any(|port| top.get("ports", &json!(original(port))).is_some())
}

fn networks(top: &Cloud, region: &str, pod: &Cloud, findings: &mut Findings) {
    for network in top.all("networks") {
        let subnets = top.with("subnets", "network_id", &network["id"]).into_iter();
        let subnets = subnets.filter(|subnet| !is_routed(network) || is_in(subnet, region));
        let wanted: BTreeSet<_> = subnets.map(|subnet| text(&subnet["id"])).collect();
        let Some(copy) = pod.copy("networks", network) else {
            if is_routed(network) && !wanted.is_empty() {
                findings.add(PodsEqualIntent, format!("{region} lacks network {}", name(network)));
            }
            continue;
        };
        let what = format!("{region}'s network {}", name(copy));
        if pod.users_of(copy).is_empty()
            && network["router:external"] != true
            && !is_routed(network)
        {
            findings.add(NoOrphan, format!("{what} has no use"));
        }
        if ["vlan", "shared_vxlan"].contains(&text(&network["provider:network_type"])) {
            let number = "provider:segmentation_id";
            findings.equal(PodsEqualIntent, &what, &copy[number], &network[number]);
        }
        let subnets = pod.with("subnets", "network_id", &copy["id"]);
        let seen = subnets.iter().filter_map(|subnet| original(subnet)).collect();
        findings.same_set(PodsEqualIntent, &format!("subnets of {what}"), &seen, &wanted);

        let mut set_aside = top.with("ports", "network_id", &network["id"]);
        set_aside.retain(|port| port["device_owner"] == "network:dhcp");
        let set_aside: BTreeSet<_> = set_aside.into_iter().flat_map(addresses).collect();
        let mut own = pod.with("ports", "network_id", &copy["id"]);
        own.retain(|port| {
            ["network:dhcp", "network:distributed"].contains(&text(&port["device_owner"]))
        });
        for address in own.into_iter().flat_map(addresses).filter(|it| !set_aside.contains(it)) {
            findings.add(PodsEqualIntent, format!("{what} uses {address}, which is not set aside"));
        }
    }
}

/// Whether a routed network's subnet is on that pod's segment.
fn is_in(subnet: &Value, region: &str) -> bool {
    text(&subnet["cidr"]).starts_with(&region.replace("Pod", "10."))
}

/// Whether the port has an address that the pod could otherwise give away.
fn shares_pool(top: &Cloud, port: &Value, region: &str) -> bool {
    let Some(network) = top.get("networks", &port["network_id"]) else { return false };
    let mut subnets =
        items(&port["fixed_ips"]).iter().filter_map(|ip| top.get("subnets", &ip["subnet_id"]));
    network["router:external"] == true && region == "Pod1"
        || is_routed(network) && subnets.any(|subnet| is_in(subnet, region))
}

/// A port is in the pod of its server, its host, its pool or its trunk, and in no other.
fn port(snapshot: &Snapshot, port: &Value, findings: &mut Findings) {
    let (server, host) = (&port["device_id"], text(&port["binding:host_id"]));
    let what = format!("port {}", name(port));
    let trunk = snapshot.top.get("trunks", server);
    let parent = trunk.and_then(|it| snapshot.top.get("ports", &it["port_id"]));
    if !text(server).is_empty() && trunk.is_none() && snapshot.top.get("servers", server).is_none()
    {
        findings.add(NoOrphan, format!("{what} belongs to server {server}, which is gone"));
    }
    if text(server).is_empty() && text(&port["name"]).is_empty() {
        findings.add(NoOrphan, format!("{what} was made for a server, and has none"));
    }
    for (region, pod) in pods(snapshot) {
        let is_here = pod.get("servers", server).is_some()
            || parent.is_some_and(|parent| pod.copy("ports", parent).is_some())
            || host.starts_with(&region.to_lowercase())
            || shares_pool(&snapshot.top, port, &region);
        let copy = match (pod.copy("ports", port), is_here) {
            (Some(copy), true) => copy,
            (None, false) => continue,
            (Some(_), false) => {
                findings.add(NoOrphan, format!("{what} should not be in {region}"));
                continue;
            }
            (None, true) => {
                findings.add(PodsEqualIntent, format!("{what} is missing in {region}"));
                continue;
            }
        };
        let of = |attribute: &str| format!("{attribute} of {what} in {region}");
        // A subport's device is the pod's own trunk.
        for attribute in
            ["device_id", "binding:host_id", "status"].into_iter().skip(trunk.iter().len())
        {
            findings.equal(PodsEqualIntent, &of(attribute), &copy[attribute], &port[attribute]);
        }
        let network = pod.original("networks", &copy["network_id"]);
        findings.equal(PodsEqualIntent, &of("network"), network, text(&port["network_id"]));
        findings.same_set(PodsEqualIntent, &of("addresses"), &addresses(copy), &addresses(port));
        let groups = items(&copy["security_groups"]).iter();
        let groups = groups.map(|id| pod.original("security-groups", id)).collect();
        let wanted = items(&port["security_groups"]).iter().map(text).collect();
        findings.same_set(PodsEqualIntent, &of("groups"), &groups, &wanted);
    }
}
