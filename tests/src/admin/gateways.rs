use serde_json::{Value, json};

use super::{Operator, at, refused};
use crate::harness::{AGENT_CREDENTIAL, Federation, NOBODY, merged};

const CA: &str = include_str!("ca.pem");

fn pem(label: &str) -> String {
    format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n")
}

/// The settings of a gateway for a new pod that has none. Nothing listens there.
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
        "ca_certificate": null, "switch": null, "endpoint": null, "public_key": null,
    });
    assert_eq!(gateway, merged(&sent, &defaults));

    let (path, change) = (at("l2_gateways", &gateway), json!({"population": false, "host": "h2"}));
    let changed = merged(&gateway, &change);
    assert_eq!(operator.update(&path, change).await, changed);
    assert_eq!(operator.update(&path, json!({"credential": "y".repeat(40)})).await, changed);
    let secured = json!({"url": "https://127.0.0.1:1", "ca_certificate": CA});
    assert_eq!(operator.update(&path, secured.clone()).await, merged(&changed, &secured));
    let plain = json!({"url": sent["url"], "ca_certificate": ""});
    assert_eq!(operator.update(&path, plain).await, changed);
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
        (json!({"url": "http://192.0.2.1:9797"}), 400, "must be https"),
        (json!({"url": "https://127.0.0.1:1", "ca_certificate": "sha256:abc"}), 400, "64"),
        (json!({"endpoint": "203.0.113.5"}), 400, "port"),
        (json!({"endpoint": "[2001:db8::5]:1"}), 400, "IP version"),
        (json!({"credential": ""}), 400, "credential"),
        (json!({"ca_certificate": CA}), 400, "https"),
        (json!({"url": "https://127.0.0.1:1", "ca_certificate": "text"}), 400, "PEM"),
        (json!({"url": "https://127.0.0.1:1", "ca_certificate": pem("CERTIFICATE")}), 400, "PEM"),
        (
            json!({"url": "https://127.0.0.1:1", "ca_certificate": pem("PRIVATE KEY")}),
            400,
            "private key",
        ),
        (json!({"ca_certificate": "x".repeat(70_000)}), 400, "too long"),
        (json!({"drained": true}), 409, "no other"),
        (json!({"switch": {"physical_network": "a", "ports": ["p0"]}}), 400, "only the vtep"),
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
        refused(operator.post("l2_gateways", merged(&good, bad)).await, *status, cause);
    }
    for name in good.as_object().unwrap().keys() {
        let without = merged(&good, &json!({name: null}));
        refused(operator.post("l2_gateways", without).await, 400, &format!("{name} is required"));
    }
    let second = merged(&good, &json!({"pod_id": top.pod_id("Pod1"), "host": "pod1-host1"}));
    refused(operator.post("l2_gateways", second).await, 409, "is on that host already");

    let gateway = operator.create("l2_gateways", good).await;
    for (bad, status, cause) in cases {
        refused(operator.put(&at("l2_gateways", &gateway), bad).await, status, cause);
    }
    assert_eq!(operator.show(&at("l2_gateways", &gateway)).await, gateway);
}

#[tokio::test]
async fn a_switch_must_be_described_fully_and_be_alone() {
    let top = Federation::start(1).await;
    let operator = Operator::of(&top);
    let agent = settings(&operator).await;
    let own_vlans = json!({"vlan_ranges": ["physnet1:2000:2999"]});
    operator.update(&format!("pods/{}", agent["pod_id"].as_str().unwrap()), own_vlans).await;
    let handover =
        json!({"device": "tor", "interfaces": ["up"], "first_vlan": 950, "last_vlan": 959});
    let wiring = json!({"physical_network": "physnet1", "ports": ["p0"], "l2gw": handover});
    let good = json!({
        "pod_id": agent["pod_id"], "driver": "vtep", "url": "tcp:127.0.0.1:1", "host": "border",
        "tunnel_ip": "192.0.2.201", "switch": wiring,
    });
    let wired = |change: Value| json!({"switch": merged(&wiring, &change)});
    let handing = |change: Value| wired(json!({"l2gw": merged(&handover, &change)}));

    for (bad, status, cause) in [
        (json!({"switch": null}), 400, "switch is required"),
        (json!({"url": "http://127.0.0.1:1"}), 400, "tcp:HOST:PORT"),
        (json!({"credential": "secret"}), 400, "no credential"),
        (json!({"tunnel_ip": "2001:db8::1"}), 400, "IPv4"),
        (json!({"pod_id": top.pod_id("Pod1")}), 409, "only gateway"),
        (wired(json!({"ports": []})), 400, "switch.ports"),
        (wired(json!({"ports": ["p0", "p0"]})), 400, "twice"),
        (wired(json!({"physical_network": " "})), 400, "physical_network"),
        (wired(json!({"colour": "red"})), 400, "colour"),
        (handing(json!({"device": ""})), 400, "device"),
        (handing(json!({"first_vlan": 960})), 400, "first_vlan"),
        (handing(json!({"last_vlan": 4095})), 400, "4094"),
        (handing(json!({"last_vlan": -1})), 400, "last_vlan"),
        (handing(json!({"first_vlan": 899})), 400, "overlap physnet1:100:899"),
        (handing(json!({"last_vlan": 2000})), 400, "overlap physnet1:2000:2999"),
    ] {
        refused(operator.post("l2_gateways", merged(&good, &bad)).await, status, cause);
    }

    let switch = operator.create("l2_gateways", good).await;
    assert_eq!(switch["switch"], wiring);
    refused(operator.post("l2_gateways", agent).await, 409, "only gateway");
    let overlapping = json!({"vlan_ranges": ["physnet1:959:1000"]});
    let pod = format!("pods/{}", switch["pod_id"].as_str().unwrap());
    refused(operator.put(&pod, overlapping).await, 400, "physnet1:950:959");
}
