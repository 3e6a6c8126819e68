//! Copies appear where they are needed, follow the top, and go again.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::address;
use crate::harness::{Federation, eventually, id, merged};

#[tokio::test]
async fn each_type_gets_its_own_kind_of_copy_and_leaves_nothing() {
    let top = Federation::start(2).await;
    for (kind, bottom_types, segments) in [
        ("mixed_vlan_vxlan", ["geneve", "vlan"], 2),
        ("shared_vxlan", ["vxlan", "vxlan"], 2),
        ("vlan", ["vlan", "vlan"], 0),
    ] {
        let network = json!({"provider:network_type": kind, "project_id": top.demo().project_id});
        let network = top.admin().create("networks", network).await;
        let subnet = json!({"network_id": id(&network), "cidr": "10.0.0.0/24", "ip_version": 4});
        top.demo().create("subnets", subnet).await;
        assert_eq!(top.sim.leftovers(), [""; 0], "a network alone calls no pod");

        let first = top.port_in(1, id(&network), json!({})).await;
        let second = top.port_in(2, id(&network), json!({})).await;

        for (region, bottom_type) in ["Pod1", "Pod2"].into_iter().zip(bottom_types) {
            let copy = top.copy(region, "networks", id(&network));
            assert_eq!(copy["provider:network_type"], bottom_type, "{kind}");
            assert_eq!(
                (&copy["mtu"], &copy["project_id"]),
                (&network["mtu"], &network["project_id"])
            );
            if kind != "mixed_vlan_vxlan" {
                assert_eq!(copy["provider:segmentation_id"], network["provider:segmentation_id"]);
            }
        }
        assert_eq!(top.admin().list("segments").await.len(), segments, "{kind}");
        top.remove_all(&[&first, &second], id(&network)).await;
        top.assert_clean().await;
    }
}

#[tokio::test]
async fn a_segment_names_its_pod_and_goes_with_the_last_port_there() {
    let top = Federation::start(2).await;
    let network = top.demo().network("10.0.0.0/24").await;
    top.port_in(1, &network, json!({})).await;
    let leaving = top.port_in(2, &network, json!({})).await;
    let physnets = async || {
        let segments = top.admin().list("segments").await;
        segments
            .iter()
            .map(|s| s["physical_network"].as_str().unwrap().into())
            .collect::<Vec<String>>()
    };
    let (pod1, pod2) = (top.pod_id("Pod1"), top.pod_id("Pod2"));
    let expected = BTreeSet::from([format!("#{pod1}"), format!("physnet1#{pod2}")]);
    assert_eq!(BTreeSet::from_iter(physnets().await), expected);

    top.demo().remove("ports", id(&leaving)).await;
    top.settle().await;

    assert_eq!(physnets().await, [format!("#{pod1}")]);
    assert_eq!(top.sim.pod("Pod2").leftovers(), [""; 0]);
    assert_eq!(top.demo().list("ports?device_owner=network:dhcp").await.len(), 1);
}

#[tokio::test]
async fn a_copy_is_reused_during_its_grace_and_goes_with_its_network() {
    let long = |config: &mut trefoil_gateway::Config| {
        config.network.copy_grace = Duration::from_secs(3600);
    };
    let top = Federation::start_with(1, long).await;
    let network = top.demo().network("10.0.0.0/24").await;
    for _ in 0..2 {
        let port = top.port_in(1, &network, json!({})).await;
        top.demo().remove("ports", id(&port)).await;
        top.settle().await;
        top.copy("Pod1", "networks", &network);
    }
    assert_eq!(top.sim.pod("Pod1").neutron().count("POST /networks"), 1);

    top.demo().remove("networks", &network).await;
    top.assert_clean().await;
}

#[tokio::test]
async fn a_copy_goes_when_its_grace_ends() {
    let short = |config: &mut trefoil_gateway::Config| {
        config.network.copy_grace = Duration::from_millis(600);
    };
    let top = Federation::start_with(1, short).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let port = top.port_in(1, &network, json!({})).await;
    top.demo().remove("ports", id(&port)).await;

    eventually(async || top.sim.leftovers().is_empty()).await;
}

#[tokio::test]
async fn twenty_first_ports_at_once_share_one_copy() {
    let top = Federation::start(1).await;
    let network = top.demo().network("10.0.0.0/24").await;

    let ports = join_all((0..20).map(|_| top.start_port_in(1, &network, json!({})))).await;
    top.settle().await;

    assert_eq!(top.sim.pod("Pod1").neutron().count("POST /networks"), 1);
    assert_eq!(ports.iter().map(address).collect::<BTreeSet<_>>().len(), 20);
    for port in &ports {
        let copy = top.copy("Pod1", "ports", id(port));
        assert_eq!((address(&copy), &copy["mac_address"]), (address(port), &port["mac_address"]));
    }
}

#[tokio::test]
async fn each_pod_allocates_only_what_the_top_has_set_aside_for_it() {
    let top = Federation::start(3).await;
    let network = top.demo().network("10.0.0.0/29").await;
    top.port_in(1, &network, json!({})).await;
    top.port_in(2, &network, json!({})).await;

    for (region, own) in [("Pod1", "10.0.0.6"), ("Pod2", "10.0.0.5")] {
        let metadata = top.sim.pod(region).find("ports", "device_owner", "network:distributed");
        assert_eq!(address(&metadata[0]), own);
    }
    // One address is left: enough for a port, but not for a third pod's DHCP as well.
    let port = json!({"port": {"network_id": network, "binding:host_id": "pod3-host1"}});
    let admin = top.admin();
    admin.post(&admin.neutron("ports"), port).await.refused(409, "IpAddressGenerationFailure");
    assert_eq!(top.sim.pod("Pod3").leftovers(), [""; 0]);
}

