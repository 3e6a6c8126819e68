//! Where servers on routed networks go, and where they may not.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::{Value, json};

use super::*;
use crate::harness::{eventually, inside};

fn on_port(port: &Value) -> Value {
    json!({"networks": [{"port": id(port)}]})
}

#[tokio::test]
async fn an_address_decides_the_pod_and_the_host() {
    let top = Federation::start(2).await;
    let network = top.demo().create("networks", json!({})).await;
    let (nova, network) = (top.demo().nova(), Routed { top: &top, id: id(&network).into() });
    for (pod, rack) in [(1, 1), (2, 1), (2, 2)] {
        network.rack(pod, rack, 24).await;
    }
    let fixed = json!({"networks": [{"uuid": network.id, "fixed_ip": "10.2.2.8"}]});
    let port = on_port(&network.port(at("10.2.2.9")).await);

    for (request, address) in [(fixed, "10.2.2.8"), (port, "10.2.2.9")] {
        let elsewhere = nova.try_boot(merged(&request, &inside("az1"))).await;
        assert!(elsewhere.refused(400, "badRequest").contains("is in another pod"));
        let (host, ports) = landing(&top, &nova.boot(request).await).await;
        assert_eq!((&*host, addresses(&ports[0])), ("pod2-host2", vec![address]));
    }
    let outside = json!({"networks": [{"uuid": network.id, "fixed_ip": "10.7.7.7"}]});
    nova.try_boot(outside).await.refused(400, "badRequest");
}

#[tokio::test]
async fn while_there_is_room_the_pod_chooses_the_host_and_the_address() {
    let top = Federation::start(2).await;
    let (demo, nova, network) = (top.demo(), top.demo().nova(), Routed::new(&top).await);
    let racks = [network.rack(2, 1, 24).await, network.rack(2, 2, 24).await];
    let own = demo.create("ports", json!({"network_id": network.id})).await;
    let pod = top.sim.pod("Pod2");

    let servers = [nova.boot(network.nic()).await, nova.boot(on_port(&own)).await];

    for (number, (server, rack)) in (1..).zip(servers.iter().zip(&racks)) {
        let (host, ports) = landing(&top, server).await;
        assert_eq!(
            (host, &ports[0]["segment_id"]),
            (format!("pod2-host{number}"), &json!(rack.segment))
        );
        let copy = pod.find("ports", "device_id", server).remove(0);
        assert_eq!(
            (addresses(&copy), &copy["ip_allocation"]),
            (addresses(&ports[0]), &json!("deferred"))
        );
    }
    let given = demo.show("ports", id(&own)).await;
    for server in &servers {
        nova.destroy(server).await;
    }
    top.settle().await;
    assert_eq!(addresses(&demo.show("ports", id(&own)).await), addresses(&given));
    assert_eq!(landing(&top, &nova.boot(on_port(&own)).await).await.0, "pod2-host2");
}

#[tokio::test]
async fn exhausted_segments_and_pods_are_avoided_until_none_is_left() {
    let top = Federation::start(2).await;
    let (nova, network) = (top.demo().nova(), Routed::new(&top).await);
    let (first, second) = (network.rack(1, 1, 29).await, network.rack(1, 2, 29).await);
    network.fill(&first, 4).await;
    network.fill(&second, 3).await;
    // This one has IPv4 addresses to spare, and a single IPv6 address.
    let last = network.rack(2, 1, 24).await;
    let pool =
        json!({"enable_dhcp": false, "allocation_pools": [{"start": "fd00::5", "end": "fd00::5"}]});
    network.subnet(&last.segment, "fd00::/64", pool).await;

    let mut servers = Vec::new();
    for expected in ["pod1-host2", "pod2-host1"] {
        servers.push(nova.boot(network.nic()).await);
        assert_eq!(landing(&top, servers.last().unwrap()).await.0, expected);
    }
    let message = nova.try_boot(network.nic()).await.refused(400, "badRequest");
    assert!(message.contains("has no free addresses"), "{message}");

    nova.destroy(&servers[1]).await;
    top.settle().await;
    let two = merged(&network.nic(), &json!({"min_count": 2}));
    assert!(nova.try_boot(two).await.refused(400, "badRequest").contains("for only 1"));
    nova.boot(merged(&network.nic(), &json!({"max_count": 3}))).await;
    assert_eq!(nova.servers("").await.len(), 2);
}

