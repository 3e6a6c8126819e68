//! Nova's servers.

use serde_json::{Value, json};

use super::subject::{Account, MICROVERSION, eventually};
use super::{Subject, assert_has, check, column};
use crate::harness::{Reply, id};

contracts![
    a_server_binds_its_port_and_leaves_it_behind,
    a_boot_that_cannot_work_is_refused_at_once,
    interfaces_come_and_go_by_port,
    actions_need_the_right_state,
    metadata_and_tags_are_edited_in_place,
    lists_are_sorted_filtered_and_paged,
    a_server_that_fits_no_host_ends_in_error,
    a_server_on_another_projects_port_ends_in_error,
    a_server_loses_a_port_that_is_deleted_under_it,
];

async fn port(account: &Account, network: &str) -> Value {
    account.neutron.create("ports", json!({"network_id": network})).await
}

async fn act(account: &Account, server: &str, action: Value) -> Reply {
    account.nova.post(&format!("/servers/{server}/action"), action).await
}

async fn a_server_binds_its_port_and_leaves_it_behind(it: &Subject) {
    let owner = &it.owner;
    let network = owner.neutron.network("10.0.0.0/24").await;
    owner.neutron.update("networks", &network, json!({"name": "blue"})).await;
    let port = port(owner, &network).await;
    let on_port = json!({"networks": [{"port": id(&port)}]});
    let server = owner.boot(on_port.clone()).await;
    let path = format!("/servers/{server}");

    let shown = owner.wait_for(&server, "ACTIVE").await;
    let address = json!({
        "addr": port["fixed_ips"][0]["ip_address"],
        "version": 4,
        "OS-EXT-IPS:type": "fixed",
        "OS-EXT-IPS-MAC:mac_addr": port["mac_address"],
    });
    assert_has(
        &shown,
        json!({
            "addresses": {"blue": [address]},
            "security_groups": [{"name": "default"}],
            "tenant_id": owner.project_id,
            "OS-EXT-AZ:availability_zone": "nova",
        }),
    );
    assert_eq!(
        (id(&shown["flavor"]), shown.get("OS-EXT-SRV-ATTR:host"), shown.get("tags")),
        ("1", None, None)
    );
    let full = it.admin.nova.get(&path).header(MICROVERSION, "compute 2.47").await.expect(200);
    assert_has(
        &full["server"]["flavor"],
        json!({"original_name": "m1.tiny", "vcpus": 1, "ram": 512}),
    );
    let host = &full["server"]["OS-EXT-SRV-ATTR:host"];
    let bound = it.admin.neutron.show("ports", id(&port)).await;
    assert_has(
        &bound,
        json!({"device_id": server, "device_owner": "compute:nova", "binding:host_id": host}),
    );
    owner.try_boot(&on_port).await.refused(409, "conflictingRequest");
    it.other.nova.get(&path).await.refused(404, "itemNotFound");

    owner.delete_server(&server).await;
    let freed = it.admin.neutron.show("ports", id(&port)).await;
    assert_has(
        &freed,
        json!({"device_id": "", "device_owner": "", "binding:host_id": "", "status": "DOWN"}),
    );
    owner.nova.delete(&path).await.refused(404, "itemNotFound");
}

async fn a_boot_that_cannot_work_is_refused_at_once(it: &Subject) {
    let owner = &it.owner;
    let network = owner.neutron.network("10.0.0.0/24").await;
    let own = port(owner, &network).await;
    let bare = owner.neutron.create("networks", json!({})).await;
    let without_address = port(owner, id(&bare)).await;
    let mapping = json!({"source_type": "image", "destination_type": "volume", "uuid": trefoil_podsim::IMAGE_ID, "boot_index": 0});
    let cases = [
        json!({"name": ""}),
        json!({"colour": "blue"}),
        json!({"hostname": "too-new"}),
        json!({"flavorRef": "unknown"}),
        json!({"imageRef": network}),
        json!({"imageRef": ""}),
        json!({"imageRef": "", "block_device_mapping_v2": [mapping]}),
        json!({"key_name": "unknown"}),
        json!({"availability_zone": "az1"}),
        json!({"metadata": {"a/b": "c"}}),
        json!({"networks": [{"uuid": id(&bare)}]}),
        json!({"networks": [{"uuid": network}], "security_groups": [{"name": "unknown"}]}),
        json!({"networks": [{"port": network}]}),
        json!({"networks": [{"port": id(&without_address)}]}),
        json!({"networks": [{"port": id(&own)}], "min_count": 2}),
    ];
    let cases = cases.map(|attributes| (attributes, 400, "badRequest"));
    check(cases.into(), |attributes| {
        let attributes = attributes.clone();
        async move { owner.try_boot(&attributes).await }
    })
    .await;

    owner.try_boot(&json!({"networks": []})).await.refused(409, "conflictingRequest");

    let quotas = format!("/os-quota-sets/{}", owner.project_id);
    it.admin.nova.put(&quotas, json!({"quota_set": {"ram": 511}})).await.expect(200);
    let over_quota = owner.try_boot(&json!({})).await;
    it.admin.nova.delete(&quotas).await.expect(202);
    assert!(over_quota.refused(403, "forbidden").starts_with("Quota exceeded for ram"));
    assert_eq!(owner.nova.get("/servers").await.expect(200)["servers"], json!([]));
}

