//! Two servers on different networks.

use serde_json::{Value, json};

use super::{assert_blocked, assert_lines, assert_open, lines};
use crate::harness::{Federation, id};

const PING: &str = "web&to=db";

/// `web` in Pod1 on 10.0.1.0/24 and `db` in Pod2 on 10.0.2.0/24, with a router that has no interface.
struct Apart {
    top: Federation,
    router: String,
    networks: [String; 2],
}

impl Apart {
    async fn start(hints: [&[&str]; 2]) -> Self {
        let top = Federation::start(2).await;
        let (demo, mut networks) = (top.demo(), <[String; 2]>::default());
        for (index, name) in ["web", "db"].into_iter().enumerate() {
            let network = json!({"availability_zone_hints": hints[index]});
            let (network, number) = (demo.create("networks", network).await, index + 1);
            let cidr = format!("10.0.{number}.0/24");
            demo.create(
                "subnets",
                json!({"network_id": id(&network), "cidr": cidr, "ip_version": 4}),
            )
            .await;
            let slaac = json!({
                "network_id": id(&network), "cidr": format!("fd00:{number}::/64"), "ip_version": 6,
                "ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac",
            });
            demo.create("subnets", slaac).await;
            top.server_called(name, id(&network), &format!("az{number}")).await;
            networks[index] = id(&network).into();
        }
        let router = id(&demo.create("routers", json!({"name": "r"})).await).to_owned();
        Self { top, router, networks }
    }

    async fn attach(&self, index: usize) {
        let demo = self.top.demo();
        let path = demo.neutron(&format!("routers/{}/add_router_interface", self.router));
        for subnet in demo.list(&format!("subnets?network_id={}", self.networks[index])).await {
            demo.put(&path, json!({"subnet_id": id(&subnet)})).await.expect(200);
        }
        self.top.settle().await;
    }

    async fn joined(hints: [&[&str]; 2]) -> Self {
        let apart = Self::start(hints).await;
        apart.attach(0).await;
        apart.attach(1).await;
        apart
    }

    fn port_at(&self, region: &str, ip: &str) -> Value {
        let mut ports = self.top.sim.pod(region).list("ports").into_iter();
        ports.find(|port| port["fixed_ips"][0]["ip_address"] == ip).unwrap()
    }
}

