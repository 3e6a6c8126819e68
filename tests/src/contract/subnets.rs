//! Neutron's subnets, and the addresses that the pod takes for itself.

use serde_json::{Value, json};

use super::{Subject, assert_has, check_creations, check_updates, column};
use crate::harness::{User, id, merged};

contracts![
    the_metadata_port_takes_a_pool_address_wherever_dhcp_is_on,
    ports_may_have_addresses_outside_the_pool,
    a_subnet_without_pools_gets_them_around_its_gateway,
    inconsistent_subnets_are_refused,
    slaac_addresses_follow_from_the_mac,
    a_slaac_address_follows_a_new_mac,
];

async fn network(user: &User) -> String {
    id(&user.create("networks", json!({})).await).into()
}

fn subnet(network: &str, cidr: &str, attributes: Value) -> Value {
    let version = if cidr.contains(':') { 6 } else { 4 };
    merged(&json!({"network_id": network, "cidr": cidr, "ip_version": version}), &attributes)
}

fn pool(start: &str, end: &str) -> Value {
    json!({"allocation_pools": [{"start": start, "end": end}]})
}

async fn the_metadata_port_takes_a_pool_address_wherever_dhcp_is_on(it: &Subject) {
    let user = &it.owner.neutron;
    let network = network(user).await;
    let taken = async || {
        let mut ports = user.list(&format!("ports?network_id={network}")).await;
        assert_eq!((ports.len(), &ports[0]["device_owner"]), (1, &json!("network:distributed")));
        let fixed_ips = ports[0]["fixed_ips"].take();
        let mut addresses = column(&fixed_ips, "ip_address");
        addresses.sort_unstable();
        addresses.join(" ")
    };
    assert_eq!(taken().await, "");

    let first = user
        .create("subnets", subnet(&network, "10.0.0.0/24", pool("10.0.0.254", "10.0.0.254")))
        .await;
    let quiet = merged(&pool("10.0.1.254", "10.0.1.254"), &json!({"enable_dhcp": false}));
    let second = user.create("subnets", subnet(&network, "10.0.1.0/24", quiet)).await;
    assert_eq!(taken().await, "10.0.0.254");
    user.update("subnets", id(&second), json!({"enable_dhcp": true})).await;
    assert_eq!(taken().await, "10.0.0.254 10.0.1.254");
    user.remove("subnets", id(&first)).await;
    assert_eq!(taken().await, "10.0.1.254");
    user.update("subnets", id(&second), json!({"enable_dhcp": false})).await;
    assert_eq!(taken().await, "");
    user.create("subnets", subnet(&network, "fd00::/64", pool("fd00::ffff", "fd00::ffff"))).await;
    assert_eq!(taken().await, "");
}

async fn ports_may_have_addresses_outside_the_pool(it: &Subject) {
    let user = &it.owner.neutron;
    let network = network(user).await;
    let narrow = user
        .create("subnets", subnet(&network, "10.0.0.0/24", pool("10.0.0.254", "10.0.0.254")))
        .await;
    let at =
        |address: &str| json!({"fixed_ips": [{"subnet_id": id(&narrow), "ip_address": address}]});
    let cases = vec![
        (at("10.0.0.5"), 201, ""),
        (at("10.0.0.5"), 409, "IpAddressAlreadyAllocated"),
        (at("10.0.0.254"), 409, "IpAddressAlreadyAllocated"),
        (at("10.0.0.1"), 201, ""),
        (at("10.0.0.255"), 400, "InvalidIpForSubnet"),
        (at("10.9.9.9"), 400, "InvalidIpForSubnet"),
        (json!({"fixed_ips": [{"ip_address": "10.9.9.9"}]}), 400, "InvalidIpForNetwork"),
        (json!({"fixed_ips": [{"subnet_id": network}]}), 404, "SubnetNotFound"),
        (json!({}), 409, "IpAddressGenerationFailure"),
    ];
    check_creations(user, "ports", json!({"network_id": network}), cases).await;
    let path = user.neutron(&format!("subnets/{}", id(&narrow)));
    user.delete(&path).await.refused(409, "SubnetInUse");
}

async fn a_subnet_without_pools_gets_them_around_its_gateway(it: &Subject) {
    let user = &it.owner.neutron;
    let network = network(user).await;
    for (cidr, given, gateway, start, end) in [
        ("10.0.0.0/24", json!({}), json!("10.0.0.1"), "10.0.0.2", "10.0.0.254"),
        ("10.0.1.0/24", json!({"gateway_ip": null}), Value::Null, "10.0.1.1", "10.0.1.254"),
        (
            "10.0.2.0/24",
            json!({"allocation_pools": []}),
            json!("10.0.2.1"),
            "10.0.2.2",
            "10.0.2.254",
        ),
        ("fd00::/120", json!({}), json!("fd00::"), "fd00::1", "fd00::ff"),
    ] {
        let created = user.create("subnets", subnet(&network, cidr, given)).await;
        assert_has(&created, merged(&pool(start, end), &json!({"gateway_ip": gateway})));
    }
}

