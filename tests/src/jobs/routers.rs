//! Routers, as the pods get them.

use std::collections::BTreeSet;

use sea_orm::EntityTrait;
use serde_json::{Value, json};
use trefoil_store::table::mac_allocation;

use super::address;
use crate::harness::{Federation, eventually, id, on};

/// A network of `demo`'s with its one subnet.
pub(crate) struct Net {
    pub(crate) id: String,
    pub(super) subnet: String,
}

impl Federation {
    pub(crate) async fn net(&self, cidr: &str, hints: &[&str]) -> Net {
        let demo = self.demo();
        let network = demo.create("networks", json!({"availability_zone_hints": hints})).await;
        let mut subnet = json!({"network_id": id(&network), "cidr": cidr, "ip_version": 4});
        if cidr.contains(':') {
            subnet["ip_version"] = json!(6);
            (subnet["ipv6_ra_mode"], subnet["ipv6_address_mode"]) =
                (json!("slaac"), json!("slaac"));
        }
        Net { id: id(&network).into(), subnet: id(&demo.create("subnets", subnet).await).into() }
    }

    pub(crate) async fn router(&self, nets: &[&Net]) -> String {
        let router = id(&self.demo().create("routers", json!({})).await).to_owned();
        for net in nets {
            self.interface(&router, "add", net).await;
        }
        router
    }

    pub(super) async fn interface(&self, router: &str, verb: &str, net: &Net) {
        let demo = self.demo();
        let path = demo.neutron(&format!("routers/{router}/{verb}_router_interface"));
        demo.put(&path, json!({"subnet_id": net.subnet})).await.expect(200);
    }

    /// The addresses of a router's part in a pod, and then its routes.
    pub(super) fn part(&self, region: &str, router: &str) -> Vec<String> {
        self.copies(region, "routers", router)
            .iter()
            .flat_map(|copy| self.describe(region, copy))
            .collect()
    }

    fn describe(&self, region: &str, router: &Value) -> Vec<String> {
        let ports = self.sim.pod(region).find("ports", "device_id", id(router));
        let addresses: BTreeSet<_> = ports.iter().map(|port| address(port).to_owned()).collect();
        let routes = router["routes"].as_array().unwrap().iter();
        let routes = routes.map(|r| format!("{} via {}", r["destination"], r["nexthop"]));
        let routes: BTreeSet<_> = routes.map(|route| route.replace('"', "")).collect();
        addresses.into_iter().chain(routes).collect()
    }

    pub(super) async fn dismantle(&self) {
        self.clear_away().await;
        self.assert_clean().await;
    }

    /// Deletes all that `demo` can see, as users would.
    pub(super) async fn clear_away(&self) {
        let (admin, demo) = (self.admin(), self.demo());
        for floating in demo.list("floatingips").await {
            demo.remove("floatingips", id(&floating)).await;
        }
        for router in demo.list("routers").await {
            demo.update("routers", id(&router), json!({"routes": []})).await;
            let path = demo.neutron(&format!("routers/{}/remove_router_interface", id(&router)));
            for port in demo.list(&format!("ports?device_id={}", id(&router))).await {
                demo.put(&path, json!({"port_id": id(&port)})).await.expect(200);
            }
            demo.remove("routers", id(&router)).await;
        }
        for port in demo.list("ports?device_owner=").await {
            demo.remove("ports", id(&port)).await;
        }
        for network in demo.list("networks").await {
            admin.remove("networks", id(&network)).await;
        }
        self.settle().await;
    }

    async fn allow_asymmetric_routing(&self, region: &str) {
        let path = format!("/admin/v1.0/pods/{}", self.pod_id(region));
        self.admin().put(&path, json!({"pod": {"asymmetric_routing": true}})).await.expect(200);
    }
}

#[tokio::test]
async fn networks_that_can_share_a_pod_get_one_router_and_no_bridge() {
    let top = Federation::start(2).await;
    let (wide, narrow) =
        (top.net("10.0.1.0/24", &[]).await, top.net("10.0.2.0/24", &["az2"]).await);
    let router = top.router(&[&wide, &narrow]).await;
    top.settle().await;
    assert_eq!(top.sim.leftovers(), [""; 0], "a router without servers is in no pod");

    top.port_in(1, &wide.id, json!({})).await;
    top.port_in(2, &narrow.id, json!({})).await;

    assert_eq!(top.part("Pod1", &router), [""; 0]);
    assert_eq!(top.part("Pod2", &router), ["10.0.1.1", "10.0.2.1"]);
    assert_eq!(top.admin().list("networks").await.len(), 2);
    let seen = top.agent("Pod1").driver().observe(wide.id.parse().unwrap()).await.unwrap().unwrap();
    assert_eq!(format!("{:?}", seen.remote_macs[0].ips), "{10.0.1.1}");
    top.dismantle().await;
}

