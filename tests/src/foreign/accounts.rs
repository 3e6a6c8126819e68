//! Counterparts and stand-ins.

use std::time::Duration;

use serde_json::{Value, json};

use super::{AWAY, Hybrid};
use crate::harness::{User, eventually, id, inside, on, texts};

const COUNTERPARTS: &str = "/admin/v1.0/counterparts";

#[tokio::test]
async fn a_network_spans_both_clouds_and_the_last_resource_takes_its_project_along() {
    let both = Hybrid::start().await;
    let (top, demo) = (&both.top, both.top.demo());
    assert_eq!(demo.nova().servers("/detail").await.len(), 0);
    assert_eq!(demo.cinder().list("volumes").await.len(), 0);
    assert_eq!(both.counterpart(&demo.project_id).await, None);
    let own = ["projects", "users"].map(|kind| both.away.accounts(kind));

    let network = demo.network("10.0.0.0/24").await;
    demo.nova()
        .post("os-keypairs", json!({"keypair": {"name": "mine", "public_key": "ssh-rsa AAAA"}}))
        .await
        .expect(201);
    let near = demo.nova().boot(on(&network, "az1")).await;
    let (far, _) =
        both.boot(&demo, json!({"networks": [{"uuid": network}], "key_name": "mine"})).await;
    let volume = demo.cinder().create(inside("az2")).await;
    top.settle().await;

    let counterpart = both.counterpart(&demo.project_id).await.unwrap();
    assert_eq!(texts(&both.pod().list("servers"), "tenant_id"), [&counterpart]);
    assert_eq!(texts(&both.pod().list("networks"), "project_id"), [&counterpart]);
    let shown = top.admin().get(&format!("/admin/v1.0/networks/{network}")).await.expect(200);
    assert_eq!(shown["network"]["sync"], "in_sync", "{shown}");
    assert_eq!(top.app().jobs.audit().await.unwrap().len(), 0);

    for server in [near, far] {
        demo.nova().destroy(&server).await;
    }
    demo.cinder().delete(&format!("volumes/{volume}")).await.expect(202);
    eventually(async || ["projects", "users"].map(|kind| both.away.accounts(kind)) == own).await;
    assert_eq!(both.away.leftovers(), Vec::<String>::new());
    assert_eq!(both.pod().find("security-groups", "project_id", &counterpart).len(), 0);

    both.boot(&demo, json!({"networks": [{"uuid": network}], "key_name": "mine"})).await;
    assert_ne!(both.counterpart(&demo.project_id).await.unwrap(), counterpart);
}

#[tokio::test]
async fn the_pod_sees_no_token_of_the_tops_and_users_see_no_id_of_the_pods() {
    let both = Hybrid::start().await;
    let (top, demo, admin) = (&both.top, both.top.demo(), both.top.admin());
    let network = demo.network("10.0.0.0/24").await;
    let (server, in_pod) = both.boot(&demo, json!({"networks": [{"uuid": network}]})).await;
    let volume = demo.cinder().create(inside("az2")).await;
    demo.cinder().snapshot(&volume).await;
    let counterpart = both.counterpart(&demo.project_id).await.unwrap();
    let fault = json!({"fault": {"message": format!("Project {counterpart} is over its quota")}});
    both.pod().tamper("servers", &in_pod, &fault);

    let mut seen = Vec::new();
    for user in [&demo, &top.reader(), &admin] {
        let all = if user.project_id == admin.project_id { "?all_tenants=1" } else { "" };
        for path in [
            format!("servers/detail{all}"),
            format!("servers/{server}"),
            format!("servers/{server}/os-instance-actions"),
            format!("os-simple-tenant-usage/{}", demo.project_id),
        ] {
            seen.push(user.nova().get(&path).await.expect(200));
        }
        for path in [
            format!("volumes/detail{all}"),
            format!("volumes/{volume}"),
            format!("snapshots/detail{all}"),
        ] {
            seen.push(user.cinder().get(&path).await.expect(200));
        }
    }

    let seen = Value::from(seen).to_string();
    for account in [both.away.accounts("projects"), both.away.accounts("users")].concat() {
        assert!(!seen.contains(id(&account)), "{account} in {seen}");
    }
    assert!(seen.contains(&format!("Project {} is over", demo.project_id)));
    let shown = demo.nova().server(&server).await;
    assert_eq!(
        [&shown["tenant_id"], &shown["user_id"]],
        [&demo.project_id, &top.sim.user_id("demo")]
    );
    let by_user = format!("?all_tenants=1&user_id={}", top.sim.user_id("demo"));
    assert_eq!(texts(&admin.nova().servers(&by_user).await, "id"), [&server]);
    for call in both.calls().iter().filter(|call| call.path != "/") {
        assert!(call.user.starts_with("trefoil-") && !call.has_service_token, "{call:?}");
    }
}

#[tokio::test]
async fn a_tenants_calls_are_made_with_one_role_in_one_project() {
    let both = Hybrid::start().await;
    let (demo, alt) = (both.top.demo(), both.top.alt());
    let before = both.away.granted_roles();
    let (server, _) = both.boot(&demo, json!({})).await;
    both.top.reader().nova().server(&server).await;

    let counterpart = both.counterpart(&demo.project_id).await.unwrap();
    let mut granted = both.away.granted_roles();
    granted.retain(|grant| !before.contains(grant));
    granted.sort();
    assert_eq!(granted, ["member", "reader"].map(|role| (counterpart.clone(), role.to_owned())));
    both.top.reader().nova().act(&server, json!({"os-stop": null})).await.expect(403);
    alt.nova().get(&format!("servers/{server}")).await.expect(404);
    assert_eq!(alt.nova().servers("").await.len(), 0);
    assert_eq!(both.counterpart(&alt.project_id).await, None);
}

