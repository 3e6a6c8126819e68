//! What is done in a pod behind the top's back: reported by `trefoil audit`, and then put right.

use std::time::Duration;

use serde_json::{Value, json};
use trefoil_l2gw_protocol::{Amendment, Observed};

use super::assert_has;
use crate::harness::{Federation, eventually, id, on};

/// Another network in Pod1 with the marker of its only one.
async fn twin(top: &Federation, project_id: &str) -> Value {
    let marker = &top.sim.pod("Pod1").list("networks")[0]["description"];
    top.pod_neutron("Pod1")
        .create("networks", json!({"description": marker, "project_id": project_id}))
        .await
}

#[tokio::test]
async fn an_audit_names_each_difference_and_a_resync_removes_them() {
    let top = Federation::start_with(2, |config| config.jobs.orphan_grace = Duration::ZERO).await;
    let (demo, nova, pod) = (top.demo(), top.demo().nova(), top.sim.pod("Pod1"));
    let network = demo.network("10.0.0.0/24").await;
    let mut servers = Vec::new();
    for zone in ["az1", "az1", "az2"] {
        servers.push(nova.boot(on(&network, zone)).await);
    }
    top.settle().await;
    assert_eq!(top.audit().await, [""; 0]);

    pod.tamper("networks", id(&pod.list("networks")[0]), &json!({"mtu": 1300}));
    let group = pod.find("security-groups", "name", "trefoil-default").remove(0);
    top.pod_neutron("Pod1")
        .remove("security-group-rules", id(&group["security_group_rules"][0]))
        .await;
    let in_nova = demo.at(pod.nova().url());
    in_nova.delete(&format!("/v2.1/servers/{}", servers[0])).await.expect(204);
    let twin = twin(&top, &demo.project_id).await;
    let (writes_before, ports_before) = (top.calls_that_change(), demo.list("ports").await);

    let found = top.audit().await;

    assert_has(&found, &[&format!("Pod1: network {network}: needs PUT"), r#""mtu":1390"#]);
    assert_has(&found, &["Pod1: security_group", "needs POST /v2.0/security-group-rules"]);
    assert_has(&found, &[&format!("Pod1: server {}: is gone", servers[0])]);
    assert_has(&found, &[id(&twin), "has no record, and is unused"]);
    assert_eq!((top.calls_that_change(), demo.list("ports").await), (writes_before, ports_before));

    top.resync_and_settle("Pod1").await;
    eventually(async || top.audit().await.is_empty()).await;
    assert!(demo.list(&format!("ports?device_id={}", servers[0])).await.is_empty());
}

#[tokio::test]
async fn an_audit_finds_a_gateway_that_answers_for_the_wrong_address() {
    let top = Federation::start(2).await;
    let network = top.demo().network("10.0.0.0/24").await;
    for zone in ["az1", "az2"] {
        top.demo().nova().boot(on(&network, zone)).await;
    }
    top.settle().await;
    let (driver, network) = (top.agent("Pod1").driver(), network.parse().unwrap());
    let mut held = driver.observe(network).await.unwrap().unwrap();
    held.remote_macs[0].ips = ["10.0.0.250".parse().unwrap()].into();
    let Observed { generation: after, remote_macs: set, .. } = held;
    let wrong = Amendment { after, generation: after + 1, set, ..Amendment::default() };
    assert!(driver.amend(network, &wrong).await.unwrap());

    let found = top.audit().await;

    assert_has(&found, &["Pod1: l2_gateway", &format!("network {network} is not as wanted")]);
}

#[tokio::test]
async fn an_audit_says_what_it_could_not_compare() {
    let top = Federation::start(2).await;
    top.settle().await;
    top.sim.pod("Pod2").stop().await;

    let found = top.audit().await;

    assert_eq!(found.len(), 3, "{found:#?}");
    assert_has(&found, &["Pod2: Neutron: could not be compared"]);
}

#[tokio::test]
async fn a_copy_that_was_deleted_in_its_pod_is_made_again() {
    let top = Federation::start(1).await;
    let (admin, pod) = (top.admin(), top.sim.pod("Pod1"));
    let network = admin.network("10.0.0.0/24").await;
    let port = admin
        .create("ports", json!({"network_id": network, "binding:host_id": "pod1-host1"}))
        .await;
    top.settle().await;
    let copies = || pod.find("ports", "mac_address", port["mac_address"].as_str().unwrap());
    top.pod_neutron("Pod1").remove("ports", id(&copies()[0])).await;
    top.pod_neutron("Pod1").remove("networks", id(&pod.list("networks")[0])).await;

    top.resync("Pod1").await;

    eventually(async || copies().len() == 1).await;
    assert_eq!(copies()[0]["fixed_ips"][0]["ip_address"], port["fixed_ips"][0]["ip_address"]);
}

#[tokio::test]
async fn an_orphan_has_its_grace_and_a_strangers_resource_is_never_one() {
    let top = Federation::start(1).await;
    top.demo().nova().boot(on(&top.demo().network("10.0.0.0/24").await, "az1")).await;
    let (orphan, strangers) =
        (twin(&top, &top.demo().project_id).await, twin(&top, &top.alt().project_id).await);
    let exists = |top: &Federation, it| top.sim.pod("Pod1").get("networks", id(it)).is_some();

    top.resync_and_settle("Pod1").await;
    assert!(exists(&top, &orphan));

    let top = top.restart(async |config| config.jobs.orphan_grace = Duration::ZERO).await;
    top.resync_and_settle("Pod1").await;
    assert_eq!([exists(&top, &orphan), exists(&top, &strangers)], [false, true]);
    assert_eq!(top.sim.pod("Pod1").list("networks").len(), 2);
}

#[tokio::test]
async fn what_a_pod_creates_after_the_top_has_given_up_goes_without_grace() {
    let top = Federation::start_with(1, |it| it.clients.timeout = Duration::from_secs(2)).await;
    let pod = top.sim.pod("Pod1");
    let late = pod.neutron().hold_next("POST /networks");
    top.demo().nova().boot(on(&top.demo().network("10.0.0.0/24").await, "az1")).await;
    let in_use = pod.list("networks");
    late.release().await;
    assert_eq!(pod.list("networks").len(), 2);

    top.resync_and_settle("Pod1").await;

    assert_eq!(pod.list("networks"), in_use);
}
