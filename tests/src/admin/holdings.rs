//! Pods and gateways that are in use.

use serde_json::{Value, json};

use super::{Operator, at, pod_path, refused, stretched};
use crate::harness::{AGENT_CREDENTIAL, Federation, eventually, id, on};

#[tokio::test]
async fn a_pod_stays_while_it_holds_anything() {
    let top = Federation::start(1).await;
    let (operator, demo, pod) = (Operator::of(&top), top.demo(), pod_path(&top, "Pod1"));
    let network = demo.create("networks", json!({"availability_zone_hints": ["az1"]})).await;
    let subnet = json!({"network_id": id(&network), "cidr": "10.0.0.0/24", "ip_version": 4});
    demo.create("subnets", subnet).await;
    let server = demo.nova().boot(on(id(&network), "az1")).await;
    top.settle().await;

    refused(operator.delete(&pod).await, 409, "while it holds 1 server, ");
    refused(operator.put(&pod, json!({"region_name": "Pod9"})).await, 409, "change its region");
    refused(operator.put(&pod, json!({"az_name": "az9"})).await, 409, id(&network));
    operator.update(&pod, json!({"region_name": "Pod1", "az_name": "az1", "dc_name": "dc"})).await;

    demo.nova().destroy(&server).await;
    top.settle().await;
    operator.delete(&pod).await.expect(200);
    assert_eq!(top.sim.leftovers(), [""; 0]);
}

#[tokio::test]
async fn a_pod_changes_zone_if_its_networks_may_be_there() {
    let top = Federation::start(1).await;
    let (operator, demo) = (Operator::of(&top), top.demo());
    let server = demo.nova().boot(on(&demo.network("10.0.0.0/24").await, "az1")).await;

    operator.update(&pod_path(&top, "Pod1"), json!({"az_name": "az9"})).await;

    let shown = demo.get(&format!("/compute/v2.1/servers/{server}")).await.expect(200);
    assert_eq!(shown["server"]["OS-EXT-AZ:availability_zone"], "az9");
}

#[tokio::test]
async fn a_pod_that_is_gone_for_good_can_be_retired() {
    let top = Federation::start(2).await;
    let (operator, demo) = (Operator::of(&top), top.demo());
    let network = demo.network("10.0.0.0/24").await;
    let server = demo.nova().boot(on(&network, "az2")).await;
    top.settle().await;
    let in_pod = format!("routings?all_projects=true&pod_id={}", top.pod_id("Pod2"));
    for routing in operator.list(&in_pod).await {
        refused(operator.delete(&at("routings", &routing)).await, 409, "still needs");
    }

    top.sim.pod("Pod2").neutron().refuse_all("*", 503, "ServiceUnavailable");
    demo.nova().destroy(&server).await;
    eventually(async || demo.list(&format!("ports?device_id={server}")).await.is_empty()).await;
    demo.remove("networks", &network).await;
    refused(operator.delete(&pod_path(&top, "Pod2")).await, 409, "routings");

    while let Some(routing) = operator.list(&in_pod).await.first() {
        operator.delete(&at("routings", routing)).await.expect(200);
    }
    operator.delete(&pod_path(&top, "Pod2")).await.expect(200);
    top.settle().await;
}

/// Returns the network, and the path of `Pod2`'s gateway.
async fn network_and_gateway(top: &Federation) -> (String, String) {
    let network = stretched(top, &["az1", "az2"]).await;
    let gateways = Operator::of(top).list("l2_gateways").await;
    let is_pod2s = |gateway: &&Value| gateway["pod_id"] == top.pod_id("Pod2");
    (network, at("l2_gateways", gateways.iter().find(is_pod2s).unwrap()))
}

async fn peers(top: &Federation, region: &str, network: &str) -> Vec<String> {
    let observed = top.agent(region).driver().observe(network.parse().unwrap()).await.unwrap();
    observed.iter().flat_map(|observed| &observed.peers).map(ToString::to_string).collect()
}

#[tokio::test]
async fn the_other_pods_hear_of_every_change_to_a_gateway() {
    let top = Federation::start(2).await;
    let operator = Operator::of(&top);
    let (network, path) = network_and_gateway(&top).await;
    assert_eq!(peers(&top, "Pod1", &network).await, ["192.0.2.2"]);

    let mut gateway = operator.update(&path, json!({"tunnel_ip": "192.0.2.22"})).await;
    top.settle().await;
    assert_eq!(peers(&top, "Pod1", &network).await, ["192.0.2.22"]);

    operator.delete(&path).await.refused(409, "conflictingRequest");
    operator.delete(&format!("{path}?force=true")).await.expect(200);
    eventually(async || peers(&top, "Pod1", &network).await.is_empty()).await;
    let cut_off = format!("jobs?all_projects=true&status=FAIL&pod_id={}", top.pod_id("Pod2"));
    eventually(async || operator.list(&cut_off).await.len() == 1).await;

    gateway.as_object_mut().unwrap().remove("id");
    gateway["credential"] = AGENT_CREDENTIAL.into();
    operator.create("l2_gateways", gateway).await;
    top.settle().await;
    assert_eq!(peers(&top, "Pod1", &network).await, ["192.0.2.22"]);
    assert_eq!(peers(&top, "Pod2", &network).await, ["192.0.2.1"]);
}
