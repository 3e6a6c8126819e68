//! Choosing a pod and a zone together.

use serde_json::json;

use super::{ZONE, listed};
use crate::harness::{Federation, id, inside, on};

#[tokio::test]
async fn hints_keep_a_server_in_some_of_a_pods_zones() {
    let top = Federation::with_zones(&[["a", "b"], ["c", "c"]]).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let hinted = async |hint| {
        let network = demo.create("networks", json!({"availability_zone_hints": [hint]})).await;
        let subnet = json!({"network_id": network["id"], "cidr": "10.0.0.0/24", "ip_version": 4});
        demo.create("subnets", subnet).await;
        id(&network).to_owned()
    };
    let (narrow, wide) = (hinted("b").await, hinted("Pod1").await);

    let server = nova.boot(json!({"networks": [{"uuid": narrow}]})).await;
    assert_eq!(nova.server(&server).await[ZONE], "b");
    for zone in ["a", "c"] {
        assert!(
            nova.try_boot(on(&narrow, zone)).await.refused(400, "badRequest").contains("hints")
        );
    }
    nova.boot(on(&wide, "a")).await;

    for (network, zones) in [(narrow, json!(["b"])), (wide, json!(["a", "b"]))] {
        assert_eq!(demo.show("networks", &network).await["availability_zones"], zones);
    }
    let renaming = json!({"az_name": "x", "pod_az_name": "b"});
    assert_eq!(top.set_pod("Pod1", renaming).await.status, 409);
}

#[tokio::test]
async fn a_pod_is_full_in_one_zone_and_keeps_the_project_in_the_other() {
    let top = Federation::with_zones(&[["a", "b"], ["a", "b"]]).await;
    top.sim.pod("Pod1").set_host_vcpus(2);
    assert_eq!(top.place_of_boot_in("b").await, "Pod1 b");
    let filler = top.demo().nova().boot(inside("a")).await;
    assert_eq!(top.place_of_boot_in("a").await, "Pod1 a");
    top.resync_and_settle("Pod1").await;

    assert_eq!(top.place_of_boot_in("a").await, "Pod2 a");

    top.demo().nova().destroy(&filler).await;
    top.resync_and_settle("Pod1").await;
    assert_eq!(top.place_of_boot_in("a").await, "Pod2 a", "a binding does not move back");
    assert_eq!(top.place_of_boot_in("b").await, "Pod1 b");
}

#[tokio::test]
async fn a_first_boot_in_another_pod_does_not_take_a_shared_zone_along() {
    let top = Federation::with_zones(&[["a", "b"], ["b", "c"]]).await;
    assert_eq!(top.place_of_boot_in("c").await, "Pod2 c");
    assert_eq!(top.place_of_boot_in("a").await, "Pod1 a");

    assert_eq!(top.place_of_boot_in("b").await, "Pod2 b");
    assert_eq!(top.place_of(&top.demo().cinder().create(inside("nova")).await), "Pod2 nova");
    assert_eq!(top.place_of(&top.demo().nova().boot(json!({})).await), "Pod2 b");
}

#[tokio::test]
async fn a_zone_that_is_disabled_in_one_pod_is_served_by_the_other() {
    let top = Federation::with_zones(&[["a", "b"], ["b", "c"]]).await;
    top.sim.pod("Pod1").disable_host("pod1-host2");
    top.sim.pod("Pod2").disable_host("pod2-host2");

    assert_eq!(listed(top.demo().nova().get("os-availability-zone").await), ["a", "b", "c!"]);
    assert_eq!(top.place_of_boot_in("b").await, "Pod2 b");
    top.demo().nova().try_boot(inside("c")).await.refused(503, "serviceUnavailable");
}
