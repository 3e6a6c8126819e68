//! A database that knows less than the pods hold. These use SQLite, whose backup is one statement.

use std::collections::BTreeSet;
use std::time::Duration;

use sea_orm::ConnectionTrait;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tempfile::TempDir;
use trefoil_store::value::{VlanRange, VniRange};

use super::assert_has;
use crate::harness::{Federation, User, eventually, id, on};

struct Shelf(TempDir);

impl Shelf {
    /// With no grace for anything, so that whatever can be deleted soon is.
    async fn start() -> (Self, Federation) {
        let shelf = Self(TempDir::new().unwrap());
        let top = Federation::start_with(2, |config| {
            config.database_url = shelf.url("live").into();
            config.jobs.orphan_grace = Duration::ZERO;
        });
        let top = top.await;
        (shelf, top)
    }

    fn url(&self, name: &str) -> String {
        format!("sqlite://{}", self.0.path().join(name).display())
    }

    async fn back_up(&self, top: &Federation) {
        top.settle().await;
        let live = sea_orm::Database::connect(top.app().config.database_url.expose_secret()).await;
        let sql = format!("VACUUM INTO '{}'", self.0.path().join("backup").display());
        live.unwrap().execute_unprepared(&sql).await.unwrap();
    }

    async fn switch_to(&self, name: &str, top: Federation) -> Federation {
        top.settle().await;
        top.restart(async |config| config.database_url = self.url(name).into()).await
    }
}

/// The ids of what the pods hold, and of the networks that their gateways carry.
async fn holdings(top: &Federation) -> BTreeSet<String> {
    let collections = [
        "networks",
        "subnets",
        "ports",
        "security-groups",
        "routers",
        "floatingips",
        "servers",
        "volumes",
    ];
    let mut held = BTreeSet::new();
    for pod in top.sim.pods() {
        for collection in collections {
            held.extend(pod.list(collection).iter().map(|it| format!("{collection} {}", id(it))));
        }
        let carried = top.agent(pod.region()).driver().networks().await.unwrap();
        held.extend(carried.iter().map(|it| format!("{} carries {}", pod.region(), it.network)));
    }
    held
}

async fn attach(user: &User, router: &Value, network: &str) {
    let subnet = user.show("networks", network).await["subnets"][0].take();
    let path = user.neutron(&format!("routers/{}/add_router_interface", id(router)));
    user.put(&path, json!({"subnet_id": subnet})).await.expect(200);
}

/// A routed network over both pods, with servers, a floating IP and a volume.
async fn build(top: &Federation) -> String {
    let (admin, demo) = (top.admin(), top.demo());
    let public = json!({"router:external": true, "availability_zone_hints": ["az1"]});
    let public = admin.create("networks", public).await;
    let subnet = json!({"network_id": id(&public), "ip_version": 4, "cidr": "203.0.113.0/24"});
    admin.create("subnets", subnet).await;
    let network = demo.network("10.0.0.0/24").await;
    let gateway = json!({"external_gateway_info": {"network_id": id(&public)}});
    attach(&demo, &demo.create("routers", gateway).await, &network).await;
    demo.nova().boot(on(&network, "az1")).await;
    let far = demo.nova().boot(on(&network, "az2")).await;
    let port = demo.list(&format!("ports?device_id={far}")).await.remove(0);
    demo.create("floatingips", json!({"floating_network_id": id(&public), "port_id": id(&port)}))
        .await;
    demo.cinder().create(json!({})).await;
    top.settle().await;
    network
}

async fn resync_twice(top: &Federation) {
    for region in ["Pod1", "Pod2"].repeat(2) {
        top.resync_and_settle(region).await;
    }
}

