//! Neutron's routers and floating IPs, which trefoil manages as an admin.

use serde_json::{Value, json};
use trefoil_podsim::Backend;

use super::{Subject, assert_has, check, check_creations, check_updates, column};
use crate::harness::{Reply, id, merged};

contracts![
    each_pod:
    an_interface_takes_over_a_port_and_guards_it,
    interfaces_must_not_overlap,
    a_networks_ipv6_subnets_share_one_interface,
    routes_need_a_connected_nexthop_and_are_limited,
    a_gateway_has_a_given_or_a_chosen_address,
    a_floating_ip_has_a_given_or_a_chosen_address,
    a_floating_ip_needs_a_router_and_then_holds_on_to_it,
    routers_and_floating_ips_have_quotas,
];

/// Creates something in the owner's project, and returns its id.
pub(super) async fn create(it: &Subject, collection: &str, attributes: Value) -> String {
    let attributes = merged(&attributes, &json!({"project_id": it.owner.project_id}));
    id(&it.admin.neutron.create(collection, attributes).await).into()
}

pub(super) async fn subnet(it: &Subject, network: &str, cidr: &str, attributes: Value) -> String {
    let version = if cidr.contains(':') { 6 } else { 4 };
    let base = json!({"network_id": network, "cidr": cidr, "ip_version": version});
    create(it, "subnets", merged(&base, &attributes)).await
}

/// With the one subnet 198.18.0.0/24, whose pool is .10 to .11.
pub(super) async fn external_network(it: &Subject) -> (String, String) {
    let network = create(it, "networks", json!({"router:external": true})).await;
    let pools = json!([{"start": "198.18.0.10", "end": "198.18.0.11"}]);
    let attributes = json!({"enable_dhcp": false, "allocation_pools": pools});
    let subnet = subnet(it, &network, "198.18.0.0/24", attributes).await;
    (network, subnet)
}

pub(super) fn fixed_ips(addresses: &[&str]) -> Value {
    addresses.iter().map(|address| json!({"ip_address": address})).collect()
}

pub(super) async fn router_port(it: &Subject, network: &str, fixed_ips: Value) -> String {
    let port =
        json!({"network_id": network, "fixed_ips": fixed_ips, "port_security_enabled": false});
    create(it, "ports", port).await
}

/// A port with addresses that only routers get, made as trefoil makes it.
async fn staged_port(it: &Subject, router: &str, network: &str, fixed_ips: Value) -> String {
    let device = json!({"device_owner": "network:router_interface", "device_id": router});
    let port = json!({"network_id": network, "fixed_ips": fixed_ips});
    let port = create(it, "ports", merged(&port, &device)).await;
    it.admin.neutron.update("ports", &port, json!({"device_owner": "", "device_id": ""})).await;
    port
}

/// `action` is `add` or `remove`.
pub(super) async fn interface(it: &Subject, action: &str, router: &str, port: &str) -> Reply {
    let admin = &it.admin.neutron;
    let path = admin.neutron(&format!("routers/{router}/{action}_router_interface"));
    admin.put(&path, json!({"port_id": port})).await
}

/// A router that is the gateway of 10.0.0.0/24: the ids of it, the network and its port.
async fn attached_router(it: &Subject) -> (String, String, String) {
    let mut router = json!({"description": it.name});
    if !it.backend.is_ovn() {
        // Whatever the lab's options make of a router.
        (router["distributed"], router["ha"]) = (json!(false), json!(false));
    }
    let router = create(it, "routers", router).await;
    let network = it.owner.neutron.network("10.0.0.0/24").await;
    let port = router_port(it, &network, fixed_ips(&["10.0.0.1"])).await;
    assert_has(
        &interface(it, "add", &router, &port).await.expect(200),
        json!({"id": router, "port_id": port}),
    );
    (router, network, port)
}

pub(super) async fn delete(it: &Subject, collection: &str, id: &str) -> Reply {
    it.admin.neutron.try_remove(collection, id).await
}

pub(super) fn gateway(info: Value) -> Value {
    json!({"external_gateway_info": info})
}

