//! Values to send for each attribute. `$networks` and the like stand for some resource of that
//! collection, and `$demo` for that user's project.

use serde_json::{Value, json};

use crate::harness::merged;

pub(crate) const COLLECTIONS: [&str; 8] = [
    "networks",
    "subnetpools",
    "subnets",
    "security-groups",
    "security-group-rules",
    "ports",
    "rbac-policies",
    "routers",
];

pub(crate) const TAGGED: [&str; 5] =
    ["networks", "subnetpools", "subnets", "security-groups", "ports"];

/// Values that are wrong for most attributes, and nearly right for some.
pub(crate) fn odd_values() -> Vec<Value> {
    let numbers = json!([0, -1, 1.5, 70_000, 4_294_967_296u64, u64::MAX]);
    let texts = json!(["", " ", "0", "no", "Ünï'\"%_\\", "x".repeat(256), "::", "0.0.0.0/0"]);
    let others = json!([null, true, [], [null], [[]], ["a", "a"], {}, [{}], {"a": 1}]);
    [numbers, texts, others].iter().flat_map(|group| group.as_array().unwrap().clone()).collect()
}

/// Bodies that create something, given what they refer to.
pub(crate) fn bases(collection: &str) -> Vec<Value> {
    let subnet = |version, more: Value| {
        merged(&json!({"network_id": "$networks", "ip_version": version}), &more)
    };
    let rule = json!({"security_group_id": "$security-groups", "direction": "ingress"});
    match collection {
        "subnets" => vec![
            subnet(4, json!({"cidr": "10.1.0.0/16"})),
            subnet(6, json!({"cidr": "fd01::/64"})),
            subnet(6, json!({"cidr": "fd02::/64", "ipv6_address_mode": "slaac"})),
            subnet(4, json!({"subnetpool_id": "$subnetpools", "prefixlen": 20})),
        ],
        "subnetpools" => vec![
            json!({"name": "pool", "prefixes": ["10.16.0.0/12"]}),
            json!({"name": "pool", "prefixes": ["fd10::/48"]}),
        ],
        "ports" => vec![json!({"network_id": "$networks"})],
        "security-group-rules" => vec![rule],
        "rbac-policies" => vec![json!({
            "object_type": "network",
            "object_id": "$networks",
            "action": "access_as_shared",
            "target_tenant": "$alt",
        })],
        _ => vec![json!({})],
    }
}

/// Plausible values, by attribute. Explicit addresses are high in large subnets, where neither
/// cloud is likely to have chosen them by itself.
pub(crate) fn attributes(collection: &str) -> Value {
    let mut attributes = match collection {
        "networks" => networks(),
        "subnets" => subnets(),
        "subnetpools" => subnet_pools(),
        "ports" => ports(),
        "security-groups" => json!({"name": ["web", "default", "Default"], "stateful": [true]}),
        "security-group-rules" => rules(),
        "routers" => json!({
            "admin_state_up": [false],
            "external_gateway_info": [{}, {"network_id": "$networks"}, {"enable_snat": true}],
            "routes": [[], [{"destination": "192.0.2.0/24", "nexthop": "10.1.0.9"}]],
        }),
        _ => json!({
            "target_tenant": ["$alt", "$demo", "$admin", "nobody"],
            "action": ["access_as_shared", "access"],
            "object_type": ["network", " Network", "port"],
            "object_id": ["$networks", "$security-groups"],
        }),
    };
    let common = json!({
        "name": ["a", "b", "c"],
        "description": ["text"],
        "project_id": ["$demo"],
        "tenant_id": ["$alt"],
        "id": ["$networks"],
    });
    for (name, values) in common.as_object().unwrap() {
        attributes.as_object_mut().unwrap().entry(name).or_insert(values.clone());
    }
    attributes
}

fn networks() -> Value {
    json!({
        "admin_state_up": [false, "True"],
        "shared": [true, false, "false"],
        "router:external": [false],
        "mtu": [1400, "1280", 1279, 68, 9000],
        "port_security_enabled": [false, true],
        "availability_zone_hints": [[], ["nowhere"]],
    })
}

