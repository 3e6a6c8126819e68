//! Subnets on segments.

use serde_json::{Value, json};

use super::*;
use crate::harness::{on, texts};

fn routes(subnet: &Value) -> Vec<String> {
    let route =
        |it: &Value| format!("{} via {}", it["destination"], it["nexthop"]).replace('"', "");
    let mut routes: Vec<_> = subnet["host_routes"].as_array().unwrap().iter().map(route).collect();
    routes.sort();
    routes
}

#[tokio::test]
async fn subnets_are_all_on_segments_and_only_in_their_own_pods() {
    let top = Federation::start(2).await;
    let (admin, demo, network) = (top.admin(), top.demo(), Routed::new(&top).await);
    let empty = network.segment(2, 2).await;
    assert_eq!(demo.show("networks", &network.id).await["l2_adjacency"], true);
    let (east, west) = (network.rack(1, 1, 24).await, network.rack(2, 1, 24).await);

    assert_eq!(demo.show("networks", &network.id).await["l2_adjacency"], false);
    let query = format!("subnets?segment_id={}", west.segment);
    assert_eq!(texts(&admin.list(&query).await, "id"), [&west.subnet]);
    assert!(demo.list(&query).await.is_empty());
    assert_eq!(demo.show("subnets", &west.subnet).await.get("segment_id"), None);
    let copies = top.sim.pod("Pod2").list("subnets");
    assert_eq!(
        (texts(&copies, "cidr"), &copies[0]["enable_dhcp"]),
        (vec!["10.2.1.0/24"], &json!(true))
    );

    let foreign = Routed::new(&top).await.segment(1, 1).await;
    for (segment, status, kind) in [
        (json!(null), 400, "SubnetsNotAllAssociatedWithSegments"),
        (json!(foreign), 400, "NetworkIdsDontMatch"),
        (json!(network.id), 404, "SegmentNotFound"),
        (json!("rack1"), 400, "HTTPBadRequest"),
    ] {
        let subnet = merged(&network.subnet_on("", "10.9.0.0/24"), &json!({"segment_id": segment}));
        admin.try_create("subnets", subnet).await.refused(status, kind);
    }
    let moved = admin.try_update("subnets", &east.subnet, json!({"segment_id": empty})).await;
    moved.refused(400, "SubnetsNotAllAssociatedWithSegments");
    admin.update("subnets", &east.subnet, json!({"segment_id": east.segment})).await;

    admin.try_remove("segments", &west.segment).await.refused(409, "SegmentInUse");
    admin.remove("subnets", &west.subnet).await;
    admin.remove("segments", &west.segment).await;
    top.settle().await;
    assert_eq!(texts(&top.sim.pod("Pod2").list("segments"), "physical_network"), ["rack2"]);
}

#[tokio::test]
async fn the_one_subnet_of_a_provider_network_can_be_put_on_its_segment() {
    let top = Federation::start(2).await;
    let (admin, demo) = (top.admin(), top.demo());
    let network = demo.create("networks", json!({})).await;
    let network = Routed { top: &top, id: id(&network).into() };
    let segment = network.segment(2, 1).await;
    demo.try_create("subnets", network.subnet_on(&segment, "10.0.0.0/24")).await.expect(403);
    let subnet = network.subnet("", "10.0.0.0/24", json!({"segment_id": null})).await;
    let port = network.port(json!({})).await;
    demo.nova().try_boot(on(&network.id, "az1")).await.expect(400);
    let associate =
        async |to: Value| admin.try_update("subnets", &subnet, json!({"segment_id": to})).await;

    let second = network.segment(2, 2).await;
    associate(json!(segment)).await.refused(400, "NoUpdateSubnetWhenMultipleSegmentsOnNetwork");
    admin.remove("segments", &second).await;
    associate(json!(segment)).await.expect(200);
    associate(json!(null)).await.refused(400, "SubnetSegmentAssociationChangeNotAllowed");

    top.settle().await;
    assert_eq!(admin.show("ports", id(&port)).await["segment_id"], segment);
    let pod = top.sim.pod("Pod2");
    assert_eq!(
        addresses(&pod.find("ports", "mac_address", port["mac_address"].as_str().unwrap())[0]),
        addresses(&port)
    );
    assert!(pod.list("subnets")[0]["segment_id"].is_string());
}

