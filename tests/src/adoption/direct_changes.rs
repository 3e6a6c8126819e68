//! A tenant who goes on calling the pod.

use serde_json::json;

use super::stack::{attach, nova};
use super::{HISTORY, Stack, answers, assert_same, obstacles};
use crate::harness::{Federation, User, eventually, id, request};

/// Adds, changes and deletes something of each kind.
async fn change_much(top: &Federation, user: &User, stack: &Stack) {
    let pod = top.direct(user, "Pod1");
    pod.update("networks", &stack.network, json!({"name": "renamed", "description": "Later"}))
        .await;
    pod.update("subnets", &stack.subnet, json!({"dns_nameservers": []})).await;
    let moved = json!({"fixed_ips": [{"ip_address": "10.0.0.77"}], "security_groups": [stack.web]});
    pod.update("ports", &stack.port, moved).await;
    pod.remove("security-groups", &stack.db).await;
    let rule = json!({"security_group_id": stack.web, "direction": "ingress", "protocol": "udp"});
    pod.create("security-group-rules", rule).await;
    let second = pod.network("10.1.0.0/24").await;
    attach(&pod, &stack.router, id(&pod.list(&format!("subnets?network_id={second}")).await[0]))
        .await;
    pod.update("routers", &stack.router, json!({"routes": []})).await;
    pod.update("floatingips", &stack.floating_ip, json!({"port_id": stack.port})).await;
    pod.create("floatingips", json!({"floating_network_id": stack.external})).await;
    nova(top, user, "Pod1", "servers", request(json!({"networks": [{"uuid": second}]}))).await;
}

#[tokio::test]
async fn the_resync_takes_them_in_and_undoes_none() {
    let top = Federation::start(1).await;
    let (demo, stack) = (top.demo(), Stack::build(&top, &top.demo(), "Pod1").await);
    top.adopt(&demo, "Pod1").await;
    top.assert_in_sync().await;

    change_much(&top, &demo, &stack).await;
    let changed = answers(&top.direct(&demo, "Pod1")).await;
    top.resync_and_settle("Pod1").await;

    assert_same(&changed, &answers(&demo).await, HISTORY);
    assert_same(&changed, &answers(&top.direct(&demo, "Pod1")).await, &[]);
    top.assert_in_sync().await;
}

#[tokio::test]
async fn a_change_at_the_top_keeps_those_that_it_has_not_heard_of() {
    let top = Federation::start(1).await;
    let (demo, stack) = (top.demo(), Stack::build(&top, &top.demo(), "Pod1").await);
    let pod = top.direct(&demo, "Pod1");
    top.adopt(&demo, "Pod1").await;
    top.settle().await;
    let rule = |protocol| json!({"security_group_id": stack.web, "direction": "ingress", "protocol": protocol});

    let direct = pod.create("security-group-rules", rule("udp")).await;
    demo.create("security-group-rules", rule("sctp")).await;
    pod.update("ports", &stack.port, json!({"admin_state_up": false})).await;
    demo.update("ports", &stack.port, json!({"name": "at the top"})).await;
    top.assert_in_sync().await;

    for user in [&demo, &pod] {
        user.show("security-group-rules", id(&direct)).await;
        let port = user.show("ports", &stack.port).await;
        assert_eq!((&port["name"], &port["admin_state_up"]), (&json!("at the top"), &json!(false)));
    }
    assert_eq!(pod.list("security-group-rules?protocol=132").await.len(), 1);
}

#[tokio::test]
async fn those_during_the_adoption_are_taken_in_too() {
    for held in ["GET /routers", "GET /networks", "GET /security-groups", "GET /address-groups"] {
        let top = Federation::start(1).await;
        let (demo, stack) = (top.demo(), Stack::build(&top, &top.demo(), "Pod1").await);
        top.settle().await;
        let hold = top.sim.pod("Pod1").neutron().hold_next(held);

        let meanwhile = async {
            hold.reached().await;
            change_much(&top, &demo, &stack).await;
            hold.release().await;
        };
        tokio::join!(top.adopt(&demo, "Pod1"), meanwhile);

        assert_same(&answers(&top.direct(&demo, "Pod1")).await, &answers(&demo).await, HISTORY);
        top.assert_in_sync().await;
    }
}

#[tokio::test]
async fn an_address_that_the_pod_has_given_away_is_not_given_twice() {
    let top = Federation::start(2).await;
    let (demo, pod) = (top.demo(), top.direct(&top.demo(), "Pod1"));
    let network = id(&pod.create("networks", json!({"mtu": 1400})).await).to_owned();
    pod.create("subnets", json!({"network_id": network, "cidr": "10.0.0.0/24", "ip_version": 4}))
        .await;
    top.adopt(&demo, "Pod1").await;

    for zone in ["az1", "az2"] {
        pod.create("ports", json!({"network_id": network})).await;
        demo.nova().boot(crate::harness::on(&network, zone)).await;
    }
    top.assert_in_sync().await;

    let ports = top.sim.pods().iter().flat_map(|pod| pod.list("ports"));
    let mut addresses = Vec::from_iter(
        ports.filter_map(|it| it["fixed_ips"][0]["ip_address"].as_str().map(String::from)),
    );
    let count = addresses.len();
    addresses.sort();
    addresses.dedup();
    assert_eq!(addresses.len(), count);
    assert_eq!(
        demo.list("ports")
            .await
            .iter()
            .filter(|it| !it["device_owner"].as_str().unwrap().starts_with("network:"))
            .count(),
        4
    );
}

#[tokio::test]
async fn one_that_the_top_cannot_express_is_reported_and_left_alone() {
    let top = Federation::start(1).await;
    let (demo, pod) = (top.demo(), top.pod_neutron("Pod1"));
    let policy = pod.create("qos/policies", json!({"project_id": demo.project_id})).await;
    top.adopt(&demo, "Pod1").await;

    let rules = format!("qos/policies/{}/minimum_bandwidth_rules", id(&policy));
    pod.create(&rules, json!({"min_kbps": 1000})).await;
    let writes = top.calls_that_change();
    top.resync("Pod1").await;

    let admin = top.admin();
    eventually(async || {
        let jobs = admin.get("/admin/v1.0/jobs?all_projects=true&status=FAIL").await.expect(200);
        jobs.to_string().contains("has a rule other than")
    })
    .await;
    assert!(obstacles(&top.try_adopt(&demo, "Pod1").await).contains("has a rule other than"));
    assert_eq!(top.calls_that_change(), writes);
}
