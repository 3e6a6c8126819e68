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

    let aggregate = admin.nova().get("os-aggregates").await.expect(200)["aggregates"][1].take();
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
        assert_eq!(
            texts(found["resource_providers"].as_array().unwrap(), "uuid"),
            wanted,
            "{query}"
        );
    }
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