async fn inconsistent_subnets_are_refused(it: &Subject) {
    let user = &it.owner.neutron;
    let network = network(user).await;
    let existing = user.create("subnets", subnet(&network, "10.0.0.0/24", json!({}))).await;
    let servers: Vec<_> = (1..=6).map(|host| format!("192.0.2.{host}")).collect();
    let cases = vec![
        (json!({"cidr": "10.0.0.128/25"}), 400, "InvalidInput"),
        (json!({"cidr": "10.1.0.0/31"}), 400, "InvalidInput"),
        (json!({"ip_version": 6}), 400, "InvalidInput"),
        (json!({"ipv6_address_mode": "slaac"}), 400, "InvalidInput"),
        (json!({"dns_nameservers": servers}), 400, "DNSNameServersExhausted"),
        (pool("10.1.0.1", "10.1.0.9"), 409, "GatewayConflictWithAllocationPools"),
        (pool("10.1.0.9", "10.1.0.255"), 400, "OutOfBoundsAllocationPool"),
        (pool("10.1.0.9", "10.1.0.8"), 400, "InvalidAllocationPool"),
        (json!({"network_id": id(&existing)}), 404, "NetworkNotFound"),
    ];
    check_creations(user, "subnets", subnet(&network, "10.1.0.0/24", json!({})), cases).await;
    let cases = vec![
        (json!({"cidr": "10.0.0.0/16"}), 400, "HTTPBadRequest"),
        (json!({"gateway_ip": "10.0.0.9"}), 409, "GatewayConflictWithAllocationPools"),
        (json!({"gateway_ip": null, "dns_nameservers": ["192.0.2.1"]}), 200, ""),
        (json!({"allocation_pools": []}), 200, ""),
    ];
    check_updates(user, "subnets", id(&existing), cases).await;
}

async fn slaac_addresses_follow_from_the_mac(it: &Subject) {
    let user = &it.owner.neutron;
    let network = user.network("10.0.0.0/24").await;
    let port = async |number: u8, fixed_ips: Value| {
        let mac = format!("fa:16:3e:00:00:0{number}");
        user.create(
            "ports",
            json!({"network_id": network, "mac_address": mac, "fixed_ips": fixed_ips}),
        )
        .await
    };
    let addresses = |port: &Value| column(&port["fixed_ips"], "ip_address").join(" ");
    let early = port(1, json!([{"ip_address": "10.0.0.11"}])).await;
    let modes = json!({"ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac"});
    let slaac = user.create("subnets", subnet(&network, "fd00::/64", modes)).await;

    assert_eq!(
        addresses(&user.show("ports", id(&early)).await),
        "10.0.0.11 fd00::f816:3eff:fe00:1"
    );
    assert_eq!(
        addresses(&port(2, json!([{"subnet_id": id(&slaac)}])).await),
        "fd00::f816:3eff:fe00:2"
    );
    assert_eq!(addresses(&port(3, json!([])).await), "fd00::f816:3eff:fe00:3");
    assert_eq!(
        addresses(&port(4, json!([{"ip_address": "10.0.0.14"}])).await),
        "10.0.0.14 fd00::f816:3eff:fe00:4"
    );

    let named = json!({"mac_address": "fa:16:3e:00:00:05", "fixed_ips": [{"ip_address": "fd00::f816:3eff:fe00:5"}]});
    let refused = "AllocationOnAutoAddressSubnet";
    let cases = vec![
        (json!({"fixed_ips": [{"ip_address": "fd00::5"}]}), 400, refused),
        if it.backend.is_zed() {
            (named, 400, refused)
        } else {
            (named, 409, "IpAddressAlreadyAllocated")
        },
    ];
    check_creations(user, "ports", json!({"network_id": network}), cases).await;

    let moved = json!({"fixed_ips": [{"ip_address": "10.0.0.21"}]});
    assert_eq!(
        addresses(&user.update("ports", id(&early), moved).await),
        "10.0.0.21 fd00::f816:3eff:fe00:1"
    );
    user.remove("subnets", id(&slaac)).await;
}

async fn a_slaac_address_follows_a_new_mac(it: &Subject) {
    let user = &it.owner.neutron;
    let network = network(user).await;
    let modes = json!({"ipv6_address_mode": "dhcpv6-stateless"});
    let slaac = user.create("subnets", subnet(&network, "fd00::/64", modes)).await;
    let port = user.create("ports", json!({"network_id": network})).await;
    let cases = vec![(json!({"mac_address": "fa:16:3e:00:00:01"}), 403, "PolicyNotAuthorized")];
    check_updates(user, "ports", id(&port), cases).await;

    for (changes, address) in [
        (json!({"mac_address": "fa:16:3e:00:00:01"}), "fd00::f816:3eff:fe00:1"),
        (
            json!({"mac_address": "fa:16:3e:00:00:02", "fixed_ips": [{"subnet_id": id(&slaac)}]}),
            "fd00::f816:3eff:fe00:2",
        ),
    ] {
        let changed = it.admin.neutron.update("ports", id(&port), changes).await;
        assert_eq!(column(&changed["fixed_ips"], "ip_address"), [address]);
    }
}
