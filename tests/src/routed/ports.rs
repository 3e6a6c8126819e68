//! When a port gets its addresses, and from where.

use std::time::Duration;

use serde_json::json;
use trefoil_plugin::Caller;
use trefoil_plugin::network::port::{IpRequest, PortChange};
use trefoil_plugin::network::provisional;
use trefoil_plugin::network::view::Port;

use super::*;

#[tokio::test]
async fn a_deferred_port_gets_addresses_from_the_segment_of_its_first_host() {
    let top = Federation::start(2).await;
    let (admin, demo, network) = (top.admin(), top.demo(), Routed::new(&top).await);
    let (_, west) = (network.rack(1, 1, 24).await, network.rack(2, 2, 24).await);
    network.subnet(&west.segment, "fd00:2::/112", json!({})).await;
    let port = demo.create("ports", json!({"network_id": network.id})).await;
    assert_eq!((&port["ip_allocation"], addresses(&port).len()), (&json!("deferred"), 0));
    let bind = async |host| admin.try_update("ports", id(&port), bound_to(host)).await;

    bind("pod1-host2").await.refused(409, "HostNotConnectedToAnySegment");
    bind("nowhere").await.refused(409, "HostNotConnectedToAnySegment");
    let bound = bind("pod2-host2").await.expect(200)["port"].take();

    assert_eq!(
        (&bound["ip_allocation"], &bound["segment_id"]),
        (&json!("deferred"), &json!(west.segment))
    );
    assert_eq!(addresses(&bound), ["10.2.2.3", "fd00:2::1"]);
    assert_eq!(demo.show("ports", id(&port)).await.get("segment_id"), None);
    assert_eq!(
        admin.list(&format!("ports?segment_id={}&device_owner=", west.segment)).await.len(),
        1
    );
    bind("pod1-host1").await.refused(409, "HostNotCompatibleWithFixedIps");

    bind("").await.expect(200);
    top.settle().await;
    let copy = top.sim.pod("Pod2").find("ports", "device_owner", "").remove(0);
    assert_eq!((addresses(&copy), &copy["binding:host_id"]), (addresses(&bound), &json!("")));
}

#[tokio::test]
async fn requested_addresses_are_on_one_segment_that_the_host_reaches() {
    let top = Federation::start(2).await;
    let (admin, network) = (top.admin(), Routed::new(&top).await);
    let (east, west) = (network.rack(1, 1, 29).await, network.rack(2, 1, 24).await);
    network.fill(&east, 4).await;
    let from = |rack: &Rack| json!({"subnet_id": rack.subnet});

    for (change, status, kind) in [
        (json!({"fixed_ips": [from(&east), from(&west)]}), 400, "FixedIpsSubnetsNotOnSameSegment"),
        (merged(&at("10.2.1.9"), &bound_to("pod1-host1")), 400, "InvalidIpForNetwork"),
        (
            merged(&json!({"fixed_ips": [from(&west)]}), &bound_to("pod1-host1")),
            400,
            "InvalidInput",
        ),
        (at("10.7.7.7"), 400, "InvalidIpForNetwork"),
        (json!({"fixed_ips": [{}]}), 400, "InvalidInput"),
        (bound_to("pod1-host1"), 409, "IpAddressGenerationFailure"),
        // The pod's metadata port has it.
        (at("10.2.1.2"), 409, "IpAddressAlreadyAllocated"),
    ] {
        admin.try_create("ports", network.port_with(change)).await.refused(status, kind);
    }
    assert_eq!(network.port(json!({"fixed_ips": []})).await["ip_allocation"], "none");
    assert_eq!(network.port(bound_to("pod2-host1")).await["ip_allocation"], "immediate");
}

#[tokio::test]
async fn an_address_is_held_in_its_segments_pod_for_as_long_as_the_port_has_it() {
    let top = Federation::start(2).await;
    let (admin, network) = (top.admin(), Routed::new(&top).await);
    network.rack(1, 1, 24).await;
    network.rack(2, 1, 24).await;
    let held = async || {
        top.settle().await;
        ["Pod1", "Pod2"].map(|pod| top.sim.pod(pod).find("ports", "device_owner", "").len())
    };

    let port = network.port(at("10.1.1.9")).await;
    assert_eq!(held().await, [1, 0]);
    admin
        .update(
            "ports",
            id(&port),
            merged(&at("10.2.1.9"), &json!({"mac_address": "02:00:00:00:00:01"})),
        )
        .await;
    assert_eq!(held().await, [0, 1]);
    admin.update("ports", id(&port), json!({"fixed_ips": []})).await;
    assert_eq!(held().await, [0, 0]);

    top.sim.pod("Pod1").stop().await;
    assert_eq!(admin.try_create("ports", network.port_with(at("10.1.1.8"))).await.status, 503);
    network.port(at("10.2.1.9")).await;
}

