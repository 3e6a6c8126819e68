//! Neutron's security groups and their rules.

use serde_json::{Value, json};

use super::{Subject, assert_has, check_creations, check_updates};
use crate::harness::{id, merged};

contracts![
    each_pod:
    a_project_has_a_default_group_that_it_cannot_replace,
    a_new_group_admits_nothing_and_stays_while_it_is_used,
    rules_read_back_in_a_normal_form,
    impossible_and_repeated_rules_are_refused,
    a_batch_of_rules_is_all_or_nothing,
    the_quota_of_rules_also_holds_back_a_new_group,
];

/// Each rule's direction and family, and whether it refers to its own group.
fn outline(group: &Value) -> Vec<(&str, &str, bool)> {
    let rules = group["security_group_rules"].as_array().unwrap().iter();
    let mut outline: Vec<_> = rules
        .map(|rule| {
            let text = |field: &str| rule[field].as_str().unwrap();
            (text("direction"), text("ethertype"), rule["remote_group_id"] == group["id"])
        })
        .collect();
    outline.sort_unstable();
    outline
}

const EGRESS: [(&str, &str, bool); 2] = [("egress", "IPv4", false), ("egress", "IPv6", false)];

async fn a_project_has_a_default_group_that_it_cannot_replace(it: &Subject) {
    let (admin, owner) = (&it.admin.neutron, &it.owner.neutron);
    let project = &owner.project_id;
    admin.create("networks", json!({"project_id": project})).await;
    let groups = admin.list(&format!("security-groups?project_id={project}")).await;
    let [default] = &groups[..] else { panic!("{groups:?}") };
    assert_eq!(
        outline(default),
        [EGRESS, [("ingress", "IPv4", true), ("ingress", "IPv6", true)]].concat()
    );

    let cases = ["default", "Default"]
        .map(|name| (json!({"name": name}), 409, "SecurityGroupDefaultAlreadyExists"));
    check_creations(admin, "security-groups", json!({"project_id": project}), cases.into()).await;
    let cases = vec![
        (json!({"name": "renamed"}), 409, "SecurityGroupCannotUpdateDefault"),
        (json!({"description": "marked"}), 200, ""),
    ];
    check_updates(admin, "security-groups", id(default), cases).await;
    let path = owner.neutron(&format!("security-groups/{}", id(default)));
    owner.delete(&path).await.refused(409, "SecurityGroupCannotRemoveDefault");
    admin.delete(&path).await.expect(204);

    // Looking is enough to bring it back.
    assert_eq!(admin.list(&format!("security-groups?project_id={project}")).await.len(), 1);
}

async fn a_new_group_admits_nothing_and_stays_while_it_is_used(it: &Subject) {
    let user = &it.owner.neutron;
    let group = user.create("security-groups", json!({"name": "web"})).await;
    assert_eq!(outline(&group), EGRESS);
    let peer = user.create("security-groups", json!({"name": "web"})).await;
    let rule = json!({"security_group_id": id(&peer), "direction": "ingress", "remote_group_id": id(&group)});
    user.create("security-group-rules", rule).await;
    let network = user.network("10.0.0.0/24").await;
    let port =
        user.create("ports", json!({"network_id": network, "security_groups": [id(&group)]})).await;

    let path = user.neutron(&format!("security-groups/{}", id(&group)));
    user.delete(&path).await.refused(409, "SecurityGroupInUse");
    check_updates(
        user,
        "security-groups",
        id(&group),
        vec![(json!({"stateful": false}), 409, "SecurityGroupInUse")],
    )
    .await;
    it.other.neutron.get(&path).await.refused(404, "SecurityGroupNotFound");

    user.remove("ports", id(&port)).await;
    user.delete(&path).await.expect(204);
    assert_eq!(outline(&user.show("security-groups", id(&peer)).await), EGRESS);
}

async fn rules_read_back_in_a_normal_form(it: &Subject) {
    let user = &it.owner.neutron;
    let group = user.create("security-groups", json!({})).await;
    let base = json!({"security_group_id": id(&group), "direction": "ingress"});
    for (sent, shown) in [
        (
            json!({"protocol": "UDP"}),
            json!({"protocol": "udp", "ethertype": "IPv4", "remote_ip_prefix": null}),
        ),
        (json!({"protocol": 47}), json!({"protocol": "47"})),
        (json!({"protocol": "icmp", "ethertype": "IPv6"}), json!({"protocol": "ipv6-icmp"})),
        (
            json!({"protocol": "1", "ethertype": "IPv6", "port_range_min": 128}),
            json!({"protocol": "58"}),
        ),
        (json!({"remote_ip_prefix": "10.0.0.5"}), json!({"remote_ip_prefix": "10.0.0.5/32"})),
        (json!({"remote_ip_prefix": "10.0.0.5/24"}), json!({"remote_ip_prefix": "10.0.0.5/24"})),
        (json!({"remote_ip_prefix": "0.0.0.0/0"}), json!({"remote_ip_prefix": "0.0.0.0/0"})),
        (
            json!({"protocol": "tcp", "port_range_min": 1, "port_range_max": 65535}),
            json!({"port_range_min": null, "port_range_max": null}),
        ),
    ] {
        assert_has(&user.create("security-group-rules", merged(&base, &sent)).await, shown);
    }
}

