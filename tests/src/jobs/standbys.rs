//! Pods with more than one L2 gateway, and the upkeep of gateways' tables and ports.

use serde_json::{Value, json};
use trefoil_l2gw::agent::SimulatedAgent;
use trefoil_l2gw_protocol::Role;
use trefoil_store::value::JobKind;

use super::gateways::{entries, gateway_path, observe, table};
use super::tap::Tap;
use crate::harness::{AGENT_CREDENTIAL, Federation, eventually, id};

/// Registers a gateway on the second host of `Pod1`, and returns its path.
pub(super) async fn add_gateway(top: &Federation, url: &str) -> String {
    let gateway = json!({"l2_gateway": {
        "pod_id": top.pod_id("Pod1"), "url": url, "credential": AGENT_CREDENTIAL,
        "host": "pod1-host2", "tunnel_ip": "192.0.2.101",
    }});
    let gateway = top.admin().post("/admin/v1.0/l2_gateways", gateway).await.expect(200);
    format!("/admin/v1.0/l2_gateways/{}", id(&gateway["l2_gateway"]))
}

pub(super) async fn agent() -> SimulatedAgent {
    SimulatedAgent::start(AGENT_CREDENTIAL).await.unwrap()
}

/// A network with a port in each of the first two pods.
pub(super) async fn stretch(top: &Federation) -> (String, [Value; 2]) {
    let network = top.demo().network("10.0.0.0/24").await;
    let first = top.start_port_in(1, &network, json!({})).await;
    let second = top.port_in(2, &network, json!({})).await;
    (network, [first, second])
}

async fn active_networks(agent: &SimulatedAgent) -> Vec<String> {
    let held = agent.driver().networks().await.unwrap().into_iter();
    held.filter(|held| held.role == Role::Active).map(|held| held.network.to_string()).collect()
}

fn port_hosts(top: &Federation) -> Vec<String> {
    let ports = top.sim.pod("Pod1").find("ports", "device_owner", "trefoil:l2gw");
    let mut hosts = Vec::from_iter(ports.iter().map(|it| it["binding:host_id"].as_str().unwrap()));
    hosts.sort();
    hosts.into_iter().map(Into::into).collect()
}

async fn drain(top: &Federation, path: &str, drained: bool) {
    top.admin().put(path, json!({"l2_gateway": {"drained": drained}})).await.expect(200);
    top.settle().await;
}

#[tokio::test]
async fn a_second_gateway_gets_a_port_and_tables_of_its_own() {
    let (top, second) = (Federation::start(2).await, agent().await);
    let (network, [a, b]) = stretch(&top).await;
    let first_port = observe(&top, "Pod1", &network).await.unwrap().port_id;

    add_gateway(&top, &second.url()).await;
    top.settle().await;

    assert_eq!(port_hosts(&top), ["pod1-host1", "pod1-host2"]);
    let old = observe(&top, "Pod1", &network).await.unwrap();
    let new = second.driver().observe(network.parse().unwrap()).await.unwrap().unwrap();
    assert_eq!((old.port_id, &old.remote_macs), (first_port, &new.remote_macs));
    assert_ne!(old.port_id, new.port_id);
    assert_ne!(old.role, new.role);
    let known_to_peer = observe(&top, "Pod2", &network).await.unwrap().reachable;
    assert_eq!(known_to_peer.len(), 2, "{known_to_peer:?}");

    top.remove_all(&[&a, &b], &network).await;
    top.assert_clean().await;
    assert_eq!(second.driver().networks().await.unwrap(), []);
}

#[tokio::test]
async fn draining_moves_a_gateways_networks_and_undoing_it_brings_the_same_ones_back() {
    let (top, second) = (Federation::start(2).await, agent().await);
    let (first, first_path) = (top.agent("Pod1"), gateway_path(&top, "Pod1").await);
    let second_path = add_gateway(&top, &second.url()).await;
    let mut networks = 0;
    while active_networks(first).await.is_empty() || active_networks(&second).await.is_empty() {
        stretch(&top).await;
        networks += 1;
        assert!(networks < 30, "all networks are active on one host");
    }
    let share = active_networks(first).await;

    drain(&top, &first_path, true).await;
    assert_eq!(active_networks(&second).await.len(), networks);
    let status = top.admin().get(&format!("{first_path}/status")).await.expect(200);
    let observed =
        json!({"networks": networks, "active": 0, "not_ready": [], "missing": [], "stray": []});
    assert_eq!(status["status"]["observed"], observed);
    let last = top.admin().put(&second_path, json!({"l2_gateway": {"drained": true}})).await;
    assert!(last.refused(409, "conflictingRequest").contains("no other"));

    drain(&top, &first_path, false).await;
    assert_eq!(active_networks(first).await, share);
}

#[tokio::test]
async fn a_drained_gateway_can_be_removed_and_is_then_cleared() {
    let (top, second) = (Federation::start(2).await, agent().await);
    let path = gateway_path(&top, "Pod1").await;
    add_gateway(&top, &second.url()).await;
    let (network, _) = stretch(&top).await;
    top.admin().delete(&path).await.refused(409, "conflictingRequest");

    drain(&top, &path, true).await;
    top.admin().delete(&path).await.expect(200);
    top.settle().await;

    assert_eq!(observe(&top, "Pod1", &network).await, None);
    assert_eq!(port_hosts(&top), ["pod1-host2"]);
    let peers = observe(&top, "Pod2", &network).await.unwrap().peers;
    assert_eq!(json!(peers), json!(["192.0.2.101"]));
    assert_eq!(active_networks(&second).await, [network]);
}

