//! Each of the doctor's checks, through the program.

use sea_orm::ConnectionTrait;
use serde_json::{Value, json};
use trefoil_gateway::register_catalog;
use trefoil_store::faults::{Access, Mishap};

use super::{assert_lines, lines};
use crate::harness::{Database, Federation, eventually, id};

/// Two pods, with all that an operator should have done.
async fn healthy() -> Federation {
    let top = Federation::start(2).await;
    register_catalog(&top.app().cloud, "Central", top.url()).await.unwrap();
    for (region, zone) in [("Pod1", "az1"), ("Pod2", "az2")] {
        top.sim.pod(region).set_zones([zone; 2]);
        top.sim.pod(region).add_metadata_agents();
        let declared = json!({"vlan_ranges": ["physnet1:2000:2999"], "vni_ranges": ["1:4000"]});
        top.change_pod(region, declared).await;
    }
    top.settle().await;
    top
}

impl Federation {
    async fn doctor(&self, variables: &[(&str, &str)]) -> Value {
        self.doctor_within("60", variables).await
    }

    async fn doctor_within(&self, seconds: &str, variables: &[(&str, &str)]) -> Value {
        let run = self.run_trefoil(&["doctor", "--json", "--timeout", seconds], variables).await;
        let findings = serde_json::from_str(&run.out).expect(&run.err);
        assert_eq!(run.status, if lines(&findings, "failed").is_empty() { 0 } else { 3 });
        findings
    }

    async fn change_pod(&self, region: &str, change: Value) {
        let path = format!("/admin/v1.0/pods/{}", self.pod_id(region));
        self.admin().put(&path, json!({ "pod": change })).await.expect(200);
    }

    /// Changes the region's public endpoint whose URL starts so.
    async fn change_endpoint(&self, region: &str, url: &str, change: Value) {
        let keystone = self.admin().at(&self.sim.auth_url());
        let listed = keystone.get(&format!("/endpoints?region_id={region}&interface=public")).await;
        let listed = listed.expect(200)["endpoints"].take();
        let is_it = |it: &&Value| it["url"].as_str().unwrap().starts_with(url);
        let path =
            format!("/endpoints/{}", id(listed.as_array().unwrap().iter().find(is_it).unwrap()));
        let request = keystone.request(reqwest::Method::PATCH, &path);
        request.text(json!({ "endpoint": change }).to_string()).await.expect(200);
    }
}

#[tokio::test]
async fn a_healthy_deployment_passes_every_check_and_is_not_changed() {
    let top = healthy().await;
    top.change_pod("Pod1", json!({"pod_az_name": "az1"})).await;
    top.settle().await;
    let changes = top.calls_that_change();

    let found = top.doctor(&[]).await;

    assert_lines(&found, "failed", &[]);
    assert_lines(&found, "warning", &[]);
    assert_lines(
        &found,
        "unchecked",
        &[
            "encryption: Pod1/pod1-host1",
            "path-mtu: Pod1/pod1-host1",
            "encryption: Pod2/pod2-host1",
            "path-mtu: Pod2/pod2-host1",
        ],
    );
    let passed = lines(&found, "ok");
    let of_pod = [
        "endpoints",
        "versions",
        "extensions",
        "quotas",
        "flavors",
        "zone",
        "metadata",
        "images",
        "ranges",
        "gateways",
    ];
    let of_pod = of_pod.map(|check| format!("{check}: Pod1"));
    for check in of_pod.iter().map(String::as_str).chain(["keystone", "catalog", "database"]) {
        assert!(passed.iter().any(|line| line.starts_with(check)), "{check}: {passed:#?}");
    }
    assert_eq!(top.calls_that_change(), changes);

    let text = top.run_trefoil(&["doctor", "--timeout", "60"], &[]).await.out;
    assert!(
        text.starts_with("RESULT") && text.contains("0 failed, 0 with a warning, 4 not checked")
    );
}

#[tokio::test]
async fn without_keystone_the_database_and_the_gateways_are_still_checked() {
    let top = healthy().await;
    let found = top.doctor(&[("TREFOIL_KEYSTONE__PASSWORD", "wrong")]).await;
    assert_lines(&found, "failed", &["keystone: user trefoil: is refused"]);
    assert_lines(
        &found,
        "ok",
        &["database", "ranges: Pod1", "ranges: Pod2", "gateways", "gateways"],
    );

    let demo = [("TREFOIL_KEYSTONE__USERNAME", "demo"), ("TREFOIL_KEYSTONE__PROJECT_NAME", "demo")];
    assert_lines(
        &top.doctor(&demo).await,
        "failed",
        &["keystone: user demo: lacks the admin role"],
    );

    top.sim.keystone().stop().await;
    assert_lines(&top.doctor(&[]).await, "failed", &["keystone: *Keystone is unavailable"]);
}

