//! QoS policies.

use serde_json::{Value, json};

use crate::harness::{Federation, id, on, texts};

const POLICIES: &str = "qos/policies";

/// A shared policy with a limit, and the path of that rule's collection.
async fn limited(top: &Federation, kbps: u32) -> (Value, String, Value) {
    let policy = top.admin().create(POLICIES, json!({"name": "gold", "shared": true})).await;
    let rules = format!("{POLICIES}/{}/bandwidth_limit_rules", id(&policy));
    let rule = top.admin().create(&rules, json!({"max_kbps": kbps})).await;
    (policy, rules, rule)
}

/// The limit of the policy that a pod's resource has. Null if the policy has none.
fn limit_of(top: &Federation, region: &str, user: &Value) -> Option<Value> {
    let policy = top.sim.pod(region).get("policies", user["qos_policy_id"].as_str()?).unwrap();
    Some(policy["rules"][0]["max_kbps"].clone())
}

#[tokio::test]
async fn a_ports_limit_follows_it_and_changes_in_place() {
    let top = Federation::start(3).await;
    let (policy, rules, rule) = limited(&top, 1000).await;
    let network = top.demo().network("10.0.0.0/24").await;
    top.sim.pod("Pod1").neutron().lose_next_reply("POST /qos/policies");
    let port = top.port_in(1, &network, json!({"qos_policy_id": id(&policy)})).await;
    let limit = |region| limit_of(&top, region, &top.copy(region, "ports", id(&port)));
    let copies = || top.sim.pods().iter().map(|pod| pod.list("policies").len()).collect::<Vec<_>>();
    assert_eq!((limit("Pod1"), copies()), (Some(json!(1000)), vec![1, 0, 0]));

    top.admin().update(&rules, id(&rule), json!({"max_kbps": 2000})).await;
    assert_eq!(limit("Pod1"), Some(json!(2000)));
    assert_eq!(top.sim.pod("Pod1").neutron().count("DELETE"), 0);

    top.bind(&port, "pod3-host1").await;
    top.settle().await;
    assert_eq!((limit("Pod3"), copies()), (Some(json!(2000)), vec![0, 0, 1]));

    top.demo().update("ports", id(&port), json!({"qos_policy_id": null})).await;
    top.settle().await;
    assert_eq!((limit("Pod3"), copies()), (None, vec![0, 0, 0]));
}

#[tokio::test]
async fn a_networks_limit_spares_the_gateways() {
    let top = Federation::start(2).await;
    let (policy, ..) = limited(&top, 1000).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let (near, far) =
        (top.port_in(1, &network, json!({})).await, top.port_in(2, &network, json!({})).await);
    let limits = |region| {
        let gateway = top.sim.pod(region).find("ports", "device_owner", "trefoil:l2gw").remove(0);
        [top.copy(region, "networks", &network), gateway].map(|it| limit_of(&top, region, &it))
    };

    for (set, expected) in [
        (json!(id(&policy)), [Some(json!(1000)), Some(Value::Null)]),
        (Value::Null, [None, None]),
        (json!(id(&policy)), [Some(json!(1000)), Some(Value::Null)]),
    ] {
        top.demo().update("networks", &network, json!({"qos_policy_id": set})).await;
        top.settle().await;
        assert_eq!([limits("Pod1"), limits("Pod2")], [expected.clone(), expected]);
        assert_eq!(top.sim.pod("Pod1").list("policies").is_empty(), set.is_null());
    }
    top.remove_all(&[&near, &far], &network).await;
    top.assert_clean().await;
}

#[tokio::test]
async fn a_limit_that_the_pods_operator_has_set_stays() {
    let top = Federation::start(1).await;
    let new = json!({"project_id": top.demo().project_id, "is_default": true});
    let theirs = top.pod_neutron("Pod1").create(POLICIES, new).await;
    let network = top.demo().network("10.0.0.0/24").await;
    top.port_in(1, &network, json!({})).await;

    top.resync_and_settle("Pod1").await;

    assert_eq!(top.copy("Pod1", "networks", &network)["qos_policy_id"], theirs["id"]);
}

