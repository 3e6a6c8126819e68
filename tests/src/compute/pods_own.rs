//! A server that was made in its pod, and has then been given one of the top's networks.

use serde_json::{Value, json};

use super::in_pod;
use crate::harness::{Federation, Nova, Reply, id, on, request, texts};

/// Returns the server and the pod's own network. Its port there is in the pod's group `open`.
async fn mixed(top: &Federation) -> (String, String) {
    let demo = top.demo();
    let neutron = demo.at(top.sim.pod("Pod1").neutron().url());
    let old = neutron.network("10.9.0.0/24").await;
    neutron.create("security-groups", json!({"name": "open"})).await;
    let boot = request(json!({"networks": [{"uuid": old}], "security_groups": [{"name": "open"}]}));
    let booted = in_pod(top, &demo, "Pod1").post("/v2.1/servers", boot).await.expect(202);
    let server = id(&booted["server"]).to_owned();
    attach(&demo.nova(), &server, json!({"net_id": demo.network("10.0.0.0/24").await}))
        .await
        .expect(200);
    (server, old)
}

async fn attach(nova: &Nova, server: &str, fields: Value) -> Reply {
    nova.post(&format!("servers/{server}/os-interface"), json!({"interfaceAttachment": fields}))
        .await
}

/// The names of the server's groups, on which all three views must agree.
async fn groups(nova: &Nova, server: &str) -> Vec<String> {
    let names = |holder: &Value| -> Vec<String> {
        let groups = holder["security_groups"].as_array().unwrap();
        texts(groups, "name").into_iter().map(String::from).collect()
    };
    let shown = names(&nova.server(server).await);
    assert_eq!(names(&nova.servers("/detail").await[0]), shown);
    assert_eq!(
        names(&nova.get(&format!("servers/{server}/os-security-groups")).await.expect(200)),
        shown
    );
    shown
}

#[tokio::test]
async fn it_shows_every_group_that_applies_and_can_leave_the_pods() {
    let top = Federation::start(1).await;
    let ((server, old), nova) = (mixed(&top).await, top.demo().nova());
    let change = async |action: &str| nova.act(&server, json!({action: {"name": "open"}})).await;
    assert_eq!(groups(&nova, &server).await, ["default", "open"]);

    change("removeSecurityGroup").await.expect(202);
    assert_eq!(groups(&nova, &server).await, ["default"]);
    change("removeSecurityGroup").await.refused(404, "itemNotFound");

    change("addSecurityGroup").await.expect(202);
    assert_eq!(groups(&nova, &server).await, ["default", "open"]);
    let pod = top.sim.pod("Pod1");
    let open = pod.find("security-groups", "name", "open").remove(0);
    for port in pod.find("ports", "device_id", &server) {
        assert_eq!(
            port["security_groups"] == json!([id(&open)]),
            port["network_id"] == old,
            "{port}"
        );
    }
}

#[tokio::test]
async fn a_group_of_the_top_does_not_hide_the_pods_of_the_same_name() {
    let top = Federation::start(1).await;
    let ((server, _), demo) = (mixed(&top).await, top.demo());
    let namesake = demo.create("security-groups", json!({"name": "open"})).await;
    let port = demo.list(&format!("ports?device_id={server}")).await.remove(0);

    demo.update("ports", id(&port), json!({"security_groups": [id(&namesake)]})).await;
    top.settle().await;

    assert_eq!(groups(&demo.nova(), &server).await, ["open", "open"]);
}

#[tokio::test]
async fn its_old_interface_can_be_attached_again() {
    let top = Federation::start(1).await;
    let ((server, old), nova) = (mixed(&top).await, top.demo().nova());
    let pod = top.sim.pod("Pod1");
    let (own, copies): (Vec<_>, Vec<_>) =
        pod.find("ports", "device_id", &server).into_iter().partition(|it| it["network_id"] == old);
    nova.delete(&format!("servers/{server}/os-interface/{}", id(&own[0]))).await.expect(202);

    let address = json!([{"ip_address": own[0]["fixed_ips"][0]["ip_address"]}]);
    let again = attach(&nova, &server, json!({"net_id": old, "fixed_ips": address})).await;

    assert_eq!(again.expect(200)["interfaceAttachment"]["fixed_ips"], own[0]["fixed_ips"]);
    // Neither a copy nor another server gets past the top in this way.
    attach(&nova, &server, json!({"net_id": copies[0]["network_id"]})).await.expect(404);
    let other = nova.boot(on(&top.demo().network("10.1.0.0/24").await, "az1")).await;
    let refusal = attach(&nova, &other, json!({"net_id": old})).await;
    assert!(refusal.refused(409, "conflictingRequest").contains("has not been adopted"));
}