#[tokio::test]
async fn a_silent_gateway_keeps_no_change_from_the_other_and_can_be_given_up() {
    let (top, second) = (Federation::start(2).await, agent().await);
    let tap = Tap::before(second.address()).await;
    let path = add_gateway(&top, &tap.url).await;
    let (network, [_, b]) = stretch(&top).await;

    tap.fall_silent();
    let c = top.start_port_in(2, &network, json!({})).await;
    let d = top.start_port_in(2, &network, json!({})).await;
    let all = entries([(&b, 2), (&c, 2), (&d, 2)]);
    eventually(async || table(&top, "Pod1", &network).await == all).await;
    let complaint = format!("{} does not answer", tap.url);
    top.await_complaint(&complaint).await;

    top.admin().delete(&format!("{path}?force=true")).await.expect(200);
    top.settle().await;
    assert_eq!(port_hosts(&top), ["pod1-host1"]);
}

#[tokio::test]
async fn a_second_gateway_waits_until_the_first_knows_of_it() {
    let (top, second) = (Federation::start(2).await, agent().await);
    let (path, (network, _)) = (gateway_path(&top, "Pod1").await, stretch(&top).await);
    let credential = |text| json!({"l2_gateway": {"credential": text}});
    top.admin().put(&path, credential("wrong")).await.expect(200);

    add_gateway(&top, &second.url()).await;
    let job =
        format!("/admin/v1.0/jobs?all_projects=true&kind=l2_gateway&pod_id={}", top.pod_id("Pod1"));
    let attempts = async || top.admin().get(&job).await.expect(200)["jobs"][0]["attempts"].as_u64();
    let before = attempts().await.unwrap();
    eventually(async || attempts().await >= Some(before + 2)).await;
    assert_eq!(second.driver().networks().await.unwrap(), []);

    top.admin().put(&path, credential(AGENT_CREDENTIAL)).await.expect(200);
    top.settle().await;
    assert!(second.driver().observe(network.parse().unwrap()).await.unwrap().is_some());
}

#[tokio::test]
async fn a_lone_gateway_that_is_out_of_reach_and_drained_is_cut_off_for_a_second() {
    let (top, second) = (Federation::start(2).await, agent().await);
    let (path, (network, _)) = (gateway_path(&top, "Pod1").await, stretch(&top).await);
    let old = observe(&top, "Pod1", &network).await.unwrap().port_id.unwrap().to_string();
    top.admin().put(&path, json!({"l2_gateway": {"credential": "wrong"}})).await.expect(200);

    add_gateway(&top, &second.url()).await;
    top.admin().put(&path, json!({"l2_gateway": {"drained": true}})).await.expect(200);

    eventually(async || active_networks(&second).await == [network.clone()]).await;
    assert!(top.sim.pod("Pod1").list("ports").iter().all(|port| id(port) != old));

    let back = json!({"l2_gateway": {"credential": AGENT_CREDENTIAL}});
    top.admin().put(&path, back).await.expect(200);
    top.settle().await;
    assert_eq!(observe(&top, "Pod1", &network).await.unwrap().role, Role::Standby);
    assert_eq!(port_hosts(&top), ["pod1-host1", "pod1-host2"]);
}

#[tokio::test]
async fn one_changed_port_is_all_that_a_gateway_is_sent() {
    let top = Federation::start(2).await;
    let tap = Tap::before(top.agent("Pod1").address()).await;
    let tapped = json!({"l2_gateway": {"url": tap.url}});
    top.admin().put(&gateway_path(&top, "Pod1").await, tapped).await.expect(200);
    let (network, [_, old]) = stretch(&top).await;
    let mac = |port: &Value| port["mac_address"].as_str().unwrap().to_owned();
    tap.take();

    let new = top.port_in(2, &network, json!({})).await;
    top.port_in(1, &network, json!({})).await;
    let sent = tap.take();
    assert!(sent.contains(&mac(&new)) && !sent.contains(&mac(&old)), "{sent}");
    assert!(!sent.contains("PUT /"), "{sent}");
    assert_eq!(table(&top, "Pod1", &network).await, entries([(&old, 2), (&new, 2)]));

    // A gateway that has lost its state, or was told by another process, is sent everything.
    let (driver, uuid) = (top.agent("Pod1").driver(), network.parse().unwrap());
    let generation = driver.observe(uuid).await.unwrap().unwrap().generation;
    driver.withdraw(uuid, generation).await.unwrap();
    top.demo().remove("ports", id(&new)).await;
    top.settle().await;
    assert_eq!(table(&top, "Pod1", &network).await, entries([(&old, 2)]));
}

#[tokio::test]
async fn a_port_that_is_deleted_in_the_pod_is_replaced() {
    let top = Federation::start(2).await;
    let (network, _) = stretch(&top).await;
    let old = observe(&top, "Pod1", &network).await.unwrap().port_id.unwrap();
    top.pod_neutron("Pod1").remove("ports", &old.to_string()).await;

    top.enqueue_pod_job(JobKind::GatewayWatch, "Pod1").await;
    top.settle().await;

    let ports = top.sim.pod("Pod1").find("ports", "device_owner", "trefoil:l2gw");
    let new = observe(&top, "Pod1", &network).await.unwrap().port_id.unwrap();
    assert_ne!(new, old);
    assert_eq!(Vec::from_iter(ports.iter().map(id)), [new.to_string()]);
}
