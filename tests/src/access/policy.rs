//! Operators' policy files. `lab story policy_files` holds the answers to a stock pod's.

use serde_json::{Value, json};

use super::with;
use crate::harness::{Federation, id, inside, on};

#[tokio::test]
async fn an_empty_file_keeps_from_tenants_what_is_for_admins() {
    let files = ["network", "compute", "volume", "placement", "admin"].map(|api| (api, ""));
    let top = with(&files).await;
    let (demo, reader, other) = (top.demo(), top.reader(), top.alt().project_id);
    let network = demo.network("10.0.0.0/24").await;
    let server = demo.nova().boot(on(&network, "az1")).await;
    let shown = json!([demo.list("networks").await, demo.list("ports").await]).to_string();
    assert!(!shown.contains("provider:") && !shown.contains("binding:host_id"), "{shown}");
    assert_eq!([demo.list("segments").await, demo.list("agents").await].concat(), [Value::Null; 0]);

    let (nova, cinder) = (demo.nova(), demo.cinder());
    nova.get("os-server-groups?all_projects=1").await.expect(200);
    reader.get(&demo.neutron(&format!("quotas/{}/details", demo.project_id))).await.expect(200);
    let key = json!({"keypair": {"name": "k", "public_key": "x", "user_id": "other"}});
    for refusal in [
        demo.get(&demo.neutron("quotas")).await,
        demo.get(&demo.neutron(&format!("quotas/{other}"))).await,
        nova.get(&format!("limits?tenant_id={other}")).await,
        nova.get(&format!("os-quota-sets/{other}/detail")).await,
        nova.put(&format!("os-quota-sets/{}", demo.project_id), json!({"quota_set": {}})).await,
        nova.get("os-keypairs?user_id=other").await,
        nova.post("os-keypairs", key).await,
        nova.get("os-aggregates").await,
        nova.get("os-availability-zone/detail").await,
        nova.get("flavors/1/os-flavor-access").await,
        nova.delete("flavors/1").await,
        cinder.post("types", json!({"volume_type": {"name": "t"}})).await,
        cinder.get(&format!("os-quota-sets/{other}")).await,
        demo.get("/placement/resource_providers").await,
        demo.get("/admin/v1.0/jobs").await,
        reader.nova().delete(&format!("servers/{server}")).await,
        reader.cinder().try_create(json!({})).await,
    ] {
        refusal.expect(403);
    }
}

#[tokio::test]
async fn a_sites_own_role_is_served_as_far_as_its_rules_say() {
    let own = "rule:context_is_admin or role:tenant and project_id:%(project_id)s";
    let rules = |names: &[&str]| String::from_iter(names.iter().map(|it| format!("{it}: {own}\n")));
    let top = with(&[
        ("network", &rules(&["create_network", "get_network", "create_subnet"])),
        ("compute", &rules(&["project_member_or_admin", "project_reader_or_admin"])),
        ("volume", &rules(&["volume:create", "volume:get"])),
    ])
    .await;
    top.sim.add_user("tess", "tess", &["tenant"]);
    let tess = top.user("tess", "tess");

    let network = tess.network("10.0.0.0/24").await;
    let server = tess.nova().boot(on(&network, "az1")).await;
    tess.nova().destroy(&server).await;
    let volume = tess.cinder().create(json!({})).await;

    assert_eq!(tess.list("networks").await.len(), 1);
    assert_eq!(tess.list("subnets").await.len(), 0);
    assert!(
        tess.try_remove("networks", &network)
            .await
            .refused(403, "PolicyNotAuthorized")
            .contains("delete_network")
    );
    tess.try_create("networks", json!({"shared": true})).await.expect(403);
    tess.cinder().delete(&format!("volumes/{volume}")).await.expect(403);
    top.demo().try_create("networks", json!({})).await.expect(403);
    top.alt().get(&tess.neutron(&format!("networks/{network}"))).await.expect(404);
}

#[tokio::test]
async fn rules_for_attributes_grant_refuse_and_withhold() {
    let rules = r#"
        "create_network:shared": "role:member"
        "get_network:provider:network_type": "rule:owner"
        "get_network:mtu": "rule:admin_only"
        "update_network:tags": "!"
        "create_port:mac_address": "rule:shared"
        "delete_port": "rule:owner and not rule:compute_device"
    "#;
    let top = with(&[("network", rules)]).await;
    let (demo, alt) = (top.demo(), top.alt());

    let network = demo.create("networks", json!({"shared": true})).await;
    demo.try_create("networks", json!({"shared": true, "router:external": true})).await.expect(403);
    let has = |view: &Value| {
        ["provider:network_type", "provider:segmentation_id", "mtu"]
            .map(|it| view.get(it).is_some())
    };
    assert_eq!(has(&network), [true, false, false]);
    assert_eq!(has(&alt.list("networks").await[0]), [false; 3]);
    demo.put(&demo.neutron(&format!("networks/{}/tags", id(&network))), json!({"tags": []}))
        .await
        .expect(403);

    let port = json!({"network_id": id(&network), "mac_address": "fa:16:3e:00:00:01", "device_owner": "compute:a"});
    let port = alt.create("ports", port).await;
    let unguarded = json!({"network_id": id(&network), "port_security_enabled": false});
    alt.try_create("ports", unguarded).await.expect(403);
    alt.try_remove("ports", id(&port)).await.expect(403);
    alt.update("ports", id(&port), json!({"device_owner": ""})).await;
    alt.remove("ports", id(&port)).await;
}

#[tokio::test]
async fn the_file_says_who_is_an_admin_and_a_rule_sees_the_servers_user() {
    let admins = "context_is_admin: role:chief";
    let compute = "os_compute_api:servers:delete: user_id:%(user_id)s";
    let top = with(&[("network", admins), ("compute", compute)]).await;
    top.sim.add_user("chief", "chief", &["chief"]);
    top.sim.add_user("mate", "demo", &["member"]);
    let network = top.demo().network("10.0.0.0/24").await;
    let server = top.demo().nova().boot(inside("az1")).await;

    top.user("chief", "chief").update("networks", &network, json!({"shared": false})).await;
    top.admin().try_update("networks", &network, json!({})).await.expect(404);

    for other in [top.user("mate", "demo"), top.admin()] {
        other.nova().delete(&format!("servers/{server}")).await.expect(403);
    }
    top.demo().nova().destroy(&server).await;
}

#[tokio::test]
async fn a_rule_that_cannot_be_honoured_stops_the_start() {
    let (top, file) = (Federation::start(0).await, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "\u{feff}create_router: http://judge.test/\r\n").unwrap();

    let output = top
        .command(&["serve"])
        .env("TREFOIL_POLICY__NETWORK_FILE", file.path())
        .output()
        .await
        .unwrap();

    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && said.contains("rule create_router cannot be honoured"),
        "{said}"
    );
}