#[tokio::test]
async fn what_was_built_after_a_backup_outlives_its_restoration() {
    let (shelf, top) = Shelf::start().await;
    shelf.back_up(&top).await;
    let (network, held) = (build(&top).await, holdings(&top).await);

    let top = shelf.switch_to("backup", top).await;
    resync_twice(&top).await;

    assert_eq!(&held - &holdings(&top).await, BTreeSet::new());
    assert_eq!(top.demo().nova().servers("").await.len(), 2);
    let found = top.audit().await;
    assert_has(&found, &[&format!("Pod2: network {network}"), "has no record, and is in use"]);
    assert_has(&found, &[&format!("network {network} is held, but has no record")]);
}

#[tokio::test]
async fn an_empty_database_touches_nothing() {
    let (shelf, top) = Shelf::start().await;
    build(&top).await;
    let held = holdings(&top).await;

    let top = shelf.switch_to("empty", top).await.register_again().await;
    resync_twice(&top).await;

    assert_eq!(holdings(&top).await, held);
}

#[tokio::test]
async fn a_network_stays_connected_for_a_server_that_the_backup_lacks() {
    let (shelf, top) = Shelf::start().await;
    let (nova, network) = (top.demo().nova(), top.demo().network("10.0.0.0/24").await);
    // The removal of a security group would fail for as long as that server is in it.
    top.demo().update("networks", &network, json!({"port_security_enabled": false})).await;
    nova.boot(on(&network, "az1")).await;
    let known = nova.boot(on(&network, "az2")).await;
    shelf.back_up(&top).await;
    nova.boot(on(&network, "az2")).await;
    nova.destroy(&known).await;
    top.settle().await;
    let held = holdings(&top).await;

    let top = shelf.switch_to("backup", top).await;
    top.resync("Pod2").await;
    eventually(async || top.demo().list(&format!("ports?device_id={known}")).await.is_empty())
        .await;
    let segments = format!("segments?network_id={network}");
    top.settle().await;

    assert_eq!(holdings(&top).await, held);
    assert_eq!(top.admin().list(&segments).await.len(), 2);
}

#[tokio::test]
async fn a_pod_that_joined_a_network_after_the_backup_is_connected_again() {
    let (shelf, top) = Shelf::start().await;
    let (nova, network) = (top.demo().nova(), top.demo().network("10.0.0.0/24").await);
    nova.boot(on(&network, "az1")).await;
    shelf.back_up(&top).await;
    nova.boot(on(&network, "az2")).await;
    top.settle().await;
    let held = holdings(&top).await;

    let top = shelf.switch_to("backup", top).await;
    resync_twice(&top).await;

    assert_eq!(holdings(&top).await, held);
    assert_eq!(top.admin().list(&format!("segments?network_id={network}")).await.len(), 2);
}

#[tokio::test]
async fn a_port_that_was_waiting_in_its_pod_stays_with_the_server_that_got_it() {
    let (shelf, top) = Shelf::start().await;
    let (admin, network) = (top.admin(), top.admin().network("10.0.0.0/24").await);
    let port = json!({"network_id": network, "binding:host_id": "pod1-host1"});
    let port = admin.create("ports", port).await;
    shelf.back_up(&top).await;
    let server = admin
        .nova()
        .boot(json!({"networks": [{"port": id(&port)}], "availability_zone": "az1"}))
        .await;

    let top = shelf.switch_to("backup", top).await;
    resync_twice(&top).await;

    eventually(async || top.admin().show("ports", id(&port)).await["device_id"] == server).await;
    assert_eq!(top.sim.pod("Pod1").find("ports", "device_id", &server).len(), 1);
}

#[tokio::test]
async fn an_audit_makes_no_database() {
    let (shelf, top) = Shelf::start().await;

    let audit = top.command(&["audit"]).env("TREFOIL_DATABASE__URL", shelf.url("absent")).output();

    assert_eq!(audit.await.unwrap().status.code(), Some(1));
    assert!(!shelf.0.path().join("absent").exists());
}