#[tokio::test]
async fn each_subnet_routes_to_the_other_segments_through_its_own_gateway() {
    let top = Federation::start(2).await;
    let (admin, network) = (top.admin(), Routed::new(&top).await);
    let (east, west) = (network.rack(1, 1, 24).await, network.rack(2, 1, 24).await);
    let beside = network.rack(1, 2, 24).await;
    let wide = json!({"host_routes": [{"destination": "10.1.0.0/16", "nexthop": "10.9.0.7"}]});
    let covered = network.subnet(&west.segment, "10.9.0.0/24", wide).await;
    let six = network.subnet(&east.segment, "fd00:1::/64", json!({})).await;
    network.subnet(&west.segment, "fd00:2::/64", json!({})).await;
    let shown = async |subnet: &str| routes(&admin.show("subnets", subnet).await);

    assert_eq!(shown(&west.subnet).await, ["10.1.1.0/24 via 10.2.1.1", "10.1.2.0/24 via 10.2.1.1"]);
    assert_eq!(shown(&covered).await, ["10.1.0.0/16 via 10.9.0.7"]);
    assert_eq!(shown(&six).await, ["fd00:2::/64 via fd00:1::"]);

    admin.remove("subnets", &covered).await;
    admin.remove("subnets", &beside.subnet).await;
    let pools = json!([{"start": "10.1.1.2", "end": "10.1.1.99"}]);
    admin
        .update(
            "subnets",
            &east.subnet,
            json!({"gateway_ip": "10.1.1.254", "allocation_pools": pools}),
        )
        .await;
    top.settle().await;
    assert_eq!(shown(&east.subnet).await, ["10.2.1.0/24 via 10.1.1.254"]);
    let copy = top.sim.pod("Pod1").find("subnets", "cidr", "10.1.1.0/24").remove(0);
    assert_eq!((routes(&copy), &copy["allocation_pools"]), (shown(&east.subnet).await, &pools));
}

#[tokio::test]
async fn a_slaac_subnet_gives_addresses_only_on_its_own_segment() {
    let top = Federation::start(1).await;
    let (admin, network) = (top.admin(), Routed::new(&top).await);
    let (first, _) = (network.rack(1, 1, 24).await, network.rack(1, 2, 24).await);
    let ports = [
        network.port(at("10.1.1.9")).await,
        network.port(at("10.1.2.9")).await,
        network.port(json!({})).await,
    ];

    network.subnet(&first.segment, "fd00:1::/64", json!({"ipv6_address_mode": "slaac"})).await;

    top.settle().await;
    for (port, count) in ports.iter().zip([2, 1, 0]) {
        assert_eq!(addresses(&admin.show("ports", id(port)).await).len(), count);
    }
    assert_eq!(addresses(&network.port(bound_to("pod1-host1")).await).len(), 2);
    assert_eq!(
        addresses(&admin.update("ports", id(&ports[0]), at("10.1.2.8")).await),
        ["10.1.2.8"]
    );
    top.settle().await;
}

#[tokio::test]
async fn a_segment_with_only_ipv6_takes_servers_and_can_be_emptied() {
    let top = Federation::start(1).await;
    let (admin, nova, network) = (top.admin(), top.demo().nova(), Routed::new(&top).await);
    let segment = network.segment(1, 2).await;
    let slaac =
        network.subnet(&segment, "fd00:2::/64", json!({"ipv6_address_mode": "slaac"})).await;

    let server = nova.boot(network.nic()).await;

    let (host, ports) = landing(&top, &server).await;
    assert!(host == "pod1-host2" && addresses(&ports[0])[0].starts_with("fd00:2::"), "{ports:?}");
    admin.try_remove("subnets", &slaac).await.refused(409, "SubnetInUse");
    nova.destroy(&server).await;
    admin.remove("subnets", &slaac).await;
    top.settle().await;
    let pod = top.sim.pod("Pod1");
    assert_eq!((pod.list("subnets").len(), pod.list("segments").len()), (0, 1));
}
