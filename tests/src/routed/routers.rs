//! Routers that are the gateways of segments.

use serde_json::{Value, json};

use super::{Routed, at, bound_to};
use crate::harness::{Federation, Reply, id};

async fn interface(top: &Federation, router: &Value, verb: &str, body: Value) -> Reply {
    let admin = top.admin();
    admin
        .put(&admin.neutron(&format!("routers/{}/{verb}_router_interface", id(router))), body)
        .await
}

#[tokio::test]
async fn each_interface_is_in_the_pod_of_its_segment_and_a_bridge_joins_them() {
    let top = Federation::start(3).await;
    let network = Routed::new(&top).await;
    let racks = [network.rack(1, 1, 24).await, network.rack(2, 2, 24).await];
    let router = top.admin().create("routers", json!({})).await;
    let mut interfaces = Vec::new();
    for (rack, host) in racks.iter().zip(["pod1-host1", "pod2-host2"]) {
        network.port(bound_to(host)).await;
        interfaces.push(
            interface(&top, &router, "add", json!({"subnet_id": rack.subnet})).await.expect(200),
        );
    }
    let first = interfaces[0]["port_id"].as_str().unwrap();
    top.admin().update("ports", first, json!({"name": "east"})).await;
    top.assert_in_sync().await;

    for (region, own, other) in
        [("Pod1", "10.1.1.1", "10.2.2.0/24"), ("Pod2", "10.2.2.1", "10.1.1.0/24")]
    {
        let pod = top.sim.pod(region);
        let [part] = &pod.list("routers")[..] else { panic!("{region} needs one router") };
        assert_eq!(part["routes"][0]["destination"], other);
        let mut ports = pod.list("ports").into_iter().filter(|it| it["device_id"] == part["id"]);
        assert!(ports.any(|it| it["fixed_ips"][0]["ip_address"] == own));
    }
    assert!(top.sim.pod("Pod3").list("routers").is_empty());

    for rack in &racks {
        interface(&top, &router, "remove", json!({"subnet_id": rack.subnet})).await.expect(200);
    }
    top.settle().await;
    assert!(top.sim.pods().iter().all(|pod| pod.list("routers").is_empty()));
}

#[tokio::test]
async fn an_interface_has_a_gateway_ip_of_one_segment_in_the_routers_zones() {
    let top = Federation::start(2).await;
    let (admin, network) = (top.admin(), Routed::new(&top).await);
    let (east, west) = (network.rack(1, 1, 24).await, network.rack(2, 2, 24).await);
    let router = admin.create("routers", json!({"availability_zone_hints": ["Pod1"]})).await;

    let elsewhere = interface(&top, &router, "add", json!({"subnet_id": west.subnet})).await;
    elsewhere.refused(400, "RouterNetworkLocationMismatch");
    let port = network.port(at("10.1.1.9")).await;
    interface(&top, &router, "add", json!({"port_id": id(&port)}))
        .await
        .refused(400, "InvalidInput");
    let added =
        interface(&top, &router, "add", json!({"subnet_id": east.subnet})).await.expect(200);
    let moving =
        admin.try_update("ports", added["port_id"].as_str().unwrap(), at("10.1.1.10")).await;
    moving.refused(400, "InvalidInput");

    let first = network.subnet(&east.segment, "fd01::/64", json!({})).await;
    let second = network.subnet(&west.segment, "fd02::/64", json!({})).await;
    interface(&top, &router, "add", json!({"subnet_id": first})).await.expect(200);
    let both = interface(&top, &router, "add", json!({"subnet_id": second})).await;
    both.refused(400, "FixedIpsSubnetsNotOnSameSegment");
}
