//! Neutron's ports.

use serde_json::json;

use super::{Subject, assert_has, check_creations, check_updates};
use crate::harness::{id, merged};

contracts![
    a_port_can_be_made_for_a_project_with_given_addresses,
    a_gateway_port_is_bound_without_address_or_security,
    port_security_must_agree_with_groups_and_address_pairs,
    dhcp_options_change_one_by_one,
    a_stale_revision_changes_nothing,
];

async fn a_port_can_be_made_for_a_project_with_given_addresses(it: &Subject) {
    let (admin, owner) = (&it.admin.neutron, &it.owner.neutron);
    let network = owner.network("10.0.0.0/24").await;
    let base = json!({"network_id": network, "project_id": owner.project_id});
    let given =
        json!({"mac_address": "fa:16:3e:00:00:01", "fixed_ips": [{"ip_address": "10.0.0.9"}]});
    let port = admin.create("ports", merged(&base, &given)).await;

    let groups = owner.list("security-groups?name=default").await;
    assert_has(
        &port,
        json!({
            "status": "DOWN",
            "device_id": "",
            "binding:host_id": "",
            "binding:vif_type": "unbound",
            "ip_allocation": "immediate",
            "port_security_enabled": true,
            "security_groups": [id(&groups[0])],
        }),
    );
    assert_eq!(owner.show("ports", id(&port)).await.get("binding:host_id"), None);
    let by_address =
        admin.list(&format!("ports?network_id={network}&fixed_ips=ip_address%3D10.0.0.9")).await;
    assert_eq!(by_address.iter().map(id).collect::<Vec<_>>(), [id(&port)]);

    let cases = vec![
        (json!({"mac_address": "fa:16:3e:00:00:01"}), 409, "MacAddressInUse"),
        (json!({"mac_address": "nonsense"}), 400, "HTTPBadRequest"),
        (json!({"security_groups": [network]}), 404, "SecurityGroupNotFound"),
        (json!({"binding:host_id": "pod1-host1"}), 403, "PolicyNotAuthorized"),
        (json!({"status": "ACTIVE"}), 400, "HTTPBadRequest"),
    ];
    check_creations(owner, "ports", base, cases).await;
    it.other
        .neutron
        .get(&owner.neutron(&format!("ports/{}", id(&port))))
        .await
        .refused(404, "PortNotFound");
}

async fn a_gateway_port_is_bound_without_address_or_security(it: &Subject) {
    let admin = &it.admin.neutron;
    let network = it.owner.neutron.network("10.0.0.0/24").await;
    let wanted = json!({
        "network_id": network,
        "project_id": it.other.project_id,
        "fixed_ips": [],
        "port_security_enabled": false,
        "device_owner": "trefoil:l2gw",
        "binding:host_id": "pod1-host1",
    });
    let port = admin.create("ports", wanted.clone()).await;
    assert_has(&port, wanted);
    assert_has(
        &port,
        json!({"binding:vif_type": "ovs", "status": "DOWN", "security_groups": [], "ip_allocation": "none"}),
    );

    let cases = vec![(json!({"mac_address": "fa:16:3e:00:00:01"}), 409, "PortBound")];
    check_updates(admin, "ports", id(&port), cases).await;
    for (host, vif_type) in
        [("pod1-host2", "ovs"), ("pod2-host1", "binding_failed"), ("", "unbound")]
    {
        let moved = admin.update("ports", id(&port), json!({"binding:host_id": host})).await;
        assert_has(&moved, json!({"binding:host_id": host, "binding:vif_type": vif_type}));
    }
    admin.delete(&admin.neutron(&format!("networks/{network}"))).await.refused(409, "NetworkInUse");
}

async fn port_security_must_agree_with_groups_and_address_pairs(it: &Subject) {
    let user = &it.owner.neutron;
    let base = json!({"network_id": user.network("10.0.0.0/24").await});
    let pairs = json!([{"ip_address": "10.0.0.99"}]);
    let port = user.create("ports", merged(&base, &json!({"allowed_address_pairs": pairs}))).await;
    assert_eq!(port["allowed_address_pairs"][0]["mac_address"], port["mac_address"]);

    let insecure = |more| merged(&json!({"port_security_enabled": false}), &more);
    let groups = &port["security_groups"];
    let many: Vec<_> =
        (1..=11).map(|host| json!({"ip_address": format!("10.1.0.{host}")})).collect();
    let cases = vec![
        (
            insecure(json!({"security_groups": groups})),
            400,
            "PortSecurityAndIPRequiredForSecurityGroups",
        ),
        (
            insecure(json!({"allowed_address_pairs": pairs})),
            409,
            "AddressPairAndPortSecurityRequired",
        ),
        (json!({"allowed_address_pairs": many}), 400, "AllowedAddressPairExhausted"),
        (json!({"security_groups": groups, "fixed_ips": []}), 201, ""),
    ];
    check_creations(user, "ports", base.clone(), cases).await;
    let cases = vec![
        (insecure(json!({"security_groups": []})), 409, "AddressPairAndPortSecurityRequired"),
        (insecure(json!({"allowed_address_pairs": []})), 409, "PortSecurityPortHasSecurityGroup"),
        (insecure(json!({"allowed_address_pairs": [], "security_groups": []})), 200, ""),
        (json!({"security_groups": groups}), 400, "PortSecurityAndIPRequiredForSecurityGroups"),
    ];
    check_updates(user, "ports", id(&port), cases).await;

    let bare = user.create("ports", merged(&base, &json!({"security_groups": []}))).await;
    assert_has(&bare, json!({"port_security_enabled": true, "security_groups": []}));
}

async fn dhcp_options_change_one_by_one(it: &Subject) {
    let user = &it.owner.neutron;
    let option = |name: &str, value: Option<&str>| json!({"opt_name": name, "opt_value": value, "ip_version": 4});
    let network = user.network("10.0.0.0/24").await;
    let options = [option("mtu", Some("1300")), option("domain-name", Some("example.org"))];
    let port =
        user.create("ports", json!({"network_id": network, "extra_dhcp_opts": options})).await;

    let kept = user.update("ports", id(&port), json!({"extra_dhcp_opts": []})).await;
    assert_eq!(kept["extra_dhcp_opts"].as_array().unwrap().len(), 2);
    let changed =
        user.update("ports", id(&port), json!({"extra_dhcp_opts": [option("mtu", None)]})).await;
    assert_eq!(changed["extra_dhcp_opts"], json!([options[1]]));
}

async fn a_stale_revision_changes_nothing(it: &Subject) {
    let user = &it.owner.neutron;
    let port = user.create("ports", json!({"network_id": user.network("10.0.0.0/24").await})).await;
    user.update("ports", id(&port), json!({"name": "second"})).await;

    let stale = format!("revision_number={}", port["revision_number"]);
    let change = user
        .put(&user.neutron(&format!("ports/{}", id(&port))), json!({"port": {"name": "third"}}));
    change.header("If-Match", &stale).await.refused(412, "RevisionNumberConstraintFailed");
    assert_eq!(user.show("ports", id(&port)).await["name"], "second");
}