#[tokio::test]
async fn concurrent_boots_get_every_last_address_once() {
    let top = Federation::start(2).await;
    let network = Routed::new(&top).await;
    for (pod, rack) in [(1, 1), (1, 2), (2, 1)] {
        let segment = network.segment(pod, rack).await;
        let pool =
            json!({"start": format!("10.{pod}.{rack}.2"), "end": format!("10.{pod}.{rack}.4")});
        network
            .subnet(&segment, &format!("10.{pod}.{rack}.0/24"), json!({"allocation_pools": [pool]}))
            .await;
    }
    let users = [top.demo().nova(), top.alt().nova()];

    let replies = join_all((0..9).map(|at| users[at % 2].try_boot(network.nic()))).await;

    let (accepted, refused): (Vec<_>, _) = replies.into_iter().partition(|it| it.status == 202);
    let mut given = BTreeSet::new();
    for reply in &accepted {
        let (_, ports) = landing(&top, id(&reply.body["server"])).await;
        given.insert(addresses(&ports[0])[0].to_owned());
    }
    assert_eq!((accepted.len(), given.len()), (6, 6));
    for reply in refused {
        assert!(reply.refused(400, "badRequest").contains("no free addresses"));
    }
}

#[tokio::test]
async fn an_address_that_the_pod_is_yet_to_choose_is_claimed() {
    let top = Federation::start(1).await;
    let (admin, network, pod) = (top.admin(), Routed::new(&top).await, top.sim.pod("Pod1"));
    let segment = network.segment(1, 1).await;
    let pools = json!({"enable_dhcp": false, "allocation_pools": [{"start": "10.0.0.2", "end": "10.0.0.6"}]});
    let rack = Rack { subnet: network.subnet(&segment, "10.0.0.0/24", pools).await, segment };
    pod.pause_builds();
    let server = top.demo().nova().boot(network.nic()).await;
    admin.try_remove("subnets", &rack.subnet).await.refused(409, "SubnetInUse");

    network.fill(&rack, 4).await;
    let last = admin.try_create("ports", network.port_with(at("10.0.0.6"))).await;
    last.refused(409, "IpAddressGenerationFailure");
    top.alt().nova().try_boot(network.nic()).await.refused(400, "badRequest");

    pod.resume_builds();
    assert_eq!(addresses(&landing(&top, &server).await.1[0]), ["10.0.0.6"]);
}

#[tokio::test]
async fn a_port_whose_boot_comes_to_nothing_stays_without_an_address() {
    let top = Federation::start(1).await;
    let (nova, network) = (top.demo().nova(), Routed::new(&top).await);
    network.rack(1, 1, 29).await;
    let port = network.port(json!({})).await;
    top.sim.pod("Pod1").nova().refuse_next("POST /servers", 400, "");

    nova.try_boot(on_port(&port)).await.expect(400);

    top.settle().await;
    assert_eq!(addresses(&top.demo().show("ports", id(&port)).await), [""; 0]);
    assert_eq!(top.sim.pod("Pod1").find("ports", "device_owner", "").len(), 0);
}

#[tokio::test]
async fn a_boot_that_ends_without_an_address_fails() {
    let top = Federation::start(1).await;
    let (nova, network, pod) = (top.demo().nova(), Routed::new(&top).await, top.sim.pod("Pod1"));
    network.rack(1, 1, 24).await;
    pod.pause_builds();
    let server = nova.boot(network.nic()).await;

    top.pod_neutron("Pod1").remove("subnets", id(&pod.list("subnets")[0])).await;
    pod.resume_builds();

    eventually(async || nova.server(&server).await["status"] == "ERROR").await;
}

#[tokio::test]
async fn several_interfaces_need_one_host_that_reaches_them_all() {
    let top = Federation::start(2).await;
    let (nova, front, back) = (top.demo().nova(), Routed::new(&top).await, Routed::new(&top).await);
    for (network, pod, rack) in
        [(&front, 1, 1), (&front, 2, 1), (&front, 2, 2), (&back, 1, 2), (&back, 2, 2)]
    {
        network.rack(pod, rack, 29).await;
    }
    let both = json!({"networks": [{"uuid": front.id}, {"uuid": back.id}]});

    let apart = nova.try_boot(merged(&both, &inside("az1"))).await.refused(400, "badRequest");
    assert!(apart.contains("for every interface"), "{apart}");
    assert_eq!(landing(&top, &nova.boot(both).await).await.0, "pod2-host2");
}

#[tokio::test]
async fn a_pinned_segment_respects_a_named_host_and_anti_affinity() {
    let top = Federation::start(1).await;
    let (nova, network) = (top.admin().nova(), Routed::new(&top).await);
    network.rack(1, 1, 24).await;
    network.rack(1, 2, 29).await;
    let named = nova.boot(merged(&network.nic(), &json!({"host": "pod1-host2"}))).await;
    assert_eq!(landing(&top, &named).await.0, "pod1-host2");

    let group = json!({"server_group": {"name": "apart", "policy": "anti-affinity"}});
    let group = nova.post("os-server-groups", group).await.expect(200)["server_group"].take();
    let server = merged(
        &network.nic(),
        &json!({"name": "vm", "flavorRef": "1", "imageRef": trefoil_podsim::IMAGE_ID}),
    );
    let request = json!({"server": server, "os:scheduler_hints": {"group": id(&group)}});
    for expected in ["pod1-host1", "pod1-host2"] {
        let booted = nova.post("servers", request.clone()).await.expect(202);
        assert_eq!(landing(&top, id(&booted["server"])).await.0, expected);
    }
}

