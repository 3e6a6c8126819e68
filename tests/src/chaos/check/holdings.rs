//! Addresses, MACs, VLAN ids, VNIs and quotas.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Findings, Promise, addresses, is_placeholder, items, original, text};
use crate::chaos::snapshot::{Quota, Snapshot};

pub(super) fn check(snapshot: &Snapshot, findings: &mut Findings) {
    let (top, mut in_use) = (&snapshot.top, BTreeSet::new());
    let mut holders = BTreeMap::<String, Vec<&str>>::new();
    for port in top.all("ports") {
        for address in addresses(port).into_iter().chain([text(&port["mac_address"])]) {
            let held = format!("{} {address}", text(&port["network_id"]));
            holders.entry(held.clone()).or_default().push(text(&port["id"]));
            in_use.insert(held);
        }
    }
    for network in top.all("networks") {
        let Some(number) = network["provider:segmentation_id"].as_i64() else { continue };
        let pool = if network["provider:network_type"] == "vlan" { "VLAN" } else { "VNI" };
        holders.entry(format!("{pool} {number}")).or_default().push(text(&network["id"]));
        in_use.insert(format!("{} {number}", text(&network["id"])));
    }
    // A network's copies are one wire, which the pods' own ports are on too.
    for pod in &snapshot.pods {
        for port in pod.all("ports").iter().filter(|port| !is_placeholder(port)) {
            let network = pod.original("networks", &port["network_id"]);
            for address in addresses(port).into_iter().chain([text(&port["mac_address"])]) {
                let holder = original(port).unwrap_or(text(&port["id"]));
                holders
                    .entry(format!("in the pods, {network} {address}"))
                    .or_default()
                    .push(holder);
            }
        }
    }
    for (held, holders) in holders.into_iter().filter(|(_, holders)| holders.len() > 1) {
        findings.add(Promise::HeldOnce, format!("{held} is held by {holders:?}"));
    }
    findings.same_set(Promise::PoolsExact, "the pools", &snapshot.pools, &in_use);
    quotas(snapshot, findings);
}

pub(super) fn quotas(snapshot: &Snapshot, findings: &mut Findings) {
    for Quota { project_id, resource, used, limit } in &snapshot.quotas {
        let is_own = |it: &&Value| {
            let owners = ["project_id", "tenant_id", "os-vol-tenant-attr:tenant_id"];
            owners.iter().any(|field| it[field] == *project_id)
        };
        let at_top = |collection| snapshot.top.all(collection).iter().filter(is_own);
        let in_pods = |collection| {
            snapshot.pods.iter().flat_map(move |pod| pod.all(collection)).filter(is_own)
        };
        let count = |collection| at_top(collection).count() as i64;
        let sum = |collection, pointer| -> i64 {
            in_pods(collection).map(|it| it.pointer(pointer).unwrap().as_i64().unwrap()).sum()
        };
        let real = match resource.as_str() {
            "network" => count("networks"),
            "subnet" => count("subnets"),
            "port" => at_top("ports").filter(|port| counts(port)).count() as i64,
            "router" => count("routers"),
            "floatingip" => count("floatingips"),
            "security_group" => count("security-groups"),
            "security_group_rule" => at_top("security-groups")
                .map(|it| items(&it["security_group_rules"]).len() as i64)
                .sum(),
            "instances" => in_pods("servers").count() as i64,
            "cores" => sum("servers", "/flavor/vcpus"),
            "ram" => sum("servers", "/flavor/ram"),
            "volumes" => in_pods("volumes").count() as i64,
            "gigabytes" => sum("volumes", "/size"),
            _ => continue,
        };
        let what = format!("project {project_id}'s usage of {resource}");
        findings.equal(Promise::QuotasExact, &what, *used, real);
        if (0..real).contains(limit) {
            findings.add(Promise::QuotasExact, format!("{what} is {real}, above {limit}"));
        }
    }
}

/// What trefoil sets aside for pods and routers is not the tenant's doing.
fn counts(port: &Value) -> bool {
    !["network:dhcp", "network:router_leg"].contains(&text(&port["device_owner"]))
}
