//! Valid input, damaged at random. `TREFOIL_FUZZ_ROUNDS` and `TREFOIL_FUZZ_SEED` make longer runs.

use rand::prelude::*;
use serde_json::json;
use trefoil_gateway::Config;
use trefoil_podsim::IMAGE_ID;
use trefoil_store::value::{Mac, VlanRange, VniRange};

use super::{exchange, raw_request, status};
use crate::harness::{Federation, id, on};

/// What parsers stumble over.
const SPLINTERS: &[&str] = &[
    "",
    "0",
    "-1",
    "1e999",
    "9223372036854775808",
    "18446744073709551615",
    "4294967296",
    "0.0.0.0/0",
    "::/0",
    "/128",
    "null",
    "true",
    "[]",
    "{}",
    "\"",
    "\\u0000",
    "\\ud800",
    "é",
    "🌿",
    "%",
    "%ff",
    "%00",
    "%0a",
    "+",
    ":",
    ",",
    ".",
    "/",
    "=",
    "&",
    "#",
    "*",
    "latest",
    "9999-99-99T99:99",
    "+262143-01-01",
];

struct Fuzzer {
    random: StdRng,
    rounds: u64,
}

impl Fuzzer {
    fn new() -> Self {
        let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
        let (seed, rounds) = (setting("TREFOIL_FUZZ_SEED", 0), setting("TREFOIL_FUZZ_ROUNDS", 15));
        Self { random: StdRng::seed_from_u64(seed), rounds }
    }

    /// Mostly a whole word is replaced, since that gets past the outer parsers.
    fn damage(&mut self, text: &str) -> Vec<u8> {
        let (mut bytes, random) = (text.as_bytes().to_vec(), &mut self.random);
        for _ in 0..random.random_range(1..=2) {
            let at = random.random_range(0..=bytes.len());
            let is_end = |byte: &u8| !byte.is_ascii_alphanumeric();
            let start = bytes[..at].iter().rposition(is_end).map_or(0, |before| before + 1);
            let end = bytes[at..].iter().position(is_end).map_or(bytes.len(), |after| at + after);
            let (place, new) = match random.random_range(0..8) {
                0 => (at..at, vec![random.random()]),
                1 => (at..bytes.len(), Vec::new()),
                2 => (at..at, bytes[start..end].repeat(100)),
                3 => (at..at, SPLINTERS.choose(random).unwrap().as_bytes().to_vec()),
                _ => (start..end, SPLINTERS.choose(random).unwrap().as_bytes().to_vec()),
            };
            bytes.splice(place, new);
        }
        bytes
    }
}

#[test]
fn no_setting_or_value_makes_its_parser_panic() {
    const CONFIG: &str = "[api]\nlisten = '[::1]:80'\npublic_url = 'https://top/'\n[quotas]\nport = -1\n\
        [network]\nvlan_ranges = ['p:1:9', 'q']\nvni_ranges = ['1:9']\nmtu = 1442\n[jobs]\nlease_seconds = 3\n\
        [keystone]\nauth_url = 'http://k/v3'\nusername = 'u'\npassword = 'p'\nproject_name = 's'\n";
    let mut fuzzer = Fuzzer::new();
    let mut refused = 0;
    Config::parse(CONFIG, []).unwrap();
    for _ in 0..fuzzer.rounds * 100 {
        let mut damaged = |text| String::from_utf8_lossy(&fuzzer.damage(text)).into_owned();
        let variable = (damaged("TREFOIL_NETWORK__VNI_RANGES"), damaged("10:19,30:39"));
        let outcomes = [
            Config::parse(&damaged(CONFIG), []).is_err(),
            Config::parse(CONFIG, [variable]).is_err(),
            damaged("physnet1:100:899").parse::<VlanRange>().is_err(),
            damaged("1:4000").parse::<VniRange>().is_err(),
            damaged("fa:16:3e:00:0a:01").parse::<Mac>().is_err(),
            damaged("fa:16:3e:00:0a:01").parse::<trefoil_l2gw_protocol::Mac>().is_err(),
        ];
        refused += outcomes.into_iter().filter(|&is_refused| is_refused).count();
    }
    assert!(refused > 0);
}

#[tokio::test]
async fn no_damaged_request_is_a_server_error() {
    let top = Federation::start(1).await;
    let (admin, mut fuzzer) = (top.admin(), Fuzzer::new());
    for (line, header, body) in corpus(&top).await {
        let send = async |line: &[u8], header: &[u8], body: &[u8]| {
            let request = raw_request(&admin, (line, &[header, b"\r\n"].concat()), body);
            (exchange(top.url(), &request).await, String::from_utf8_lossy(&request).into_owned())
        };
        let (answer, _) = send(line.as_bytes(), header.as_bytes(), body.as_bytes()).await;
        assert!(status(&answer) < 300, "{line}: {answer}");
        for _ in 0..fuzzer.rounds {
            let mut parts = [&*line, header, &body].map(|part| part.as_bytes().to_vec());
            let weights = if body.is_empty() { [0, 0, 0, 1] } else { [0, 1, 2, 2] };
            let which = *weights.choose(&mut fuzzer.random).unwrap();
            parts[which] = fuzzer.damage([&*line, header, &body][which]);
            let (answer, request) = send(&parts[0], &parts[1], &parts[2]).await;
            // 501 and 503 are answers too: not served here, and out of VLANs.
            assert!(![0, 500, 502].contains(&status(&answer)), "{request}\n\n{answer}");
        }
    }
}

