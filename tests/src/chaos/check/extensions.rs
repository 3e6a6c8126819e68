//! The pods limit, trunk, forward and name as the top says.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Promise::{NoOrphan, PodsEqualIntent};
use super::{Findings, is_gateways, items, name, original, pods, text};
use crate::chaos::snapshot::{Cloud, Snapshot};

const POLICIES: &str = "qos/policies";
const LIMITED: [&str; 3] = ["networks", "ports", "floatingips"];

pub(super) fn check(snapshot: &Snapshot, findings: &mut Findings) {
    for (region, pod) in pods(snapshot) {
        policies(&snapshot.top, &region, pod, findings);
        trunks(&snapshot.top, &region, pod, findings);
        for (wanted, copy) in pairs(&snapshot.top, pod, "ports") {
            let what = format!("the DNS name of {region}'s {}", name(copy));
            findings.equal(PodsEqualIntent, &what, &copy["dns_name"], &wanted["dns_name"]);
        }
        for (wanted, copy) in pairs(&snapshot.top, pod, "floatingips") {
            let what = format!("the forwardings of {region}'s {}", name(copy));
            findings.same_set(PodsEqualIntent, &what, &forwardings(copy), &forwardings(wanted));
        }
    }
}

/// Each resource of the top's that the pod has, with its copy.
fn pairs<'a>(top: &'a Cloud, pod: &'a Cloud, collection: &str) -> Vec<(&'a Value, &'a Value)> {
    top.all(collection).iter().filter_map(|it| Some((it, pod.copy(collection, it)?))).collect()
}

fn policies(top: &Cloud, region: &str, pod: &Cloud, findings: &mut Findings) {
    let policy_of = |user: &Value| pod.get(POLICIES, &user["qos_policy_id"]);
    for (wanted, copy) in LIMITED.iter().flat_map(|collection| pairs(top, pod, collection)) {
        let what = format!("the QoS policy of {region}'s {}", name(copy));
        findings.equal(
            PodsEqualIntent,
            &what,
            policy_of(copy).and_then(original),
            wanted["qos_policy_id"].as_str(),
        );
    }
    for (wanted, copy) in pairs(top, pod, POLICIES) {
        let limits = |it: &Value| {
            items(&it["rules"]).iter().map(|rule| rule["max_kbps"].to_string()).collect()
        };
        findings.same_set(
            PodsEqualIntent,
            &format!("{region}'s {}", name(copy)),
            &limits(copy),
            &limits(wanted),
        );
    }
    for port in pod.all("ports").iter().filter(|port| is_gateways(port)) {
        let is_limited = pod.get("networks", &port["network_id"]).and_then(policy_of).is_some();
        let is_exempt = policy_of(port).is_some_and(|it| items(&it["rules"]).is_empty());
        findings.equal(
            PodsEqualIntent,
            &format!("the exemption of {region}'s {}", name(port)),
            is_exempt,
            is_limited,
        );
    }
    for policy in pod.all(POLICIES) {
        if LIMITED.iter().all(|users| pod.with(users, "qos_policy_id", &policy["id"]).is_empty()) {
            findings.add(NoOrphan, format!("{region}'s QoS policy {} has no use", name(policy)));
        }
    }
}

fn trunks(top: &Cloud, region: &str, pod: &Cloud, findings: &mut Findings) {
    let wiring = |trunk: &Value, top_id: &dyn Fn(&Value) -> String| {
        let ports = items(&trunk["sub_ports"]).iter().chain([trunk]);
        BTreeSet::from_iter(
            ports.map(|it| (top_id(&it["port_id"]), it["segmentation_id"].as_i64())),
        )
    };
    let is_here = |it: &&Value| {
        top.get("ports", &it["port_id"]).and_then(|port| pod.copy("ports", port)).is_some()
    };
    let wanted =
        top.all("trunks").iter().filter(is_here).map(|it| wiring(it, &|id| text(id).into()));
    let seen =
        pod.all("trunks").iter().map(|it| wiring(it, &|id| pod.original("ports", id).into()));
    findings.same_set(
        PodsEqualIntent,
        &format!("{region}'s trunks"),
        &seen.collect(),
        &wanted.collect(),
    );
}

fn forwardings(floating_ip: &Value) -> BTreeSet<[String; 3]> {
    let meaning = |it: &Value| {
        ["external_port", "internal_ip_address", "internal_port"].map(|key| it[key].to_string())
    };
    items(&floating_ip["port_forwardings"]).iter().map(meaning).collect()
}
