//! Stateless security groups.

use serde_json::json;

use crate::harness::{Federation, id};

#[tokio::test]
async fn a_copy_has_its_groups_kind_whatever_the_pod_did_to_it() {
    let top = Federation::start(2).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let group = demo.create("security-groups", json!({"stateful": false})).await;
    for pod in 1..=2 {
        let region = &format!("Pod{pod}");
        let port = top.port_in(pod, &network, json!({"security_groups": [id(&group)]})).await;
        let copy = top.copy(region, "security-groups", id(&group));
        assert_eq!(copy["stateful"], false);

        top.sim.pod(region).tamper("security-groups", id(&copy), &json!({"stateful": true}));
        top.resync_and_settle(region).await;
        let own = top.copy(region, "ports", id(&port))["security_groups"][0].take();
        let own = top.sim.pod(region).get("security-groups", own.as_str().unwrap()).unwrap();
        assert_eq!(own["stateful"], false);
    }
}

#[tokio::test]
async fn a_stateless_group_steers_its_server_to_a_pod_that_has_them() {
    let top = Federation::start(3).await;
    top.without("Pod1", "stateful-security-group").await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;
    let group = demo.create("security-groups", json!({"name": "fast", "stateful": false})).await;

    let boot = json!({"networks": [{"uuid": network}], "security_groups": [{"name": "fast"}]});
    assert!(top.sim.pod("Pod2").get("servers", &nova.boot(boot).await).is_some());

    // The third pod lists the extension, but its firewall would ignore it.
    for pod in [1, 3] {
        let port = top.port_in(pod, &network, json!({})).await;
        let joining = demo.try_update("ports", id(&port), json!({"security_groups": [id(&group)]}));
        joining.await.refused(409, "ExtensionNotAvailable");
    }
}