async fn interfaces_come_and_go_by_port(it: &Subject) {
    let owner = &it.owner;
    let port = port(owner, &owner.neutron.network("10.0.0.0/24").await).await;
    let path = format!("/servers/{}/os-interface", owner.boot(json!({})).await);
    let attach = || owner.nova.post(&path, json!({"interfaceAttachment": {"port_id": id(&port)}}));

    let attached = attach().await.expect(200);
    assert_has(
        &attached["interfaceAttachment"],
        json!({
            "port_id": id(&port),
            "net_id": port["network_id"],
            "mac_addr": port["mac_address"],
            "fixed_ips": port["fixed_ips"],
        }),
    );
    attach().await.refused(409, "conflictingRequest");
    let listed = owner.nova.get(&path).await.expect(200);
    assert_eq!(column(&listed["interfaceAttachments"], "port_id"), [id(&port)]);

    let path = format!("{path}/{}", id(&port));
    owner.nova.delete(&path).await.expect(202);
    eventually(async || {
        (owner.neutron.show("ports", id(&port)).await["device_id"] == "").then_some(())
    })
    .await;
    owner.nova.get(&path).await.refused(404, "itemNotFound");
}

async fn actions_need_the_right_state(it: &Subject) {
    let owner = &it.owner;
    let server = owner.boot(json!({"metadata": {"old": "1"}})).await;
    let step = async |action: Value, status: u16, reached: &str| {
        act(owner, &server, action).await.expect(status);
        owner.wait_for(&server, reached).await
    };
    let cases = vec![
        (json!({"os-start": null}), 409, "conflictingRequest"),
        (json!({"confirmResize": null}), 409, "conflictingRequest"),
        (json!({"unshelve": null}), 409, "conflictingRequest"),
        (json!({"resize": {"flavorRef": "1"}}), 400, "badRequest"),
        (json!({"migrate": null}), 403, "forbidden"),
        (json!({"dance": null}), 400, "badRequest"),
    ];
    check(cases, |action| act(owner, &server, action.clone())).await;

    step(json!({"os-stop": null}), 202, "SHUTOFF").await;
    step(json!({"os-start": null}), 202, "ACTIVE").await;
    let resized = step(json!({"resize": {"flavorRef": "2"}}), 202, "VERIFY_RESIZE").await;
    assert_eq!(id(&resized["flavor"]), "2");
    step(json!({"confirmResize": null}), 204, "ACTIVE").await;
    let rebuild =
        json!({"rebuild": {"imageRef": trefoil_podsim::IMAGE_ID, "metadata": {"new": "2"}}});
    assert_eq!(step(rebuild, 202, "ACTIVE").await["metadata"], json!({"new": "2"}));

    step(json!({"lock": null}), 202, "ACTIVE").await;
    let deletion = owner.nova.delete(&format!("/servers/{server}")).await;
    step(json!({"unlock": null}), 202, "ACTIVE").await;
    deletion.refused(409, "conflictingRequest");
}

async fn metadata_and_tags_are_edited_in_place(it: &Subject) {
    let nova = &it.owner.nova;
    let server = it.owner.boot(json!({"metadata": {"trefoil:id": "1"}, "tags": ["a"]})).await;
    let path = |rest: &str| format!("/servers/{server}/{rest}");

    let added = nova.post(&path("metadata"), json!({"metadata": {"b": "2"}})).await.expect(200);
    assert_eq!(added["metadata"], json!({"trefoil:id": "1", "b": "2"}));
    let replaced = nova.put(&path("metadata"), json!({"metadata": {"c": "3"}})).await.expect(200);
    assert_eq!(replaced["metadata"], json!({"c": "3"}));
    assert_eq!(nova.get(&path("metadata/c")).await.expect(200), json!({"meta": {"c": "3"}}));
    nova.put(&path("metadata/c"), json!({"meta": {"d": "4"}})).await.refused(400, "badRequest");
    nova.delete(&path("metadata/c")).await.expect(204);
    nova.delete(&path("metadata/c")).await.refused(404, "itemNotFound");

    nova.get(&path("tags")).await.refused(404, "itemNotFound");
    let tags =
        |method, rest| nova.request(method, &path(rest)).header(MICROVERSION, "compute 2.26");
    tags(reqwest::Method::PUT, "tags/b").await.expect(201);
    tags(reqwest::Method::DELETE, "tags/a").await.expect(204);
    assert_eq!(tags(reqwest::Method::GET, "tags").await.expect(200), json!({"tags": ["b"]}));
}