#[tokio::test]
async fn a_port_that_has_moved_to_a_later_server_stays_with_it() {
    let (shelf, top) = Shelf::start().await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let port = demo.create("ports", json!({"network_id": demo.network("10.0.0.0/24").await})).await;
    let request = json!({"networks": [{"port": id(&port)}], "availability_zone": "az1"});
    // This keeps the network in the pod.
    nova.boot(on(port["network_id"].as_str().unwrap(), "az1")).await;
    let first = nova.boot(request.clone()).await;
    shelf.back_up(&top).await;
    nova.destroy(&first).await;
    top.settle().await;
    let (second, held) = (nova.boot(request).await, holdings(&top).await);

    let top = shelf.switch_to("backup", top).await;
    resync_twice(&top).await;

    assert_eq!(holdings(&top).await, held);
    assert_eq!(top.demo().show("ports", id(&port)).await["device_id"], second);
}

#[tokio::test]
async fn a_router_keeps_an_interface_that_the_backup_lacks_and_says_so() {
    let (shelf, top) = Shelf::start().await;
    let (demo, router) = (top.demo(), top.demo().create("routers", json!({})).await);
    for cidr in ["10.0.0.0/24", "10.1.0.0/24"] {
        let network = demo.network(cidr).await;
        attach(&demo, &router, &network).await;
        demo.nova().boot(on(&network, "az1")).await;
        if cidr == "10.0.0.0/24" {
            shelf.back_up(&top).await;
        }
    }
    top.settle().await;
    let held = holdings(&top).await;

    let top = shelf.switch_to("backup", top).await;
    top.resync("Pod1").await;

    let failed = "/admin/v1.0/jobs?all_projects=true&status=fail";
    let errors = async || top.admin().get(failed).await.expect(200).to_string();
    eventually(async || errors().await.contains("no record of its interface")).await;
    assert_eq!(holdings(&top).await, held);
}

#[tokio::test]
async fn a_forgotten_servers_address_is_not_handed_out_while_it_lives() {
    let (shelf, top) = Shelf::start().await;
    let (nova, network) = (top.demo().nova(), top.demo().network("10.0.0.0/24").await);
    nova.boot(on(&network, "az1")).await;
    shelf.back_up(&top).await;
    let server = nova.boot(on(&network, "az2")).await;
    let port = top.demo().list(&format!("ports?device_id={server}")).await.remove(0);
    let address = &port["fixed_ips"][0]["ip_address"];

    let top = shelf.switch_to("backup", top).await;

    let demo = top.demo();
    let next = demo.create("ports", json!({"network_id": network})).await;
    assert_ne!(next["fixed_ips"][0]["ip_address"], *address);
    let twin = json!({"network_id": network, "fixed_ips": [{"ip_address": address}]});
    let refusal = demo.post(&demo.neutron("ports"), json!({"port": twin})).await;
    refusal.refused(409, "IpAddressAlreadyAllocated");

    demo.nova().destroy(&server).await;
    resync_twice(&top).await;
    demo.create("ports", twin).await;
}

/// `demo`'s, with a subnet.
async fn typed_network(top: &Federation, kind: &str) -> Value {
    let wanted = json!({"provider:network_type": kind, "project_id": top.demo().project_id});
    let network = top.admin().create("networks", wanted).await;
    let subnet = json!({"network_id": id(&network), "ip_version": 4, "cidr": "10.0.0.0/24"});
    top.demo().create("subnets", subnet).await;
    network
}

/// With one VLAN id and one VNI, so that the next network would get what the last one has.
async fn with_one_of_each(top: Federation) -> Federation {
    top.restart(async |config| {
        config.network.vlan_ranges =
            vec![VlanRange { physnet: "physnet1".into(), ids: Some(100..=100) }];
        config.network.vni_ranges = vec![VniRange(100_000..=100_000)];
    })
    .await
}

