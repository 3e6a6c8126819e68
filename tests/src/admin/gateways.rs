use serde_json::{Value, json};

use super::{NOBODY, Operator, at, refused, with};
use crate::harness::{AGENT_CREDENTIAL, Federation};

/// The settings of a gateway for a new pod that has none. No job has a reason to call it.
async fn settings(operator: &Operator) -> Value {
    let pod = operator.create("pods", json!({"region_name": "East", "az_name": "east"})).await;
    json!({
        "pod_id": pod["pod_id"],
        "url": "http://127.0.0.1:1",
        "credential": AGENT_CREDENTIAL,
        "host": "east-host1",
        "tunnel_ip": "192.0.2.200",
    })
}

#[tokio::test]
async fn a_gateway_is_registered_changed_and_removed_without_showing_its_credential() {
    let top = Federation::start(0).await;
    let operator = Operator::of(&top);
    let mut sent = settings(&operator).await;

    let gateway = operator.create("l2_gateways", sent.clone()).await;
    sent.as_object_mut().unwrap().remove("credential");
    let defaults = json!({
        "id": gateway["id"], "driver": "linux", "population": true, "drained": false,
        "ca_certificate": null, "switch": null,
    });
    assert_eq!(gateway, with(&sent, &defaults));

    let (path, change) = (at("l2_gateways", &gateway), json!({"population": false, "host": "h2"}));
    let changed = with(&gateway, &change);
    assert_eq!(operator.update(&path, change).await, changed);
    assert_eq!(operator.update(&path, json!({"credential": "y".repeat(40)})).await, changed);
    assert_eq!(operator.show(&path).await, changed);
    assert_eq!(operator.list("l2_gateways").await, [changed]);

    refused(operator.delete(&format!("{path}?force=perhaps")).await, 400, "force");
    operator.delete(&path).await.expect(200);
    assert!(operator.list("l2_gateways").await.is_empty());
}

#[tokio::test]
async fn settings_that_could_not_work_are_refused() {
    let top = Federation::start(1).await;
    let operator = Operator::of(&top);
    let good = settings(&operator).await;
    let top_region = operator.create("pods", json!({"region_name": "Central"})).await;
    let cases = [
        (json!({"driver": "other"}), 400, "unknown driver"),
        (json!({"url": "ftp://127.0.0.1:1"}), 400, "url"),
        (json!({"credential": ""}), 400, "credential"),
        (json!({"host": " "}), 400, "host"),
        (json!({"tunnel_ip": "host"}), 400, "tunnel_ip"),
        (json!({"tunnel_ip": "0.0.0.0"}), 400, "unicast"),
        (json!({"tunnel_ip": "224.0.0.1"}), 400, "unicast"),
        (json!({"tunnel_ip": "255.255.255.255"}), 400, "unicast"),
        (json!({"pod_id": NOBODY}), 400, "pod"),
        (json!({"pod_id": top_region["pod_id"]}), 400, "pod"),
        (json!({"tunnel_ip": "192.0.2.1"}), 409, "has that tunnel_ip"),
        (json!({"tunnel_ip": "::ffff:192.0.2.1"}), 409, "has that tunnel_ip"),
        (json!({"tunnel_ip": "2001:db8::1"}), 409, "IP version"),
        (json!({"url": top.agent("Pod1").url()}), 409, "has that url"),
    ];

    for (bad, status, cause) in &cases {
        refused(operator.post("l2_gateways", with(&good, bad)).await, *status, cause);
    }
    for name in good.as_object().unwrap().keys() {
        let without = with(&good, &json!({name: null}));
        refused(operator.post("l2_gateways", without).await, 400, &format!("{name} is required"));
    }
    let second = with(&good, &json!({"pod_id": top.pod_id("Pod1"), "host": "pod1-host1"}));
    refused(operator.post("l2_gateways", second).await, 409, "is on that host already");

    let gateway = operator.create("l2_gateways", good).await;
    for (bad, status, cause) in cases {
        refused(operator.put(&at("l2_gateways", &gateway), bad).await, status, cause);
    }
    assert_eq!(operator.show(&at("l2_gateways", &gateway)).await, gateway);
}
