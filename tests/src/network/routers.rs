//! Routers and floating IPs, beyond what `script.txt` has.

use serde_json::{Value, json};

use super::values;
use crate::harness::{Federation, Reply, User, id};

async fn act(user: &User, router: &Value, action: &str, body: Value) -> Reply {
    user.put(&user.neutron(&format!("routers/{}/{action}", id(router))), body).await
}

async fn subnet(user: &User, network: &Value, cidr: &str) -> Value {
    let version = if cidr.contains(':') { 6 } else { 4 };
    let subnet = json!({"network_id": id(network), "ip_version": version, "cidr": cidr});
    json!({"subnet_id": user.create("subnets", subnet).await["id"]})
}

#[tokio::test]
async fn a_networks_ipv6_subnets_share_one_interface() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    let router = demo.create("routers", json!({})).await;
    let network = demo.create("networks", json!({})).await;
    let subnets =
        [subnet(&demo, &network, "fd01::/64").await, subnet(&demo, &network, "fd02::/64").await];
    let addresses = async || {
        let ports = demo.list(&format!("ports?device_id={}", id(&router))).await;
        ports
            .iter()
            .map(|port| values(port["fixed_ips"].as_array().unwrap(), "ip_address"))
            .collect::<Value>()
    };

    for subnet in &subnets {
        act(&demo, &router, "add_router_interface", subnet.clone()).await.expect(200);
    }
    assert_eq!(addresses().await, json!([["fd01::", "fd02::"]]));

    let removed =
        act(&demo, &router, "remove_router_interface", subnets[0].clone()).await.expect(200);
    assert_eq!(addresses().await, json!([["fd02::"]]));
    let port = demo.neutron(&format!("ports/{}", removed["port_id"].as_str().unwrap()));
    demo.delete(&port).await.refused(409, "ServicePortInUse");
    demo.put(&port, json!({"port": {"device_id": ""}})).await.refused(409, "ServicePortInUse");
}

#[tokio::test]
async fn routes_are_added_and_removed_without_losing_each_other() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    let router = demo.create("routers", json!({})).await;
    let port = demo.create("ports", json!({"network_id": demo.network("10.0.0.0/24").await})).await;
    act(&demo, &router, "add_router_interface", json!({"port_id": id(&port)})).await.expect(200);
    let routes = |to| json!({"router": {"routes": [{"destination": to, "nexthop": "10.0.0.9"}]}});

    let (first, second) = tokio::join!(
        act(&demo, &router, "add_extraroutes", routes("10.1.0.0/24")),
        act(&demo, &router, "add_extraroutes", routes("10.2.0.0/24")),
    );
    assert_eq!([first.status, second.status], [200; 2]);

    let left = act(&demo, &router, "remove_extraroutes", routes("10.1.0.0/24")).await.expect(200);
    assert_eq!(left["router"]["routes"], routes("10.2.0.0/24")["router"]["routes"]);
}

#[tokio::test]
async fn a_router_keeps_to_the_zones_of_its_hints() {
    let top = Federation::start(2).await;
    let admin = top.admin();
    let router = admin.create("routers", json!({"availability_zone_hints": ["az1"]})).await;
    let elsewhere = json!({"availability_zone_hints": ["az2"], "router:external": true});
    let elsewhere = admin.create("networks", elsewhere).await;
    let interface = subnet(&admin, &elsewhere, "10.0.0.0/24").await;
    let gateway = json!({"router": {"external_gateway_info": {"network_id": id(&elsewhere)}}});

    for (action, body) in [("add_router_interface", interface), ("", gateway)] {
        act(&admin, &router, action, body).await.refused(400, "RouterNetworkLocationMismatch");
    }
    assert!(admin.list(&format!("ports?device_id={}", id(&router))).await.is_empty());
}

#[tokio::test]
async fn sharing_a_network_with_everybody_invites_no_routers() {
    let top = Federation::start(1).await;
    let (admin, alt) = (top.admin(), top.alt());
    let network = admin.create("networks", json!({"shared": true})).await;
    let interface = subnet(&admin, &network, "10.0.0.0/24").await;
    let router = alt.create("routers", json!({})).await;

    act(&alt, &router, "add_router_interface", interface).await.refused(400, "BadRequest");
}
