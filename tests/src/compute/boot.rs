//! Booting: where a server goes, what its pod is told, and what a refusal leaves.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_store::table::compute::Limited;

use super::ports;
use crate::harness::{Federation, NOBODY, id, inside, on, request, texts};

#[tokio::test]
async fn a_server_shows_only_the_tops_names_and_leaves_nothing_behind() {
    let top = Federation::start(2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;
    let nic = json!([{"uuid": network, "fixed_ip": "10.0.0.7"}]);
    let server = nova.boot(json!({"networks": nic, "availability_zone": "az2"})).await;
    demo.update("networks", &network, json!({"name": "blue"})).await;

    let shown = nova.server(&server).await;
    assert_eq!(shown["OS-EXT-AZ:availability_zone"], "az2");
    assert_eq!(shown["addresses"]["blue"][0]["addr"], "10.0.0.7");
    assert_eq!(shown["security_groups"], json!([{"name": "default"}]));
    assert_eq!(shown["metadata"], json!({}));
    assert!(!shown.to_string().contains(top.sim.pod("Pod2").nova().url()), "{shown}");
    let ips = nova.get(&format!("servers/{server}/ips/blue")).await.expect(200);
    assert_eq!(ips, json!({"blue": [{"addr": "10.0.0.7", "version": 4}]}));
    assert_eq!(texts(&ports(&demo).await, "device_id"), [&server]);
    assert!(top.sim.pod("Pod1").list("networks").is_empty());

    nova.destroy(&server).await;
    assert_eq!(nova.usage().await, [0; 3]);
    demo.remove("networks", &network).await;
    top.settle().await;
    assert_eq!(top.sim.leftovers(), Vec::<String>::new());
}

#[tokio::test]
async fn every_field_reaches_the_pod_with_the_users_token() {
    let top = Federation::start(1).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;
    let fields = json!({"user_data": "aGk=", "tags": ["a"], "hostname": "h", "config_drive": true});
    let mut body = request(fields.clone());
    body["server"]["networks"] = json!([{"uuid": network, "tag": "front"}]);
    body["os:scheduler_hints"] = json!({"mood": "sunny"});
    nova.post("servers", body).await.expect(202);

    let call = top.sim.pod("Pod1").nova().calls("POST /servers").remove(0);
    for (field, value) in fields.as_object().unwrap() {
        assert_eq!(&call.body["server"][field], value);
    }
    assert_eq!(call.body["server"]["networks"][0]["tag"], "front");
    assert_eq!(call.body["os:scheduler_hints"]["mood"], "sunny");
    assert_eq!(call.user, "demo");
    assert!(nova.try_boot(json!({"novel": 1})).await.refused(400, "badRequest").contains("novel"));
}

#[tokio::test]
async fn a_tenants_port_outlives_its_server_and_moves_to_another_pod() {
    let top = Federation::start(2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let port = demo.create("ports", json!({"network_id": demo.network("10.0.0.0/24").await})).await;
    let with_port = |zone| json!({"networks": [{"port": id(&port)}], "availability_zone": zone});

    let first = nova.boot(with_port("az1")).await;
    nova.try_boot(with_port("az2")).await.refused(409, "conflictingRequest");
    nova.destroy(&first).await;
    assert_eq!(demo.show("ports", id(&port)).await["device_id"], "");
    let second = nova.boot(with_port("az2")).await;
    top.settle().await;

    let mac = port["mac_address"].as_str().unwrap();
    assert_eq!(
        texts(&top.sim.pod("Pod2").find("ports", "mac_address", mac), "device_id"),
        [second]
    );
    assert!(top.sim.pod("Pod1").find("ports", "mac_address", mac).is_empty());
}

#[tokio::test]
async fn a_server_that_its_network_cannot_reach_is_refused_with_the_cause() {
    let top = Federation::start(2).await;
    let (admin, nova) = (top.admin(), top.admin().nova());
    for (attributes, cause) in [
        (json!({"availability_zone_hints": ["az1"]}), "hints"),
        (json!({"provider:network_type": "local"}), "local"),
    ] {
        let network = admin.create("networks", attributes).await;
        let subnet = json!({"network_id": id(&network), "cidr": "10.0.0.0/24", "ip_version": 4});
        admin.create("subnets", subnet).await;
        let first = nova.boot(on(id(&network), "az1")).await;

        let message = nova.try_boot(on(id(&network), "az2")).await.refused(400, "badRequest");
        assert!(message.contains(cause) && message.contains(id(&network)), "{message}");
        assert_eq!((ports(&admin).await.len(), nova.usage().await[0]), (1, 1));
        assert_eq!(top.sim.pod("Pod2").leftovers(), Vec::<String>::new());
        nova.destroy(&first).await;
    }
}

#[tokio::test]
async fn a_bad_request_changes_nothing() {
    let top = Federation::start(1).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let (network, foreign) =
        (demo.network("10.0.0.0/24").await, top.alt().network("10.1.0.0/24").await);
    let bare = demo.create("networks", json!({})).await;
    let fixed = |address| json!([{"uuid": network, "fixed_ip": address}]);
    for (field, value) in [
        ("name", json!(" ")),
        ("name", json!(7)),
        ("flavorRef", json!("none")),
        ("flavorRef", Value::Null),
        ("imageRef", json!(NOBODY)),
        ("availability_zone", json!("nowhere")),
        ("networks", Value::Null),
        ("networks", json!("some")),
        ("networks", json!([{}])),
        ("networks", json!([{"uuid": "x"}])),
        ("networks", json!([{"uuid": foreign}])),
        ("networks", json!([{"uuid": id(&bare)}])),
        ("networks", json!([{"uuid": network}, {"port": NOBODY}])),
        ("networks", fixed("10.9.0.1")),
        ("networks", json!([fixed("10.0.0.9")[0], fixed("10.0.0.9")[0]])),
        ("security_groups", json!([{"name": "none"}])),
        ("key_name", json!("none")),
        ("metadata", json!({"trefoil:marker": "mine"})),
        ("metadata", json!([])),
        ("min_count", json!(0)),
        ("max_count", json!("many")),
        ("block_device_mapping_v2", json!([{"source_type": "volume", "uuid": NOBODY}])),
    ] {
        let mut fields = on(&network, "az1");
        fields[field] = value.clone();
        let reply = nova.try_boot(fields).await;
        assert_eq!(reply.status, 400, "{field} = {value}: {}", reply.body);
    }
    top.reader().nova().try_boot(inside("az1")).await.refused(403, "forbidden");

    top.settle().await;
    assert_eq!((ports(&demo).await.len(), nova.usage().await), (0, [0; 3]));
    assert_eq!(top.sim.leftovers(), Vec::<String>::new());
}

#[tokio::test]
async fn a_boot_that_names_no_network_gets_the_projects_only_one() {
    let top = Federation::start(1).await;
    let (demo, nova, old) = (top.demo(), top.demo().nova(), top.demo().nova().at(1));
    let (omitted, auto) = (json!({"networks": null}), json!({"networks": "auto"}));
    let count =
        async |server: String| nova.server(&server).await["addresses"].as_object().unwrap().len();

    assert_eq!(count(old.boot(omitted.clone()).await).await, 0);
    nova.try_boot(auto.clone()).await.refused(400, "badRequest");
    demo.network("10.0.0.0/24").await;
    assert_eq!(count(old.boot(omitted.clone()).await).await, 1);
    assert_eq!(count(nova.boot(auto).await).await, 1);
    assert_eq!(count(nova.boot(json!({})).await).await, 0);
    demo.network("10.1.0.0/24").await;
    old.try_boot(omitted).await.refused(409, "conflictingRequest");
}

#[tokio::test]
async fn a_network_stays_out_of_a_pod_that_cannot_take_its_vni() {
    let top = Federation::start(2).await;
    let (admin, nova) = (top.admin(), top.admin().nova());
    let pod = format!("/admin/v1.0/pods/{}", top.pod_id("Pod1"));
    admin.put(&pod, json!({"pod": {"max_vni": 0}})).await.refused(400, "badRequest");
    admin.put(&pod, json!({"pod": {"max_vni": 4095}})).await.expect(200);
    let network = admin.create("networks", json!({"provider:network_type": "shared_vxlan"})).await;
    let subnet = json!({"network_id": id(&network), "cidr": "10.0.0.0/24", "ip_version": 4});
    admin.create("subnets", subnet).await;

    let message = nova.try_boot(on(id(&network), "az1")).await.refused(400, "badRequest");
    let anywhere = nova.boot(json!({"networks": [{"uuid": id(&network)}]})).await;

    assert!(message.contains("VNI above 4095"), "{message}");
    assert_eq!(nova.server(&anywhere).await["OS-EXT-AZ:availability_zone"], "az2");
    // Between gateways the VNI is none of the pod's business.
    nova.boot(on(&admin.network("10.1.0.0/24").await, "az1")).await;
}

#[tokio::test]
async fn one_request_boots_as_many_servers_as_the_quota_allows() {
    let top = Federation::start(1).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let mut fields = on(&demo.network("10.0.0.0/24").await, "az1");
    nova.boot(json!({"min_count": 7})).await;

    fields["min_count"] = json!(4);
    nova.try_boot(fields.clone()).await.refused(403, "forbidden");
    (fields["min_count"], fields["max_count"]) = (json!(2), json!("50"));
    fields["return_reservation_id"] = json!(true);
    let reservation = nova.try_boot(fields).await.expect(202)["reservation_id"].take();

    let query = format!(
        "?reservation_id={}&sort_key=display_name&sort_dir=asc",
        reservation.as_str().unwrap()
    );
    assert_eq!(texts(&nova.servers(&query).await, "name"), ["vm-1", "vm-2", "vm-3"]);
    assert_eq!(ports(&demo).await.len(), 3);
}

#[tokio::test]
async fn parallel_first_boots_share_one_copy_of_their_network() {
    let top = Federation::start_with(1, |config| {
        config.compute.quotas.0.insert(Limited::Instances, -1);
    })
    .await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;

    join_all((0..20).map(|_| nova.boot(on(&network, "az1")))).await;

    assert_eq!(top.sim.pod("Pod1").list("networks").len(), 1);
    let servers = nova.servers("/detail").await;
    let addresses: BTreeSet<_> =
        servers.iter().map(|it| it["addresses"][""][0]["addr"].as_str().unwrap()).collect();
    assert_eq!(addresses.len(), 20);
}

#[tokio::test]
async fn the_servers_of_one_request_share_their_password() {
    let top = Federation::start(1).await;

    let first = top.demo().nova().try_boot(json!({"min_count": 2})).await.expect(202);

    let second = top.sim.pod("Pod1").nova().calls("POST /servers").remove(1);
    assert!(first["server"]["adminPass"].is_string());
    assert_eq!(second.body["server"]["adminPass"], first["server"]["adminPass"]);
}

#[tokio::test]
async fn every_way_to_name_a_host_decides_the_pod() {
    let top = Federation::start(2).await;
    let nova = top.admin().nova();
    nova.boot(inside("az1")).await;

    for fields in [
        json!({"hypervisor_hostname": "pod2-host2"}),
        json!({"host": "pod2-host2", "hypervisor_hostname": "pod2-host2"}),
        inside(":pod2-host2"),
        inside("::pod2-host2"),
        inside("az2::pod2-host2"),
        inside("az2:pod2-host2:pod2-host2"),
    ] {
        let server = nova.server(&nova.boot(fields.clone()).await).await;
        assert_eq!(server["OS-EXT-SRV-ATTR:host"], "pod2-host2", "{fields}");
        top.demo().nova().try_boot(fields).await.refused(403, "forbidden");
    }
    for fields in [
        json!({"hypervisor_hostname": "pod2-host"}),
        json!({"host": "pod1-host1", "hypervisor_hostname": "pod2-host2"}),
        inside(":nowhere"),
        inside("az1::pod2-host2"),
    ] {
        assert!(nova.try_boot(fields).await.refused(400, "badRequest").contains("not be found"));
    }
    assert_eq!(top.sim.pod("Pod1").list("servers").len(), 1);

    top.sim.pod("Pod2").nova().stop().await;
    nova.try_boot(inside("::pod2-host2")).await.expect(503);
    nova.boot(inside("::pod1-host2")).await;
}

#[tokio::test]
async fn a_named_host_or_neighbour_decides_the_pod() {
    let top = Federation::start(2).await;
    let nova = top.admin().nova();
    nova.boot(inside("az1")).await;

    let first = nova.boot(json!({"host": "pod2-host1"})).await;
    let mut beside = request(json!({}));
    beside["os:scheduler_hints"] = json!({"same_host": [first]});
    nova.post("servers", beside).await.expect(202);

    assert_eq!(top.sim.pod("Pod2").list("servers").len(), 2);
}
