//! Security groups and address groups that RBAC policies share.

use serde_json::{Value, json};

use crate::harness::{Federation, id, on, texts};

async fn lend(top: &Federation, kind: &str, object: &Value) -> Value {
    let policy = json!({
        "object_type": kind, "object_id": id(object),
        "action": "access_as_shared", "target_tenant": top.alt().project_id,
    });
    top.demo().create("rbac-policies", policy).await
}

#[tokio::test]
async fn a_borrower_boots_into_the_group_and_changes_nothing_of_it() {
    let top = Federation::start(2).await;
    let (demo, alt) = (top.demo(), top.alt());
    let group = demo.create("security-groups", json!({"name": "web"})).await;
    let rule = json!({"security_group_id": id(&group), "direction": "ingress", "protocol": "tcp"});
    let own = demo.create("security-group-rules", rule.clone()).await;
    top.port_in(2, &demo.network("10.0.0.0/24").await, json!({"security_groups": [id(&group)]}))
        .await;
    let loan = lend(&top, "security_group", &group).await;
    let targets = || texts(&top.sim.pod("Pod2").list("rbac-policies"), "target_tenant").join(" ");
    assert_eq!(targets(), alt.project_id);

    let mut boot = on(&alt.network("10.0.1.0/24").await, "az2");
    boot["security_groups"] = json!([{"name": "web"}]);
    let server = alt.nova().boot(boot).await;
    assert_eq!(alt.nova().server(&server).await["security_groups"], json!([{"name": "web"}]));
    assert_eq!(texts(&alt.list("security-groups?shared=true").await, "id"), [id(&group)]);
    alt.try_create("security-group-rules", rule).await.refused(403, "PolicyNotAuthorized");
    alt.try_remove("security-group-rules", id(&own))
        .await
        .refused(404, "SecurityGroupRuleNotFound");
    alt.try_remove("security-groups", id(&group)).await.refused(403, "PolicyNotAuthorized");

    alt.nova().destroy(&server).await;
    top.settle().await;
    demo.remove("rbac-policies", id(&loan)).await;
    assert_eq!(targets(), "");
}

#[tokio::test]
async fn a_shared_group_does_not_take_the_name_of_ones_own() {
    let top = Federation::start(1).await;
    let alt = top.alt();
    lend(
        &top,
        "security_group",
        &top.demo().create("security-groups", json!({"name": "web"})).await,
    )
    .await;
    let own = alt.create("security-groups", json!({"name": "web"})).await;

    let mut boot = on(&alt.network("10.0.1.0/24").await, "az1");
    boot["security_groups"] = json!([{"name": "web"}]);
    let ports = alt.list(&format!("ports?device_id={}", alt.nova().boot(boot).await)).await;

    assert_eq!(ports[0]["security_groups"], json!([id(&own)]));
}

#[tokio::test]
async fn a_borrowed_address_group_is_followed_in_every_pod() {
    let top = Federation::start(3).await;
    let (demo, alt) = (top.demo(), top.alt());
    let offices = demo.create("address-groups", json!({"addresses": ["192.0.2.0/25"]})).await;
    let loan = lend(&top, "address_group", &offices).await;
    let group = alt.create("security-groups", json!({"name": "office"})).await;
    let rule = json!({"security_group_id": id(&group), "direction": "ingress", "remote_address_group_id": id(&offices)});
    alt.create("security-group-rules", rule).await;
    let network = alt.network("10.0.1.0/24").await;
    for zone in ["az1", "az2", "az3"] {
        let mut boot = on(&network, zone);
        boot["security_groups"] = json!([{"name": "office"}]);
        alt.nova().boot(boot).await;
    }

    let path = format!("address-groups/{}/add_addresses", id(&offices));
    let more = json!({"addresses": ["198.51.100.0/24"]});
    alt.put(&alt.neutron(&path), more.clone()).await.refused(403, "PolicyNotAuthorized");
    demo.put(&demo.neutron(&path), more).await.expect(200);
    top.settle().await;

    for pod in top.sim.pods() {
        assert_eq!(
            pod.find("security-group-rules", "remote_ip_prefix", "198.51.100.0/24").len(),
            1
        );
    }
    demo.try_remove("rbac-policies", id(&loan)).await.refused(409, "RbacPolicyInUse");
}
