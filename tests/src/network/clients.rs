//! Habits of stock OpenStack that clients have come to rely on.

use serde_json::{Value, json};

use super::values;
use crate::harness::{Federation, NOBODY, id, on};

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

#[tokio::test]
async fn a_servers_addresses_and_metadata_keep_their_order() {
    let top = Federation::start(1).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let (first, second) = (demo.network("10.0.0.0/24").await, demo.network("10.1.0.0/24").await);
    demo.update("networks", &first, json!({"name": "mgmt"})).await;
    demo.update("networks", &second, json!({"name": "data"})).await;
    let server = nova.boot(on(&first, "az1")).await;
    let path = |below: &str| format!("servers/{server}/{below}");
    let attachment = json!({"interfaceAttachment": {"net_id": second}});
    nova.post(&path("os-interface"), attachment).await.expect(200);
    nova.post(&path("metadata"), json!({"metadata": {"b": "", "c": "", "a": ""}}))
        .await
        .expect(200);

    let bare = nova.get(&path("ips")).await.expect(200);
    assert_eq!(keys(&bare["addresses"]), ["mgmt", "data"]);
    for shown in [nova.server(&server).await, nova.servers("/detail").await.remove(0)] {
        assert_eq!(keys(&shown["addresses"]), ["mgmt", "data"]);
        assert_eq!(keys(&shown["metadata"]), ["b", "c", "a"]);
    }
}

#[tokio::test]
async fn stocks_other_names_for_a_path_lead_to_the_same() {
    let top = Federation::start(1).await;
    let (admin, nova, cinder) = (top.admin(), top.demo().nova(), top.demo().cinder());
    admin.network("10.0.0.0/24").await;
    for (alias, usual) in [
        ("security_groups", "security-groups"),
        ("security_group_rules.json", "security-group-rules"),
        ("rbac_policies", "rbac-policies"),
        ("network_ip_availabilities", "network-ip-availabilities"),
        ("availability-zones", "availability_zones"),
        ("service_providers", "service-providers"),
    ] {
        let get = async |path| admin.get(&admin.neutron(path)).await.expect(200);
        assert_eq!(get(alias).await, get(usual).await);
    }

    let request = json!({"server": {
        "name": "vm", "imageRef": trefoil_podsim::IMAGE_ID, "flavorRef": "1", "networks": "none",
    }});
    let booted = nova.post("os-volumes_boot", request).await.expect(202);
    let server = format!("os-volumes_boot/{}", id(&booted["server"]));
    assert_eq!(nova.usage().await[0], 1);
    assert_eq!(nova.get("os-volumes_boot/detail").await.expect(200)["servers"][0]["name"], "vm");
    nova.get(&format!("{server}/metadata")).await.expect(404);
    nova.delete(&server).await.expect(204);

    let volume = cinder.create(json!({})).await;
    assert_eq!(cinder.get("volumes/detail.json").await.expect(200)["volumes"][0]["id"], *volume);
    cinder.get(&format!("volumes/{volume}.json")).await.expect(200);
}

#[tokio::test]
async fn a_deleted_dhcp_port_has_gone_but_the_pod_keeps_its_addresses() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let server = demo.nova().boot(on(&network, "az1")).await;
    let dhcp = async || demo.list("ports?device_owner=network:dhcp").await;
    let old = dhcp().await.remove(0);

    top.alt().try_remove("ports", id(&old)).await.expect(404);
    demo.remove("ports", id(&old)).await;

    demo.get(&demo.neutron(&format!("ports/{}", id(&old)))).await.expect(404);
    assert_eq!(values(&dhcp().await, "fixed_ips"), json!([old["fixed_ips"]]));
    let rival = json!({"network_id": network, "fixed_ips": old["fixed_ips"]});
    demo.try_create("ports", rival).await.refused(409, "IpAddressAlreadyAllocated");

    demo.nova().destroy(&server).await;
    demo.remove("networks", &network).await;
    top.settle().await;
    assert!(demo.list("ports").await.is_empty());
    assert!(top.sim.pod("Pod1").list("networks").is_empty());
}

