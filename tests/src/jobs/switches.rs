//! Pods behind hardware switches. `Pod1` has Geneve networks, `Pod2` VLANs and `Pod3` VXLAN.

use serde_json::{Value, json};

use super::gateways::{gateway_path, observe};
use super::standbys::{add_gateway, agent, stretch};
use crate::harness::switch::{SwitchDatabase, TUNNEL_IP};
use crate::harness::{Federation, eventually, id};

/// Puts a switch in place of a pod's agent, with clear links to the other pods, and returns its path.
async fn install(top: &Federation, region: &str, url: &str, switch: Value) -> String {
    let pods = top.admin().get("/admin/v1.0/pods").await.expect(200);
    for pod in pods["pods"].as_array().unwrap() {
        allow_clear(top, region, pod["region_name"].as_str().unwrap()).await;
    }
    register(top, region, url, switch).await;
    gateway_path(top, region).await
}

async fn allow_clear(top: &Federation, one: &str, other: &str) {
    let link = json!({"pod_ids": [top.pod_id(one), top.pod_id(other)], "encrypted": false});
    top.admin().put("/admin/v1.0/links", json!({ "link": link })).await.expect(200);
}

async fn register(top: &Federation, region: &str, url: &str, switch: Value) -> Value {
    top.admin().delete(&gateway_path(top, region).await).await.expect(200);
    let gateway = json!({"l2_gateway": {
        "pod_id": top.pod_id(region), "driver": "vtep", "url": url, "host": "border",
        "tunnel_ip": TUNNEL_IP, "switch": switch,
    }});
    top.admin().post("/admin/v1.0/l2_gateways", gateway).await.expect(200)
}

fn wiring(vlans: Option<(u16, u16)>) -> Value {
    let handover = vlans.map(|(first, last)| {
        json!({"device": "tor", "interfaces": ["up"], "first_vlan": first, "last_vlan": last})
    });
    json!({"physical_network": "physnet1", "ports": ["p0"], "l2gw": handover})
}

/// A network in `Pod1` and in pod `number`, whose jobs may never succeed.
async fn start_stretching(top: &Federation, number: usize) -> (String, [Value; 2]) {
    let network = top.demo().network("10.0.0.0/24").await;
    let first = top.start_port_in(1, &network, json!({})).await;
    let second = top.start_port_in(number, &network, json!({})).await;
    (network, [first, second])
}

fn handed_over(top: &Federation) -> Vec<Value> {
    let connections = top.sim.pod("Pod3").list("l2-gateway-connections");
    connections.iter().map(|connection| connection["segmentation_id"].clone()).collect()
}

#[tokio::test]
#[ignore = "needs Open vSwitch"]
async fn a_vlan_pods_switch_maps_the_pods_vlan_to_the_networks_vni() {
    let (top, database) = (Federation::start(2).await, SwitchDatabase::start().await);
    let empty = database.dump();
    install(&top, "Pod2", &database.url(), wiring(None)).await;

    let (network, [a, b]) = stretch(&top).await;

    let (name, copy) = (format!("trefoil-{network}"), top.copy("Pod2", "networks", &network));
    let binding = format!("{} {name}", copy["provider:segmentation_id"]);
    assert_eq!(database.control("list-bindings border p0"), binding);
    let seen = observe(&top, "Pod1", &network).await.unwrap();
    let vni = database.control(&format!("get logical_switch {name} tunnel_key"));
    assert_eq!((seen.udp_port, seen.vni.to_string()), (Some(4789), vni));
    let macs = database.control(&format!("list-remote-macs {name}"));
    assert!(macs.contains(a["mac_address"].as_str().unwrap()), "{macs}");
    assert!(top.sim.pod("Pod2").find("ports", "device_owner", "trefoil:l2gw").is_empty());
    let shown = top.admin().get("/admin/v1.0/l2_connections").await.expect(200);
    assert!(shown["l2_connections"].as_array().unwrap().iter().all(|it| it["in_sync"] == true));

    top.remove_all(&[&a, &b], &network).await;
    top.assert_clean().await;
    assert_eq!(database.dump_without_withdrawals(), empty);
}

#[tokio::test]
#[ignore = "needs Open vSwitch"]
async fn a_switch_is_told_of_no_peer_until_the_operator_allows_a_clear_link() {
    let (top, database) = (Federation::start(2).await, SwitchDatabase::start().await);
    let answer = register(&top, "Pod2", &database.url(), wiring(None)).await;
    assert!(answer["warnings"][0].as_str().unwrap().ends_with("trefoil links clear Pod2 Pod1"));

    let (network, [a, _]) = start_stretching(&top, 2).await;
    top.await_complaint("trefoil links clear").await;
    let mac = a["mac_address"].as_str().unwrap();
    assert!(!database.control("list physical_locator").contains("dst_ip"));

    allow_clear(&top, "Pod1", "Pod2").await;
    top.settle().await;
    assert!(database.control(&format!("list-remote-macs trefoil-{network}")).contains(mac));
}

#[tokio::test]
#[ignore = "needs Open vSwitch"]
async fn a_network_keeps_a_switchs_port_for_as_long_as_it_is_stretched() {
    let (top, database) = (Federation::start(3).await, SwitchDatabase::start().await);
    install(&top, "Pod2", &database.url(), wiring(None)).await;
    let (network, [_, behind_switch]) = stretch(&top).await;
    let third = top.port_in(3, &network, json!({})).await;
    let leave = async |port: &Value| {
        top.demo().remove("ports", id(port)).await;
        top.settle().await;
    };
    let ports = async || {
        let port = async |region| observe(&top, region, &network).await.unwrap().udp_port;
        [port("Pod1").await, port("Pod3").await]
    };

    leave(&behind_switch).await;
    assert_eq!(database.control("list-ls"), "");
    assert_eq!(ports().await, [Some(4789); 2]);

    leave(&third).await;
    top.port_in(3, &network, json!({})).await;
    assert_eq!(ports().await, [Some(4790); 2]);
}