#[tokio::test]
async fn the_pod_has_the_last_word_on_an_address() {
    let top = Federation::start(1).await;
    let (admin, network, pod) = (top.admin(), Routed::new(&top).await, top.pod_neutron("Pod1"));
    let rack = network.rack(1, 1, 24).await;
    let copy = json!({"network_id": id(&pod.list("networks").await[0])});

    pod.create("ports", merged(&copy, &at("10.1.1.3"))).await;
    let port = network.port(json!({"fixed_ips": [{"subnet_id": rack.subnet}]})).await;
    assert_eq!(addresses(&port), ["10.1.1.4"]);

    pod.create("ports", merged(&copy, &at("10.1.1.9"))).await;
    let named = admin.try_create("ports", network.port_with(at("10.1.1.9"))).await;
    named.refused(409, "IpAddressAlreadyAllocated");
    assert_eq!(top.demo().list("ports").await.len(), 1);
}

#[tokio::test]
async fn a_port_keeps_its_address_if_the_pod_does_not_grant_the_new_one() {
    let top = Federation::start(1).await;
    let (admin, network, pod) = (top.admin(), Routed::new(&top).await, top.pod_neutron("Pod1"));
    network.rack(1, 1, 24).await;
    let port = network.port(at("10.1.1.8")).await;
    let copy = json!({"network_id": id(&pod.list("networks").await[0])});
    pod.create("ports", merged(&copy, &at("10.1.1.9"))).await;

    let taken = admin.try_update("ports", id(&port), at("10.1.1.9")).await;
    taken.refused(409, "IpAddressAlreadyAllocated");
    top.sim.pod("Pod1").stop().await;
    assert_eq!(admin.try_update("ports", id(&port), at("10.1.1.7")).await.status, 503);

    assert_eq!(addresses(&admin.show("ports", id(&port)).await), ["10.1.1.8"]);
}

#[tokio::test]
async fn a_refused_update_is_taken_back_whole() {
    let top = Federation::start(1).await;
    let (admin, network, pod) = (top.admin(), Routed::new(&top).await, top.pod_neutron("Pod1"));
    network.rack(1, 1, 24).await;
    let option = |name, value| json!({"opt_name": name, "opt_value": value});
    let options = json!({"extra_dhcp_opts": [option("mtu", "1400")]});
    let port = network.port(merged(&at("10.1.1.8"), &options)).await;
    let copy = json!({"network_id": id(&pod.list("networks").await[0])});
    pod.create("ports", merged(&copy, &at("10.1.1.9"))).await;
    let state = async || {
        top.settle().await;
        let mut shown = admin.show("ports", id(&port)).await;
        shown["revision_number"].take();
        shown["updated_at"].take();
        shown
    };
    let before = state().await;
    let others = json!({
        "name": "new",
        "description": "new",
        "admin_state_up": false,
        "mac_address": "02:00:00:00:00:01",
        "device_id": "new",
        "device_owner": "new",
        "security_groups": [],
        "allowed_address_pairs": [{"ip_address": "10.9.9.9"}],
        "extra_dhcp_opts": [option("mtu", "1300"), option("tftp-server", "10.9.9.9")],
        "binding:host_id": "pod1-host1",
        "binding:profile": {"new": true},
    });

    let refused = admin.try_update("ports", id(&port), merged(&at("10.1.1.9"), &others)).await;

    refused.refused(409, "IpAddressAlreadyAllocated");
    assert_eq!(state().await, before);
}

#[tokio::test]
async fn an_update_whose_request_has_died_is_taken_back_by_a_job() {
    let top = Federation::start(1).await;
    let (admin, network, plugin) = (top.admin(), Routed::new(&top).await, &top.app().plugin);
    network.rack(1, 1, 24).await;
    let port = network.port(at("10.1.1.8")).await;
    let new = IpRequest { subnet_id: None, ip_address: "10.1.1.9".parse().ok() };
    let change = PortChange {
        name: Some("new".into()),
        fixed_ips: Some(vec![new]),
        ..PortChange::default()
    };
    let update = async |term| {
        let (caller, id) = (Caller::system(), id(&port).parse().unwrap());
        let written = plugin.update_provisionally::<Port>(&caller, id, &change, None, term).await;
        written.unwrap().value.1.unwrap()
    };

    update(Duration::ZERO).await;
    top.settle().await;
    let shown = admin.show("ports", id(&port)).await;
    assert_eq!((&shown["name"], addresses(&shown)), (&json!(""), vec!["10.1.1.8"]));

    let pending = update(Duration::from_secs(3600)).await;
    top.settle().await;
    admin
        .try_update("ports", id(&port), json!({"name": "x"}))
        .await
        .refused(409, "UpdateInProgress");
    let rival = || admin.try_create("ports", network.port_with(at("10.1.1.8")));
    rival().await.refused(409, "IpAddressAlreadyAllocated");
    provisional::confirm(plugin, &pending).await.unwrap();
    top.settle().await;
    rival().await.expect(201);
}