async fn impossible_and_repeated_rules_are_refused(it: &Subject) {
    let user = &it.owner.neutron;
    let group = user.create("security-groups", json!({})).await;
    let foreign = it.other.neutron.create("security-groups", json!({})).await;
    let ports = |protocol: Value, min: Value, max: Value| json!({"protocol": protocol, "port_range_min": min, "port_range_max": max});
    let cases = vec![
        (json!({"protocol": "tcp"}), 201, ""),
        (json!({"protocol": "6", "description": "again"}), 409, "SecurityGroupRuleExists"),
        (
            json!({"protocol": "tcp", "remote_ip_prefix": "0.0.0.0/0"}),
            409,
            "SecurityGroupRuleExists",
        ),
        (json!({"direction": "egress"}), 409, "SecurityGroupRuleExists"),
        (json!({"protocol": "smoke"}), 400, "SecurityGroupRuleInvalidProtocol"),
        (json!({"protocol": "ipv6-icmp"}), 400, "SecurityGroupEthertypeConflictWithProtocol"),
        (json!({"remote_ip_prefix": "fd00::/64"}), 400, "SecurityGroupRuleParameterConflict"),
        (
            json!({"remote_ip_prefix": "10.0.0.0/8", "remote_group_id": id(&group)}),
            400,
            "SecurityGroupMultipleRemoteEntites",
        ),
        (json!({"remote_group_id": id(&foreign)}), 404, "SecurityGroupNotFound"),
        match it.backend.is_zed() {
            true => (json!({"security_group_id": id(&foreign)}), 404, "SecurityGroupNotFound"),
            false => (json!({"security_group_id": id(&foreign)}), 403, "PolicyNotAuthorized"),
        },
        (ports(json!(null), json!(22), json!(22)), 400, "SecurityGroupProtocolRequiredWithPorts"),
        (ports(json!("tcp"), json!(23), json!(22)), 400, "SecurityGroupInvalidPortRange"),
        (ports(json!("tcp"), json!(0), json!(22)), 400, "SecurityGroupInvalidPortValue"),
        (ports(json!("gre"), json!(1), json!(2)), 400, "SecurityGroupInvalidProtocolForPort"),
        (ports(json!("icmp"), json!(256), json!(0)), 400, "SecurityGroupInvalidIcmpValue"),
        (ports(json!("icmp"), json!(null), json!(0)), 400, "SecurityGroupMissingIcmpType"),
    ];
    let base = json!({"security_group_id": id(&group), "direction": "ingress"});
    check_creations(user, "security-group-rules", base, cases).await;
}

async fn a_batch_of_rules_is_all_or_nothing(it: &Subject) {
    let (admin, project) = (&it.admin.neutron, &it.owner.project_id);
    let group = it.owner.neutron.create("security-groups", json!({})).await;
    let add = |protocols: &[&str]| {
        let rule = |protocol| {
            json!({
                "project_id": project,
                "security_group_id": id(&group),
                "direction": "ingress",
                "protocol": protocol,
                "port_range_min": null,
                "port_range_max": null,
            })
        };
        let rules: Value = protocols.iter().map(rule).collect();
        admin.post(&admin.neutron("security-group-rules"), json!({"security_group_rules": rules}))
    };
    add(&["6", "17"]).await.expect(201);
    add(&["1", "6"]).await.refused(409, "SecurityGroupRuleExists");
    assert_eq!(outline(&admin.show("security-groups", id(&group)).await).len(), 4);
}

async fn the_quota_of_rules_also_holds_back_a_new_group(it: &Subject) {
    let (admin, user) = (&it.admin.neutron, &it.owner.neutron);
    user.create("security-groups", json!({})).await;
    // The default group has four rules, and any other starts with two.
    admin.update("quotas", &user.project_id, json!({"security_group_rule": 7})).await;
    let second = user.post(&user.neutron("security-groups"), json!({"security_group": {}})).await;
    admin.remove("quotas", &user.project_id).await;
    assert!(second.refused(409, "OverQuota").contains("'security_group_rule'"));
}
