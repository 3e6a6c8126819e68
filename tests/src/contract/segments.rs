//! Routed networks in one pod, whose first host reaches `rack1` and whose second `rack2`.

use serde_json::{Value, json};
use trefoil_pods::Service;

use super::subject::{MICROVERSION, eventually};
use super::{Subject, assert_has, check_creations, check_updates};
use crate::harness::id;

contracts! {
    subnets_and_ports_keep_to_their_segments,
    nova_keeps_a_server_on_the_segment_of_its_address,
    an_ipv6_segment_is_left_without_an_aggregate,
}

/// A network of the owner's, and its segments on `rack1` and `rack2`.
async fn two_racks(it: &Subject) -> (String, [String; 2]) {
    let admin = &it.admin.neutron;
    let vlan = rand::random_range(1000..3000);
    let network = json!({
        "project_id": it.owner.project_id,
        "provider:network_type": "vlan",
        "provider:physical_network": "rack1",
        "provider:segmentation_id": vlan,
    });
    let network = id(&admin.create("networks", network).await).to_owned();
    let first = admin.list(&format!("segments?network_id={network}")).await.remove(0);
    assert_has(&first, json!({"physical_network": "rack1", "segmentation_id": vlan}));
    let second =
        json!({"network_id": network, "network_type": "vlan", "physical_network": "rack2"});
    let second = admin.create("segments", second).await;
    assert!((4010..=4019).contains(&second["segmentation_id"].as_i64().unwrap()), "{second}");
    (network, [id(&first).into(), id(&second).into()])
}

async fn subnet(it: &Subject, network: &str, segment: &str, cidr: &str) -> String {
    let mut subnet = json!({
        "project_id": it.owner.project_id,
        "network_id": network,
        "segment_id": segment,
        "cidr": cidr,
        "ip_version": 4,
    });
    if cidr.contains(':') {
        (subnet["ip_version"], subnet["ipv6_address_mode"]) = (6.into(), "slaac".into());
    }
    id(&it.admin.neutron.create("subnets", subnet).await).into()
}

async fn aggregate(it: &Subject, segment: &str) -> Option<Value> {
    let all = it.admin.nova.get("/os-aggregates").header(MICROVERSION, "compute 2.61");
    let all = all.await.expect(200)["aggregates"].take();
    let name = format!("Neutron segment id {segment}");
    all.as_array().unwrap().iter().find(|aggregate| aggregate["name"] == name).cloned()
}

async fn subnets_and_ports_keep_to_their_segments(it: &Subject) {
    let (admin, (network, [rack1, rack2])) = (&it.admin.neutron, two_racks(it).await);
    let near = subnet(it, &network, &rack1, "10.1.0.0/24").await;
    let on = |host: &str| json!({"binding:host_id": host});
    let base = json!({"network_id": network, "project_id": it.owner.project_id});
    let unreached = vec![(on("pod1-host2"), 409, "HostNotConnectedToAnySegment")];
    check_creations(admin, "ports", base.clone(), unreached).await;
    let far = subnet(it, &network, &rack2, "10.2.0.0/24").await;

    let shown = admin.show("networks", &network).await;
    assert_eq!((&shown["l2_adjacency"], shown.get("provider:network_type")), (&json!(false), None));
    let route = json!({"destination": "10.2.0.0/24", "nexthop": "10.1.0.1"});
    assert_has(&admin.show("subnets", &near).await, json!({"host_routes": [route]}));
    let loose = (
        json!({"cidr": "10.3.0.0/24", "ip_version": 4}),
        400,
        "SubnetsNotAllAssociatedWithSegments",
    );
    check_creations(admin, "subnets", base.clone(), vec![loose]).await;
    admin.delete(&admin.neutron(&format!("segments/{rack2}"))).await.refused(409, "SegmentInUse");

    let from_host1 = |ip| json!({"binding:host_id": "pod1-host1", "fixed_ips": [ip]});
    let cases = vec![
        (from_host1(json!({"ip_address": "10.2.0.9"})), 400, "InvalidIpForNetwork"),
        (from_host1(json!({"subnet_id": far})), 400, "InvalidInput"),
        (
            json!({"fixed_ips": [{"subnet_id": near}, {"subnet_id": far}]}),
            400,
            "FixedIpsSubnetsNotOnSameSegment",
        ),
        (json!({"fixed_ips": [{"ip_address": "10.1.0.9"}]}), 201, ""),
        (json!({"fixed_ips": [{"ip_address": "10.1.0.9"}]}), 409, "IpAddressAlreadyAllocated"),
    ];
    check_creations(admin, "ports", base.clone(), cases).await;

    let port = admin.create("ports", base).await;
    assert_has(&port, json!({"ip_allocation": "deferred", "fixed_ips": []}));
    let bound = admin.update("ports", id(&port), on("pod1-host2")).await;
    assert_eq!(
        (&bound["ip_allocation"], &bound["fixed_ips"][0]["subnet_id"]),
        (&json!("deferred"), &json!(far))
    );
    let moves = vec![(on("pod1-host1"), 409, "HostNotCompatibleWithFixedIps")];
    check_updates(admin, "ports", id(&port), moves).await;
}

async fn nova_keeps_a_server_on_the_segment_of_its_address(it: &Subject) {
    let (network, segments) = two_racks(it).await;
    let placement = it.as_admin("Pod1", Service::Placement).await;
    for (number, segment) in (1..).zip(&segments) {
        subnet(it, &network, segment, &format!("10.{number}.0.0/24")).await;
        let path = format!("/resource_providers/{segment}/inventories");
        eventually(async || {
            placement.get(&path).await.body["inventories"].get("IPV4_ADDRESS").cloned()
        })
        .await;
        assert_eq!(
            aggregate(it, segment).await.unwrap()["hosts"],
            json!([format!("pod1-host{number}")])
        );
    }
    let port = json!({"network_id": network, "fixed_ips": [{"ip_address": "10.2.0.9"}]});
    let port = it.owner.neutron.create("ports", port).await;

    let server = it.owner.boot(json!({"networks": [{"port": id(&port)}]})).await;

    assert_has(
        &it.admin.neutron.show("ports", id(&port)).await,
        json!({"binding:host_id": "pod1-host2"}),
    );
    // The other host is emptier.
    let resize = json!({"resize": {"flavorRef": "2"}});
    it.owner.nova.post(&format!("/servers/{server}/action"), resize).await.expect(202);
    it.owner.wait_for(&server, "VERIFY_RESIZE").await;
    assert_eq!(it.admin.neutron.show("ports", id(&port)).await["binding:host_id"], "pod1-host2");
}

/// And its SLAAC subnet cannot go while the metadata port has no other address.
async fn an_ipv6_segment_is_left_without_an_aggregate(it: &Subject) {
    let (admin, (network, [rack1, _])) = (&it.admin.neutron, two_racks(it).await);
    let slaac = subnet(it, &network, &rack1, "fd00:1::/64").await;

    let server = it.owner.try_boot(&json!({"networks": [{"uuid": network}]})).await.expect(202);

    it.owner.wait_for(id(&server["server"]), "ERROR").await;
    assert_eq!(aggregate(it, &rack1).await, None);
    admin.delete(&admin.neutron(&format!("subnets/{slaac}"))).await.refused(409, "SubnetInUse");
}