async fn lists_are_sorted_filtered_and_paged(it: &Subject) {
    let (nova, project) = (&it.owner.nova, &it.owner.project_id);
    let boot = |name: &str| it.owner.boot(json!({"name": name}));
    let (alpha, ..) = tokio::join!(boot("alpha"), boot("Beta"), boot("gamma"));
    let list = async |query: &str| nova.get(&format!("/servers/detail?{query}")).await.expect(200);
    let names = async |query: &str| column(&list(query).await["servers"], "name").join(" ");

    let all = list("").await["servers"].take();
    let keys: Vec<_> = column(&all, "created")
        .into_iter()
        .map(std::cmp::Reverse)
        .zip(column(&all, "id"))
        .collect();
    assert!(keys.len() == 3 && keys.is_sorted(), "newest first, then by id: {keys:?}");

    let by_name = "sort_key=display_name&sort_dir=asc";
    assert_eq!(names(by_name).await, "alpha Beta gamma");
    assert_eq!(names("sort_key=display_name").await, "gamma Beta alpha");
    assert_eq!(names(&format!("{by_name}&marker={alpha}&limit=1")).await, "Beta");
    assert_eq!(names(&format!("{by_name}&marker={alpha}&name=mm")).await, "gamma");
    assert_eq!(names("name=^b").await, "Beta");
    assert_eq!(names("status=SHUTOFF").await, "");
    assert_eq!(column(&list("limit=3").await["servers_links"], "rel"), ["next"]);
    assert_eq!(list("limit=4").await.get("servers_links"), None);

    for query in [&format!("marker={}", uuid::Uuid::nil()), "limit=many", "sort_key=colour"] {
        nova.get(&format!("/servers?{query}")).await.refused(400, "badRequest");
    }
    nova.get("/servers?all_tenants=1").await.refused(403, "forbidden");
    let theirs = it.admin.nova.get(&format!("/servers?all_tenants=1&project_id={project}")).await;
    assert_eq!(column(&theirs.expect(200)["servers"], "id"), column(&all, "id"));
}

async fn a_server_that_fits_no_host_ends_in_error(it: &Subject) {
    let owner = &it.owner;
    let huge = json!({"id": it.name, "name": it.name, "vcpus": 1, "ram": 50_000_000, "disk": 1});
    it.admin.nova.post("/flavors", json!({"flavor": huge})).await.expect(200);
    let port = port(owner, &owner.neutron.network("10.0.0.0/24").await).await;

    let request = json!({"flavorRef": it.name, "networks": [{"port": id(&port)}]});
    let accepted = owner.try_boot(&request).await.expect(202);
    let failed = owner.wait_for(id(&accepted["server"]), "ERROR").await;
    assert!(failed["fault"]["message"].as_str().unwrap().starts_with("No valid host"));
    assert_eq!(failed["addresses"], json!({}));
    assert_eq!(owner.neutron.show("ports", id(&port)).await["device_id"], "");
}

async fn a_server_on_another_projects_port_ends_in_error(it: &Subject) {
    let owner = &it.owner;
    let network = owner.neutron.network("10.0.0.0/24").await;
    let foreign = json!({"network_id": network, "project_id": it.other.project_id});
    let foreign = it.admin.neutron.create("ports", foreign).await;

    let accepted = owner.try_boot(&json!({"networks": [{"port": id(&foreign)}]})).await.expect(202);
    owner.wait_for(id(&accepted["server"]), "ERROR").await;
}

async fn a_server_loses_a_port_that_is_deleted_under_it(it: &Subject) {
    let owner = &it.owner;
    let port = port(owner, &owner.neutron.network("10.0.0.0/24").await).await;
    let server = owner.boot(json!({"networks": [{"port": id(&port)}]})).await;

    it.admin.neutron.remove("ports", id(&port)).await;
    let interfaces = it.admin.nova.get(&format!("/servers/{server}/os-interface")).await;
    assert_eq!(interfaces.expect(200)["interfaceAttachments"], json!([]));
    eventually(async || {
        (owner.wait_for(&server, "ACTIVE").await["addresses"] == json!({})).then_some(())
    })
    .await;
}
