//! What the L2 gateways are told.

use std::time::Duration;

use serde_json::{Value, json};
use trefoil_l2gw_protocol::Observed;

use super::address;
use crate::harness::{Federation, eventually, id};

pub(super) async fn observe(top: &Federation, region: &str, network: &str) -> Option<Observed> {
    top.agent(region).driver().observe(network.parse().unwrap()).await.unwrap()
}

/// A gateway's static entries, as `MAC addresses peer`, sorted.
pub(super) async fn table(top: &Federation, region: &str, network: &str) -> Vec<String> {
    let entries = observe(top, region, network).await.unwrap().remote_macs.into_iter();
    entries.map(|entry| format!("{} {:?} {}", entry.mac, entry.ips, entry.peer)).collect()
}

pub(super) fn entries<const N: usize>(ports: [(&Value, usize); N]) -> Vec<String> {
    let mut entries = ports.map(|(port, pod)| {
        format!("{} {{{}}} 192.0.2.{pod}", port["mac_address"].as_str().unwrap(), address(port))
    });
    entries.sort();
    entries.into()
}

pub(super) async fn gateway_path(top: &Federation, region: &str) -> String {
    let all = top.admin().get("/admin/v1.0/l2_gateways").await.expect(200);
    let mut all = all["l2_gateways"].as_array().unwrap().iter();
    let gateway = all.find(|gateway| gateway["pod_id"] == top.pod_id(region)).unwrap();
    format!("/admin/v1.0/l2_gateways/{}", id(gateway))
}

#[tokio::test]
async fn each_gateway_lists_the_ports_of_the_other_pods() {
    let top = Federation::start(3).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let a = top.port_in(1, &network, json!({})).await;
    assert_eq!(observe(&top, "Pod1", &network).await, None, "one pod needs no gateway");

    let b = top.port_in(2, &network, json!({})).await;
    let c = top.port_in(3, &network, json!({})).await;
    assert_eq!(table(&top, "Pod1", &network).await, entries([(&b, 2), (&c, 3)]));
    assert_eq!(table(&top, "Pod3", &network).await, entries([(&a, 1), (&b, 2)]));

    top.demo().remove("ports", id(&c)).await;
    top.settle().await;
    assert_eq!(table(&top, "Pod1", &network).await, entries([(&b, 2)]));
    assert_eq!(observe(&top, "Pod1", &network).await.unwrap().peers.len(), 1);
    assert_eq!(observe(&top, "Pod3", &network).await, None);
}

#[tokio::test]
async fn a_port_that_moves_is_listed_at_its_new_pod() {
    let top = Federation::start(2).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let a = top.port_in(1, &network, json!({})).await;
    let b = top.port_in(2, &network, json!({})).await;
    let moving = top.port_in(1, &network, json!({})).await;

    top.bind(&moving, "pod2-host1").await;
    top.settle().await;

    assert_eq!(top.copies("Pod1", "ports", id(&moving)), [Value::Null; 0]);
    assert_eq!(table(&top, "Pod1", &network).await, entries([(&b, 2), (&moving, 2)]));
    assert_eq!(table(&top, "Pod2", &network).await, entries([(&a, 1)]));
    for (region, own) in [("Pod1", vec![&a]), ("Pod2", vec![&b, &moving])] {
        let macs = own.iter().map(|port| port["mac_address"].as_str().unwrap().parse().unwrap());
        assert_eq!(observe(&top, region, &network).await.unwrap().local_macs, macs.collect());
    }
}

#[tokio::test]
async fn an_address_that_another_port_may_take_over_is_not_pinned() {
    let top = Federation::start(2).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let holder = top.port_in(2, &network, json!({})).await;
    let pairs = json!([{"ip_address": address(&holder)}]);
    top.port_in(1, &network, json!({"allowed_address_pairs": pairs})).await;

    let entry = format!("{} {{}} 192.0.2.2", holder["mac_address"].as_str().unwrap());
    assert_eq!(table(&top, "Pod1", &network).await, [entry]);
}