#[tokio::test]
async fn a_database_that_is_missing_or_of_another_schema_is_named_and_left_alone() {
    let top = healthy().await;
    let directory = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}/missing.db", directory.path().display());
    let found = top.doctor(&[("TREFOIL_DATABASE__URL", &url)]).await;
    assert_lines(&found, "failed", &["database: sqlite: "]);
    assert_lines(&found, "ok", &["keystone", "catalog"]);
    assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 0);

    let found = top.doctor(&[("TREFOIL_DATABASE__URL", "postgres://u:hunter2@[/x")]).await;
    assert_lines(&found, "failed", &["database: postgres: "]);
    assert!(!found.to_string().contains("hunter2"), "{found}");

    let other = Database::create().await;
    let (url, newer) = (other.url(), "INSERT INTO seaql_migrations VALUES ('m9999', 0)");
    let store = trefoil_store::Store::open(&url).await.unwrap();
    let variables = [("TREFOIL_DATABASE__URL", url.as_str())];
    assert_lines(&top.doctor(&variables).await, "failed", &["pods: all: none is registered"]);
    store.read().execute_unprepared(newer).await.unwrap();
    assert_lines(&top.doctor(&variables).await, "failed", &["database: *a newer trefoil"]);
    store.read().execute_unprepared("DELETE FROM seaql_migrations").await.unwrap();
    assert_lines(&top.doctor(&variables).await, "failed", &["database: *not up to date"]);
}

#[tokio::test]
async fn the_tops_entries_must_be_in_the_catalog_and_answer() {
    let top = healthy().await;
    let found = top.doctor(&[("TREFOIL_API__REGION", "Elsewhere")]).await;
    assert_lines(&found, "failed", &["catalog: *for network, *tricircle", "catalog: *for image"]);

    let dead = top.sim.pod("Pod1").cinder();
    top.change_endpoint("Pod1", dead.url(), json!({"enabled": false})).await;
    top.change_endpoint("Central", &format!("{}/network", top.url()), json!({"url": dead.url()}))
        .await;
    dead.stop().await;
    let found = top.doctor(&[]).await;
    assert_lines(&found, "failed", &["catalog: Central: nothing answers for network, as at"]);
    let warnings = ["catalog: Central: network is listed at", "endpoints: Pod1: *gets no volumes"];
    assert_lines(&found, "warning", &warnings);
}

#[tokio::test]
async fn a_pod_that_hangs_is_asked_once_and_keeps_no_other_from_being_checked() {
    let top = healthy().await;
    let pod = top.sim.pod("Pod2");
    pod.nova().stop().await;
    pod.neutron().forget_calls();
    let _hold = pod.neutron().hold_all("*");

    let found = top.doctor_within("5", &[]).await;

    let failures = ["endpoints: Pod2: Neutron*did not answer in time", "endpoints: Pod2: Nova"];
    assert_lines(&found, "failed", &failures);
    assert_lines(
        &found,
        "unchecked",
        &["extensions: Pod2", "flavors: Pod2", "encryption", "path-mtu", "encryption", "path-mtu"],
    );
    assert_eq!(pod.neutron().count("*"), 1);
}

#[tokio::test]
async fn what_a_pod_lacks_is_named() {
    let top = healthy().await;
    top.change_pod("Pod2", json!({"pod_az_name": "elsewhere"})).await;
    top.settle().await;
    let (first, second) = (top.sim.pod("Pod1"), top.sim.pod("Pod2"));
    first.nova().set_max_microversion(60);
    first.hide_extension("port-security");
    first.hide_extension("segment");
    second.tamper("flavors", "2", &json!({"name": "other"}));
    second.placement().refuse_all("GET /resource_providers", 403, "");

    let found = top.doctor(&[]).await;

    let failures = [
        "versions: Pod1: Nova has microversion 2.60",
        "extensions: Pod1: Neutron lacks port-security",
        "endpoints: Pod2: *403",
        "flavors: Pod2: lacks m1.small",
        "zone: Pod2: Nova has no usable zone elsewhere",
    ];
    assert_lines(&found, "failed", &failures);
    assert_lines(&found, "warning", &["extensions: Pod1: Neutron lacks segment"]);
}

#[tokio::test]
async fn a_zone_that_guests_know_by_another_name_is_named() {
    let top = healthy().await;
    let differs = "zone: Pod1: guests read nova from metadata where the top says az1";
    top.sim.pod("Pod1").set_zones(["nova"; 2]);
    let found = top.doctor(&[]).await;
    assert_lines(&found, "warning", &[]);
    assert!(lines(&found, "ok").contains(&format!("{differs}; the top takes either")), "{found}");

    top.sim.pod("Pod2").set_zones(["nova"; 2]);
    top.resync_and_settle("Pod1").await;
    top.resync_and_settle("Pod2").await;
    let ambiguous =
        [&*format!("{differs}*could mean az1, az2"), "zone: Pod2: *could mean az1, az2"];
    assert_lines(&top.doctor(&[]).await, "warning", &ambiguous);

    top.change_pod("Pod2", json!({"own_zones": true, "az_name": ""})).await;
    assert_lines(&top.doctor(&[]).await, "warning", &[&format!("{differs}*is another zone")]);
}

