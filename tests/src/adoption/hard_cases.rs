//! Estates that do not fit the top as they are.

use serde_json::{Value, json};

use super::{HISTORY, Stack, answers, assert_same, obstacles, said};
use crate::harness::{Federation, User, id, on, texts};

async fn network(user: &User, attributes: Value, cidr: &str) -> String {
    let network = user.create("networks", attributes).await;
    user.create("subnets", json!({"network_id": id(&network), "cidr": cidr, "ip_version": 4}))
        .await;
    id(&network).into()
}

fn on_vlan(tag: u32, user: &User) -> Value {
    json!({
        "project_id": user.project_id,
        "provider:network_type": "vlan",
        "provider:physical_network": "physnet1",
        "provider:segmentation_id": tag,
    })
}

#[tokio::test]
async fn a_network_with_a_large_mtu_stays_in_its_pod_until_that_is_lowered() {
    let top = Federation::start(2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let old = id(&top.pod_neutron("Pod1").create("networks", on_vlan(500, &demo)).await).to_owned();
    let subnet = json!({"network_id": old, "cidr": "10.0.0.0/24", "ip_version": 4});
    top.direct(&demo, "Pod1").create("subnets", subnet).await;

    let notes = said(&top.adopt(&demo, "Pod1").await["report"]["notes"]);
    assert!(notes.contains(&format!("openstack network set --mtu 1442 {old}")), "{notes}");
    let refusal = nova.try_boot(on(&old, "az2")).await.refused(400, "badRequest");
    assert!(refusal.contains("has an MTU of 1500"), "{refusal}");
    nova.boot(on(&old, "az1")).await;
    demo.update("networks", &old, json!({"mtu": 1500, "name": "as it was"})).await;

    demo.update("networks", &old, json!({"mtu": 1442})).await;
    nova.boot(on(&old, "az2")).await;
    top.assert_in_sync().await;
    // Nor does the top give its VLAN to another.
    let rival = top.admin().try_create("networks", on_vlan(500, &demo)).await;
    rival.refused(409, "VlanIdInUse");
}

#[tokio::test]
async fn a_vlan_that_the_top_has_given_away_is_in_the_way() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    let tops = top.admin().create("networks", on_vlan(500, &demo)).await;
    top.pod_neutron("Pod1").create("networks", on_vlan(500, &demo)).await;

    let blocked = top.try_adopt(&demo, "Pod1").await;
    assert_eq!(blocked["state"], "blocked");
    assert!(obstacles(&blocked).contains(&format!(
        "VLAN 500 of physnet1, which the top has given to network {}",
        id(&tops)
    )));
    assert_eq!(top.admin().list("networks").await.len(), 1);

    demo.remove("networks", id(&tops)).await;
    top.adopt(&demo, "Pod1").await;
}

#[tokio::test]
async fn a_full_subnet_is_adopted_and_keeps_its_dhcp_addresses_and_macs() {
    let top = Federation::start(3).await;
    let (demo, pod) = (top.demo(), top.direct(&top.demo(), "Pod3"));
    top.sim.pod("Pod3").set_dhcp_agents(2);
    let full = network(&pod, json!({"mtu": 1400}), "10.0.0.0/29").await;
    let mut last = Value::Null;
    while let mut made = pod.try_create("ports", json!({"network_id": full})).await
        && made.status == 201
    {
        last = made.body["port"].take();
    }
    top.adopt(&demo, "Pod3").await;
    top.assert_in_sync().await;

    let dhcp = pod.list("ports?device_owner=network:dhcp").await;
    assert_eq!(dhcp.len(), 2);
    for port in dhcp {
        let same_mac =
            json!({"network_id": full, "fixed_ips": [], "mac_address": port["mac_address"]});
        demo.try_create("ports", same_mac).await.refused(409, "MacAddressInUse");
    }
    demo.try_create("ports", json!({"network_id": full}))
        .await
        .refused(409, "IpAddressGenerationFailure");
    let refusal = demo
        .nova()
        .try_boot(json!({"networks": [{"port": id(&last)}], "availability_zone": "az1"}))
        .await;
    assert!(refusal.refused(400, "badRequest").contains("none left for the DHCP service"));
    demo.nova().boot(json!({"networks": [{"port": id(&last)}], "availability_zone": "az3"})).await;
}