fn subnets() -> Value {
    let pool = |start, end| json!({"start": start, "end": end});
    let route = |destination, nexthop| json!({"destination": destination, "nexthop": nexthop});
    json!({
        "network_id": ["$networks", "$subnets"],
        "ip_version": [4, "6", 5],
        "cidr": ["10.1.2.3/16", "10.1.0.0/17", "10.2/16", "10.3.0.0/31", "10.3.0.1", "10.17.0.0/16",
            "224.0.0.0/16", "127.0.0.0/16", "FD01:0::/64", "fd03::/80", "fd03::/127"],
        "gateway_ip": [null, "10.1.0.0", "10.1.0.1", "10.1.0.9", "10.1.255.254", "10.1.255.255",
            "10.9.0.1", "10.01.0.1", "fd01::", "FD01::1", "fe80::1"],
        "allocation_pools": [
            [pool("10.1.1.0", "10.1.99.0")],
            [pool("10.1.50.0", "10.1.99.0"), pool("10.1.1.0", "10.1.49.255")],
            [pool("10.1.1.0", "10.1.99.0"), pool("10.1.99.0", "10.1.100.0")],
            [pool("10.1.0.1", "10.1.99.0")],
            [pool("10.1.1.0", "10.1.255.255")],
            [pool("10.1.9.0", "10.1.1.0")],
            [pool("10.1.1.0", "fd01::9")],
            [pool("fd01::100", "FD01::ffff:0")],
            [{"start": "10.1.1.0"}],
        ],
        "dns_nameservers": [[], ["192.0.2.2", "192.0.2.1"], ["fd00::53"], ["dns.example"],
            (1..=6).map(|n| format!("192.0.2.{n}")).collect::<Vec<_>>()],
        "host_routes": [
            [],
            [route("192.0.2.0/24", "10.1.0.7"), route("0.0.0.0/0", "10.1.0.8")],
            [route("192.0.2.1/24", "10.1.0.7")],
            [route("127.0.0.0/8", "10.1.0.7")],
            [route("fd09::/64", "fd01::7")],
        ],
        "enable_dhcp": [false, true],
        "ipv6_ra_mode": ["slaac", "dhcpv6-stateful", "dhcpv6-stateless"],
        "ipv6_address_mode": ["slaac", "dhcpv6-stateful", "dhcpv6-stateless"],
        "subnetpool_id": ["$subnetpools", null],
        "prefixlen": [4, "18", 33, 64],
        "use_default_subnetpool": [true, false],
    })
}

fn subnet_pools() -> Value {
    json!({
        "prefixes": [["10.16.0.0/12", "10.0.0.0/12"], ["10.16.0.0/13"], ["10.16.0.1/12"],
            ["10.16.0.0/12", "fd10::/48"], ["10.16.0.0"]],
        "min_prefixlen": [8, "16", 24, 64],
        "max_prefixlen": [16, 24, 33, 128],
        "default_prefixlen": [16, 20, 64],
        "default_quota": [1, 5000],
        "shared": [true, false],
        "is_default": [false],
    })
}