#[tokio::test]
async fn the_service_role_is_needed_by_pods_from_2024_1() {
    let top = healthy().await;
    top.sim.add_user("only-admin", "service", &["admin"]);
    top.sim.pod("Pod1").nova().set_max_microversion(96);
    top.sim.pod("Pod2").nova().set_max_microversion(95);
    assert_lines(&top.doctor(&[]).await, "failed", &[]);

    let found = top.doctor(&[("TREFOIL_KEYSTONE__USERNAME", "only-admin")]).await;

    assert_lines(&found, "warning", &["keystone: user only-admin: lacks the service role"]);
    assert_lines(&found, "failed", &["roles: Pod1: *binding:profile"]);
}

#[tokio::test]
async fn unified_limits_that_cannot_be_raised_are_not_said_to_be() {
    let top = healthy().await;
    top.sim.use_unified_limits("Pod1");
    let higher =
        [("TREFOIL_COMPUTE__QUOTA_CORES", "21"), ("TREFOIL_COMPUTE__QUOTA_KEY_PAIRS", "101")];

    let found = top.doctor(&higher).await;

    let fixed = "quotas: Pod1: *cannot raise these: key_pairs 100 < 101, \
        metadata_items 128 < 128 + 1 for the marker";
    assert_lines(&found, "warning", &[fixed]);
    let raised = "quotas: Pod1: trefoil raises these as needed: cores 20 < 21";
    assert!(lines(&found, "ok").contains(&raised.into()), "{found}");
}

#[tokio::test]
async fn a_pod_with_a_glance_of_its_own_must_have_the_same_images() {
    let top = healthy().await;
    let glance = top.sim.glance();
    let other_name = glance.url().replace("127.0.0.1", "localhost");
    top.change_endpoint("Pod2", glance.url(), json!({ "url": other_name })).await;
    assert_lines(&top.doctor(&[]).await, "failed", &[]);

    glance.refuse_all("GET /images/*", 404, "");
    assert_lines(&top.doctor(&[]).await, "failed", &["images: Pod2: its Glance lacks tiny"]);
}

#[tokio::test]
async fn ranges_that_have_come_to_overlap_are_named() {
    let top = healthy().await;
    top.change_pod("Pod2", json!({"vlan_ranges": [], "vni_ranges": []})).await;
    let ranges = [
        ("TREFOIL_NETWORK__VLAN_RANGES", "physnet1:2999:3100,physnet2:2000:2999"),
        ("TREFOIL_NETWORK__VNI_RANGES", "4000:9000"),
    ];

    let found = top.doctor(&ranges).await;

    let failures = [
        "ranges: Pod1: its VLANs physnet1:2000:2999 overlap the top's physnet1:2999:3100, which",
        "ranges: Pod1: its VNIs 1:4000 overlap the top's 4000:9000",
    ];
    assert_lines(&found, "failed", &failures);
    assert_lines(&found, "warning", &["ranges: Pod2: declares none"]);
}

#[tokio::test]
async fn low_quotas_matter_only_if_trefoil_may_not_raise_them() {
    let top = healthy().await;
    top.sim.pod("Pod1").use_stock_quotas();
    let neutron = top.pod_neutron("Pod1");
    let mut variables = vec![
        ("TREFOIL_QUOTAS__ROUTER", "11"),
        ("TREFOIL_COMPUTE__QUOTA_CORES", "21"),
        ("TREFOIL_VOLUME__QUOTA_VOLUMES", "11"),
    ];
    let found = top.doctor(&variables).await;
    assert_lines(&found, "failed", &[]);
    assert_lines(&found, "warning", &[]);

    neutron.update("quotas", &top.sim.project_id("service"), json!({"port": 0})).await;
    let found = top.doctor(&variables).await;
    assert_lines(&found, "failed", &["quotas: Pod1: the service project has no port left"]);

    variables.push(("TREFOIL_PODS__RAISE_QUOTAS", "false"));
    let found = top.doctor(&variables).await;
    let lower = "quotas: Pod1: *router 10 < 11, cores 20 < 21, *volumes 10 < 11";
    assert_lines(&found, "warning", &[lower]);
}