#[tokio::test]
async fn networks_that_cannot_are_joined_by_a_bridge_that_tenants_never_see() {
    let top = Federation::start(2).await;
    let demo = top.demo();
    let (a, b) = (top.net("10.0.1.0/24", &["az1"]).await, top.net("100.64.0.0/24", &["az2"]).await);
    top.port_in(1, &a.id, json!({})).await;
    top.port_in(2, &b.id, json!({})).await;
    let router = top.router(&[&a, &b]).await;
    let routes = json!([{"destination": "10.9.0.0/16", "nexthop": "10.0.1.9"}]);
    demo.update("routers", &router, json!({"routes": routes})).await;
    top.settle().await;

    let (one, two) = (top.part("Pod1", &router), top.part("Pod2", &router));
    let (near, far) = (&one[1], &two[1]);
    assert!(near.starts_with("100.64.1.") && far.starts_with("100.64.1."), "{one:?} {two:?}");
    assert_eq!(one[2..], ["10.9.0.0/16 via 10.0.1.9".into(), format!("100.64.0.0/24 via {far}")]);
    assert_eq!(two[2..], [format!("10.0.1.0/24 via {near}"), format!("10.9.0.0/16 via {near}")]);
    assert_eq!(demo.show("routers", &router).await["routes"], routes);
    assert_eq!((demo.list("networks").await.len(), demo.list("subnets").await.len()), (2, 2));

    top.interface(&router, "remove", &b).await;
    top.settle().await;
    assert_eq!(top.part("Pod1", &router), ["10.0.1.1", "10.9.0.0/16 via 10.0.1.9"]);
    assert_eq!(top.admin().list("networks").await.len(), 2);
    top.dismantle().await;
}

#[tokio::test]
async fn attaching_while_ports_arrive_ends_right() {
    let top = Federation::start(2).await;
    let (a, b) = (top.net("10.0.1.0/24", &["az1"]).await, top.net("10.0.2.0/24", &["az2"]).await);

    let (_, router, _) = tokio::join!(
        top.start_port_in(1, &a.id, json!({})),
        async { top.router(&[&a, &b]).await },
        top.start_port_in(2, &b.id, json!({})),
    );
    top.settle().await;

    assert_eq!([top.part("Pod1", &router).len(), top.part("Pod2", &router).len()], [3, 3]);
    top.dismantle().await;
}

#[tokio::test]
async fn pods_that_pass_asymmetric_flows_each_route_with_an_address_of_their_own() {
    let top = Federation::start(3).await;
    top.allow_asymmetric_routing("Pod1").await;
    top.allow_asymmetric_routing("Pod2").await;
    let (a, b) = (top.net("10.0.1.0/24", &[]).await, top.net("10.0.2.0/24", &[]).await);
    let router = top.router(&[&a, &b]).await;
    top.port_in(1, &a.id, json!({})).await;
    top.port_in(2, &b.id, json!({})).await;

    let gateways = |region| {
        [&a, &b].map(|net| {
            top.copy(region, "subnets", &net.subnet)["gateway_ip"].as_str().unwrap().to_owned()
        })
    };
    for region in ["Pod1", "Pod2"] {
        assert_eq!(top.part(region, &router), gateways(region));
    }
    assert!(gateways("Pod1").iter().all(|own| !gateways("Pod2").contains(own)));
    assert_eq!(top.demo().show("subnets", &b.subnet).await["gateway_ip"], "10.0.2.1");

    // Servers have leases that name a pod's own address, so it must go on working.
    top.port_in(2, &a.id, json!({})).await;
    let leased = gateways("Pod2")[0].clone();
    top.port_in(3, &a.id, json!({})).await;
    assert_eq!(gateways("Pod2")[0], "10.0.1.1");
    let routers = top.sim.pod("Pod2").list("routers");
    let relay = [leased, "0.0.0.0/0 via 10.0.1.1".into()];
    assert!(routers.iter().any(|router| top.describe("Pod2", router) == relay), "{routers:#?}");
    top.dismantle().await;
}

