//! Subnets, subnet pools, and the addresses that ports get.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::{Value, json};

use super::values;
use crate::harness::{Federation, id};

fn addresses(port: &Value) -> Value {
    values(port["fixed_ips"].as_array().unwrap(), "ip_address")
}

#[tokio::test]
async fn a_subnet_is_read_back_in_its_canonical_form() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let network = demo.create("networks", json!({})).await;

    for (version, sent, cidr, gateway, pool) in [
        ("4", "10.0.0.77/24", "10.0.0.0/24", "10.0.0.1", ["10.0.0.2", "10.0.0.254"]),
        ("6", "FD00:0::7/112", "fd00::/112", "fd00::", ["fd00::1", "fd00::ffff"]),
    ] {
        let subnet = json!({"network_id": id(&network), "ip_version": version, "cidr": sent});
        let subnet = demo.create("subnets", subnet).await;

        assert_eq!([&subnet["cidr"], &subnet["gateway_ip"]], [cidr, gateway]);
        assert_eq!(subnet["allocation_pools"], json!([{"start": pool[0], "end": pool[1]}]));
        assert_eq!(demo.list(&format!("subnets?cidr={}", cidr.to_uppercase())).await, [subnet]);
    }
}

#[tokio::test]
async fn parallel_ports_share_out_a_subnet_until_it_is_full() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/28").await;
    let port = json!({"port": {"network_id": network}});

    let replies =
        join_all((0..16).map(|_| demo.post(&demo.neutron("ports"), port.clone()).into_future()))
            .await;

    let (made, refused): (Vec<_>, _) = replies.into_iter().partition(|reply| reply.status == 201);
    let taken: BTreeSet<_> =
        made.iter().map(|reply| addresses(&reply.body["port"]).to_string()).collect();
    assert_eq!((made.len(), taken.len()), (13, 13));
    for reply in refused {
        reply.refused(409, "IpAddressGenerationFailure");
    }
}

#[tokio::test]
async fn a_port_gets_one_address_of_each_kind_and_is_found_by_them() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let port = json!({"network_id": network, "mac_address": "02-00-00-00-00-AB"});
    let port = demo.create("ports", port).await;
    demo.create("ports", json!({"network_id": network})).await;

    let slaac = json!({"network_id": network, "ip_version": 6, "cidr": "fd00::/64", "ipv6_ra_mode": "slaac"});
    let slaac = demo.create("subnets", slaac).await;

    assert_eq!(
        addresses(&demo.show("ports", id(&port)).await),
        json!(["10.0.0.2", "fd00::ff:fe00:ab"])
    );
    for filter in [
        "fixed_ips=ip_address=10.0.0.2",
        "fixed_ips=ip_address=FD00::FF:FE00:AB",
        "fixed_ips=ip_address_substr=fe00:ab",
        "mac_address=02:00:00:00:00:AB",
    ] {
        assert_eq!(values(&demo.list(&format!("ports?{filter}")).await, "id"), json!([id(&port)]));
    }
    demo.remove("subnets", id(&slaac)).await;
    assert_eq!(addresses(&demo.show("ports", id(&port)).await), json!(["10.0.0.2"]));
}

#[tokio::test]
async fn an_address_that_a_port_gives_up_is_free_for_another() {
    let top = Federation::start(1).await;
    let admin = top.admin();
    let network = admin.network("10.0.0.0/24").await;
    let asking = |ip| json!({"network_id": network, "fixed_ips": [{"ip_address": ip}], "binding:host_id": "pod1-host1"});
    let port = admin.create("ports", asking("10.0.0.9")).await;

    let twin = admin.post(&admin.neutron("ports"), json!({"port": asking("10.0.0.9")})).await;
    twin.refused(409, "IpAddressAlreadyAllocated");

    admin.update("ports", id(&port), json!({"fixed_ips": [{"ip_address": "10.0.0.10"}]})).await;
    admin.create("ports", asking("10.0.0.9")).await;
    admin.remove("ports", id(&port)).await;
    admin.create("ports", asking("10.0.0.10")).await;
}

#[tokio::test]
async fn a_pool_hands_out_prefixes_that_do_not_overlap() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let pool =
        json!({"name": "pool", "prefixes": ["10.0.0.0/24", "10.0.1.0/24"], "min_prefixlen": "24"});
    let pool = demo.create("subnetpools", pool).await;
    let network = demo.create("networks", json!({})).await;
    let subnet = json!({"network_id": id(&network), "ip_version": 4, "subnetpool_id": id(&pool)});

    assert_eq!(pool["prefixes"], json!(["10.0.0.0/23"]));
    for cidr in ["10.0.0.0/24", "10.0.1.0/24"] {
        assert_eq!(demo.create("subnets", subnet.clone()).await["cidr"], cidr);
    }
    let third = demo.post(&demo.neutron("subnets"), json!({"subnet": subnet})).await;
    third.refused(409, "SubnetAllocationError");
}

#[tokio::test]
async fn availability_counts_past_64_bits() {
    let top = Federation::start(0).await;
    let admin = top.admin();
    let network = admin.network("10.0.0.0/24").await;
    admin
        .create("subnets", json!({"network_id": network, "ip_version": 6, "cidr": "fd00::/48"}))
        .await;
    admin.create("ports", json!({"network_id": network})).await;

    let both = admin.show("network-ip-availabilities", &network).await;
    assert_eq!((&both["total_ips"], &both["used_ips"]), (&json!(2f64.powi(80)), &json!(2)));

    let query = "network-ip-availabilities?ip_version=4&fields=total_ips";
    assert_eq!(admin.list(query).await, [json!({"total_ips": 253})]);
    assert!(top.demo().list(query).await.is_empty());
}
