//! Address groups. Of the three pods, the second would ignore one and admit everybody.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Federation, Reply, id};

const REGIONS: [&str; 3] = ["Pod1", "Pod2", "Pod3"];

/// The prefixes that a security group's copy lets in, by its rules or their address groups.
fn admitted(top: &Federation, region: &str, group: &Value) -> Vec<String> {
    let (pod, copy) = (top.sim.pod(region), top.copy(region, "security-groups", id(group)));
    let rules = pod.find("security-group-rules", "security_group_id", id(&copy));
    let mut prefixes = BTreeSet::new();
    for rule in rules.iter().filter(|rule| rule["direction"] == "ingress") {
        let remotes = match rule["remote_address_group_id"].as_str() {
            Some(named) => pod.get("address-groups", named).unwrap()["addresses"].take(),
            None => json!([rule["remote_ip_prefix"].as_str().unwrap_or("anybody")]),
        };
        prefixes.extend(serde_json::from_value::<Vec<String>>(remotes).unwrap());
    }
    prefixes.into_iter().collect()
}

async fn change(top: &Federation, group: &Value, action: &str, addresses: Value) -> Reply {
    let demo = top.demo();
    let path = demo.neutron(&format!("address-groups/{}/{action}_addresses", id(group)));
    demo.put(&path, json!({ "addresses": addresses })).await
}

fn admitting(offices: &Value, group: &Value) -> Value {
    json!({"security_group_id": id(group), "direction": "ingress", "remote_address_group_id": id(offices)})
}

/// An address group, a security group with a port in each pod, and the rule that joins them.
async fn guarded(top: &Federation) -> [Value; 3] {
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let offices = demo.create("address-groups", json!({"addresses": ["192.0.2.0/25"]})).await;
    let group = demo.create("security-groups", json!({})).await;
    let rule = demo.create("security-group-rules", admitting(&offices, &group)).await;
    for pod in 1..=3 {
        top.port_in(pod, &network, json!({"security_groups": [id(&group)]})).await;
    }
    [offices, group, rule]
}

#[tokio::test]
async fn every_pod_admits_exactly_the_addresses() {
    let top = Federation::start(3).await;
    let [offices, group, rule] = guarded(&top).await;
    let copies = || REGIONS.map(|region| top.copies(region, "address-groups", id(&offices)).len());
    let all_admit = async |prefixes: &[&str]| {
        top.settle().await;
        for region in REGIONS {
            assert_eq!(admitted(&top, region, &group), prefixes, "{region}");
        }
    };
    all_admit(&["192.0.2.0/25"]).await;
    assert_eq!(copies(), [1, 0, 1]);

    change(&top, &offices, "add", json!(["198.51.100.7/24"])).await.expect(200);
    all_admit(&["192.0.2.0/25", "198.51.100.0/24"]).await;
    change(&top, &offices, "remove", json!(["192.0.2.0/25", "198.51.100.0/24"])).await.expect(200);
    all_admit(&[]).await;

    top.demo().remove("security-group-rules", id(&rule)).await;
    all_admit(&[]).await;
    assert_eq!(copies(), [0, 0, 0]);
}

#[tokio::test]
async fn a_copy_that_is_changed_in_its_pod_is_put_right() {
    let top = Federation::start(3).await;
    let [offices, group, _] = guarded(&top).await;
    top.resync_and_settle("Pod1").await;
    let copy = top.copy("Pod1", "address-groups", id(&offices));
    top.sim.pod("Pod1").tamper("address-groups", id(&copy), &json!({"addresses": ["0.0.0.0/0"]}));

    top.resync_and_settle("Pod1").await;

    assert_eq!(admitted(&top, "Pod1", &group), ["192.0.2.0/25"]);
}

#[tokio::test]
async fn copies_go_with_the_last_port() {
    let top = Federation::start(3).await;
    let [offices, ..] = guarded(&top).await;
    let port = top.admin().list("ports?binding:host_id=pod1-host2").await.remove(0);
    top.demo().remove("ports", id(&port)).await;
    top.settle().await;

    let copies = REGIONS.map(|region| top.copies(region, "address-groups", id(&offices)).len());
    assert_eq!(copies, [0, 0, 1]);
}

#[tokio::test]
async fn refusals_name_the_cause_and_change_nothing() {
    let top = Federation::start(0).await;
    let (demo, alt) = (top.demo(), top.alt());
    let offices = demo.create("address-groups", json!({"addresses": ["192.0.2.0/25"]})).await;
    let many = Vec::from_iter((0..1000).map(|it| format!("10.{}.{}.0/24", it / 250, it % 250)));
    for (action, addresses, status, kind) in [
        ("add", json!(["10.0.0.0/8", "192.0.2.9/25"]), 400, "AddressesAlreadyExist"),
        ("remove", json!(["192.0.2.0/25", "10.0.0.0/8"]), 404, "AddressesNotFound"),
        ("add", json!(["10.0.0.1"]), 400, "HTTPBadRequest"),
        ("add", json!(many), 400, "InvalidInput"),
    ] {
        change(&top, &offices, action, addresses).await.refused(status, kind);
    }

    let own = demo.create("security-groups", json!({})).await;
    let (rules, mut both) = (demo.neutron("security-group-rules"), admitting(&offices, &own));
    both["remote_ip_prefix"] = json!("10.0.0.0/8");
    let refusal = demo.post(&rules, json!({ "security_group_rule": both })).await;
    refusal.refused(400, "SecurityGroupMultipleRemoteEntites");
    demo.create("security-group-rules", admitting(&offices, &own)).await;
    let path = demo.neutron(&format!("address-groups/{}", id(&offices)));
    demo.delete(&path).await.refused(409, "AddressGroupInUse");

    let foreign = admitting(&offices, &alt.create("security-groups", json!({})).await);
    let refusal = alt.post(&rules, json!({ "security_group_rule": foreign })).await;
    refusal.refused(404, "AddressGroupNotFound");
    let refusal = alt.put(&format!("{path}/add_addresses"), json!({"addresses": ["0.0.0.0/0"]}));
    refusal.await.refused(404, "AddressGroupNotFound");
    assert!(alt.list("address-groups").await.is_empty());
    assert_eq!(demo.show("address-groups", id(&offices)).await, offices);
}
