//! A group's copy admits exactly whom the group does, however its rules put that.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::Value;

use super::{Findings, Promise, addresses, items, name, pods, text};
use crate::chaos::snapshot::{Cloud, Snapshot};

pub(super) fn check(snapshot: &Snapshot, findings: &mut Findings) {
    for (region, pod) in pods(snapshot) {
        for group in snapshot.top.all("security-groups") {
            let Some(copy) = pod.copy("security-groups", group) else { continue };
            let what = format!("{region}'s group {}", name(copy));
            if members(pod, &copy["id"]).next().is_none() {
                findings.add(Promise::NoOrphan, format!("{what} has no member"));
            }
            if group["name"] != "default" {
                findings.equal(Promise::PodsEqualIntent, &what, &copy["name"], &group["name"]);
            }
            let (seen, wanted) = (admitted(pod, copy), admitted(&snapshot.top, group));
            findings.same_set(Promise::PodsEqualIntent, &what, &seen, &wanted);
        }
    }
}

/// Each kind of traffic with each peer. Groups and small prefixes are spelt out as addresses.
fn admitted(cloud: &Cloud, group: &Value) -> BTreeSet<String> {
    let mut admitted = BTreeSet::new();
    for rule in cloud.with("security-group-rules", "security_group_id", &group["id"]) {
        let (direction, ethertype) = (text(&rule["direction"]), text(&rule["ethertype"]));
        let protocol = text(&rule["protocol"]).replace("tcp", "6");
        let (low, high) = (&rule["port_range_min"], &rule["port_range_max"]);
        let peers: Vec<String> = match text(&rule["remote_ip_prefix"]).parse::<IpNet>() {
            Ok(prefix) if prefix.max_prefix_len() - prefix.prefix_len() <= 8 => {
                let hosts = prefix.subnets(prefix.max_prefix_len()).unwrap();
                hosts.map(|host| host.addr().to_string()).collect()
            }
            Ok(prefix) => vec![prefix.to_string()],
            Err(_) if !rule["remote_address_group_id"].is_null() => {
                let lists = cloud.with("address-groups", "id", &rule["remote_address_group_id"]);
                let all = lists.into_iter().flat_map(|list| items(&list["addresses"])).map(text);
                let all = all.map(|it| it.parse::<IpNet>().unwrap().addr());
                all.filter(|it| it.is_ipv6() == (ethertype == "IPv6"))
                    .map(|it| it.to_string())
                    .collect()
            }
            Err(_) if rule["remote_group_id"].is_null() => vec!["anybody".into()],
            Err(_) => {
                let all = members(cloud, &rule["remote_group_id"]).flat_map(addresses);
                all.filter(|it| it.contains(':') == (ethertype == "IPv6")).map(Into::into).collect()
            }
        };
        let traffic = format!("{direction} {ethertype} {protocol} {low}-{high}");
        admitted.extend(peers.iter().map(|peer| format!("{traffic} {peer}")));
    }
    admitted
}

fn members<'a>(cloud: &'a Cloud, group: &'a Value) -> impl Iterator<Item = &'a Value> {
    cloud.all("ports").iter().filter(move |port| items(&port["security_groups"]).contains(group))
}