#[tokio::test]
async fn updates_reach_every_copy_and_a_resync_then_changes_nothing() {
    let top = Federation::start(2).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let subnet = demo.list("subnets").await.remove(0);
    let options = json!([
        {"opt_name": "bootfile-name", "opt_value": "a"},
        {"opt_name": "tftp-server", "opt_value": "10.0.0.9"},
    ]);
    let port = top.port_in(1, &network, json!({"extra_dhcp_opts": options})).await;
    top.port_in(2, &network, json!({})).await;

    let routes = json!([{"destination": "10.9.0.0/16", "nexthop": "10.0.0.9"}]);
    demo.update("networks", &network, json!({"name": "blue", "mtu": 1400})).await;
    let change = json!({"dns_nameservers": ["9.9.9.9", "1.1.1.1"], "host_routes": routes});
    demo.update("subnets", id(&subnet), change).await;
    let change = json!({
        "fixed_ips": [{"ip_address": "10.0.0.77"}],
        "allowed_address_pairs": [{"ip_address": "10.0.0.88"}],
        "extra_dhcp_opts": [{"opt_name": "tftp-server", "opt_value": null}],
    });
    demo.update("ports", id(&port), change).await;
    let modes = json!({"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"});
    let slaac = json!({"network_id": network, "cidr": "fd00::/64", "ip_version": 6});
    demo.create("subnets", merged(&slaac, &modes)).await;
    top.settle().await;

    for region in ["Pod1", "Pod2"] {
        let (network, subnet) =
            (top.copy(region, "networks", &network), top.copy(region, "subnets", id(&subnet)));
        assert_eq!((&network["name"], &network["mtu"]), (&json!("blue"), &json!(1400)));
        assert_eq!(subnet["dns_nameservers"], json!(["9.9.9.9", "1.1.1.1"]));
        assert_eq!(subnet["host_routes"], routes);
    }
    let (port, copy) = (demo.show("ports", id(&port)).await, top.copy("Pod1", "ports", id(&port)));
    let addresses = |port: &serde_json::Value| {
        let all = port["fixed_ips"].as_array().unwrap().iter();
        all.map(|ip| ip["ip_address"].to_string()).collect::<BTreeSet<_>>()
    };
    assert_eq!((addresses(&copy).len(), addresses(&copy)), (2, addresses(&port)));
    assert_eq!(copy["allowed_address_pairs"][0]["ip_address"], "10.0.0.88");
    assert_eq!(copy["extra_dhcp_opts"].as_array().unwrap().len(), 1);

    let neutron = top.sim.pod("Pod1").neutron();
    neutron.forget_calls();
    top.resync("Pod1").await;
    eventually(async || neutron.count("GET /ports/*") >= 2).await;
    top.settle().await;
    assert_eq!(neutron.count("GET"), neutron.count("*"), "{:#?}", neutron.calls("*"));
}

#[tokio::test]
async fn an_update_reaches_a_copy_that_is_just_being_created() {
    let top = Federation::start(1).await;
    let (demo, neutron) = (top.demo(), top.sim.pod("Pod1").neutron());
    let network = demo.network("10.0.0.0/24").await;
    let hold = neutron.hold_next("POST /networks");

    let rename = async {
        hold.reached().await;
        let release = async {
            eventually(async || demo.show("networks", &network).await["name"] == "late").await;
            hold.release().await;
        };
        tokio::join!(demo.update("networks", &network, json!({"name": "late"})), release);
    };
    tokio::join!(top.start_port_in(1, &network, json!({})), rename);
    top.settle().await;

    assert_eq!(top.copy("Pod1", "networks", &network)["name"], "late");
}

#[tokio::test]
async fn the_top_shows_a_port_as_its_pod_does() {
    let top = Federation::start(1).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let port = top.port_in(1, &network, json!({})).await;
    let shown = async || top.admin().show("ports", id(&port)).await;

    eventually(async || shown().await["status"] == "ACTIVE").await;
    assert_eq!(shown().await["binding:vif_type"], "ovs");

    top.bind(&port, "").await;
    let unbound = shown().await;
    assert_eq!([&unbound["status"], &unbound["binding:vif_type"]], ["DOWN", "unbound"]);
}

#[tokio::test]
async fn a_stretched_network_can_be_shared_with_everybody_and_unshared_again() {
    let top = Federation::start(2).await;
    let network = top.demo().network("10.0.0.0/24").await;
    top.port_in(1, &network, json!({})).await;
    top.port_in(2, &network, json!({})).await;

    for shared in [true, false] {
        top.admin().update("networks", &network, json!({"shared": shared})).await;
        top.settle().await;
        let public = top.sim.pod("Pod2").find("rbac-policies", "target_tenant", "*");
        assert_eq!(public.len(), usize::from(shared));
    }
}

#[tokio::test]
async fn a_resync_repairs_what_was_changed_in_the_pod() {
    let top = Federation::start(1).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let port = top.port_in(1, &network, json!({"name": "ours"})).await;
    let copy = top.copy("Pod1", "ports", id(&port));
    top.sim.pod("Pod1").tamper("ports", id(&copy), &json!({"name": "theirs"}));

    top.resync("Pod1").await;

    eventually(async || top.copy("Pod1", "ports", id(&port))["name"] == "ours").await;
}
