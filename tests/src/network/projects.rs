//! What lies between projects: sharing and quotas.

use futures::future::join_all;
use serde_json::json;

use super::values;
use crate::harness::{Federation, id};

#[tokio::test]
async fn a_policy_shares_a_network_until_it_is_unused_and_revoked() {
    let top = Federation::start(0).await;
    let (demo, alt) = (top.demo(), top.alt());
    let network = demo.network("10.0.0.0/24").await;
    let policy = json!({
        "object_type": "network",
        "object_id": network,
        "action": "access_as_shared",
        "target_tenant": alt.project_id,
    });
    let policy = demo.create("rbac-policies", policy).await;
    let revoke = || demo.delete(&demo.neutron(&format!("rbac-policies/{}", id(&policy))));

    assert_eq!(values(&alt.list("networks?shared=true").await, "id"), json!([network]));
    assert_eq!(demo.show("networks", &network).await["shared"], false);
    let port = alt.create("ports", json!({"network_id": network})).await;
    revoke().await.refused(409, "RbacPolicyInUse");

    alt.remove("ports", id(&port)).await;
    revoke().await.expect(204);
    assert!(alt.list("subnets").await.is_empty());
    let late = alt.post(&alt.neutron("ports"), json!({"port": {"network_id": network}})).await;
    late.refused(404, "NetworkNotFound");
}

#[tokio::test]
async fn a_guest_on_a_shared_network_cannot_pose_as_another() {
    let top = Federation::start(0).await;
    let (admin, alt) = (top.admin(), top.alt());
    let network = admin.network("10.0.0.0/24").await;
    admin.update("networks", &network, json!({"shared": true})).await;
    let own = alt.create("ports", json!({"network_id": network})).await;

    for mut port in [
        json!({"mac_address": "02:00:00:00:00:01"}),
        json!({"fixed_ips": [{"ip_address": "10.0.0.1"}]}),
        json!({"allowed_address_pairs": [{"ip_address": "10.0.0.1"}]}),
        json!({"port_security_enabled": false}),
        json!({"device_owner": "network:dhcp"}),
        json!({"binding:host_id": "pod1-host1"}),
    ] {
        let path = alt.neutron(&format!("ports/{}", id(&own)));
        alt.put(&path, json!({"port": port})).await.refused(403, "PolicyNotAuthorized");
        port["network_id"] = json!(network);
        alt.post(&alt.neutron("ports"), json!({"port": port}))
            .await
            .refused(403, "PolicyNotAuthorized");
    }
}

#[tokio::test]
async fn each_project_has_one_default_group_that_admits_itself() {
    let top = Federation::start(0).await;
    let demo = top.demo();

    let lists = join_all((0..8).map(|_| demo.list("security-groups"))).await;

    assert!(lists.iter().all(|groups| *groups == lists[0]));
    assert_eq!(values(&lists[0], "name"), json!(["default"]));
    let ingress = demo.list("security-group-rules?direction=ingress&ethertype=ipv4").await;
    assert_eq!(values(&ingress, "remote_group_id"), values(&lists[0], "id"));
    assert_ne!(values(&top.alt().list("security-groups").await, "id"), values(&lists[0], "id"));
}

#[tokio::test]
async fn a_quota_holds_against_parallel_requests() {
    let top = Federation::start(0).await;
    let (admin, demo) = (top.admin(), top.demo());
    let quota = demo.neutron(&format!("quotas/{}", demo.project_id));
    demo.put(&quota, json!({"quota": {"network": 3}})).await.refused(403, "PolicyNotAuthorized");
    admin.update("quotas", &demo.project_id, json!({"network": "3"})).await;
    let create = || demo.post(&demo.neutron("networks"), json!({"network": {}})).into_future();

    let replies = join_all((0..8).map(|_| create())).await;

    assert_eq!(replies.iter().filter(|reply| reply.kind() == "OverQuota").count(), 5);
    let details = demo.get(&format!("{quota}/details")).await.expect(200);
    assert_eq!(details["quota"]["network"], json!({"limit": 3, "used": 3, "reserved": 0}));
    assert_eq!(values(&admin.list("quotas").await, "project_id"), json!([demo.project_id]));
    let below_usage = admin.put(&quota, json!({"quota": {"network": 2, "check_limit": true}}));
    below_usage.await.refused(400, "HTTPBadRequest");

    admin.delete(&quota).await.expect(204);
    admin.delete(&quota).await.refused(404, "TenantQuotaNotFound");
    assert_eq!(demo.get(&quota).await.body, demo.get(&format!("{quota}/default")).await.body);
    create().await.expect(201);
}

#[tokio::test]
async fn the_rules_that_a_group_starts_with_count_against_the_quota() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    top.admin().update("quotas", &demo.project_id, json!({"security_group_rule": 7})).await;
    demo.create("security-groups", json!({})).await;

    let second = demo.post(&demo.neutron("security-groups"), json!({"security_group": {}})).await;

    second.refused(409, "OverQuota");
}

#[tokio::test]
async fn the_subnet_of_an_external_network_is_seen_but_not_deleted() {
    let top = Federation::start(1).await;
    top.public().await;

    let seen = top.demo().list("subnets").await;

    assert_eq!(seen[0]["router:external"], true);
    let path = format!("/network/v2.0/subnets/{}", seen[0]["id"].as_str().unwrap());
    top.demo().delete(&path).await.refused(403, "PolicyNotAuthorized");
}

#[tokio::test]
async fn trunks_have_a_quota() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    top.admin().update("quotas", &demo.project_id, json!({"trunk": 1})).await;
    let trunk = async || {
        let port = demo.create("ports", json!({"network_id": network})).await;
        demo.post("/network/v2.0/trunks", json!({"trunk": {"port_id": port["id"]}})).await
    };

    trunk().await.expect(201);
    trunk().await.refused(409, "OverQuota");
}
