//! Where the Neutrons of the releases and back ends differ, and what trefoil does about it.

use serde_json::{Value, json};
use trefoil_pods::Service;
use trefoil_podsim::Backend;

use super::routers::{
    create, delete, external_network, fixed_ips, gateway, interface, router_port, subnet,
};
use super::subject::eventually;
use super::{Subject, assert_has, check_creations, check_updates, column};
use crate::harness::keystone::subject_token;
use crate::harness::{id, merged, texts};

contracts![
    each_pod:
    a_routers_port_may_need_a_router_and_is_then_stuck_until_released,
    a_binding_profile_takes_the_service_role_after_zed,
    a_routers_kind_decides_the_owner_of_its_interfaces,
    the_pods_own_ports_take_addresses_from_the_pool,
    a_group_changes_its_statefulness_only_without_ports,
];

async fn a_routers_port_may_need_a_router_and_is_then_stuck_until_released(it: &Subject) {
    let admin = &it.admin.neutron;
    let (router, network) =
        (create(it, "routers", json!({})).await, create(it, "networks", json!({})).await);
    let slaac = json!({"ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac"});
    subnet(it, &network, "fd00::/64", slaac).await;
    let base = json!({
        "project_id": it.owner.project_id,
        "network_id": network,
        "device_owner": "network:router_interface",
    });
    let at = |address| json!({"fixed_ips": fixed_ips(&[address])});
    let cases = vec![
        match it.backend {
            Backend::Ovn => (at("fd00::9"), 500, "HTTPInternalServerError"),
            _ => (at("fd00::9"), 201, ""),
        },
        (
            merged(&at("fd00::8"), &json!({"device_owner": ""})),
            400,
            "AllocationOnAutoAddressSubnet",
        ),
    ];
    check_creations(admin, "ports", base.clone(), cases).await;

    let staged = merged(&at("fd00::"), &json!({"device_id": router, "admin_state_up": false}));
    let port = create(it, "ports", merged(&base, &staged)).await;
    interface(it, "add", &router, &port).await.refused(409, "PortInUse");
    delete(it, "ports", &port).await.refused(409, "ServicePortInUse");

    let revision =
        format!("revision_number={}", admin.show("ports", &port).await["revision_number"]);
    let free = json!({"port": {"device_owner": "", "device_id": "", "admin_state_up": true}});
    let path = admin.neutron(&format!("ports/{port}"));
    let release = || admin.put(&path, free.clone()).header("If-Match", &revision);
    release().await.expect(200);
    interface(it, "add", &router, &port).await.expect(200);
    release().await.refused(412, "RevisionNumberConstraintFailed");
    assert_eq!(column(&admin.show("ports", &port).await["fixed_ips"], "ip_address"), ["fd00::"]);
}

async fn a_binding_profile_takes_the_service_role_after_zed(it: &Subject) {
    let mut plain_admin = it.as_admin(it.region, Service::Network).await;
    plain_admin.token = subject_token(&it.log_in("admin", "admin", None).await);
    let network = create(it, "networks", json!({})).await;
    let base = json!({"project_id": it.owner.project_id, "network_id": network});
    let empty = json!({"binding:profile": {}});

    let cases = vec![
        (json!({"binding:host_id": ""}), 201, ""),
        match it.backend.is_zed() {
            true => (empty.clone(), 201, ""),
            false => (empty.clone(), 403, "PolicyNotAuthorized"),
        },
    ];
    check_creations(&plain_admin, "ports", base.clone(), cases).await;
    check_creations(&it.admin.neutron, "ports", base, vec![(empty, 201, "")]).await;
}