fn ports() -> Value {
    let pair = |ip, mac| json!({"ip_address": ip, "mac_address": mac});
    let option = |name, value: Value| json!({"opt_name": name, "opt_value": value});
    json!({
        "network_id": ["$networks", "$subnets"],
        "admin_state_up": [false, true],
        "mac_address": ["02:00:00:00:00:01", "02-00-00-00-00-0A", "00:00:00:00:00:00"],
        "fixed_ips": [
            [],
            [{"subnet_id": "$subnets"}],
            [{"subnet_id": "$subnets"}, {"subnet_id": "$subnets"}],
            [{"ip_address": "10.1.200.1"}],
            [{"ip_address": "10.1.200.2"}, {"ip_address": "FD01::200:1"}],
            [{"ip_address": "10.1.200.1", "subnet_id": "$subnets"}],
            [{"ip_address": "10.1.0.1"}],
            [{"ip_address": "10.1.255.255"}],
            [{"ip_address": "fd02::200:1"}],
        ],
        "device_id": ["device", ""],
        "device_owner": ["compute:nova", "network:mine", ""],
        "security_groups": [[], ["$security-groups"], ["$security-groups", "$security-groups"]],
        "port_security_enabled": [false, true],
        "allowed_address_pairs": [
            [],
            [{"ip_address": "192.0.2.1"}, {"ip_address": "192.0.2.9/24"}],
            [pair("FD09::1", "02:00:00:00:00:0B")],
            [{"ip_address": "192.0.2.1"}, {"ip_address": "192.0.2.1"}],
            [{"mac_address": "02:00:00:00:00:0b"}],
            (1..=11).map(|n| json!({"ip_address": format!("192.0.2.{n}")})).collect::<Vec<_>>(),
        ],
        "extra_dhcp_opts": [
            [option("bootfile-name", json!("a")), option("router", json!(""))],
            [option("bootfile-name", json!("b"))],
            [option("bootfile-name", json!(null))],
            [option("bootfile-name", json!(""))],
            [{"opt_name": "bootfile-name", "opt_value": "c", "ip_version": "6"}],
        ],
        "binding:vnic_type": ["normal", "direct", "fast"],
        "binding:host_id": ["", null],
        "binding:profile": [{}, {"a": 1}],
    })
}

fn rules() -> Value {
    json!({
        "security_group_id": ["$security-groups", "$networks"],
        "direction": ["egress", "Ingress"],
        "ethertype": ["IPv6", "ipv6", "ipv4", "ARP"],
        "protocol": ["tcp", "UDP", "6", 17, "icmp", 1, "icmpv6", "ipv6-icmp", "gre", 256, "any"],
        "port_range_min": [0, 1, "80", 300],
        "port_range_max": [0, 80, "443", 65535],
        "remote_ip_prefix": ["0.0.0.0/0", "192.0.2.9/24", "192.0.2.9", "::/0", "FD09::/64"],
        "remote_group_id": ["$security-groups", "$networks"],
    })
}

/// Query strings for a list.
pub(crate) fn queries(collection: &str) -> Vec<&'static str> {
    let own: &[&str] = match collection {
        "networks" => &["shared=True", "router:external=false", "mtu=1400", "admin_state_up=maybe"],
        "subnets" => &["network_id=$networks", "cidr=FD01::/64", "ip_version=6", "shared=false"],
        "subnetpools" => &["shared=false", "min_prefixlen=8", "ip_version=4"],
        "ports" => &[
            "fixed_ips=ip_address=10.1.200.1",
            "fixed_ips=ip_address_substr=1.200.",
            "fixed_ips=subnet_id=$subnets",
            "fixed_ips=subnet_id=$subnets&fixed_ips=ip_address=10.1.200.1",
            "fixed_ips=10.1.200.1",
            "security_groups=$security-groups",
            "mac_address=02:00:00:00:00:0A",
            "device_id=",
        ],
        "routers" => &["admin_state_up=false"],
        "security-groups" => &["name=default", "shared=false"],
        "security-group-rules" => &["protocol=TCP", "ethertype=ipv6", "port_range_min=80"],
        _ => &["action=access_as_shared", "object_type=network", "target_tenant=$alt"],
    };
    let common = [
        "",
        "name=a&name=b",
        "name=",
        "description=text",
        "id=not-an-id",
        "colour=red",
        "fields=name&fields=colour",
        "tags=x,y",
        "tags-any=x,y",
        "not-tags=x,y",
        "not-tags-any=x,y",
        "changed_since=2020-01-01T00:00:00Z",
        "changed_since=2999-01-01",
        "changed_since=yesterday",
        "sort_key=name&sort_dir=desc&fields=name",
        "sort_key=name&sort_dir=asc&fields=name&limit=2",
        "sort_key=name&sort_dir=asc&fields=name&limit=2&page_reverse=True",
        "sort_key=name",
        "sort_key=colour&sort_dir=asc",
        "sort_key=id&sort_dir=up",
        "limit=-1",
        "limit=0",
        "limit=1&marker=nothing",
    ];
    own.iter().copied().chain(common).collect()
}
