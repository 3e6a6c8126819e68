//! Joining, keys, and the choice of clear links.

use serde_json::{Value, json};
use trefoil_l2gw::agent::SimulatedAgent;
use trefoil_l2gw_protocol::{JoinToken, LinkState};

use super::{Operator, at, refused};
use crate::harness::{AGENT_CREDENTIAL, Federation, NOBODY, id, on};

/// The endpoints at which a pod's agent tries its peers.
async fn endpoints(top: &Federation, region: &str) -> Vec<String> {
    let peers = top.agent(region).driver().links().await.unwrap().peers;
    peers.values().filter_map(|link| Some(link.endpoint?.to_string())).collect()
}

async fn choose(top: &Federation, pods: [&str; 2], encrypted: bool) -> crate::harness::Reply {
    let link = json!({"link": {"pod_ids": pods, "encrypted": encrypted}});
    top.admin().put("/admin/v1.0/links", link).await
}

async fn gateway_of(operator: &Operator, host: &str) -> Value {
    operator.list("l2_gateways").await.into_iter().find(|it| it["host"] == host).unwrap()
}

#[tokio::test]
async fn a_gateway_joins_with_its_token_alone_and_is_a_peer_until_it_is_removed() {
    let top = Federation::start(2).await;
    let (operator, agent) =
        (Operator::of(&top), SimulatedAgent::start(AGENT_CREDENTIAL).await.unwrap());
    let token = JoinToken {
        url: agent.url(),
        credential: AGENT_CREDENTIAL.into(),
        ca_certificate: None,
        host: "pod1-host2".into(),
        tunnel_ip: [10, 0, 0, 9].into(),
        endpoint: "203.0.113.9:4000".parse().ok(),
    }
    .encode();
    let new = |token: &str| json!({"pod_id": top.pod_id("Pod1"), "join_token": token});
    for (bad, word) in
        [(&token[..60], "cut short"), (&token[1..], "starts with"), ("", "starts with")]
    {
        refused(operator.post("l2_gateways", new(bad)).await, 400, word);
    }

    let wrapped = format!(" {}\r\n{}\n", &token[..80], &token[80..]);
    let gateway = operator.create("l2_gateways", new(&wrapped)).await;
    top.settle().await;

    let (path, key) =
        (at("l2_gateways", &gateway), agent.driver().links().await.unwrap().public_key);
    assert_eq!(operator.show(&path).await["public_key"], key.to_string());
    assert_eq!(endpoints(&top, "Pod1").await, ["10.0.0.9:9798", "192.0.2.2:9798"]);
    assert_eq!(endpoints(&top, "Pod2").await, ["203.0.113.9:4000", "192.0.2.1:9798"]);

    operator.update(&path, json!({"endpoint": ""})).await;
    top.settle().await;
    assert_eq!(endpoints(&top, "Pod2").await[0], "10.0.0.9:9798");

    operator.delete(&path).await.expect(200);
    top.settle().await;
    assert_eq!(endpoints(&top, "Pod2").await, ["192.0.2.1:9798"]);
}

#[tokio::test]
async fn a_link_is_clear_only_for_the_two_pods_that_the_operator_names() {
    let top = Federation::start(3).await;
    let (operator, network) = (Operator::of(&top), top.demo().network("10.0.0.0/24").await);
    for zone in ["az1", "az2"] {
        top.demo().nova().boot(on(&network, zone)).await;
    }
    let states = async || {
        top.settle().await;
        let tunnel = operator.show(&format!("networks/{network}")).await["tunnels"][0].take();
        let links = operator.list("links").await;
        Value::from_iter(links.iter().chain([&tunnel]).map(|it| it["encryption"].clone()))
    };
    let pods = ["Pod2", "Pod1"].map(|region| top.pod_id(region));
    assert_eq!(states().await, json!(["encrypted", "encrypted", "encrypted", "encrypted"]));

    for _ in 0..2 {
        choose(&top, pods, false).await.expect(200);
    }
    assert_eq!(states().await, json!(["clear", "encrypted", "encrypted", "clear"]));

    choose(&top, pods, true).await.expect(200);
    // Simulated agents have no handshake that could end it.
    assert_eq!(states().await[0], json!(LinkState::StillClear));
    refused(choose(&top, [pods[0], NOBODY], false).await, 400, NOBODY);
}

#[tokio::test]
async fn a_key_is_rotated_or_a_link_made_clear_only_while_every_agent_answers() {
    let top = Federation::start(2).await;
    top.settle().await;
    let operator = Operator::of(&top);
    let (first, second) =
        (gateway_of(&operator, "pod1-host1").await, gateway_of(&operator, "pod2-host1").await);
    let rotate = async || {
        top.admin().post(&format!("/admin/v1.0/l2_gateways/{}/key", id(&first)), json!({})).await
    };
    let key = async || top.agent("Pod1").driver().links().await.unwrap().public_key.to_string();

    let rotated = rotate().await.expect(200)["l2_gateway"]["public_key"].take();

    assert!(rotated != first["public_key"] && rotated == key().await);
    let stale = json!({"l2_gateway": {"public_key": first["public_key"]}});
    let path = format!("/admin/v1.0/l2_gateways/{}", id(&first));
    refused(top.admin().put(&path, stale).await, 400, "only the agent");
    operator.update(&at("l2_gateways", &second), json!({"url": "http://127.0.0.1:1"})).await;
    refused(rotate().await, 409, "and Pod2/pod2-host1 does not");
    assert_eq!(rotated, key().await);
    let pods = [top.pod_id("Pod1"), top.pod_id("Pod2")];
    refused(choose(&top, pods, false).await, 409, "stay encrypted");
    let [one, other] = pods.map(str::to_uppercase);
    refused(choose(&top, [&one, &other], false).await, 409, "stay encrypted");
}