/// Requests that succeed: the request line, a header and the body.
async fn corpus(top: &Federation) -> Vec<(String, &'static str, String)> {
    const NEUTRON: &str = "If-Match: *";
    const NOVA: &str = "OpenStack-API-Version: compute 2.93";
    const CINDER: &str = "OpenStack-API-Version: volume 3.70";
    let admin = top.admin();
    let (net, pod) = (admin.network("10.0.0.0/16").await, top.pod_id("Pod1"));
    let (server, volume) =
        (admin.nova().boot(on(&net, "az1")).await, admin.cinder().create(json!({})).await);
    let (group, router) = (
        admin.create("security-groups", json!({})).await,
        admin.create("routers", json!({})).await,
    );
    let (group, router, time) = (id(&group), id(&router), "2020-01-31T12:00:00Z");
    let port = json!({"port": {
        "network_id": net,
        "mac_address": "02:00:00:00:00:01",
        "fixed_ips": [{"ip_address": "10.0.9.9"}],
        "allowed_address_pairs": [{"ip_address": "10.0.8.0/24"}],
        "extra_dhcp_opts": [{"opt_name": "mtu", "opt_value": "1400", "ip_version": 4}],
    }});
    let subnet = json!({"subnet": {
        "network_id": net,
        "ip_version": 6,
        "cidr": "fd00:1::/64",
        "allocation_pools": [{"start": "fd00:1::10", "end": "fd00:1::ff"}],
        "host_routes": [{"destination": "fd09::/64", "nexthop": "fd00:1::9"}],
    }});
    let rule = json!({"security_group_rule": {
        "security_group_id": group,
        "direction": "ingress",
        "protocol": "tcp",
        "port_range_min": 22,
        "port_range_max": 80,
        "remote_ip_prefix": "192.0.2.0/24",
    }});
    let pool =
        json!({"subnetpool": {"name": "p", "prefixes": ["10.8.0.0/16"], "min_prefixlen": 20}});
    let vlan = json!({"network": {"provider:network_type": "vlan", "provider:physical_network": "physnet1", "provider:segmentation_id": 101, "mtu": 1400}});
    let boot = json!({"server": {"name": "vm", "flavorRef": "1", "imageRef": IMAGE_ID, "networks": "none", "max_count": 1, "availability_zone": "az1"}});
    let key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f me";
    let none = json!(null);
    let requests = [
        (format!("GET /network/v2.0/ports?fixed_ips=ip_address_substr=10.0&limit=2&sort_key=name&sort_dir=asc&changed_since={time}"), NEUTRON, none.clone()),
        (format!("GET /network/v2.0/networks?mtu=1442&shared=false&tags-any=a,b&limit=1&marker={net}&page_reverse=true"), NEUTRON, none.clone()),
        ("GET /network/v2.0/subnets?cidr=10.0.0.0/16&ip_version=4&fields=id".into(), NEUTRON, none.clone()),
        ("POST /network/v2.0/ports".into(), NEUTRON, port),
        ("POST /network/v2.0/subnets".into(), NEUTRON, subnet),
        ("POST /network/v2.0/security-group-rules".into(), NEUTRON, rule),
        ("POST /network/v2.0/subnetpools".into(), NEUTRON, pool),
        ("POST /network/v2.0/networks".into(), NEUTRON, vlan),
        (format!("PUT /network/v2.0/routers/{router}"), "If-Match: revision_number=1", json!({"router": {"name": "r", "routes": []}})),
        (format!("PUT /network/v2.0/networks/{net}/tags/blue"), NEUTRON, none.clone()),
        ("PUT /network/v2.0/quotas/friend".into(), NEUTRON, json!({"quota": {"port": 7}})),
        (format!("GET /compute/v2.1/servers/detail?limit=1&marker={server}&sort_key=created_at&sort_dir=asc&changes-since={time}"), NOVA, none.clone()),
        ("GET /compute/v2.1/flavors/detail?minRam=1&minDisk=0&limit=5&sort_key=name&is_public=true".into(), NOVA, none.clone()),
        ("GET /compute/v2.1/os-server-groups?limit=5&offset=1".into(), NOVA, none.clone()),
        ("POST /compute/v2.1/servers".into(), NOVA, boot),
        ("POST /compute/v2.1/os-keypairs".into(), NOVA, json!({"keypair": {"name": "k", "public_key": key}})),
        ("POST /compute/v2.1/flavors".into(), NOVA, json!({"flavor": {"name": "f", "ram": 1, "vcpus": 1, "disk": 1, "swap": 0}})),
        ("GET /volume/v3/volumes/detail?limit=2&offset=0&sort=size:asc,name&with_count=true".into(), CINDER, none.clone()),
        ("POST /volume/v3/volumes".into(), CINDER, json!({"volume": {"size": 1, "metadata": {"a": "b"}}})),
        (format!("POST /volume/v3/volumes/{volume}/action"), CINDER, json!({"os-extend": {"new_size": 2}})),
        ("GET /admin/v1.0/jobs?limit=2&status=success&all_projects=true".into(), NEUTRON, none.clone()),
        ("GET /admin/v1.0/routings?limit=2&id=1&created_at=2020-01-31%2012:00:00".into(), NEUTRON, none.clone()),
        (format!("PUT /admin/v1.0/pods/{pod}"), NEUTRON, json!({"pod": {"vlan_ranges": ["physnet2:1:9"], "vni_ranges": ["1:9"], "capacity_threshold": 90}})),
        ("GET /placement/resource_providers".into(), "OpenStack-API-Version: placement 1.39", none),
    ];
    let text =
        |body: serde_json::Value| if body.is_null() { String::new() } else { body.to_string() };
    requests.into_iter().map(|(line, header, body)| (line, header, text(body))).collect()
}