#[tokio::test]
async fn a_forgotten_networks_vlan_or_vni_is_not_handed_out_while_a_pod_has_it() {
    for (kind, physnet, number, taken) in [
        ("vlan", json!("physnet1"), 100, "VlanIdInUse"),
        ("shared_vxlan", Value::Null, 100_000, "TunnelIdInUse"),
        ("mixed_vlan_vxlan", Value::Null, 100_000, "TunnelIdInUse"),
    ] {
        let (shelf, top) = Shelf::start().await;
        let top = with_one_of_each(top).await;
        shelf.back_up(&top).await;
        let network = typed_network(&top, kind).await;
        let server = top.demo().nova().boot(on(id(&network), "az1")).await;
        if kind == "mixed_vlan_vxlan" {
            top.demo().nova().boot(on(id(&network), "az2")).await;
        }

        let top = shelf.switch_to("backup", top).await;

        let any = json!({"provider:network_type": kind});
        let mut exact = json!({"provider:network_type": kind, "provider:segmentation_id": number});
        if !physnet.is_null() {
            exact["provider:physical_network"] = physnet;
        }
        top.admin().try_create("networks", any.clone()).await.refused(503, "NoNetworkAvailable");
        top.admin().try_create("networks", exact).await.refused(409, taken);
        if kind == "vlan" {
            top.resync_and_settle("Pod1").await;
            top.demo().nova().destroy(&server).await;
            resync_twice(&top).await;
            top.admin().create("networks", any).await;
        }
    }
}

#[tokio::test]
async fn a_deleted_network_does_not_come_back_on_the_vlan_that_is_anothers_now() {
    let (shelf, top) = Shelf::start().await;
    let top = with_one_of_each(top).await;
    let old = typed_network(&top, "vlan").await;
    shelf.back_up(&top).await;
    top.demo().remove("networks", id(&old)).await;
    top.demo().nova().boot(on(id(&typed_network(&top, "vlan").await), "az1")).await;
    top.settle().await;

    top.sim.pod("Pod1").stop().await;
    let top = top.restart(async |config| config.database_url = shelf.url("backup").into()).await;

    let stays_out = async || {
        assert!(top.demo().nova().try_boot(on(id(&old), "az2")).await.status >= 400);
        assert!(top.sim.pod("Pod2").list("networks").is_empty());
    };
    stays_out().await;
    top.sim.pod("Pod1").start();
    top.settle().await;
    stays_out().await;
}

#[tokio::test]
async fn a_forgotten_floating_ips_address_and_a_ports_later_one_are_not_handed_out() {
    let (shelf, top) = Shelf::start().await;
    let (network, demo) = (build(&top).await, top.demo());
    let public = demo.list("floatingips").await.remove(0)["floating_network_id"].take();
    let port =
        demo.list(&format!("ports?network_id={network}&device_owner=compute:az1")).await.remove(0);
    shelf.back_up(&top).await;
    let floating = json!({"floating_network_id": public});
    let forgotten = demo.create("floatingips", floating.clone()).await;
    let later = json!([{"ip_address": "10.0.0.99"}]);
    demo.update("ports", id(&port), json!({"fixed_ips": later})).await;

    let top = shelf.switch_to("backup", top).await;

    let next = top.demo().create("floatingips", floating).await;
    assert_ne!(next["floating_ip_address"], forgotten["floating_ip_address"]);
    let twin = json!({"network_id": network, "fixed_ips": later});
    top.demo().try_create("ports", twin).await.refused(409, "IpAddressAlreadyAllocated");
}

#[tokio::test]
async fn a_silent_pod_holds_up_allocation_only_if_the_database_is_in_doubt() {
    let (shelf, top) = Shelf::start().await;
    let network = top.demo().network("10.0.0.0/24").await;
    let port = json!({"network_id": network});
    shelf.back_up(&top).await;
    for zone in ["az1", "az2"] {
        top.demo().nova().boot(on(&network, zone)).await;
    }
    top.settle().await;

    top.sim.pod("Pod2").stop().await;
    let top = top.restart(async |_| ()).await;
    top.demo().create("ports", port.clone()).await;

    top.sim.pod("Pod1").stop().await;
    let top = top.restart(async |config| config.database_url = shelf.url("backup").into()).await;
    let refusal =
        async || top.demo().try_create("ports", port.clone()).await.refused(503, "PodNotChecked");
    assert!(refusal().await.contains("no pod has answered"));

    top.sim.pod("Pod1").start();
    eventually(async || refusal().await.contains("restored")).await;

    top.sim.pod("Pod2").start();
    top.settle().await;
    let address = top.demo().create("ports", port).await["fixed_ips"][0]["ip_address"].take();
    let ports = top.sim.pods().iter().flat_map(|pod| pod.list("ports"));
    assert!(ports.into_iter().all(|it| it["fixed_ips"][0]["ip_address"] != address));
}

