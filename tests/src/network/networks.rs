//! Network types, zones and MTU.

use serde_json::{Value, json};

use super::values;
use crate::harness::{Federation, id};

#[tokio::test]
async fn creating_a_network_calls_no_pod() {
    let top = Federation::start(2).await;
    let demo = top.demo();
    assert_eq!(
        values(&demo.list("availability_zones?resource=network").await, "name"),
        json!(["az1", "az2"])
    );

    let network =
        demo.create("networks", json!({"availability_zone_hints": ["az2", "Pod1"]})).await;
    top.settle().await;

    assert_eq!(network["availability_zone_hints"], json!(["az2", "Pod1"]));
    assert_eq!((&network["mtu"], &network["availability_zones"]), (&json!(1390), &json!([])));
    assert_eq!(top.sim.pod("Pod1").neutron().count("POST"), 0);
}

#[tokio::test]
async fn each_type_takes_its_own_kind_of_number() {
    let top = Federation::start(0).await;
    for (kind, physical_network, numbers) in [
        ("local", Value::Null, None),
        ("vlan", json!("physnet1"), Some(100..=899)),
        ("shared_vxlan", Value::Null, Some(100_000..=199_999)),
        ("mixed_vlan_vxlan", Value::Null, Some(100_000..=199_999)),
    ] {
        let network = top.admin().create("networks", json!({"provider:network_type": kind})).await;

        assert_eq!(network["provider:network_type"], kind);
        assert_eq!(network["provider:physical_network"], physical_network);
        match (network["provider:segmentation_id"].as_i64(), numbers) {
            (Some(number), Some(numbers)) => assert!(numbers.contains(&number), "{network}"),
            other => assert_eq!(other, (None, None)),
        }
    }
}

#[tokio::test]
async fn a_vlan_belongs_to_one_network_at_a_time() {
    let top = Federation::start(0).await;
    let admin = top.admin();
    let vlan = json!({
        "provider:network_type": "vlan",
        "provider:physical_network": "physnet1",
        "provider:segmentation_id": "123",
    });
    let first = admin.create("networks", json!({"segments": [vlan]})).await;

    let again = admin.post(&admin.neutron("networks"), json!({"network": vlan})).await;
    again.refused(409, "VlanIdInUse");

    admin.remove("networks", id(&first)).await;
    assert_eq!(admin.create("networks", vlan).await["provider:segmentation_id"], 123);
}

#[tokio::test]
async fn a_network_goes_with_its_subnets_but_not_with_its_ports() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let port = demo.create("ports", json!({"network_id": network})).await;
    let subnet = port["fixed_ips"][0]["subnet_id"].as_str().unwrap();

    demo.delete(&demo.neutron(&format!("networks/{network}"))).await.refused(409, "NetworkInUse");
    demo.delete(&demo.neutron(&format!("subnets/{subnet}"))).await.refused(409, "SubnetInUse");

    demo.remove("ports", id(&port)).await;
    demo.remove("networks", &network).await;
    assert!(demo.list("subnets").await.is_empty());
}

#[tokio::test]
async fn segments_show_what_each_pod_made_of_a_network() {
    let top = Federation::start(2).await;
    let (admin, demo) = (top.admin(), top.demo());
    let network = demo.network("10.0.0.0/24").await;

    for host in ["pod1-host1", "pod2-host2"] {
        admin.create("ports", json!({"network_id": network, "binding:host_id": host})).await;
    }
    top.settle().await;

    let query = format!("segments?network_id={network}&sort_key=network_type&sort_dir=asc");
    let segments = admin.list(&query).await;
    assert_eq!(values(&segments, "network_type"), json!(["geneve", "vlan"]));
    assert_eq!(
        values(&segments, "physical_network"),
        json!([format!("#{}", top.pod_id("Pod1")), format!("physnet1#{}", top.pod_id("Pod2"))]),
    );
    let path = admin.neutron(&format!("segments/{}", id(&segments[0])));
    admin
        .put(&path, json!({"segment": {"name": "east"}}))
        .await
        .refused(409, "SegmentIsRegistered");
    admin.delete(&path).await.refused(409, "SegmentIsRegistered");
    let subnet = json!({"network_id": network, "cidr": "10.1.0.0/24", "ip_version": 4, "segment_id": id(&segments[0])});
    let refusal = admin.post(&admin.neutron("subnets"), json!({"subnet": subnet})).await;
    refusal.refused(400, "SubnetCantAssociateToDynamicSegment");
    assert_eq!(admin.show("networks", &network).await["segments"].as_array().unwrap().len(), 2);
    assert_eq!(demo.show("networks", &network).await["availability_zones"], json!(["az1", "az2"]));
    assert!(demo.list(&query).await.is_empty());
}

#[tokio::test]
async fn an_external_network_is_made_in_its_pod_at_once_or_not_at_all() {
    let top = Federation::start(2).await;
    let admin = top.admin();
    let external = |physical_network| {
        json!({
            "router:external": true,
            "availability_zone_hints": ["Pod2"],
            "provider:network_type": "vlan",
            "provider:physical_network": physical_network,
        })
    };

    let refused = admin.post(&admin.neutron("networks"), json!({"network": external("nowhere")}));
    refused.await.refused(400, "InvalidInput");
    assert!(admin.list("networks").await.is_empty());

    let network = admin.create("networks", external("physnet1")).await;
    let copies = top.sim.pod("Pod2").list("networks");
    for chosen_by_pod in ["mtu", "provider:segmentation_id"] {
        assert_eq!(values(&copies, chosen_by_pod), json!([network[chosen_by_pod]]));
    }
    assert_eq!(
        values(&top.demo().list("networks?router:external=1").await, "id"),
        json!([id(&network)])
    );
}
