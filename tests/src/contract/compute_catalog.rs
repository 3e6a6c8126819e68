//! What Nova and Placement keep beside servers.

use serde_json::{Value, json};
use trefoil_pods::Service;

use super::subject::MICROVERSION;
use super::{Subject, assert_has, column};
use crate::harness::id;

contracts![
    microversions_are_announced_and_negotiated,
    a_private_flavor_has_specs_and_an_access_list,
    key_pairs_belong_to_users,
    a_server_group_lists_its_members,
    placement_tells_capacity_and_use_per_host,
];

const PUBLIC_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";

async fn microversions_are_announced_and_negotiated(it: &Subject) {
    let nova = &it.owner.nova;
    let document = nova.get("/").await.expect(200);
    assert_has(&document["version"], json!({"id": "v2.1", "min_version": "2.1"}));
    let highest = document["version"]["version"].as_str().unwrap();
    let minor: u32 = highest.strip_prefix("2.").unwrap().parse().unwrap();
    assert!(minor >= 93, "{highest} is older than Zed's");

    let ask =
        |version: &str| nova.get("/flavors/1").header(MICROVERSION, &format!("compute {version}"));
    assert_eq!(nova.get("/flavors/1").await.headers[MICROVERSION], "compute 2.1");
    assert_eq!(ask("latest").await.headers["X-OpenStack-Nova-API-Version"], highest);
    ask(&format!("2.{}", minor + 1)).await.refused(406, "computeFault");
    ask("two").await.refused(400, "badRequest");

    nova.get(&format!("/{}/flavors/1", it.owner.project_id)).await.expect(200);
    nova.get(&format!("/{}/flavors/1", it.other.project_id)).await.refused(400, "badRequest");
}

async fn a_private_flavor_has_specs_and_an_access_list(it: &Subject) {
    let (admin, user) = (&it.admin.nova, &it.owner.nova);
    let flavor = json!({"id": it.name, "name": it.name, "vcpus": 2, "ram": 64, "disk": 0, "os-flavor-access:is_public": false});
    let create = json!({"flavor": flavor});
    user.post("/flavors", create.clone()).await.refused(403, "forbidden");
    assert_has(&admin.post("/flavors", create.clone()).await.expect(200)["flavor"], flavor);
    admin.post("/flavors", create).await.refused(409, "conflictingRequest");

    let path = |rest: &str| format!("/flavors/{}{rest}", it.name);
    admin
        .post(&path("/os-extra_specs"), json!({"extra_specs": {"a": "1", "b": 2}}))
        .await
        .expect(200);
    admin.delete(&path("/os-extra_specs/a")).await.expect(200);
    admin.delete(&path("/os-extra_specs/a")).await.refused(404, "itemNotFound");
    user.get(&path("")).await.refused(404, "itemNotFound");
    for (query, is_listed) in [("", false), ("?is_public=none", true)] {
        let flavors = admin.get(&format!("/flavors/detail{query}")).await.expect(200);
        assert_eq!(column(&flavors["flavors"], "id").contains(&&*it.name), is_listed);
    }

    let access =
        |action: &str| admin.post(&path("/action"), json!({action: {"tenant": user.project_id}}));
    let granted = access("addTenantAccess").await.expect(200);
    assert_eq!(column(&granted["flavor_access"], "tenant_id"), [&user.project_id]);
    access("addTenantAccess").await.refused(409, "conflictingRequest");
    let shown = user.get(&path("")).header(MICROVERSION, "compute 2.61").await.expect(200);
    assert_has(
        &shown["flavor"],
        json!({"extra_specs": {"b": "2"}, "swap": "", "description": null}),
    );
    access("removeTenantAccess").await.expect(200);
    access("removeTenantAccess").await.refused(404, "itemNotFound");
    admin.get("/flavors/1/os-flavor-access").await.refused(404, "itemNotFound");
}