fn hops(trace: &Value) -> Vec<String> {
    let steps = lines(&trace["steps"], "ok");
    let hops = steps.iter().filter_map(|step| step.strip_prefix("routers: router r in "));
    hops.map(|hop| hop.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect()
}

#[tokio::test]
async fn a_way_that_the_tenant_has_not_built_is_named_piece_by_piece() {
    let apart = Apart::start([&[], &["az2"]]).await;
    let top = &apart.top;
    assert_blocked(&top.trace(PING).await, "intent: *no router has the next hop 10.0.1.1");
    apart.attach(0).await;
    assert_blocked(&top.trace(PING).await, "intent: *router r has no interface on 10.0.2.0/24");
    apart.attach(1).await;
    assert_open(&top.trace(PING).await);

    // Only the answer goes astray.
    let subnet = &top.demo().list("subnets?cidr=10.0.2.0/24").await[0];
    let routes = json!([{"destination": "10.0.1.0/24", "nexthop": "10.0.2.99"}]);
    top.demo().update("subnets", id(subnet), json!({ "host_routes": routes })).await;
    assert_blocked(&top.trace(PING).await, "intent: 10.0.2.* to 10.0.1.*next hop 10.0.2.99");

    top.demo().update("routers", &apart.router, json!({"admin_state_up": false})).await;
    assert_blocked(&top.trace(PING).await, "intent: *router r is disabled");
}

#[tokio::test]
async fn one_router_is_reached_through_the_gateways() {
    let apart = Apart::joined([&[], &["az2"]]).await;
    let top = &apart.top;
    let trace = top.trace(PING).await;
    assert_open(&trace);
    assert_eq!(hops(&trace), ["Pod2: reaches"; 2]);
    assert!(lines(&trace["steps"], "ok").iter().any(|step| step.ends_with("of 10.0.1.1")));

    let through_relay = top.trace(&format!("{PING}&ip_version=6")).await;
    assert_open(&through_relay);
    assert_eq!(hops(&through_relay), ["Pod1: routes", "Pod2: reaches", "Pod2: reaches"]);

    let (detached, down) = (json!({"device_id": ""}), json!({"admin_state_up": false}));
    let (near, far) = (apart.port_at("Pod2", "10.0.1.1"), apart.port_at("Pod2", "10.0.2.1"));
    let router = top.sim.pod("Pod2").list("routers").remove(0);
    let subnet = top.sim.pod("Pod1").find("subnets", "cidr", "10.0.1.0/24").remove(0);
    for (place, resource, change, named) in [
        (("Pod2", "ports"), &near, &detached, "router r in Pod2: lacks its interface 10.0.1.1"),
        (("Pod2", "ports"), &far, &detached, "router r in Pod2: lacks its interface 10.0.2.1"),
        (("Pod2", "ports"), &far, &down, "router r in Pod2: its interface 10.0.2.1 is disabled"),
        (("Pod2", "routers"), &router, &down, "router r in Pod2: is disabled in the pod"),
        (
            ("Pod1", "subnets"),
            &subnet,
            &json!({"gateway_ip": "10.0.1.9"}),
            "*10.0.1.9, which no router",
        ),
    ] {
        let trace = top.trace_with(PING, place, resource, change.clone()).await;
        assert_blocked(&trace, &format!("routers: {named}"));
    }
}

#[tokio::test]
async fn bridged_homes_need_their_routes_both_ways() {
    let apart = Apart::joined([&["az1"], &["az2"]]).await;
    let top = &apart.top;
    for version in [4, 6] {
        let trace = top.trace(&format!("{PING}&ip_version={version}")).await;
        assert_open(&trace);
        assert_eq!(
            hops(&trace),
            ["Pod1: routes", "Pod2: reaches", "Pod2: routes", "Pod1: reaches"]
        );
    }

    for (region, lost) in [("Pod1", "10.0.2.0/24"), ("Pod2", "10.0.1.0/24")] {
        let router = &top.sim.pod(region).list("routers")[0];
        let trace = top.trace_with(PING, (region, "routers"), router, json!({"routes": []})).await;
        assert_blocked(&trace, &format!("routers: router r in {region}: has no route to {lost}"));
    }
    let port = &top.sim.pod("Pod2").find("ports", "device_owner", "trefoil:l2gw")[0];
    let trace = top.trace_with(PING, ("Pod2", "ports"), port, json!({"status": "DOWN"})).await;
    assert_blocked(&trace, "gateways: network trefoil-bridge-* in Pod2: the gateway port");
}

#[tokio::test]
async fn pods_that_route_by_themselves_each_take_one_direction() {
    let apart = Apart::start([&[], &[]]).await;
    let top = &apart.top;
    for region in ["Pod1", "Pod2"] {
        let path = format!("/admin/v1.0/pods/{}", top.pod_id(region));
        top.admin().put(&path, json!({"pod": {"asymmetric_routing": true}})).await.expect(200);
    }
    apart.attach(0).await;
    apart.attach(1).await;

    let trace = top.trace(PING).await;

    assert_open(&trace);
    assert_eq!(hops(&trace), ["Pod1: reaches", "Pod2: reaches"]);
}

#[tokio::test]
async fn a_trunk_is_the_operators_and_is_not_vouched_for() {
    let top = Federation::start(2).await;
    let vlan = json!({"provider:network_type": "vlan", "project_id": top.demo().project_id});
    let network = top.admin().create("networks", vlan).await;
    let subnet = json!({"network_id": id(&network), "cidr": "10.0.0.0/24", "ip_version": 4});
    top.demo().create("subnets", subnet).await;
    top.server_called("web", id(&network), "az1").await;
    top.server_called("db", id(&network), "az2").await;

    let trace = top.trace(PING).await;
    assert_eq!(trace["verdict"], "unknown");
    assert_lines(&trace["steps"], "unchecked", &["gateways: *the trunk"]);

    let segment = &top.sim.pod("Pod2").list("segments")[0];
    let moved = json!({"segmentation_id": 999});
    let trace = top.trace_with(PING, ("Pod2", "segments"), segment, moved).await;
    assert_blocked(&trace, "gateways: *in Pod2: is not on VLAN");
}