async fn a_routers_kind_decides_the_owner_of_its_interfaces(it: &Subject) {
    let admin = &it.admin.neutron;
    let kind = json!({"project_id": it.owner.project_id, "distributed": true, "ha": true});
    let offers_dvr = texts(&admin.list("extensions").await, "alias").contains(&"dvr");
    assert_eq!(offers_dvr, !it.backend.is_ovn());
    if !offers_dvr {
        let cases = vec![(json!({"distributed": false}), 400, "HTTPBadRequest")];
        return check_creations(
            admin,
            "routers",
            json!({"project_id": it.owner.project_id}),
            cases,
        )
        .await;
    }
    let (router, network) =
        (create(it, "routers", kind).await, create(it, "networks", json!({})).await);
    let full = json!({"enable_dhcp": false, "allocation_pools": [{"start": "10.0.0.9", "end": "10.0.0.9"}]});
    subnet(it, &network, "10.0.0.0/24", full).await;
    let port = router_port(it, &network, fixed_ips(&["10.0.0.1"])).await;
    interface(it, "add", &router, &port).await.expect(200);
    let (outside, _) = external_network(it).await;
    admin.update("routers", &router, gateway(json!({"network_id": outside}))).await;
    let owners = async || {
        let ports = admin.list(&format!("ports?network_id={network}")).await;
        let mut owners = texts(&ports, "device_owner");
        owners.sort_unstable();
        owners.join(" ").replace("network:", "")
    };
    assert_eq!(owners().await, "router_centralized_snat router_interface_distributed");

    let centralised = json!({"distributed": false, "ha": true});
    let cases = vec![
        (centralised.clone(), 400, "BadRequest"),
        (json!({"admin_state_up": false}), 200, ""),
        (centralised, 200, ""),
        (json!({"admin_state_up": true}), 200, ""),
    ];
    check_updates(admin, "routers", &router, cases).await;
    assert_eq!(owners().await, "ha_router_replicated_interface");
    interface(it, "remove", &router, &port).await.expect(200);
}

async fn the_pods_own_ports_take_addresses_from_the_pool(it: &Subject) {
    let (admin, network) = (&it.admin.neutron, create(it, "networks", json!({})).await);
    let pool = |start| json!({"allocation_pools": [{"start": start, "end": "10.0.0.254"}]});
    let subnet = subnet(it, &network, "10.0.0.0/24", pool("10.0.0.254")).await;
    let holders = async |count: usize| {
        let mut ports = admin.list(&format!("ports?network_id={network}")).await;
        ports.retain(|port| port["fixed_ips"] != json!([]));
        (ports.len() == count).then_some(ports)
    };
    let hosting = admin.get(&admin.neutron(&format!("networks/{network}/dhcp-agents"))).await;
    let agents: Vec<Value> = hosting.body["agents"].as_array().cloned().unwrap_or_default();
    let owner = if it.backend.is_ovn() { "network:distributed" } else { "network:dhcp" };
    assert!(matches!(hosting.status, 200 | 404), "{}", hosting.body);
    assert_eq!(agents.is_empty(), it.backend.is_ovn());
    assert_has(&eventually(async || holders(1).await).await[0], json!({"device_owner": owner}));

    // An agent that has found no address tries again.
    admin.update("subnets", &subnet, pool("10.0.0.250")).await;
    eventually(async || holders(agents.len().max(1)).await).await;
    for agent in &agents {
        let path = admin.neutron(&format!("agents/{}/dhcp-networks", id(agent)));
        assert!(column(&admin.get(&path).await.expect(200)["networks"], "id").contains(&&*network));
    }
}

async fn a_group_changes_its_statefulness_only_without_ports(it: &Subject) {
    let admin = &it.admin.neutron;
    assert!(texts(&admin.list("extensions").await, "alias").contains(&"stateful-security-group"));
    let group = create(it, "security-groups", json!({"stateful": false})).await;
    let network = create(it, "networks", json!({})).await;
    let port =
        create(it, "ports", json!({"network_id": network, "security_groups": [group]})).await;

    let cases = vec![(json!({"stateful": true}), 409, "SecurityGroupInUse")];
    check_updates(admin, "security-groups", &group, cases).await;
    let successor = create(it, "security-groups", json!({"stateful": true})).await;
    admin.update("ports", &port, json!({"security_groups": [successor]})).await;
}
