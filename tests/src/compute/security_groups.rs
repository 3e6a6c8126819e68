//! Nova's proxy for security groups.

use serde_json::json;

use crate::harness::{Federation, NOBODY, id};

#[tokio::test]
async fn a_group_and_its_rules_are_neutrons() {
    let top = Federation::start(1).await;
    let (demo, nova) = (top.demo(), top.demo().nova().at(35));
    let new = json!({"security_group": {"name": " web ", "description": "a"}});
    let group =
        nova.post("os-security-groups", new.clone()).await.expect(200)["security_group"].take();
    let (group, path) = (id(&group), format!("os-security-groups/{}", id(&group)));

    let rule = |rule| nova.post("os-security-group-rules", json!({"security_group_rule": rule}));
    let ping =
        json!({"parent_group_id": group, "ip_protocol": "icmp", "from_port": -1, "to_port": -1});
    let made = rule(ping.clone()).await.expect(200)["security_group_rule"].take();
    assert_eq!([&made["from_port"], &made["ip_range"]["cidr"]], [&json!(-1), &json!("0.0.0.0/0")]);
    let peers = rule(json!({"parent_group_id": group, "group_id": group})).await.expect(200);
    assert_eq!(peers["security_group_rule"]["group"]["name"], " web ");
    rule(ping).await.expect(400);
    rule(json!({"parent_group_id": group, "cidr": "10.0.0.0/8"})).await.expect(400);
    rule(json!({"parent_group_id": "web", "group_id": group})).await.expect(400);
    nova.delete(&format!("os-security-group-rules/{}", id(&made))).await.expect(202);

    assert_eq!(
        nova.get(&path).await.expect(200)["security_group"]["rules"],
        json!([peers["security_group_rule"]])
    );
    assert_eq!(demo.show("security-groups", group).await["name"], " web ");
    top.alt().nova().at(35).put(&path, new.clone()).await.expect(404);
    top.reader().nova().at(35).delete(&path).await.expect(403);
    nova.at(36).get(&path).await.expect(404);
    nova.delete(&path).await.expect(202);
    nova.delete(&format!("os-security-groups/{NOBODY}")).await.expect(404);
}

#[tokio::test]
async fn it_is_no_way_around_neutrons_policy() {
    let top = crate::access::with(&[("network", "create_security_group: '!'")]).await;
    let new = json!({"security_group": {"name": "web", "description": "a"}});
    top.demo().nova().at(35).post("os-security-groups", new).await.expect(403);
}
