//! Wherever the planner has put a router's parts, together they must do the router's work.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::Promise::{NoOrphan, PodsEqualIntent};
use super::{Findings, addresses, is_placeholder, is_tenants, items, name, original, pods, text};
use crate::chaos::snapshot::{Cloud, Snapshot};

pub(super) fn check(snapshot: &Snapshot, findings: &mut Findings) {
    for router in snapshot.top.all("routers") {
        let routed = interfaces(snapshot, router, findings);
        parts(snapshot, router, &routed, findings);
    }
    for floating in snapshot.top.all("floatingips") {
        floating_ip(snapshot, floating, findings);
    }
}

/// Returns the gateway addresses of the subnets that are in use.
fn interfaces(snapshot: &Snapshot, router: &Value, findings: &mut Findings) -> Vec<IpAddr> {
    let (top, mut routed) = (&snapshot.top, Vec::new());
    for port in top.with("ports", "device_id", &router["id"]) {
        let neighbours = top.with("ports", "network_id", &port["network_id"]);
        let is_used = neighbours.iter().any(|it| is_tenants(it) && it["binding:host_id"] != "");
        if port["device_owner"] != "network:router_interface" || !is_used {
            continue;
        }
        let has_it = |pod: &&Cloud| {
            pod.copy("ports", port).is_some_and(|copy| {
                pod.original("routers", &copy["device_id"]) == router["id"]
                    && addresses(copy) == addresses(port)
            })
        };
        let what = format!("the number of pods that route for interface {}", name(port));
        findings.equal(PodsEqualIntent, &what, snapshot.pods.iter().filter(has_it).count(), 1);
        routed.extend(addresses(port).iter().map(|it| it.parse::<IpAddr>().unwrap()));
    }
    routed
}

fn parts(snapshot: &Snapshot, router: &Value, routed: &[IpAddr], findings: &mut Findings) {
    let wanted = &router["external_gateway_info"];
    let outside: Vec<_> =
        items(&wanted["external_fixed_ips"]).iter().map(|it| &it["ip_address"]).collect();
    let mut seen_outside = Vec::new();
    for (region, pod) in pods(snapshot) {
        let Some(part) = pod.copy("routers", router) else { continue };
        let what = format!("{region}'s router {}", name(part));
        findings.equal(PodsEqualIntent, &what, &part["name"], &router["name"]);
        let gateway = items(&part["external_gateway_info"]["external_fixed_ips"]);
        seen_outside.extend(gateway.iter().map(|it| &it["ip_address"]));
        if pod.with("ports", "device_id", &part["id"]).is_empty() {
            findings.add(NoOrphan, format!("{what} has no port"));
        }
        for address in routed.iter().filter(|it| !reaches(snapshot, pod, part, **it, 3)) {
            findings.add(PodsEqualIntent, format!("{what} has no way to {address}"));
        }
    }
    if !routed.is_empty() || !seen_outside.is_empty() {
        let what = format!("the gateway of router {}", name(router));
        findings.equal(PodsEqualIntent, &what, seen_outside, outside);
    }
}

/// Follows the longest matching routes from part to part, to the one that has `address`.
fn reaches(snapshot: &Snapshot, pod: &Cloud, part: &Value, address: IpAddr, hops: u32) -> bool {
    let has = |pod: &Cloud, part: &Value, address: &str| {
        pod.with("ports", "device_id", &part["id"]).iter().any(|it| addresses(it).contains(address))
    };
    let routes = items(&part["routes"]).iter();
    let routes =
        routes.map(|it| (text(&it["destination"]).parse::<IpNet>().unwrap(), &it["nexthop"]));
    let routes = routes.filter(|(prefix, _)| prefix.prefix_len() > 0 && prefix.contains(&address));
    let Some((_, next)) = routes.max_by_key(|(prefix, _)| prefix.prefix_len()) else {
        return has(pod, part, &address.to_string());
    };
    let router = json!({"id": original(part)});
    let mut others =
        snapshot.pods.iter().filter_map(|pod| Some((pod, pod.copy("routers", &router)?)));
    let next = others.find(|(pod, other)| has(pod, other, text(next)));
    hops > 0 && next.is_some_and(|(pod, other)| reaches(snapshot, pod, other, address, hops - 1))
}

/// One whose port is in a pod leads there, from the hub.
fn floating_ip(snapshot: &Snapshot, floating: &Value, findings: &mut Findings) {
    let (hub, what) = (&snapshot.pods[0], format!("floating IP {}", name(floating)));
    let port = snapshot.top.get("ports", &floating["port_id"]);
    if port.is_some_and(|port| !addresses(port).contains(text(&floating["fixed_ip_address"]))) {
        findings.add(NoOrphan, format!("{what} leads to an address that its port has given up"));
    }
    let port = port.filter(|port| port["binding:host_id"] != "");
    let copy = hub.copy("floatingips", floating);
    let target = copy.and_then(|copy| hub.get("ports", &copy["port_id"]));
    let Some(port) = port else {
        if floating["port_id"].is_null() && target.is_some() {
            findings.add(PodsEqualIntent, format!("{what} still leads to a port"));
        }
        return;
    };
    let fits = |target: &Value| {
        let is_port = original(target) == Some(text(&port["id"]));
        hub.original("networks", &target["network_id"]) == port["network_id"]
            && (is_port || is_placeholder(target) && hub.copy("ports", port).is_none())
    };
    // A port that cannot be in the hub is reached through a stand-in for its network.
    let is_stood_in = |target: &Value| {
        let network = hub.get("networks", &target["network_id"]);
        network.is_some_and(|it| text(&it["name"]).starts_with("trefoil-stand-in"))
    };
    if !target.is_some_and(|target| fits(target) || is_stood_in(target)) {
        findings.add(PodsEqualIntent, format!("{what} does not lead to port {}", name(port)));
        return;
    }
    let leads_to = &copy.unwrap_or(&Value::Null)["fixed_ip_address"];
    findings.equal(PodsEqualIntent, &what, leads_to, &floating["fixed_ip_address"]);
    findings.equal(PodsEqualIntent, &what, text(&floating["status"]), "ACTIVE");
}
