//! Tokens for the system and for a domain. `lab story scopes` holds the answers to a stock pod's.

use serde_json::{Value, json};
use trefoil_podsim::Scope;

use super::policy;
use crate::harness::{Federation, on};

const PATHS: [&str; 7] = [
    "/network/v2.0/quotas",
    "/compute/v2.1/servers",
    "/compute/v2.1/flavors",
    "/volume/v3/types",
    "/placement/resource_providers",
    "/admin/v1.0/jobs",
    "/metrics",
];

#[tokio::test]
async fn each_scope_gets_what_the_pods_give_it_and_the_system_may_read() {
    let top = Federation::start(1).await;
    for (name, scope, statuses, networks) in [
        ("admin", Scope::System, [200; 7], 1),
        ("reader", Scope::System, [200; 7], 1),
        ("admin", Scope::Domain, [403, 403, 200, 200, 403, 403, 403], 0),
        ("reader", Scope::Domain, [403, 403, 200, 403, 403, 403, 403], 0),
    ] {
        let shared = top.admin().create("networks", json!({"shared": true})).await;
        let user = top.scoped(name, scope);
        for (path, status) in PATHS.iter().zip(statuses) {
            assert_eq!(user.get(path).await.status, status, "{name} {path}");
        }
        assert_eq!(user.list("networks").await.len(), networks);
        let refusal = user.try_create("networks", json!({})).await;
        assert!(refusal.refused(403, "PolicyNotAuthorized").contains("scoped to a project"));
        user.nova().try_boot(json!({"networks": "none"})).await.expect(403);
        user.cinder().try_create(json!({})).await.expect(403);
        top.admin().remove("networks", crate::harness::id(&shared)).await;
    }
    top.scoped("admin", Scope::Domain).cinder().get("limits").await.expect(200);
    top.scoped("admin", Scope::Unscoped).get(PATHS[0]).await.expect(401);
}

#[tokio::test]
async fn only_the_systems_admin_changes_pods() {
    let top = Federation::start(1).await;
    let path = format!("/admin/v1.0/pods/{}", top.pod_id("Pod1"));
    for (name, scope, status) in
        [("admin", Scope::System, 200), ("demo", Scope::System, 401), ("admin", Scope::Domain, 401)]
    {
        top.scoped(name, scope).put(&path, json!({"pod": {"dc_name": "a"}})).await.expect(status);
    }
}

#[tokio::test]
async fn an_auditor_reads_all_projects_without_their_secrets_and_changes_nothing() {
    let rule = "context_with_global_access: role:support or system_scope:all";
    let files = policy(&["network", "compute", "volume", "admin"].map(|api| (api, rule)));
    let top = Federation::start_with(1, |config| config.policy = files).await;
    top.sim.add_user("desk", "desk", &["support", "member"]);
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let server = demo.nova().boot(on(&network, "az1")).await;
    let secret = json!({"OS-EXT-SRV-ATTR:user_data": "c2VjcmV0"});
    top.sim.pod("Pod1").tamper("servers", &server, &secret);
    let volume = demo.cinder().create(json!({})).await;
    assert!(top.admin().nova().server(&server).await.to_string().contains("c2VjcmV0"));

    for auditor in [top.scoped("reader", Scope::System), top.user("desk", "desk")] {
        let (nova, cinder) = (auditor.nova(), auditor.cinder());
        assert_eq!(auditor.show("networks", &network).await["project_id"], demo.project_id);
        let listed = nova.servers("/detail?all_tenants=1").await;
        assert_eq!(listed[0]["id"], server);
        assert!(!json!([listed, nova.server(&server).await]).to_string().contains("c2VjcmV0"));
        assert_eq!(cinder.volume(&volume).await["id"], volume);
        nova.get(&format!("os-quota-sets/{}", demo.project_id)).await.expect(200);
        nova.get("os-hypervisors/detail").await.expect(200);
        auditor.get(&format!("/admin/v1.0/networks/{network}")).await.expect(200);
        assert_eq!(auditor.get("/ui/session").await.expect(200)["session"]["is_read_only"], true);

        let topology = format!("auto-allocated-topology/{}", demo.project_id);
        for refusal in [
            auditor.try_update("networks", &network, json!({"name": "x"})).await,
            auditor.get(&auditor.neutron(&topology)).await,
            nova.get(&format!("servers/{server}/os-server-password")).await,
            nova.act(&server, json!({"os-stop": null})).await,
            nova.delete(&format!("servers/{server}")).await,
            cinder.delete(&format!("volumes/{volume}")).await,
            auditor.post("/admin/v1.0/moves", json!({"move": {"server_id": server}})).await,
        ] {
            assert!([403, 404].contains(&refusal.status), "{refusal:?}");
        }
    }
    assert_eq!(top.user("desk", "desk").nova().servers("").await, [Value::Null; 0]);
    assert_eq!(top.scoped("reader", Scope::System).nova().servers("").await.len(), 1);
}

#[tokio::test]
async fn the_commands_log_in_to_the_system() {
    let top = Federation::start(1).await;
    trefoil_gateway::register_catalog(&top.app().cloud, "Central", top.url()).await.unwrap();
    let mut command = top.command(&["pods", "list"]);
    command.env_clear().env("OS_AUTH_URL", top.sim.auth_url()).env("OS_SYSTEM_SCOPE", "all");
    command.env("OS_USERNAME", "reader").env("OS_PASSWORD", trefoil_podsim::PASSWORD);

    let output = command.env("OS_USER_DOMAIN_NAME", "Default").output().await.unwrap();

    assert!(String::from_utf8_lossy(&output.stdout).contains("Pod1"), "{output:?}");
}