#[tokio::test]
async fn first_uses_at_once_make_one_counterpart_even_after_a_lost_reply() {
    let both = Hybrid::start().await;
    let (demo, before) = (both.top.demo(), both.away.accounts("projects").len());
    both.away.keystone().lose_next_reply("POST /projects");
    both.away.keystone().lose_next_reply("POST /users");

    let cinder = demo.cinder();
    for _ in 0..3 {
        futures::future::join_all([(); 3].map(|()| cinder.try_create(inside("az2")))).await;
    }

    assert!(both.pod().list("volumes").len() >= 3);
    assert_eq!(both.away.accounts("projects").len(), before + 1);
}

#[tokio::test]
async fn the_pods_own_projects_show_only_once_they_are_mapped() {
    let both = Hybrid::start().await;
    let (top, demo, admin) = (&both.top, both.top.demo(), both.top.admin());
    let image = both.away.add_image(&json!({}));
    let own =
        |url, prefix| User::new(url, prefix, both.away.token("alt"), both.away.project_id("alt"));
    let network = own(both.pod().neutron().url(), "").network("10.9.0.0/24").await;
    let server = json!({"server": {"name": "old", "flavorRef": "1", "imageRef": image, "networks": [{"uuid": network}]}});
    let server = own(both.pod().nova().url(), "").post("/v2.1/servers", server).await.expect(202);
    let server = id(&server["server"]);
    let volumes = format!("/v3/{}/volumes", both.away.project_id("alt"));
    own(both.pod().cinder().url(), "")
        .post(&volumes, json!({"volume": {"size": 1}}))
        .await
        .expect(202);
    let listed = async || {
        top.resync_and_settle(AWAY).await;
        let summary = admin.cinder().get("volumes/summary?all_tenants=1").await.expect(200);
        [
            admin.nova().servers("?all_tenants=1").await.len() as i64,
            admin.cinder().list("volumes?all_tenants=1").await.len() as i64,
            summary["volume-summary"]["total_count"].as_i64().unwrap(),
            demo.nova().usage().await[0],
        ]
    };
    assert_eq!(listed().await, [0; 4]);
    admin.nova().get(&format!("servers/{server}")).await.expect(404);
    let adoption = json!({"adoption": {"pod_id": top.pod_id(AWAY), "project_id": demo.project_id}});
    admin.post("/admin/v1.0/adoptions", adoption.clone()).await.expect(409);

    let map = |user: &User, name: &str| {
        let wanted =
            json!({"pod_id": top.pod_id(AWAY), "project_id": user.project_id, "pod_project": name});
        admin.post(COUNTERPARTS, json!({ "counterpart": wanted }))
    };
    assert!(
        map(&demo, "nothing").await.refused(400, "badRequest").contains("no project 'nothing'")
    );
    let mapped = map(&demo, "alt").await.expect(200);
    map(&top.alt(), "alt").await.expect(409);
    assert_eq!(listed().await, [1; 4]);
    let user = demo.nova().server(server).await["user_id"].take();
    assert!(user.as_str().unwrap().starts_with("outsider-"));

    let adopted = admin.post("/admin/v1.0/adoptions", adoption).await.expect(200);
    top.settle().await;
    assert_eq!(demo.show("networks", &network).await["project_id"], *demo.project_id);
    let near = demo.nova().boot(on(&network, "az1")).await;
    let mapping = format!("{COUNTERPARTS}/{}", id(&mapped["counterpart"]));
    admin.delete(&mapping).await.expect(409);

    demo.nova().destroy(&near).await;
    let adoption = format!("/admin/v1.0/adoptions/{}", id(&adopted["adoption"]));
    eventually(async || admin.delete(&adoption).await.status == 200).await;
    eventually(async || admin.delete(&mapping).await.status == 200).await;
    assert_eq!(listed().await, [0; 4]);
    assert_eq!(both.pod().get("servers", server).unwrap()["status"], "ACTIVE");
    eventually(async || {
        both.away.granted_roles().iter().all(|it| it.0 != both.away.project_id("alt"))
    })
    .await;
}

#[tokio::test]
async fn only_that_pod_suffers_while_its_keystone_hangs() {
    let adjust = |config: &mut trefoil_gateway::Config| {
        config.compute.read_deadline = Duration::from_millis(500);
        config.clients.probe_timeout = Duration::from_millis(500);
    };
    let both = Hybrid::start_with(json!({}), adjust).await;
    let (demo, alt) = (both.top.demo(), both.top.alt());
    let (far, _) = both.boot(&demo, json!({})).await;
    let hold = both.away.keystone().hold_all("*");

    let near = alt.nova().boot(inside("az1")).await;
    assert_eq!(texts(&alt.nova().servers("/detail").await, "status"), ["ACTIVE"]);
    assert_eq!(both.top.reader().nova().server(&far).await["status"], "UNKNOWN");
    alt.nova().destroy(&near).await;

    drop(hold);
    eventually(async || both.top.reader().nova().server(&far).await["status"] == "ACTIVE").await;
}