async fn an_interface_takes_over_a_port_and_guards_it(it: &Subject) {
    let admin = &it.admin.neutron;
    let (router, network, port) = attached_router(it).await;
    let found = admin.list(&format!("routers?description={}", it.name)).await;
    assert_has(
        &found[0],
        json!({"id": router, "status": "ACTIVE", "routes": [], "external_gateway_info": null}),
    );
    let shown = admin.show("ports", &port).await;
    assert_has(
        &shown,
        json!({"device_id": router, "port_security_enabled": false, "security_groups": []}),
    );

    interface(it, "add", &router, &port).await.refused(409, "PortInUse");
    delete(it, "ports", &port).await.refused(409, "ServicePortInUse");
    delete(it, "routers", &router).await.refused(409, "RouterInUse");
    delete(it, "networks", &network).await.refused(409, "NetworkInUse");
    let (status, error) = if it.backend.is_zed() { (200, "") } else { (409, "GatewayIpInUse") };
    let cases = vec![
        (json!({"gateway_ip": "10.0.0.1"}), 200, ""),
        (json!({"gateway_ip": "10.0.0.254", "allocation_pools": []}), 409, "GatewayIpInUse"),
        (json!({"name": "renamed"}), 200, ""),
        (json!({"gateway_ip": null}), status, error),
    ];
    check_updates(admin, "subnets", column(&shown["fixed_ips"], "subnet_id")[0], cases).await;
    let extensions = admin.list("extensions").await;
    let is_fixed = extensions.iter().any(|it| it["alias"] == "l3-port-ip-change-not-allowed");
    assert_eq!(is_fixed, !it.backend.is_ovn());
    let (status, error) = if is_fixed { (400, "BadRequest") } else { (200, "") };
    let cases = vec![(json!({"fixed_ips": fixed_ips(&["10.0.0.9"])}), status, error)];
    check_updates(admin, "ports", &port, cases).await;

    interface(it, "remove", &router, &port).await.expect(200);
    interface(it, "remove", &router, &port).await.refused(404, "RouterInterfaceNotFound");
    delete(it, "ports", &port).await.refused(404, "PortNotFound");
    let unattached = router_port(it, &network, fixed_ips(&["10.0.0.1"])).await;
    interface(it, "remove", &router, &unattached).await.refused(404, "RouterInterfaceNotFound");
    delete(it, "ports", &unattached).await.expect(204);
    delete(it, "routers", &router).await.expect(204);
    interface(it, "remove", &router, &port).await.refused(404, "RouterNotFound");
}

async fn interfaces_must_not_overlap(it: &Subject) {
    let (router, first, _) = attached_router(it).await;
    let second = it.owner.neutron.network("10.0.0.0/16").await;
    subnet(it, &second, "10.1.0.0/24", json!({})).await;
    subnet(it, &second, "10.2.0.0/24", json!({})).await;
    for (network, addresses) in [
        (&first, &["10.0.0.9"][..]),
        (&second, &["10.0.0.1"]),
        (&second, &["10.1.0.1", "10.2.0.1"]),
        (&second, &[]),
    ] {
        let port = router_port(it, network, fixed_ips(addresses)).await;
        interface(it, "add", &router, &port).await.refused(400, "BadRequest");
        assert_eq!(it.admin.neutron.show("ports", &port).await["device_id"], "");
    }
}

async fn a_networks_ipv6_subnets_share_one_interface(it: &Subject) {
    let admin = &it.admin.neutron;
    let (router, network, ipv4_port) = attached_router(it).await;
    let slaac = json!({"ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac"});
    let first = subnet(it, &network, "fd00:1::/64", slaac).await;
    let second = subnet(it, &network, "fd00:2::/64", json!({})).await;
    let foreign = subnet(it, &network, "fd00:3::/64", json!({"ipv6_address_mode": "slaac"})).await;
    let at = |subnet: &str, address: &str| json!({"subnet_id": subnet, "ip_address": address});
    let addresses = async |port: &str| {
        column(&admin.show("ports", port).await["fixed_ips"], "ip_address").join(" ")
    };
    assert_eq!(addresses(&ipv4_port).await, "10.0.0.1");

    let port = staged_port(it, &router, &network, json!([at(&foreign, "fd00:3::")])).await;
    interface(it, "add", &router, &port).await.refused(400, "BadRequest");
    let port = staged_port(it, &router, &network, json!([at(&first, "fd00:1::")])).await;
    interface(it, "add", &router, &port).await.expect(200);
    let another = staged_port(it, &router, &network, json!([at(&second, "fd00:2::9")])).await;
    // Current OVN would take it, which trefoil does not rely on.
    if it.backend != Backend::Ovn {
        interface(it, "add", &router, &another).await.refused(400, "BadRequest");
    }

    admin
        .update(
            "ports",
            &port,
            json!({"fixed_ips": [at(&first, "fd00:1::"), at(&second, "fd00:2::")]}),
        )
        .await;
    assert_eq!(addresses(&port).await, "fd00:1:: fd00:2::");
    delete(it, "subnets", &first).await.refused(409, "SubnetInUse");
    admin.update("ports", &port, json!({"fixed_ips": [at(&second, "fd00:2::")]})).await;
    assert_eq!(addresses(&port).await, "fd00:2::");
    let cases = vec![(
        json!({"fixed_ips": [at(&first, "fd00:1::")]}),
        400,
        "AllocationOnAutoAddressSubnet",
    )];
    check_creations(&it.owner.neutron, "ports", json!({"network_id": network}), cases).await;
}

