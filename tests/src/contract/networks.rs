//! Neutron's networks, and what all of its resources have in common.

use serde_json::{Value, json};
use trefoil_pods::Service;

use super::{Subject, assert_has, check_creations, check_updates, column};
use crate::harness::{id, merged};

contracts![
    each_pod_has_its_own_type_of_tenant_network,
    a_network_can_be_made_for_a_project_and_found_by_its_description,
    provider_segments_are_checked_and_exclusive,
    tenants_cannot_use_what_is_for_admins,
    a_network_goes_with_its_subnets_but_not_with_ports,
    sharing_lasts_while_a_guest_has_ports,
    an_external_network_is_visible_to_all,
    lists_are_paged_and_unknown_filters_refused,
    quotas_bind_admins_too,
    every_kind_of_copy_can_be_found_by_its_description,
    sharing_with_all_can_be_narrowed_to_the_projects_that_have_ports,
    agents_tell_which_hosts_a_pod_has,
];

async fn each_pod_has_its_own_type_of_tenant_network(it: &Subject) {
    for (region, kind, physnet, mtu) in
        [("Pod1", "geneve", Value::Null, 1442), ("Pod2", "vlan", json!("physnet1"), 1500)]
    {
        let admin = it.as_admin(region, Service::Network).await;
        let network = admin.create("networks", json!({})).await;
        admin.remove("networks", id(&network)).await;
        assert_has(
            &network,
            json!({"provider:network_type": kind, "provider:physical_network": physnet, "mtu": mtu}),
        );
        assert!(network["provider:segmentation_id"].is_u64());
    }
}

async fn a_network_can_be_made_for_a_project_and_found_by_its_description(it: &Subject) {
    let (admin, project) = (&it.admin.neutron, &it.owner.project_id);
    let wanted =
        json!({"project_id": project, "name": "blue", "description": it.name, "mtu": 1400});
    let network = admin.create("networks", wanted.clone()).await;
    it.owner.neutron.create("networks", json!({"name": "blue"})).await;

    let found = admin.list(&format!("networks?description={}&project_id={project}", it.name)).await;
    assert_eq!(found.iter().map(id).collect::<Vec<_>>(), [id(&network)]);
    let shown = it.owner.neutron.show("networks", id(&network)).await;
    assert_has(&shown, wanted);
    assert_has(
        &shown,
        json!({"status": "ACTIVE", "shared": false, "subnets": [], "port_security_enabled": true}),
    );
    assert_eq!(shown.get("provider:network_type"), None);

    let path = admin.neutron(&format!("networks/{}", id(&network)));
    it.other.neutron.get(&path).await.refused(404, "NetworkNotFound");
    it.other.neutron.delete(&path).await.refused(404, "NetworkNotFound");
    let cases = vec![
        (json!({"id": id(&network)}), 400, "HTTPBadRequest"),
        (json!({"tags": ["ours"]}), 400, "HTTPBadRequest"),
        (json!({"description": "x".repeat(256)}), 400, "HTTPBadRequest"),
        (json!({"mtu": 1443}), 400, "InvalidInput"),
        (json!({"availability_zone_hints": ["az1"]}), 404, "AvailabilityZoneNotFound"),
    ];
    check_creations(admin, "networks", json!({"project_id": project}), cases).await;
}

async fn provider_segments_are_checked_and_exclusive(it: &Subject) {
    let segment = |kind: &str, physnet: Option<&str>, id: u32| {
        let mut segment = json!({"provider:network_type": kind, "provider:segmentation_id": id});
        if let Some(physnet) = physnet {
            segment["provider:physical_network"] = physnet.into();
        }
        segment
    };
    // Neither the pods nor the lab's federation allocate these.
    let (vlan, vni) = (rand::random_range(900..1000), rand::random_range(200_000..300_000));
    let flat = json!({"provider:network_type": "flat", "provider:physical_network": "rack2"});
    // It does not matter who has the one flat segment, as long as somebody does.
    let base = json!({"project_id": it.owner.project_id});
    it.admin.neutron.post("/v2.0/networks", json!({"network": merged(&base, &flat)})).await;
    let cases = vec![
        (segment("vlan", Some("physnet1"), vlan), 201, ""),
        (segment("vlan", Some("physnet1"), vlan), 409, "VlanIdInUse"),
        (segment("vlan", Some("physnet1"), 4095), 400, "InvalidInput"),
        (segment("vlan", Some("unknown"), vlan), 400, "InvalidInput"),
        (segment("vlan", None, vlan), 400, "InvalidInput"),
        (segment("vxlan", None, vni), 201, ""),
        (segment("vxlan", None, vni), 409, "TunnelIdInUse"),
        (segment("vxlan", Some("physnet1"), vni + 1), 400, "InvalidInput"),
        (segment("gre", None, vni), 400, "InvalidInput"),
        (flat, 409, "FlatNetworkInUse"),
        (json!({"provider:network_type": "vxlan", "mtu": 1451}), 400, "InvalidInput"),
        (
            json!({"provider:network_type": "flat", "provider:physical_network": "unknown"}),
            400,
            "InvalidInput",
        ),
    ];
    check_creations(&it.admin.neutron, "networks", base, cases).await;

    let segment = format!("provider:physical_network=physnet1&provider:segmentation_id={vlan}");
    let found =
        it.admin.neutron.list(&format!("networks?provider:network_type=vlan&{segment}")).await;
    assert_eq!(column(&found.into(), "project_id"), [&it.owner.project_id]);
}

