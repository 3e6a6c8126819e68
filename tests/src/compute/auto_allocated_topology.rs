//! `networks: auto`, and the topology behind it.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::harness::{Federation, User, id, texts};

/// Returns the default external network's id.
async fn set_defaults(admin: &User) -> String {
    let public =
        json!({"router:external": true, "is_default": true, "availability_zone_hints": ["az1"]});
    let public = admin.create("networks", public).await;
    let subnet = json!({"network_id": id(&public), "ip_version": 4, "cidr": "198.51.100.0/24"});
    admin.create("subnets", subnet).await;
    for (prefix, length) in [("10.128.0.0/16", 24), ("fd00:1::/48", 64)] {
        let pool = json!({
            "name": prefix,
            "prefixes": [prefix],
            "default_prefixlen": length,
            "is_default": true,
            "shared": true,
        });
        admin.create("subnetpools", pool).await;
    }
    id(&public).into()
}

fn auto(zone: &str) -> Value {
    json!({"networks": "auto", "availability_zone": zone})
}

fn topology(user: &User) -> String {
    user.neutron(&format!("auto-allocated-topology/{}", user.project_id))
}

async fn own_networks(user: &User) -> Vec<Value> {
    user.list("networks?router:external=false").await
}

#[tokio::test]
async fn parallel_first_boots_share_one_routed_network() {
    let top = Federation::start(2).await;
    let (demo, public) = (top.demo(), set_defaults(&top.admin()).await);
    let nova = demo.nova();

    let servers = join_all(["az1", "az2", "az2"].map(|zone| nova.boot(auto(zone)))).await;

    let networks = own_networks(&demo).await;
    assert_eq!(texts(&networks, "name"), ["auto_allocated_network"]);
    for server in &servers {
        let addresses = &nova.server(server).await["addresses"]["auto_allocated_network"];
        assert_eq!(addresses.as_array().unwrap().len(), 2, "{addresses}");
    }
    let routers = demo.list("routers").await;
    assert_eq!(routers[0]["external_gateway_info"]["network_id"], public);
    assert_eq!(demo.list(&format!("ports?device_id={}", id(&routers[0]))).await.len(), 2);
    let shown = demo.get(&topology(&demo)).await.expect(200);
    assert_eq!(shown["auto_allocated_topology"]["id"], id(&networks[0]));

    demo.delete(&topology(&demo)).await.refused(409, "NetworkInUse");
    assert_eq!(demo.list("routers").await, routers);
    join_all(servers.iter().map(|server| nova.destroy(server))).await;
    top.settle().await;
    demo.delete(&topology(&demo)).await.expect(204);
    assert!(own_networks(&demo).await.is_empty() && demo.list("routers").await.is_empty());
}

#[tokio::test]
async fn without_defaults_the_refusal_names_what_is_missing() {
    let top = Federation::start(1).await;
    let (admin, demo) = (top.admin(), top.demo());
    let dry_run = format!("{}?fields=dry-run", topology(&demo));

    let message = demo.nova().try_boot(auto("az1")).await.refused(400, "badRequest");
    assert!(message.contains("no external network is the default"), "{message}");
    demo.get(&dry_run).await.refused(409, "AutoAllocationFailure");

    set_defaults(&admin).await;
    assert_eq!(
        demo.get(&dry_run).await.expect(200)["auto_allocated_topology"]["id"],
        "dry-run=pass"
    );
    for pool in admin.list("subnetpools").await {
        admin.remove("subnetpools", id(&pool)).await;
    }
    let message = demo.get(&topology(&demo)).await.refused(409, "AutoAllocationFailure");
    assert!(message.contains("no shared subnet pool is the default"), "{message}");
}

#[tokio::test]
async fn a_refused_boot_or_a_stranger_allocates_nothing() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    set_defaults(&top.admin()).await;

    demo.nova().try_boot(auto("nowhere")).await.refused(400, "badRequest");
    for stranger in [top.alt(), top.reader()] {
        stranger.get(&topology(&demo)).await.refused(403, "PolicyNotAuthorized");
    }

    assert!(own_networks(&demo).await.is_empty());
}

#[tokio::test]
async fn a_first_network_that_was_deleted_by_hand_is_made_again() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    set_defaults(&top.admin()).await;
    let first = demo.get(&topology(&demo)).await.expect(200)["auto_allocated_topology"].take();
    let router = demo.list("routers").await.remove(0);
    for subnet in demo.list(&format!("subnets?network_id={}", id(&first))).await {
        let path = demo.neutron(&format!("routers/{}/remove_router_interface", id(&router)));
        demo.put(&path, json!({"subnet_id": id(&subnet)})).await.expect(200);
    }
    demo.remove("networks", id(&first)).await;

    let second = demo.get(&topology(&demo)).await.expect(200)["auto_allocated_topology"].take();

    assert_eq!(texts(&own_networks(&demo).await, "id"), [id(&second)]);
}

#[tokio::test]
async fn only_one_external_network_is_the_default() {
    let top = Federation::start(1).await;
    let admin = top.admin();
    let public = set_defaults(&admin).await;
    let new = |attributes| admin.post(&admin.neutron("networks"), json!({"network": attributes}));

    new(json!({"is_default": true})).await.refused(400, "InvalidInput");
    new(json!({"is_default": true, "router:external": true, "availability_zone_hints": ["az1"]}))
        .await
        .refused(409, "DefaultExternalNetworkExists");

    assert_eq!(texts(&admin.list("networks?is_default=true").await, "id"), [&public]);
    admin.update("networks", &public, json!({"router:external": false})).await;
    assert!(admin.list("networks?is_default=true").await.is_empty());
}