async fn routes_need_a_connected_nexthop_and_are_limited(it: &Subject) {
    let admin = &it.admin.neutron;
    let (router, _, port) = attached_router(it).await;
    let route = |number: usize, nexthop: &str| json!({"destination": format!("10.9.{number}.0/24"), "nexthop": nexthop});
    let routes = |count, nexthop| json!({"routes": (0..count).map(|it| route(it, nexthop)).collect::<Value>()});
    let quota =
        |most: usize| admin.update("quotas", &it.owner.project_id, json!({"router_route": most}));
    let (status, error) =
        if it.backend.is_zed() { (400, "RoutesExhausted") } else { (409, "OverQuota") };
    if !it.backend.is_zed() {
        quota(31).await;
        admin.update("routers", &router, routes(31, "10.0.0.9")).await;
        quota(30).await;
    }
    let cases = vec![
        (routes(1, "10.1.0.9"), 400, "InvalidRoutes"),
        (routes(1, "10.0.0.1"), 400, "InvalidRoutes"),
        (json!({"routes": [route(0, "10.0.0.9"), route(0, "10.0.0.9")]}), 400, "HTTPBadRequest"),
        (routes(31, "10.0.0.9"), status, error),
        (routes(30, "10.0.0.9"), 200, ""),
        (routes(1, "10.0.0.8"), 200, ""),
    ];
    check_updates(admin, "routers", &router, cases).await;
    assert_has(&admin.show("routers", &router).await, routes(1, "10.0.0.8"));
    check_creations(
        &it.owner.neutron,
        "routers",
        json!({}),
        vec![(routes(0, ""), 400, "HTTPBadRequest")],
    )
    .await;

    interface(it, "remove", &router, &port).await.refused(409, "RouterInterfaceInUseByRoute");
    admin.update("routers", &router, json!({"routes": []})).await;
    interface(it, "remove", &router, &port).await.expect(200);
    if !it.backend.is_zed() {
        admin.remove("quotas", &it.owner.project_id).await;
    }
}

async fn a_gateway_has_a_given_or_a_chosen_address(it: &Subject) {
    let admin = &it.admin.neutron;
    let (router, inside, _) = attached_router(it).await;
    let (outside, subnet) = external_network(it).await;
    let at = |address| {
        gateway(json!({"network_id": outside, "external_fixed_ips": fixed_ips(&[address])}))
    };
    let set = async |changes: Value| {
        admin.update("routers", &router, changes).await["external_gateway_info"].take()
    };

    let chosen = set(gateway(json!({"network_id": outside, "enable_snat": false}))).await;
    assert_has(&chosen, json!({"network_id": outside, "enable_snat": false}));
    assert!(column(&chosen["external_fixed_ips"], "ip_address")[0].starts_with("198.18.0.1"));
    let given = json!([{"subnet_id": subnet, "ip_address": "198.18.0.99"}]);
    assert_has(
        &set(at("198.18.0.99")).await,
        json!({"external_fixed_ips": given, "enable_snat": true}),
    );
    assert_eq!(set(gateway(json!({"network_id": outside}))).await["external_fixed_ips"], given);
    let ports =
        admin.list(&format!("ports?device_id={router}&device_owner=network:router_gateway")).await;
    assert_has(&ports[0], json!({"project_id": "", "fixed_ips": given}));
    delete(it, "ports", id(&ports[0])).await.refused(409, "ServicePortInUse");

    let cases = vec![
        (at("198.18.0.99"), 409, "IpAddressAlreadyAllocated"),
        (at("198.18.0.1"), 400, "BadRequest"),
        (gateway(json!({"network_id": inside})), 400, "BadRequest"),
    ];
    check_creations(admin, "routers", json!({"project_id": it.owner.project_id}), cases).await;
    assert_eq!(it.owner.neutron.list("routers").await.len(), 1);
    let policies = admin.list(&format!("rbac-policies?object_id={outside}")).await;
    delete(it, "rbac-policies", id(&policies[0])).await.refused(409, "RbacPolicyInUse");

    let cases = vec![
        (json!({"routes": [{"destination": "10.9.0.0/24", "nexthop": "198.18.0.7"}]}), 200, ""),
        (gateway(Value::Null), 400, "InvalidRoutes"),
        (json!({"routes": [], "external_gateway_info": null}), 200, ""),
    ];
    check_updates(admin, "routers", &router, cases).await;
    delete(it, "networks", &outside).await.expect(204);
}