async fn tenants_cannot_use_what_is_for_admins(it: &Subject) {
    let cases = vec![
        (json!({"shared": true}), 403, "PolicyNotAuthorized"),
        (json!({"router:external": true}), 403, "PolicyNotAuthorized"),
        (json!({"provider:network_type": "vxlan"}), 403, "PolicyNotAuthorized"),
        (json!({"project_id": it.other.project_id}), 400, "HTTPBadRequest"),
        (json!({"shared": false}), 201, ""),
    ];
    check_creations(&it.owner.neutron, "networks", json!({}), cases).await;
}

async fn a_network_goes_with_its_subnets_but_not_with_ports(it: &Subject) {
    let user = &it.owner.neutron;
    let network = user.network("10.0.0.0/24").await;
    let port = user.create("ports", json!({"network_id": network})).await;
    let path = user.neutron(&format!("networks/{network}"));
    user.delete(&path).await.refused(409, "NetworkInUse");

    user.remove("ports", id(&port)).await;
    user.delete(&path).await.expect(204);
    user.delete(&path).await.refused(404, "NetworkNotFound");
    for collection in ["subnets", "ports"] {
        assert!(user.list(&format!("{collection}?network_id={network}")).await.is_empty());
    }
}

async fn sharing_lasts_while_a_guest_has_ports(it: &Subject) {
    let (owner, guest) = (&it.owner.neutron, &it.other.neutron);
    let network = owner.network("10.0.0.0/24").await;
    let on_it = json!({"network_id": network});
    check_creations(guest, "ports", on_it.clone(), vec![(json!({}), 404, "NetworkNotFound")]).await;

    let grant = json!({
        "object_type": "network",
        "object_id": network,
        "action": "access_as_shared",
        "target_tenant": guest.project_id,
    });
    let policy = owner.create("rbac-policies", grant.clone()).await;
    let cases = vec![
        (json!({}), 409, "DuplicateRbacPolicy"),
        (json!({"target_tenant": "*"}), 403, "PolicyNotAuthorized"),
    ];
    check_creations(owner, "rbac-policies", grant, cases).await;
    assert_eq!(guest.show("networks", &network).await["shared"], true);
    assert_eq!(owner.show("networks", &network).await["shared"], false);
    check_updates(
        guest,
        "networks",
        &network,
        vec![(json!({"name": "mine"}), 403, "PolicyNotAuthorized")],
    )
    .await;
    let cases = vec![
        (json!({"mac_address": "fa:16:3e:00:00:01"}), 403, "PolicyNotAuthorized"),
        (json!({"fixed_ips": [{"ip_address": "10.0.0.9"}]}), 403, "PolicyNotAuthorized"),
        (json!({"port_security_enabled": false}), 403, "PolicyNotAuthorized"),
    ];
    check_creations(guest, "ports", on_it.clone(), cases).await;

    let port = guest.create("ports", on_it).await;
    let path = owner.neutron(&format!("rbac-policies/{}", id(&policy)));
    owner.delete(&path).await.refused(409, "RbacPolicyInUse");
    guest.remove("ports", id(&port)).await;
    owner.delete(&path).await.expect(204);
    assert!(guest.list(&format!("networks?id={network}")).await.is_empty());
}

async fn an_external_network_is_visible_to_all(it: &Subject) {
    let admin = &it.admin.neutron;
    let external = json!({"project_id": it.owner.project_id, "router:external": true});
    let network = admin.create("networks", external).await;

    let seen = it.other.neutron.show("networks", id(&network)).await;
    assert_has(&seen, json!({"router:external": true, "shared": false}));
    let policies = admin.list(&format!("rbac-policies?object_id={}", id(&network))).await;
    assert_has(&policies[0], json!({"action": "access_as_external", "target_tenant": "*"}));

    admin.update("networks", id(&network), json!({"router:external": false})).await;
    assert!(it.other.neutron.list(&format!("networks?id={}", id(&network))).await.is_empty());
}