#[tokio::test]
#[ignore = "needs Open vSwitch"]
async fn a_vxlan_pod_hands_each_network_over_on_a_vlan_of_its_own() {
    let (top, database) = (Federation::start(3).await, SwitchDatabase::start().await);
    let pod = top.sim.pod("Pod3");
    pod.add_l2gw_plugin("tor");
    let path = install(&top, "Pod3", &database.url(), wiring(Some((950, 951)))).await;
    pod.neutron().lose_next_reply("POST /l2-gateways");
    pod.neutron().lose_next_reply("POST /l2-gateway-connections");

    let (first, [a, b]) = start_stretching(&top, 3).await;
    top.settle().await;
    let (second, [c, d]) = start_stretching(&top, 3).await;
    top.settle().await;
    assert_eq!(
        (handed_over(&top), pod.list("l2-gateways").len()),
        (vec![950.into(), 951.into()], 2)
    );
    let bindings = format!("0950 trefoil-{first} 0951 trefoil-{second}");
    assert_eq!(database.control("list-bindings border p0"), bindings);
    let narrower = json!({"l2_gateway": {"switch": wiring(Some((950, 950)))}});
    assert!(
        top.admin().put(&path, narrower).await.refused(409, "conflictingRequest").contains("951")
    );

    let (third, [e, f]) = start_stretching(&top, 3).await;
    top.await_complaint("has no VLAN left").await;
    top.remove_all(&[&a, &b], &first).await;
    top.settle().await;
    let bindings = format!("0950 trefoil-{third} 0951 trefoil-{second}");
    assert_eq!(database.control("list-bindings border p0"), bindings);

    top.remove_all(&[&c, &d], &second).await;
    top.remove_all(&[&e, &f], &third).await;
    top.assert_clean().await;
    assert_eq!(database.control("list-ls"), "");
}

#[tokio::test]
#[ignore = "needs Open vSwitch"]
async fn draining_a_dead_agent_points_the_switch_at_the_other() {
    let (top, database) = (Federation::start(2).await, SwitchDatabase::start().await);
    install(&top, "Pod2", &database.url(), wiring(None)).await;
    let (first, second) = (gateway_path(&top, "Pod1").await, agent().await);
    let second_path = add_gateway(&top, &second.url()).await;
    let drained = |state| json!({"l2_gateway": {"drained": state}});
    top.admin().put(&first, drained(true)).await.expect(200);
    let (network, _) = stretch(&top).await;
    assert_eq!(observe(&top, "Pod1", &network).await, None, "a switch knows one agent per pod");

    second.stop().await.unwrap();
    top.admin().put(&first, drained(false)).await.expect(200);
    top.admin().put(&second_path, drained(true)).await.expect(200);

    let rows = || database.control(&format!("list-remote-macs trefoil-{network}"));
    eventually(async || rows().ends_with("unknown-dst -> vxlan_over_ipv4/192.0.2.1")).await;
    eventually(async || observe(&top, "Pod1", &network).await.is_some()).await;
    // Its port goes, in case the agent is only cut off from trefoil.
    let ports = || top.sim.pod("Pod1").find("ports", "binding:host_id", "pod1-host2");
    eventually(async || ports().iter().all(|port| port["device_owner"] != "trefoil:l2gw")).await;
}

#[tokio::test]
async fn a_pods_connection_is_removed_even_if_its_switch_is_given_up() {
    let top = Federation::start(3).await;
    top.sim.pod("Pod3").add_l2gw_plugin("tor");
    let path = install(&top, "Pod3", "unix:/dev/null/db.sock", wiring(Some((950, 950)))).await;
    let (network, [a, b]) = start_stretching(&top, 3).await;
    top.await_complaint("OVSDB at unix:/dev/null").await;
    assert_eq!(handed_over(&top), [950]);

    top.admin().delete(&format!("{path}?force=true")).await.expect(200);
    top.remove_all(&[&a, &b], &network).await;
    top.assert_clean().await;
}

#[tokio::test]
async fn operators_are_told_why_a_switch_cannot_take_a_network() {
    let elsewhere = json!({"physical_network": "rack1", "ports": ["p0"]});
    for (number, wiring, cause) in [
        (2, elsewhere, "has the network on physnet1, not on its trunk"),
        (3, wiring(None), "needs the switch's l2gw setting"),
    ] {
        let top = Federation::start(number).await;
        install(&top, &format!("Pod{number}"), "unix:/dev/null/db.sock", wiring).await;
        let (_, [_, port]) = start_stretching(&top, number).await;
        top.await_complaint(cause).await;
        top.demo().remove("ports", id(&port)).await;
        top.settle().await;
    }
}

#[tokio::test]
async fn a_pod_that_turns_out_to_lack_the_plugin_can_still_let_the_network_go() {
    let top = Federation::start(3).await;
    install(&top, "Pod3", "unix:/dev/null/db.sock", wiring(Some((950, 950)))).await;
    let (network, [a, b]) = start_stretching(&top, 3).await;
    top.await_complaint("no networking-l2gw").await;

    let path = gateway_path(&top, "Pod3").await;
    top.admin().delete(&format!("{path}?force=true")).await.expect(200);
    top.remove_all(&[&a, &b], &network).await;
    top.assert_clean().await;
}