#[tokio::test]
async fn a_project_in_two_pods_and_at_the_top_keeps_all_three_default_groups() {
    let top = Federation::start(2).await;
    let demo = top.demo();
    let own = demo.create("ports", json!({"network_id": demo.network("10.9.0.0/24").await})).await;
    let mut networks = Vec::new();
    for region in ["Pod1", "Pod2"] {
        let pod = top.direct(&demo, region);
        networks.push(network(&pod, json!({"mtu": 1400}), "10.0.0.0/24").await);
        let port = pod.create("ports", json!({"network_id": networks.last()})).await;
        let notes = said(&top.adopt(&demo, region).await["report"]["notes"]);
        assert!(notes.contains("keeps the name default"), "{notes}");
        assert_eq!(demo.show("ports", id(&port)).await["security_groups"], port["security_groups"]);
        let group = port["security_groups"][0].as_str().unwrap();
        demo.try_update("security-groups", group, json!({"name": "other"})).await.expect(409);
        // Its copy in the other pod cannot have that name.
        let zone = if region == "Pod1" { "az2" } else { "az1" };
        demo.nova()
            .boot(json!({"networks": [{"port": id(&port)}], "availability_zone": zone}))
            .await;
    }
    assert_eq!(texts(&demo.list("security-groups").await, "name"), ["default"; 3]);
    let new = demo.create("ports", json!({"network_id": networks[0]})).await;
    assert_eq!(new["security_groups"], own["security_groups"]);
    top.assert_in_sync().await;
}

#[tokio::test]
async fn an_unused_default_group_at_the_top_gives_way() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    let old = top.direct(&demo, "Pod1").list("security-groups").await.remove(0);
    assert_ne!(id(&demo.list("security-groups").await[0]), id(&old));

    top.adopt(&demo, "Pod1").await;

    assert_eq!(texts(&demo.list("security-groups").await, "id"), [id(&old)]);
    let port = demo.create("ports", json!({"network_id": demo.network("10.0.0.0/24").await})).await;
    assert_eq!(port["security_groups"], json!([id(&old)]));
}

#[tokio::test]
async fn what_the_top_cannot_express_stops_all_of_it_by_name() {
    let top = Federation::start(3).await;
    let (demo, pod) = (top.demo(), top.sim.pod("Pod3"));
    let stack = Stack::build(&top, &demo, "Pod3").await;
    pod.tamper("ports", &stack.port, &json!({"device_profile": "fpga"}));
    pod.tamper("routers", &stack.router, &json!({"distributed": true}));
    let rule = id(&pod.find("security-group-rules", "security_group_id", &stack.db)[0]).to_owned();
    pod.tamper("security-group-rules", &rule, &json!({"protocol": "carrier-pigeon"}));
    let key = json!({"keypair": {"name": "old", "public_key": "ssh-ed25519 AAAAnew"}});
    demo.nova().post("os-keypairs", key).await.expect(201);

    let (plan, blocked) =
        (top.ask_to_adopt(&demo, "Pod3", true).await, top.try_adopt(&demo, "Pod3").await);

    let found = obstacles(&blocked);
    assert_eq!(found, obstacles(&plan));
    for wanted in [
        format!("port {} has device_profile", stack.port),
        format!("router {} is distributed", stack.router),
        format!("security_group {} has a rule for a protocol", stack.db),
        "key pair 'old' of user".into(),
    ] {
        assert!(found.contains(&wanted), "{wanted}: {found}");
    }
    assert!(top.admin().list("networks").await.is_empty());
}

#[tokio::test]
async fn a_shared_network_goes_first_and_stays_in_its_pod_while_a_neighbour_is_not_adopted() {
    let top = Federation::start(2).await;
    let (admin, demo) = (top.admin(), top.demo());
    let shared =
        network(&top.pod_neutron("Pod1"), json!({"shared": true, "mtu": 1400}), "10.0.0.0/24")
            .await;
    let port = top.direct(&demo, "Pod1").create("ports", json!({"network_id": shared})).await;

    let blocked = top.try_adopt(&demo, "Pod1").await;
    assert_eq!(blocked["report"]["obstacles"][0]["needs_project"], admin.project_id);
    top.adopt(&admin, "Pod1").await;
    let taken = json!({"network_id": shared, "fixed_ips": port["fixed_ips"]});
    admin.try_create("ports", taken).await.expect(409);
    let refusal = admin.nova().try_boot(on(&shared, "az2")).await.refused(400, "badRequest");
    assert!(refusal.contains("has ports that are not adopted"), "{refusal}");

    top.adopt(&demo, "Pod1").await;
    top.settle().await;
    assert_same(&answers(&top.direct(&demo, "Pod1")).await, &answers(&demo).await, HISTORY);
    demo.nova().boot(on(&shared, "az2")).await;
    top.assert_in_sync().await;
}