async fn lists_are_paged_and_unknown_filters_refused(it: &Subject) {
    let user = &it.owner.neutron;
    let batch = json!({"networks": [{}, {}, {}]});
    let created = user.post(&user.neutron("networks"), batch).await.expect(201);
    let mut ids = column(&created["networks"], "id");
    ids.sort_unstable();

    let filters = [("project_id", &*user.project_id), ("limit", "2"), ("fields", "id")];
    let listed: Vec<Value> =
        it.cloud.region("Pod1").neutron().list("networks", &filters).await.unwrap();
    assert_eq!(listed, ids.iter().map(|id| json!({"id": id})).collect::<Vec<_>>());
    user.get(&user.neutron("networks?colour=blue")).await.refused(400, "HTTPBadRequest");
}

async fn quotas_bind_admins_too(it: &Subject) {
    let (admin, project) = (&it.admin.neutron, &it.owner.project_id);
    let create = |status, kind| {
        check_creations(
            admin,
            "networks",
            json!({"project_id": project}),
            vec![(json!({}), status, kind)],
        )
    };
    admin.update("quotas", project, json!({"network": 1})).await;
    create(201, "").await;
    create(409, "OverQuota").await;
    let details = admin.get(&admin.neutron(&format!("quotas/{project}/details"))).await.expect(200);
    assert_has(&details["quota"]["network"], json!({"limit": 1, "used": 1}));

    let raise = vec![(json!({"network": 2}), 403, "PolicyNotAuthorized")];
    check_updates(&it.owner.neutron, "quotas", project, raise).await;
    assert_eq!(admin.update("quotas", project, json!({"network": -1})).await["network"], -1);
    create(201, "").await;
    admin.remove("quotas", project).await;
}

async fn every_kind_of_copy_can_be_found_by_its_description(it: &Subject) {
    let (admin, project) = (&it.admin.neutron, &it.owner.project_id);
    let network = it.owner.neutron.network("10.0.0.0/24").await;
    let marker = format!("trefoil:{}", it.name);
    let marked = json!({"project_id": project, "description": marker});
    for (collection, attributes) in [
        ("subnets", json!({"network_id": network, "cidr": "10.0.1.0/24", "ip_version": 4})),
        ("ports", json!({"network_id": network})),
        ("security-groups", json!({})),
    ] {
        let copy = admin.create(collection, merged(&marked, &attributes)).await;
        let found =
            admin.list(&format!("{collection}?description={marker}&project_id={project}")).await;
        assert_eq!(found.iter().map(id).collect::<Vec<_>>(), [id(&copy)]);
    }
}

async fn sharing_with_all_can_be_narrowed_to_the_projects_that_have_ports(it: &Subject) {
    let (admin, guest) = (&it.admin.neutron, &it.other.project_id);
    let network = it.owner.neutron.network("10.0.0.0/24").await;
    let grant = async |action: &str, target: &str| {
        let policy = json!({
            "project_id": it.owner.project_id,
            "object_type": "network",
            "object_id": network,
            "action": action,
            "target_tenant": target,
        });
        let policy = admin.create("rbac-policies", policy).await;
        admin.neutron(&format!("rbac-policies/{}", id(&policy)))
    };
    // An admin needs no policy to give a project a port, but the port then holds on to one.
    admin.create("ports", json!({"network_id": network, "project_id": guest})).await;
    let everyone = grant("access_as_shared", "*").await;
    assert_eq!(admin.show("networks", &network).await["shared"], true);
    admin.delete(&everyone).await.refused(409, "RbacPolicyInUse");
    grant("access_as_shared", guest).await;
    admin.delete(&everyone).await.expect(204);

    let external = grant("access_as_external", guest).await;
    assert_has(
        &admin.show("networks", &network).await,
        json!({"shared": false, "router:external": true}),
    );
    admin.delete(&external).await.expect(204);
    assert_eq!(admin.show("networks", &network).await["router:external"], false);
}

async fn agents_tell_which_hosts_a_pod_has(it: &Subject) {
    let agents = it.admin.neutron.list("agents?host=pod1-host2").await;
    assert!(!agents.is_empty() && agents.iter().all(|agent| agent["host"] == "pod1-host2"));
    assert!(it.admin.neutron.list("agents?host=pod2-host2").await.is_empty());
    assert!(it.owner.neutron.list("agents").await.is_empty());
}
