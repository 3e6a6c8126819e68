//! What servers, ports and lists call a zone.

use serde_json::json;

use super::{ZONE, listed};
use crate::harness::{Federation, id, inside, on, texts};

#[tokio::test]
async fn each_zone_of_a_pod_is_offered_under_its_own_name() {
    let top = Federation::with_zones(&[["a", "b"], ["b", "c"]]).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    assert_eq!(listed(nova.get("os-availability-zone").await), ["a", "b", "c"]);
    assert_eq!(texts(&demo.list("availability_zones").await, "name"), ["a", "b", "c"]);
    let detail = top.admin().nova().get("os-availability-zone/detail").await.expect(200);
    let hosts = detail["availabilityZoneInfo"][1]["hosts"].as_object().unwrap();
    assert_eq!(Vec::from_iter(hosts.keys()), ["pod1-host2", "pod2-host1"]);

    let network = demo.network("10.0.0.0/24").await;
    for (zone, place) in [("a", "Pod1 a"), ("b", "Pod1 b"), ("c", "Pod2 c")] {
        let server = nova.boot(on(&network, zone)).await;
        assert_eq!(top.place_of(&server), place);
        assert_eq!(nova.server(&server).await[ZONE], zone);
        let found = nova.servers(&format!("?availability_zone={zone}")).await;
        assert_eq!(texts(&found, "id"), [&*server]);
        let ports = demo.list(&format!("ports?device_id={server}")).await;
        assert_eq!(ports[0]["device_owner"], format!("compute:{zone}"));
    }
    nova.try_boot(inside("az1")).await.refused(400, "badRequest");

    top.settle().await;
    top.sim.pod("Pod1").stop().await;
    let stubs = nova.servers("/detail?availability_zone=b").await;
    assert_eq!((texts(&stubs, ZONE), &stubs[0]["status"]), (vec!["b"], &json!("UNKNOWN")));
}

#[tokio::test]
async fn a_server_that_names_no_zone_is_not_pinned_and_can_be_unshelved_into_another() {
    let top = Federation::with_zones(&[["a", "b"], ["c", "c"]]).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;
    let server = nova.boot(json!({"networks": [{"uuid": network}]})).await;
    let owner = async || {
        top.settle().await;
        demo.list(&format!("ports?device_id={server}")).await[0]["device_owner"].take()
    };
    let sent = top.sim.pod("Pod1").nova().calls("POST /servers").pop().unwrap();
    assert_eq!(sent.body["server"].get("availability_zone"), None);
    assert_eq!(owner().await, "compute:a");

    nova.act(&server, json!({"shelve": null})).await.expect(202);
    let unshelve = async |zone| nova.act(&server, json!({"unshelve": inside(zone)})).await;
    assert!(unshelve("nowhere").await.refused(400, "badRequest").contains("nowhere"));
    unshelve("b").await.expect(202);

    assert_eq!(nova.server(&server).await[ZONE], "b");
    assert_eq!(owner().await, "compute:b");
}

#[tokio::test]
async fn one_of_a_pods_zones_can_be_renamed() {
    let top = Federation::with_zones(&[["nova", "b"]]).await;
    let nova = top.demo().nova();
    top.set_pod("Pod1", json!({"az_name": "east"})).await.refused(400, "badRequest");
    top.set_pod("Pod1", json!({"own_zones": false})).await.refused(400, "badRequest");
    top.set_pod("Pod1", json!({"az_name": "east", "pod_az_name": "nova"})).await.expect(200);

    assert_eq!(listed(nova.get("os-availability-zone").await), ["b", "east"]);
    assert_eq!(listed(top.demo().cinder().get("os-availability-zone").await), ["east"]);
    for name in ["east", "nova"] {
        let server = nova.boot(inside(name)).await;
        assert_eq!(top.place_of(&server), "Pod1 nova");
        assert_eq!(nova.server(&server).await[ZONE], "east");
    }
}

#[tokio::test]
async fn a_guests_name_for_its_zone_is_understood_unless_it_is_ambiguous() {
    let top = Federation::start(2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    top.sim.pod("Pod2").set_zones(["nova", "west"]);
    top.resync_and_settle("Pod2").await;

    let server = nova.boot(inside("west")).await;
    assert_eq!(top.place_of(&server), "Pod2 west");
    assert_eq!(nova.server(&server).await[ZONE], "az2");
    assert_eq!(texts(&nova.servers("?availability_zone=west").await, "id"), [&*server]);
    let volume = demo.cinder().create(inside("west")).await;
    assert_eq!(top.place_of(&volume), "Pod2 nova");
    for collection in ["networks", "routers"] {
        let made = demo.create(collection, json!({"availability_zone_hints": ["west"]})).await;
        assert_eq!(made["availability_zone_hints"], json!(["az2"]));
    }

    assert!(nova.try_boot(inside("nova")).await.refused(400, "badRequest").contains("az1, az2"));
    nova.act(&server, json!({"shelve": null})).await.expect(202);
    nova.act(&server, json!({"unshelve": inside("nova")})).await.expect(202);
    assert_eq!(top.place_of(&server), "Pod2 nova", "its own pod is the only one that it can mean");
}

#[tokio::test]
async fn a_server_is_pinned_by_the_tops_name() {
    let top = Federation::start(2).await;
    top.sim.pods().iter().for_each(|pod| pod.nova().set_max_microversion(104));
    let nova = top.demo().nova().at(104);
    let path = format!("servers/{}", nova.boot(inside("az1")).await);
    let pin =
        async |zone| nova.put(&path, json!({"server": {"pinned_availability_zone": zone}})).await;

    pin(json!("az2")).await.refused(409, "conflictingRequest");
    for zone in [json!("az1"), json!(null)] {
        assert_eq!(pin(zone.clone()).await.expect(200)["server"]["pinned_availability_zone"], zone);
    }
}

#[tokio::test]
async fn a_new_zone_is_usable_at_once_and_a_hinted_one_outlasts_its_hosts() {
    let top = Federation::with_zones(&[["a", "a"]]).await;
    let (demo, pod) = (top.demo(), top.sim.pod("Pod1"));
    pod.set_zones(["a", "b"]);
    assert_eq!(top.place_of_boot_in("b").await, "Pod1 b");
    pod.set_zones(["a", "c"]);
    let network = demo.create("networks", json!({"availability_zone_hints": ["c"]})).await;

    pod.set_zones(["a", "a"]);
    assert_eq!(listed(demo.nova().get("os-availability-zone").await), ["a", "c!"]);
    demo.nova().try_boot(inside("c")).await.refused(503, "serviceUnavailable");
    demo.remove("networks", id(&network)).await;
    assert_eq!(listed(demo.nova().get("os-availability-zone").await), ["a"]);
}

#[tokio::test]
async fn a_zone_is_not_denied_while_a_pod_has_never_told_its_own() {
    let top = Federation::start(1).await;
    let (admin, pod) = (top.admin(), top.sim.pod("Pod1"));
    top.settle().await;
    admin.delete(&format!("/admin/v1.0/pods/{}", top.pod_id("Pod1"))).await.expect(200);
    pod.nova().refuse_all("GET /os-availability-zone", 500, "");
    let new = json!({"pod": {"region_name": "Pod1", "own_zones": true}});
    assert_eq!(
        admin.post("/admin/v1.0/pods", new).await.expect(200)["pod"]["zones"]["server"],
        json!([])
    );

    top.demo().nova().try_boot(inside("nova")).await.refused(503, "serviceUnavailable");
}
