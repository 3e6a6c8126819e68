//! Segments as Placement's resource providers and Nova's aggregates.

use serde_json::{Value, json};

use super::*;
use crate::harness::{Reply, User, texts};

async fn ask(user: &User, version: &str, path: &str) -> Reply {
    let request = user.get(&format!("/placement/{path}"));
    request.header("OpenStack-API-Version", &format!("placement {version}")).await
}

#[tokio::test]
async fn a_segment_counts_its_addresses() {
    let top = Federation::start(1).await;
    let (admin, network) = (top.admin(), Routed::new(&top).await);
    let rack = network.rack(1, 1, 24).await;
    let read = async |part: &str| {
        let path = format!("resource_providers/{}/{part}", rack.segment);
        ask(&admin, "1.39", &path).await.expect(200)[part].take()
    };
    let inventory = |total: i64, reserved: i64| {
        json!({
            "total": total, "reserved": reserved, "allocation_ratio": 1.0,
            "min_unit": 1, "max_unit": 1, "step_size": 1,
        })
    };
    assert_eq!(read("inventories").await, json!({"IPV4_ADDRESS": inventory(254, 2)}));

    network.subnet(&rack.segment, "fd00::/64", json!({"ipv6_address_mode": "slaac"})).await;
    network
        .subnet(&rack.segment, "10.9.0.0/29", json!({"enable_dhcp": false, "gateway_ip": null}))
        .await;
    network.fill(&rack, 1).await;
    let server = top.demo().nova().boot(network.nic()).await;
    landing(&top, &server).await;

    let inventories =
        json!({"IPV4_ADDRESS": inventory(260, 3), "IPV6_ADDRESS": inventory(i32::MAX.into(), 3)});
    assert_eq!(read("inventories").await, inventories);
    let used = json!({"IPV4_ADDRESS": 1, "IPV6_ADDRESS": 1});
    assert_eq!(read("allocations").await, json!({server: {"resources": used}}));
    assert_eq!(read("usages").await, used);
}

#[tokio::test]
async fn a_segment_is_a_provider_in_an_aggregate_of_its_hosts() {
    let top = Federation::start(2).await;
    let (admin, network) = (top.admin(), Routed::new(&top).await);
    let (full, free) = (network.rack(1, 1, 29).await, network.rack(2, 2, 24).await);
    network.fill(&full, 4).await;
    let name = format!("Neutron segment id {}", free.segment);

    let mut aggregates = admin.nova().get("os-aggregates").await.expect(200)["aggregates"].take();
    assert_eq!(aggregates.as_array().unwrap().len(), 2, "the pods' copies are left out");
    let aggregate = aggregates[1].take();
    assert_eq!((&aggregate["name"], &aggregate["hosts"]), (&json!(name), &json!(["pod2-host2"])));
    let shown = admin.nova().get(&format!("os-aggregates/{}", aggregate["id"])).await;
    assert_eq!(shown.expect(200)["aggregate"], aggregate);

    for (query, wanted) in [
        (String::new(), vec![&full.segment, &free.segment]),
        (format!("member_of={}", aggregate["uuid"].as_str().unwrap()), vec![&free.segment]),
        (format!("member_of=!in:{}", free.segment), vec![&full.segment]),
        (format!("name={name}"), vec![&free.segment]),
        ("resources=IPV4_ADDRESS:1".into(), vec![&free.segment]),
        ("resources=VCPU:1".into(), vec![]),
    ] {
        let found = ask(&admin, "latest", &format!("resource_providers?{query}")).await.expect(200);
        let mut segments = found["resource_providers"].as_array().unwrap().clone();
        segments.retain(|it| !it["name"].as_str().unwrap().contains("-host"));
        assert_eq!(texts(&segments, "uuid"), wanted, "{query}");
    }
}

#[tokio::test]
async fn the_pods_own_providers_and_aggregates_are_listed_or_the_list_fails() {
    let top = Federation::start(2).await;
    let (admin, segment) = (top.admin(), Routed::new(&top).await.segment(1, 1).await);
    let providers = async |query: &str| {
        let found = ask(&admin, "latest", &format!("resource_providers?{query}")).await.expect(200);
        found["resource_providers"].as_array().unwrap().clone()
    };
    let hosts = ["pod1-host1", "pod1-host2", "pod2-host1", "pod2-host2"];
    assert_eq!(texts(&providers("").await[1..], "name"), hosts);
    assert_eq!(texts(&providers("resources=VCPU:1").await, "name"), hosts);
    let host = providers("name=pod2-host1").await.remove(0);
    let usages = format!("{}/usages", host["links"][0]["href"].as_str().unwrap());
    assert!(admin.get(&usages).await.expect(200)["usages"].is_object());
    let classes = ask(&admin, "latest", "resource_classes").await.expect(200).to_string();
    assert!(classes.contains("VCPU") && classes.contains("IPV6_ADDRESS"), "{classes}");

    for pod in top.sim.pods() {
        let gpu = json!({"aggregate": {"name": "gpu"}});
        admin.at(pod.nova().url()).post("/v2.1/os-aggregates", gpu).await.expect(200);
    }
    let listed = admin.nova().get("os-aggregates").await.expect(200)["aggregates"].take();
    assert_eq!([&listed[1]["name"], &listed[2]["name"]], ["gpu", "gpu"]);
    let second = admin.nova().get(&format!("os-aggregates/{}", listed[2]["id"])).await;
    assert_eq!(second.expect(200)["aggregate"], listed[2]);

    top.sim.pod("Pod2").stop().await;
    for path in [
        "/placement/resource_providers",
        &usages,
        "/compute/v2.1/os-aggregates",
        "/compute/v2.1/os-availability-zone/detail",
    ] {
        assert_eq!(admin.get(path).await.status, 503, "{path}");
    }
    assert_eq!(providers(&format!("uuid={segment}")).await.len(), 1);
}

#[tokio::test]
async fn placement_is_read_only_and_for_admins() {
    let top = Federation::start(1).await;
    let (admin, segment) = (top.admin(), Routed::new(&top).await.segment(1, 1).await);
    let own = format!("resource_providers/{segment}");

    for (version, path, status) in [
        ("1.0", format!("{own}/inventories"), 200),
        ("1.0", format!("{own}/aggregates"), 404),
        ("1.1", format!("{own}/aggregates"), 200),
        ("1.0", format!("{own}/inventories/VCPU"), 404),
        ("1.0", "resource_providers/rack1".into(), 404),
        ("1.0", "resource_providers?uuid=rack1".into(), 400),
        ("1.0", "resource_providers?resources=IPV4_ADDRESS:1".into(), 400),
        ("1.4", "resource_providers?resources=IPV4_ADDRESS:-1".into(), 400),
        ("1.40", own.clone(), 406),
        ("one", own.clone(), 400),
    ] {
        let reply = ask(&admin, version, &path).await;
        assert_eq!(reply.status, status, "{version} {path}: {}", reply.body);
        assert!(status == 200 || reply.body["errors"][0]["status"] == status, "{}", reply.body);
    }
    admin.delete(&format!("/placement/{own}")).await.expect(405);
    ask(&top.demo(), "1.0", &own).await.expect(403);
    top.demo().nova().get("os-aggregates").await.expect(403);
    admin.nova().get("os-aggregates/7").await.expect(404);
    admin.nova().post("os-aggregates", Value::Null).await.expect(501);
}