#[tokio::test]
async fn what_only_a_silent_pod_has_been_given_since_the_backup_is_not_handed_out() {
    let (shelf, top) = Shelf::start().await;
    let top = with_one_of_each(top).await;
    let shared = top.admin().network("10.0.0.0/24").await;
    top.admin().update("networks", &shared, json!({"shared": true})).await;
    shelf.back_up(&top).await;
    for network in [&shared, id(&typed_network(&top, "vlan").await)] {
        top.demo().nova().boot(on(network, "az2")).await;
    }
    let taken = top.admin().list(&format!("ports?network_id={shared}")).await;
    top.settle().await;

    top.sim.pod("Pod2").stop().await;
    let top = top.restart(async |config| config.database_url = shelf.url("backup").into()).await;

    let vlan = json!({"provider:network_type": "vlan"});
    top.admin().try_create("networks", vlan.clone()).await.refused(503, "PodNotChecked");
    let next = top.alt().create("ports", json!({"network_id": shared})).await;
    assert!(taken.iter().all(|port| port["fixed_ips"] != next["fixed_ips"]), "{next}");

    top.sim.pod("Pod2").start();
    top.settle().await;
    top.admin().try_create("networks", vlan).await.refused(503, "NoNetworkAvailable");
}

#[tokio::test]
async fn a_limit_that_was_raised_after_the_backup_is_not_taken_for_the_operators() {
    let (shelf, top) = Shelf::start().await;
    let (demo, pod) = (top.demo(), top.pod_neutron("Pod1"));
    top.sim.pod("Pod1").use_stock_quotas();
    pod.update("quotas", &demo.project_id, json!({"router": 30})).await;
    assert_eq!(demo.show("quotas", &demo.project_id).await["router"], 30);
    shelf.back_up(&top).await;
    let mut server = on(&demo.network("10.0.0.0/24").await, "az1");
    let mut groups = vec![json!({"name": "default"})];
    for _ in 0..9 {
        groups.push(json!({"name": id(&demo.create("security-groups", json!({})).await)}));
    }
    server["security_groups"] = groups.into();
    demo.nova().boot(server).await;
    assert!(pod.show("quotas", &demo.project_id).await["security_group"].as_i64() > Some(10));

    let top = shelf.switch_to("backup", top).await;
    top.settle_after_start().await;

    let shown = top.demo().show("quotas", &demo.project_id).await;
    assert_eq!([&shown["security_group"], &shown["router"]], [10, 30]);
}

#[tokio::test]
async fn a_deleted_port_does_not_come_back_on_the_address_that_is_anothers_now() {
    let (shelf, top) = Shelf::start().await;
    let (demo, network) = (top.demo(), top.demo().network("10.0.0.0/24").await);
    let port = json!({"network_id": network, "fixed_ips": [{"ip_address": "10.0.0.9"}]});
    let with =
        |port: &Value, zone| json!({"networks": [{"port": id(port)}], "availability_zone": zone});
    let old = demo.create("ports", port.clone()).await;
    shelf.back_up(&top).await;
    demo.remove("ports", id(&old)).await;
    demo.nova().boot(with(&demo.create("ports", port).await, "az2")).await;

    let top = shelf.switch_to("backup", top).await;

    let refusal = top.demo().nova().try_boot(with(&old, "az1")).await.refused(400, "badRequest");
    assert!(refusal.contains("in use in another pod"), "{refusal}");
}