#[tokio::test]
async fn only_null_is_taken_for_an_attribute_that_is_not_served() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let network = demo.create("networks", json!({"dns_domain": null})).await;
    let port = demo.create("ports", json!({"network_id": id(&network), "hints": null})).await;
    demo.update("ports", id(&port), json!({"trusted": null, "dns_name": null})).await;

    for (name, value) in [("dns_domain", json!("example.org.")), ("colour", Value::Null)] {
        let reply = demo.try_update("ports", id(&port), json!({ name: value })).await;
        assert!(reply.refused(400, "HTTPBadRequest").contains(name));
    }
    let gateway = json!({"network_id": id(&network), "qos_policy_id": NOBODY});
    let reply = demo.try_create("routers", json!({"external_gateway_info": gateway})).await;
    assert!(reply.refused(400, "HTTPBadRequest").contains("qos_policy_id"));
}

#[tokio::test]
async fn an_empty_filter_finds_what_is_null() {
    let top = Federation::start(0).await;
    let admin = top.admin();
    let (network, group) = (
        admin.network("10.0.0.0/24").await,
        admin.create("security-groups", json!({})).await["id"].take(),
    );
    let subnet =
        json!({"network_id": network, "ip_version": 4, "cidr": "10.1.0.0/24", "gateway_ip": null});
    admin.create("subnets", subnet).await;
    admin.create("ports", json!({"network_id": network})).await;
    let rule = json!({
        "security_group_id": group, "direction": "ingress", "protocol": "tcp",
        "port_range_min": 22, "port_range_max": 22, "remote_ip_prefix": "10.0.0.0/8",
    });
    admin.create("security-group-rules", rule).await;
    let rules = format!("security-group-rules?security_group_id={}", group.as_str().unwrap());

    for (query, count) in [
        ("subnets?subnetpool_id=".into(), 2),
        ("subnets?gateway_ip=".into(), 1),
        ("subnets?gateway_ip=&gateway_ip=10.0.0.1".into(), 2),
        ("subnets?gateway_ip=&cidr=10.0.0.0/24".into(), 0),
        ("subnets?segment_id=".into(), 2),
        ("ports?segment_id=".into(), 1),
        ("networks?provider:physical_network=".into(), 1),
        (format!("{rules}&protocol="), 2),
        (format!("{rules}&remote_ip_prefix="), 2),
        (format!("{rules}&port_range_min="), 2),
        (format!("{rules}&port_range_min=&port_range_min=22"), 3),
    ] {
        assert_eq!(admin.list(&query).await.len(), count, "{query}");
    }
}

#[tokio::test]
async fn lists_may_be_as_long_as_configured_and_outlast_a_lower_limit() {
    let limit = |config: &mut trefoil_gateway::Config, most| {
        let it = &mut config.network;
        (it.max_routes, it.max_allowed_address_pair) = (most, most);
        (it.max_dns_nameservers, it.max_subnet_host_routes) = (most, most);
    };
    let top = Federation::start_with(1, |config| limit(config, 40)).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let subnet = demo.list("subnets").await.remove(0);
    let port = demo.create("ports", json!({"network_id": network})).await;
    let router = demo.create("routers", json!({})).await;
    let path = demo.neutron(&format!("routers/{}/add_router_interface", id(&router)));
    demo.put(&path, json!({"subnet_id": id(&subnet)})).await.expect(200);

    let item = |list, n: usize| match list {
        "dns_nameservers" => json!(format!("10.9.0.{n}")),
        "allowed_address_pairs" => json!({"ip_address": format!("10.9.0.{n}")}),
        _ => json!({"destination": format!("10.9.{n}.0/24"), "nexthop": "10.0.0.200"}),
    };
    let lists = [
        ("routers", &router, "routes", "RoutesExhausted"),
        ("ports", &port, "allowed_address_pairs", "AllowedAddressPairExhausted"),
        ("subnets", &subnet, "dns_nameservers", "DNSNameServersExhausted"),
        ("subnets", &subnet, "host_routes", "HostRoutesExhausted"),
    ];
    for (collection, resource, list, refusal) in lists {
        let with = |count| json!({ list: (1..=count).map(|n| item(list, n)).collect::<Value>() });
        demo.try_update(collection, id(resource), with(41)).await.refused(400, refusal);
        demo.update(collection, id(resource), with(40)).await;
    }

    let top = top.restart(async |config| limit(config, 1)).await;
    for (collection, resource, list, _) in lists {
        let renamed = top.demo().update(collection, id(resource), json!({"name": "new"})).await;
        assert_eq!(renamed[list].as_array().unwrap().len(), 40);
    }
}