#[tokio::test]
async fn a_gateway_that_is_missing_or_cannot_be_used_is_named() {
    let top = healthy().await;
    let admin = top.admin();
    let gateways = admin.get("/admin/v1.0/l2_gateways").await.expect(200)["l2_gateways"].take();
    let own = gateways.as_array().unwrap().iter().find(|it| it["host"] == "pod2-host1").unwrap();
    let path = format!("/admin/v1.0/l2_gateways/{}", id(own));

    let wrong = json!({"l2_gateway": {"credential": "not-the-credential-of-that-agent"}});
    admin.put(&path, wrong).await.expect(200);
    assert_lines(&top.doctor(&[]).await, "failed", &["gateways: Pod2/pod2-host1: *credential"]);

    let dead = top.sim.pod("Pod2").placement();
    top.change_endpoint("Pod2", dead.url(), json!({"enabled": false})).await;
    dead.stop().await;
    admin.put(&path, json!({"l2_gateway": {"url": dead.url()}})).await.expect(200);
    assert_lines(&top.doctor(&[]).await, "failed", &["gateways: Pod2/pod2-host1: *did not answer"]);

    admin.delete(&path).await.expect(200);
    assert_lines(&top.doctor(&[]).await, "failed", &["gateways: Pod2: has no L2 gateway"]);
}

#[tokio::test]
async fn a_failing_job_is_shown_with_its_error() {
    let top = healthy().await;
    top.sim.pod("Pod1").nova().refuse_all("GET /flavors/detail", 500, "Broken");
    top.resync("Pod1").await;
    let failing = "/admin/v1.0/jobs?status=FAIL&all_projects=true";
    eventually(async || top.admin().get(failing).await.expect(200)["jobs"][0].is_object()).await;

    let found = top.doctor(&[]).await;

    assert_lines(&found, "warning", &["jobs: Pod1: 1 failing"]);
    assert!(found.to_string().contains("Broken"), "{found}");
}

#[tokio::test]
async fn without_a_configuration_the_way_to_give_one_is_named() {
    let top = Federation::start(0).await;
    for command in ["doctor", "audit"] {
        let output = top.command(&[command]).env_clear().output().await.unwrap();

        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8(output.stderr).unwrap().contains("--config"));
    }
}

#[tokio::test]
async fn a_database_that_takes_no_changes_fails() {
    let top = healthy().await;
    top.app().store.set_fate(|access| (access == Access::Commit).then_some(Mishap::Outage));

    let found = top.doctor(&[]).await;

    assert_lines(&found, "failed", &["database: Central: trefoil cannot write"]);
}

#[tokio::test]
async fn a_take_over_needs_services_that_call_each_others_internal_endpoints() {
    let (top, dir) = (healthy().await, tempfile::TempDir::new().unwrap());
    let file = |name: &str, text: &str| {
        std::fs::write(dir.path().join(name), text).unwrap();
        format!("--{}-conf={}", name.split('.').next().unwrap(), dir.path().join(name).display())
    };
    let doctor = async |files: &[&str]| {
        let words = [&["doctor", "--json", "--take-over", "Pod1"], files].concat();
        let run = top.run_trefoil(&words, &[]).await;
        let mut found: Vec<Value> = serde_json::from_str(&run.out).expect(&run.err);
        found.retain(|it| it["check"] == "take-over");
        Value::from(found)
    };
    let stock = "[DEFAULT]\nlog_dir = C:\\logs\n[nova]\n#endpoint_type = internal\n[cinder]\n";
    let (nova, neutron) = (file("nova.conf", stock), file("neutron.conf", stock));

    let found = doctor(&[&nova, &neutron]).await;
    assert_lines(&found, "failed", &["take-over: Pod1/nova", "take-over: Pod1/neutron"]);
    assert_lines(&found, "unchecked", &["take-over: Pod1/cinder"]);
    assert!(found.to_string().contains("[cinder] catalog_info = volumev3::internalURL"));
    let before = top.app().cloud.public_urls("Pod1").await.unwrap();
    assert_eq!(top.run_trefoil(&["catalog", "take-over", "Pod1", &nova], &[]).await.status, 3);
    assert_eq!(top.app().cloud.public_urls("Pod1").await.unwrap(), before);

    let mended = [
        file("nova.more", "\u{feff}[cinder]\r\ncatalog_info=volumev3:cinderv3:internalURL \r\n"),
        file("neutron.more", "[Nova]\nendpoint_type = public\n[nova]\nendpoint_type: \"admin\"\n"),
        file("cinder.conf", "[nova]\nfilters = a,\n  b\ninterface = internal\n"),
    ];
    let found = doctor(&[&nova, &neutron, &mended[0], &mended[1], &mended[2]]).await;
    assert_eq!(lines(&found, "ok").len(), 5, "{found}");
    assert!(doctor(&["--nova-conf=missing"]).await.to_string().contains("cannot read missing"));
}