#[tokio::test]
async fn rules_that_are_changed_in_the_pod_are_put_right() {
    let top = Federation::start(1).await;
    let (policy, ..) = limited(&top, 1000).await;
    let network = top.demo().network("10.0.0.0/24").await;
    top.port_in(1, &network, json!({"qos_policy_id": id(&policy)})).await;
    let (before, pod) = (top.copy("Pod1", "policies", id(&policy)), top.pod_neutron("Pod1"));
    let rules = |kind| format!("{POLICIES}/{}/{kind}_rules", id(&before));
    pod.update(&rules("bandwidth_limit"), id(&before["rules"][0]), json!({"max_kbps": 1})).await;
    pod.create(&rules("minimum_bandwidth"), json!({"min_kbps": 1})).await;

    top.resync_and_settle("Pod1").await;

    assert_eq!(top.copy("Pod1", "policies", id(&policy))["rules"], before["rules"]);
}

#[tokio::test]
async fn a_floating_ip_is_limited_in_its_hub() {
    let top = Federation::start(1).await;
    let ((policy, ..), public) = (limited(&top, 500).await, top.public().await);
    let new = json!({"floating_network_id": public, "qos_policy_id": id(&policy)});
    let floating = top.demo().create("floatingips", new).await;
    assert_eq!(
        limit_of(&top, "Pod1", &top.copy("Pod1", "floatingips", id(&floating))),
        Some(json!(500))
    );

    top.demo().remove("floatingips", id(&floating)).await;
    top.settle().await;
    assert!(top.sim.pod("Pod1").list("policies").is_empty());
}

#[tokio::test]
async fn a_policy_steers_its_server_to_a_pod_with_qos() {
    let top = Federation::start(2).await;
    top.without("Pod1", "qos").await;
    let (demo, nova, (policy, ..)) = (top.demo(), top.demo().nova(), limited(&top, 1000).await);
    let (network, set) = (demo.network("10.0.0.0/24").await, json!({"qos_policy_id": id(&policy)}));
    let plain = top.port_in(1, &network, json!({})).await;
    let refusal = demo.try_update("ports", id(&plain), set.clone()).await;
    assert!(refusal.refused(409, "ExtensionNotAvailable").contains("az1"));
    demo.try_update("networks", &network, set.clone()).await.refused(409, "ExtensionNotAvailable");

    let port =
        demo.create("ports", json!({"network_id": network, "qos_policy_id": id(&policy)})).await;
    let server = nova.boot(json!({"networks": [{"port": id(&port)}]})).await;
    assert!(top.sim.pod("Pod2").get("servers", &server).is_some());
    let other = demo.network("10.0.1.0/24").await;
    demo.update("networks", &other, set).await;
    let refusal = nova.try_boot(on(&other, "az1")).await;
    assert!(refusal.body.to_string().contains("lacks Neutron's extension qos"), "{}", refusal.body);

    let is_listed = async || texts(&demo.list("extensions").await, "alias").contains(&"qos");
    assert!(is_listed().await);
    nova.destroy(&server).await;
    top.without("Pod2", "qos").await;
    assert!(!is_listed().await);
    top.admin().try_create(POLICIES, json!({})).await.refused(400, "ExtensionNotAvailable");
}

#[tokio::test]
async fn rules_are_filtered_sorted_and_paged() {
    let top = Federation::start(1).await;
    let (admin, (_, rules, egress)) = (top.admin(), limited(&top, 1000).await);
    let ingress = admin.create(&rules, json!({"max_kbps": 200, "direction": "ingress"})).await;
    let sorted = format!("{rules}?sort_key=max_kbps&sort_dir=asc");
    for (query, expected) in [
        (format!("{rules}?direction=ingress"), vec![&ingress]),
        (sorted.clone(), vec![&ingress, &egress]),
        (format!("{sorted}&limit=1&marker={}", id(&ingress)), vec![&egress]),
        (format!("{sorted}&limit=1&marker={}&page_reverse=true", id(&egress)), vec![&ingress]),
    ] {
        assert_eq!(Vec::from_iter(&admin.list(&query).await), expected, "{query}");
    }
    admin.get(&admin.neutron(&format!("{rules}?colour=red"))).await.refused(400, "HTTPBadRequest");
}