#[tokio::test]
async fn a_slaac_subnet_is_advertised_in_every_pod_that_uses_it() {
    let top = Federation::start(2).await;
    let net = top.net("fd00:1::/64", &[]).await;
    let router = top.router(&[&net]).await;
    top.port_in(1, &net.id, json!({})).await;
    top.port_in(2, &net.id, json!({})).await;

    assert_eq!(top.part("Pod1", &router), ["fd00:1::"]);
    let relay = top.describe("Pod2", &top.sim.pod("Pod2").list("routers")[0]);
    assert!(relay[0].starts_with("fd00:1::f816:"), "{relay:?}");
    assert_eq!(relay[1..], ["::/0 via fd00:1::"]);

    // `openstack project cleanup` would spare the network if the relay's port were the project's.
    let legs = async |project: &str| {
        top.demo()
            .list(&format!("ports?device_owner=network:router_leg&project_id={project}"))
            .await
    };
    assert!(legs(&top.demo().project_id).await.is_empty());
    assert_eq!(legs("").await[0]["project_id"], "");
    top.dismantle().await;
}

#[tokio::test]
async fn an_operator_moves_a_router_out_of_a_dead_pod() {
    let top = Federation::start(2).await;
    let net = top.net("10.0.1.0/24", &[]).await;
    let router = top.router(&[&net]).await;
    top.port_in(1, &net.id, json!({})).await;
    top.port_in(2, &net.id, json!({})).await;
    assert_eq!(top.part("Pod1", &router), ["10.0.1.1"]);

    top.sim.pod("Pod1").stop().await;
    let avoid = json!({"router": {"avoided_pods": [top.pod_id("Pod1")]}});
    top.admin().put(&format!("/admin/v1.0/routers/{router}"), avoid).await.expect(200);
    eventually(async || top.part("Pod2", &router) == ["10.0.1.1"]).await;

    top.sim.pod("Pod1").start();
    top.settle().await;
    assert_eq!(top.sim.pod("Pod1").list("routers").len(), 0);
    top.dismantle().await;
}

#[tokio::test]
async fn too_many_routes_raise_a_current_pods_quota_and_are_reported_for_zed() {
    let top = Federation::start(2).await;
    top.sim.pod("Pod1").use_stock_quotas();
    let (a, b) = (top.net("10.0.1.0/24", &["az1"]).await, top.net("10.0.2.0/24", &["az2"]).await);
    top.port_in(1, &a.id, json!({})).await;
    top.port_in(2, &b.id, json!({})).await;
    let router = top.router(&[&a, &b]).await;
    let route = |n| json!({"destination": format!("10.9.{n}.0/24"), "nexthop": "10.0.1.9"});

    top.demo()
        .update("routers", &router, json!({"routes": Vec::from_iter((0..30).map(route))}))
        .await;

    top.await_complaint("needs 31 routes in this pod, more than its max_routes allows").await;
    let routes = || top.copy("Pod1", "routers", &router)["routes"].as_array().unwrap().len();
    eventually(async || routes() == 31).await;
    top.dismantle().await;
}

#[tokio::test]
async fn a_local_network_stays_where_its_router_may_be() {
    let top = Federation::start_with(2, |config| {
        config.network.tenant_network_type = trefoil_store::value::NetworkType::Local;
    })
    .await;
    let (demo, net) = (top.demo(), top.net("10.0.1.0/24", &[]).await);
    let router = demo.create("routers", json!({"availability_zone_hints": ["az2"]})).await;
    top.interface(id(&router), "add", &net).await;

    let refusal = demo.nova().try_boot(on(&net.id, "az1")).await;

    assert!(refusal.refused(400, "badRequest").contains(id(&router)));
    demo.nova().boot(on(&net.id, "az2")).await;
}

#[tokio::test]
async fn a_relays_addresses_are_freed_though_it_outlasts_its_port() {
    let top = Federation::start(2).await;
    let net = top.net("fd00:1::/64", &[]).await;
    top.router(&[&net]).await;
    top.port_in(1, &net.id, json!({})).await;
    let (away, pod) = (top.port_in(2, &net.id, json!({})).await, top.sim.pod("Pod2"));
    pod.neutron().refuse_all("DELETE /routers/*", 503, "Unavailable");

    top.demo().remove("ports", id(&away)).await;
    eventually(async || pod.list("networks").is_empty()).await;
    assert_eq!(pod.list("routers").len(), 1);
    pod.neutron().heal();

    top.settle().await;
    let macs = mac_allocation::Entity::find().all(top.app().store.read()).await.unwrap();
    assert!(macs.iter().all(|mac| !mac.released), "{macs:?}");
}