#[tokio::test]
async fn a_mac_or_an_address_that_collides_is_reported_and_neither_port_is_touched() {
    let mac = json!({"mac_address": "02:00:00:00:00:01", "fixed_ips": []});
    let address = json!({"fixed_ips": [{"ip_address": "10.0.0.100"}]});
    for (mut same, value) in [(mac, "02:00:00:00:00:01"), (address, "10.0.0.100")] {
        let top = Federation::start(1).await;
        let (demo, pod) = (top.demo(), top.direct(&top.demo(), "Pod1"));
        same["network_id"] = pod.network("10.0.0.0/24").await.into();
        let path = format!("/admin/v1.0/adoptions/{}", id(&top.adopt(&demo, "Pod1").await));
        top.settle().await;
        let pods = pod.create("ports", same.clone()).await;
        let tops = demo.create("ports", same).await;

        top.ask_to_adopt(&demo, "Pod1", false).await;
        let (admin, wanted) = (
            top.admin(),
            format!("{} in the pod has {value}, which is port {}'s", id(&pods), id(&tops)),
        );
        crate::harness::eventually(async || {
            admin.get(&path).await.body.to_string().contains(&wanted)
        })
        .await;
        assert_eq!(demo.show("ports", id(&tops)).await["fixed_ips"], tops["fixed_ips"]);

        demo.remove("ports", id(&tops)).await;
        top.adopt(&demo, "Pod1").await;
        assert_eq!(demo.show("ports", id(&pods)).await["fixed_ips"], pods["fixed_ips"]);
    }
}

#[tokio::test]
async fn the_pod_does_not_give_away_the_address_of_an_unbound_port_of_the_tops() {
    let top = Federation::start(2).await;
    let (demo, pod) = (top.demo(), top.direct(&top.demo(), "Pod1"));
    let old = network(&pod, json!({"mtu": 1400}), "10.0.0.0/24").await;
    top.adopt(&demo, "Pod1").await;
    let same = json!({"network_id": old, "fixed_ips": [{"ip_address": "10.0.0.100"}]});

    let port = demo.create("ports", same.clone()).await;
    top.settle().await;

    pod.try_create("ports", same).await.expect(409);
    demo.nova().boot(json!({"networks": [{"port": id(&port)}], "availability_zone": "az2"})).await;
    top.assert_in_sync().await;
}

#[tokio::test]
async fn a_routed_network_keeps_its_segments_and_can_be_released() {
    let top = Federation::start(1).await;
    let (admin, pod) = (top.admin(), top.pod_neutron("Pod1"));
    let routed = id(&pod.create("networks", on_vlan(950, &admin)).await).to_owned();
    let segment = pod.list(&format!("segments?network_id={routed}")).await.remove(0);
    let subnet = json!({"network_id": routed, "segment_id": id(&segment), "cidr": "10.0.0.0/24", "ip_version": 4});
    pod.create("subnets", subnet).await;
    pod.create("ports", json!({"network_id": routed, "binding:host_id": "pod1-host1"})).await;
    pod.update("networks", &routed, json!({"shared": true})).await;
    let writes = top.calls_that_change();

    let adoption = top.adopt(&admin, "Pod1").await;
    top.assert_in_sync().await;

    assert_eq!(top.calls_that_change(), writes);
    assert_eq!(admin.show("segments", id(&segment)).await["segmentation_id"], 950);
    let mut before = answers(&pod).await;
    before.retain(|_, it| it["project_id"] == admin.project_id);
    assert_same(&before, &answers(&admin).await, &["provider:physical_network"]);
    admin.nova().boot(on(&routed, "az1")).await;

    // The address of a guest that has left stays taken.
    let demo = top.demo();
    let guests = top.adopt(&demo, "Pod1").await;
    let server = demo.nova().boot(on(&routed, "az1")).await;
    top.settle().await;
    let port = demo.list(&format!("ports?device_id={server}")).await.remove(0);
    assert_eq!(top.release(&guests).await, None);
    top.resync_and_settle("Pod1").await;
    let address = port["fixed_ips"][0]["ip_address"].as_str().unwrap();
    assert_eq!(admin.list(&format!("ports?fixed_ips=ip_address={address}")).await.len(), 1);

    assert_eq!(top.release(&adoption).await, None);
    assert_eq!(pod.list(&format!("ports?device_id={server}")).await.len(), 1);
}