#[tokio::test]
async fn an_interface_is_attached_only_if_the_host_reaches_its_segment() {
    let top = Federation::start(2).await;
    let (nova, network, far) =
        (top.demo().nova(), Routed::new(&top).await, Routed::new(&top).await);
    let own = network.rack(1, 1, 24).await;
    network.rack(1, 2, 24).await;
    network.rack(2, 1, 24).await;
    far.rack(1, 2, 24).await;
    let server = nova.boot(on_port(&network.port(at("10.1.1.9")).await)).await;
    let path = format!("servers/{server}/os-interface");
    let attach = async |nic| nova.post(&path, json!({"interfaceAttachment": nic})).await;

    for address in ["10.1.2.9", "10.2.1.9"] {
        let port = network.port(at(address)).await;
        attach(json!({"port_id": id(&port)})).await.refused(400, "badRequest");
        assert_eq!(top.admin().show("ports", id(&port)).await["device_id"], "");
    }
    let message = attach(json!({"net_id": far.id})).await.refused(400, "badRequest");
    assert!(message.contains("host does not reach"), "{message}");
    assert_eq!(top.demo().list("ports").await.len(), 3);

    let attached = attach(json!({"net_id": network.id})).await.expect(200);
    assert_eq!(attached["interfaceAttachment"]["fixed_ips"][0]["subnet_id"], own.subnet);
}

#[tokio::test]
async fn a_server_moves_only_within_its_segment() {
    let top = Federation::start(2).await;
    let (nova, network) = (top.admin().nova(), Routed::new(&top).await);
    top.sim.pod("Pod2").set_physnets("pod2-host2", &["rack1"]);
    for (pod, rack) in [(1, 1), (1, 2), (2, 1)] {
        network.rack(pod, rack, 24).await;
    }
    let server = nova.boot(merged(&network.nic(), &inside("az1"))).await;
    assert_eq!(landing(&top, &server).await.0, "pod1-host1");

    for action in [
        json!({"migrate": {"host": "pod1-host2"}}),
        json!({"migrate": null}),
        json!({"os-migrateLive": {"host": "pod1-host2", "block_migration": "auto"}}),
        json!({"os-migrateLive": {"host": null, "block_migration": "auto"}}),
        json!({"evacuate": {"host": "pod1-host2"}}),
        json!({"evacuate": {}}),
    ] {
        let message = nova.act(&server, action).await.refused(400, "badRequest");
        assert!(message.contains("segment") || message.contains("No valid host"), "{message}");
    }
    nova.act(&server, json!({"resize": {"flavorRef": "2"}})).await.expect(202);
    nova.act(&server, json!({"confirmResize": null})).await.expect(204);
    assert_eq!(landing(&top, &server).await.0, "pod1-host1");

    let server = nova.boot(merged(&network.nic(), &inside("az2"))).await;
    assert_eq!(landing(&top, &server).await.0, "pod2-host1");
    let live = json!({"os-migrateLive": {"host": "pod2-host2", "block_migration": "auto"}});
    nova.act(&server, live).await.expect(202);
    assert_eq!(landing(&top, &server).await.0, "pod2-host2");
}

#[tokio::test]
async fn a_rack_that_is_down_is_not_pinned() {
    let top = Federation::start(1).await;
    let network = Routed::new(&top).await;
    top.sim.pod("Pod1").disable_host("pod1-host1");
    network.rack(1, 1, 24).await;
    network.rack(1, 2, 29).await;

    assert_eq!(landing(&top, &top.demo().nova().boot(network.nic()).await).await.0, "pod1-host2");
}

#[tokio::test]
async fn the_servers_of_one_request_are_pinned_as_their_group_demands() {
    let top = Federation::start(1).await;
    let (nova, network) = (top.demo().nova(), Routed::new(&top).await);
    network.rack(1, 1, 29).await;
    network.rack(1, 2, 29).await;

    for (policy, hosts) in [("affinity", 1), ("anti-affinity", 2)] {
        let group = json!({"server_group": {"name": policy, "policy": policy}});
        let group = nova.post("os-server-groups", group).await.expect(200)["server_group"].take();
        let server = json!({"name": "vm", "flavorRef": "1", "imageRef": trefoil_podsim::IMAGE_ID, "min_count": 2});
        let hints = json!({"group": id(&group)});
        let request =
            json!({"server": merged(&server, &network.nic()), "os:scheduler_hints": hints});
        nova.post("servers", request).await.expect(202);
        let group = nova.get(&format!("os-server-groups/{}", id(&group))).await.expect(200);
        let mut used = BTreeSet::new();
        for member in group["server_group"]["members"].as_array().unwrap() {
            used.insert(landing(&top, member.as_str().unwrap()).await.0);
        }
        assert_eq!(used.len(), hosts, "{policy}");
    }
}