#[tokio::test]
async fn population_is_switched_per_gateway() {
    let top = Federation::start(2).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let a = top.port_in(1, &network, json!({})).await;
    top.port_in(2, &network, json!({})).await;

    let off = json!({"l2_gateway": {"population": false}});
    top.admin().put(&gateway_path(&top, "Pod1").await, off).await.expect(200);
    top.settle().await;

    let seen = observe(&top, "Pod1", &network).await.unwrap();
    assert_eq!((seen.population, seen.remote_macs.len(), seen.peers.len()), (false, 0, 1));
    assert_eq!(table(&top, "Pod2", &network).await, entries([(&a, 1)]));
}

#[tokio::test]
async fn a_gateway_that_moves_to_another_host_takes_its_port_along() {
    let top = Federation::start(2).await;
    let network = top.demo().network("10.0.0.0/24").await;
    top.port_in(1, &network, json!({})).await;
    let b = top.port_in(2, &network, json!({})).await;

    let moved = json!({"l2_gateway": {"host": "pod1-host2"}});
    top.admin().put(&gateway_path(&top, "Pod1").await, moved).await.expect(200);
    top.settle().await;

    let ports = top.sim.pod("Pod1").find("ports", "device_owner", "trefoil:l2gw");
    assert_eq!((ports.len(), &ports[0]["binding:host_id"]), (1, &json!("pod1-host2")));
    assert_eq!(table(&top, "Pod1", &network).await, entries([(&b, 2)]));
}

#[tokio::test]
async fn tables_follow_while_their_own_pod_is_down() {
    let top = Federation::start(2).await;
    let network = top.demo().network("10.0.0.0/24").await;
    top.port_in(1, &network, json!({})).await;
    let b = top.port_in(2, &network, json!({})).await;

    top.sim.pod("Pod1").stop().await;
    let c = top.start_port_in(2, &network, json!({})).await;

    eventually(async || table(&top, "Pod1", &network).await == entries([(&b, 2), (&c, 2)])).await;
}

#[tokio::test]
async fn tables_follow_while_hanging_pods_hold_every_worker() {
    let top = Federation::start_with(2, |config| {
        config.jobs.workers = 2;
        config.clients.timeout = Duration::from_secs(3600);
    })
    .await;
    let (admin, network) = (top.admin(), top.demo().network("10.0.0.0/24").await);
    top.port_in(1, &network, json!({})).await;
    top.port_in(2, &network, json!({})).await;

    let _holds =
        ["Pod1", "Pod2"].map(|region| top.sim.pod(region).neutron().hold_all("POST /ports"));
    for (host, listed) in [("pod1-host1", 1), ("pod2-host1", 13), ("pod2-host1", 25)] {
        let ports = vec![json!({"network_id": network, "binding:host_id": host}); 12];
        admin.post(&admin.neutron("ports"), json!({"ports": ports})).await.expect(201);
        eventually(async || table(&top, "Pod1", &network).await.len() == listed).await;
    }
}

#[tokio::test]
async fn operators_are_told_of_a_pod_that_has_no_gateway() {
    let top = Federation::start(2).await;
    top.admin().delete(&gateway_path(&top, "Pod2").await).await.expect(200);
    let network = top.demo().network("10.0.0.0/24").await;
    top.port_in(1, &network, json!({})).await;
    let port = top.start_port_in(2, &network, json!({})).await;

    top.await_complaint("pod Pod2 has no L2 gateway").await;

    top.demo().remove("ports", id(&port)).await;
    top.settle().await;
    assert_eq!(top.sim.pod("Pod2").leftovers(), [""; 0]);
}

#[tokio::test]
async fn a_gateway_forgets_the_former_mac_of_a_port_that_changes_it_as_it_moves() {
    let top = Federation::start(3).await;
    let network = top.demo().network("10.0.0.0/24").await;
    for pod in [1, 2, 3] {
        top.port_in(pod, &network, json!({})).await;
    }
    let port = top.port_in(1, &network, json!({})).await;
    top.bind(&port, "").await;
    let change = json!({"mac_address": "02:00:00:00:00:07", "binding:host_id": "pod2-host2"});
    top.admin().update("ports", id(&port), change).await;
    top.settle().await;

    let seen = top.agent("Pod3").driver().observe(network.parse().unwrap()).await.unwrap().unwrap();
    let macs = Vec::from_iter(seen.remote_macs.iter().map(|it| it.mac.to_string()));
    assert!(macs.len() == 3 && macs.contains(&"02:00:00:00:00:07".into()), "{macs:?}");
}