async fn key_pairs_belong_to_users(it: &Subject) {
    let nova = &it.owner.nova;
    let create = |pair: Value| nova.post("/os-keypairs", json!({"keypair": pair}));
    let key = json!({"name": "key", "public_key": PUBLIC_KEY});
    assert_has(&create(key.clone()).await.expect(200)["keypair"], key.clone());
    create(key).await.refused(409, "conflictingRequest");
    create(json!({"name": "bad", "public_key": "nonsense"})).await.refused(400, "badRequest");
    let generate = |version| create(json!({"name": "new"})).header(MICROVERSION, version);
    generate("compute 2.92").await.refused(400, "badRequest");
    assert!(generate("compute 2.2").await.expect(201)["keypair"]["private_key"].is_string());

    it.other.nova.get("/os-keypairs/key").await.refused(404, "itemNotFound");
    let path = format!("/os-keypairs/key?user_id={}", it.owner.user_id);
    it.other.nova.get(&path).header(MICROVERSION, "compute 2.10").await.refused(403, "forbidden");
    it.admin.nova.delete(&path).await.refused(404, "itemNotFound");
    it.admin.nova.delete(&path).header(MICROVERSION, "compute 2.10").await.expect(204);
}

async fn a_server_group_lists_its_members(it: &Subject) {
    let nova = &it.owner.nova;
    let group = json!({"server_group": {"name": "apart", "policy": "anti-affinity"}});
    nova.post("/os-server-groups", group.clone()).await.refused(400, "badRequest");
    let group = nova
        .post("/os-server-groups", group)
        .header(MICROVERSION, "compute 2.64")
        .await
        .expect(200);
    let group = id(&group["server_group"]);

    let boot = |group: &str| {
        let server = json!({"name": "vm", "flavorRef": "1", "imageRef": trefoil_podsim::IMAGE_ID, "networks": "none"});
        let body = json!({"server": server, "os:scheduler_hints": {"group": group}});
        nova.post("/servers", body).header(MICROVERSION, "compute 2.37")
    };
    boot(&uuid::Uuid::nil().to_string()).await.refused(400, "badRequest");
    let server = boot(group).await.expect(202);
    it.owner.wait_for(id(&server["server"]), "ACTIVE").await;

    let path = format!("/os-server-groups/{group}");
    let shown = nova.get(&path).await.expect(200);
    assert_has(
        &shown["server_group"],
        json!({"policies": ["anti-affinity"], "members": [id(&server["server"])]}),
    );
    it.other.nova.get(&path).await.refused(404, "itemNotFound");
    let limits = nova.get("/limits").await.expect(200);
    assert_has(
        &limits["limits"]["absolute"],
        json!({"totalInstancesUsed": 1, "totalRAMUsed": 512, "totalServerGroupsUsed": 1}),
    );
}

async fn placement_tells_capacity_and_use_per_host(it: &Subject) {
    it.owner.boot(json!({})).await;
    let placement = it.as_admin("Pod1", Service::Placement).await;
    let get = async |path: &str| {
        placement.get(path).header(MICROVERSION, "placement 1.29").await.expect(200)
    };

    let providers = get("/resource_providers?required=!COMPUTE_STATUS_DISABLED").await;
    let summaries =
        get("/allocation_candidates?resources=VCPU:1").await["provider_summaries"].take();
    let mut used = 0;
    for host in ["pod1-host1", "pod1-host2"] {
        let mut providers = providers["resource_providers"].as_array().unwrap().iter();
        let uuid =
            providers.find(|provider| provider["name"] == host).unwrap()["uuid"].as_str().unwrap();
        let inventory = get(&format!("/resource_providers/{uuid}/inventories")).await;
        let amount = |field: &str| inventory["inventories"]["MEMORY_MB"][field].as_f64().unwrap();
        let capacity = (amount("total") - amount("reserved")) * amount("allocation_ratio");
        assert_eq!(summaries[uuid]["resources"]["MEMORY_MB"]["capacity"], capacity as u64);
        let usages = get(&format!("/resource_providers/{uuid}/usages")).await;
        used += usages["usages"]["MEMORY_MB"].as_u64().unwrap();
    }
    assert!(used >= 512, "{used}");
    assert_eq!(
        get("/allocation_candidates?resources=VCPU:1000000").await["provider_summaries"],
        json!({})
    );
}