async fn a_floating_ip_has_a_given_or_a_chosen_address(it: &Subject) {
    let admin = &it.admin.neutron;
    let (outside, subnet) = external_network(it).await;
    let inside = it.owner.neutron.network("10.0.0.0/24").await;
    let base = json!({"project_id": it.owner.project_id, "floating_network_id": outside});
    let given = json!({"floating_ip_address": "198.18.0.99", "description": it.name});
    let floating = admin.create("floatingips", merged(&base, &given)).await;
    assert_has(
        &floating,
        merged(&given, &json!({"status": "DOWN", "port_id": null, "router_id": null})),
    );
    let found = admin.list(&format!("floatingips?description={}", it.name)).await;
    assert_eq!(found.iter().map(id).collect::<Vec<_>>(), [id(&floating)]);

    let cases = vec![
        (given, 409, "IpAddressAlreadyAllocated"),
        (json!({"floating_ip_address": "10.9.9.9"}), 400, "InvalidIpForNetwork"),
        (json!({"floating_network_id": inside}), 400, "BadRequest"),
        (json!({"fixed_ip_address": "10.0.0.9"}), 400, "BadRequest"),
        (json!({}), 201, ""),
        (json!({"subnet_id": subnet}), 201, ""),
        (json!({}), 409, "IpAddressGenerationFailure"),
    ];
    check_creations(admin, "floatingips", base, cases).await;

    let ports = admin.list(&format!("ports?device_id={}", id(&floating))).await;
    delete(it, "ports", id(&ports[0])).await.refused(409, "ServicePortInUse");
    delete(it, "floatingips", id(&floating)).await.expect(204);
    delete(it, "floatingips", id(&floating)).await.refused(404, "FloatingIPNotFound");
    delete(it, "ports", id(&ports[0])).await.refused(404, "PortNotFound");

    // Floating IPs that are not associated do not hold up their network.
    delete(it, "networks", &outside).await.expect(204);
    assert!(it.owner.neutron.list("floatingips").await.is_empty());
}

async fn a_floating_ip_needs_a_router_and_then_holds_on_to_it(it: &Subject) {
    let admin = &it.admin.neutron;
    let (router, inside, router_port) = attached_router(it).await;
    let (outside, _) = external_network(it).await;
    let port = json!({"network_id": inside, "fixed_ips": fixed_ips(&["10.0.0.8", "10.0.0.9"])});
    let port = create(it, "ports", port).await;
    let at =
        |address: &str| json!({"floating_network_id": outside, "floating_ip_address": address});
    let floating = create(it, "floatingips", at("198.18.0.99")).await;
    let association = json!({"port_id": port, "fixed_ip_address": "10.0.0.9"});
    let update = |cases| check_updates(admin, "floatingips", &floating, cases);

    update(vec![(association.clone(), 404, "ExternalGatewayForFloatingIPNotFound")]).await;
    admin.update("routers", &router, gateway(json!({"network_id": outside}))).await;
    update(vec![
        (json!({"port_id": port}), 400, "BadRequest"),
        (json!({"port_id": port, "fixed_ip_address": "10.0.0.7"}), 400, "BadRequest"),
        (json!({"port_id": inside}), 404, "PortNotFound"),
        (association.clone(), 200, ""),
        (json!({"port_id": null}), 200, ""),
        (association.clone(), 200, ""),
        (association.clone(), 200, ""),
    ])
    .await;
    assert_has(
        &admin.show("floatingips", &floating).await,
        merged(&association, &json!({"router_id": router})),
    );

    let second = merged(&at("198.18.0.98"), &json!({"project_id": it.owner.project_id}));
    check_creations(
        admin,
        "floatingips",
        second,
        vec![(association, 409, "FloatingIPPortAlreadyAssociated")],
    )
    .await;
    interface(it, "remove", &router, &router_port)
        .await
        .refused(409, "RouterInterfaceInUseByFloatingIP");
    let cases = vec![(gateway(Value::Null), 409, "RouterExternalGatewayInUseByFloatingIp")];
    check_updates(admin, "routers", &router, cases).await;

    delete(it, "ports", &port).await.expect(204);
    let freed = json!({"port_id": null, "fixed_ip_address": null, "router_id": null});
    assert_has(&admin.show("floatingips", &floating).await, freed);
    interface(it, "remove", &router, &router_port).await.expect(200);
}

async fn routers_and_floating_ips_have_quotas(it: &Subject) {
    let (admin, project) = (&it.admin.neutron, &it.owner.project_id);
    let (outside, _) = external_network(it).await;
    admin.update("quotas", project, json!({"router": 0, "floatingip": 0})).await;
    let cases = vec![
        (json!({"router": {"project_id": project}}), 409, "OverQuota"),
        (
            json!({"floatingip": {"project_id": project, "floating_network_id": outside}}),
            409,
            "OverQuota",
        ),
    ];
    let collection =
        |body: &Value| if body["router"].is_object() { "routers" } else { "floatingips" };
    check(cases, |body| admin.post(&admin.neutron(collection(body)), body.clone())).await;
    admin.remove("quotas", project).await;
}
