//! Adding such a pod, renewing its login and removing it.

use std::sync::atomic::{AtomicBool, Ordering};

use sea_orm::EntityTrait;
use serde_json::{Value, json};
use trefoil_pods::foreign::CredentialKey;
use trefoil_podsim::{PASSWORD, Sim};
use trefoil_store::table::{counterpart, pod};

use super::{AWAY, Hybrid, PODS, login};
use crate::harness::{eventually, merged};

fn by_credential(away: &Sim, id: &str) -> Value {
    away.add_application_credential("admin", id);
    let identity = json!({"methods": ["application_credential"], "application_credential": {"id": id, "secret": PASSWORD}});
    json!({"pod": {"keystone": {"auth_url": away.auth_url(), "auth": {"identity": identity}}}})
}

#[tokio::test]
async fn a_login_that_cannot_work_is_refused_with_its_cause_and_leaves_nothing() {
    let Hybrid { top, away } = Hybrid::apart(|_| ()).await;
    let good = login(&away);
    let replaced =
        |old: &str, new: &str| serde_json::from_str(&good.to_string().replace(old, new)).unwrap();
    let cases: [(Value, &str); 8] = [
        (replaced(PASSWORD, "wrong"), "refuses the login"),
        (replaced("admin", "demo"), "role admin"),
        (replaced("[\"password\"]", "[\"token\"]"), "a password or an application credential"),
        (replaced("http://", "ftp://"), "http or https"),
        (merged(&good, &json!({"region_name": null})), "one of: Pod1, Pod2"),
        (merged(&good, &json!({"interface": "secret"})), "public, internal or admin"),
        (merged(&good, &json!({"ca_certificates": "none"})), "not in PEM"),
        (login(&top.sim), "the top's own Keystone"),
    ];
    let add = |name: &str, keystone: Value| {
        top.admin().post(
            PODS,
            json!({"pod": {"region_name": name, "az_name": "az2", "keystone": keystone}}),
        )
    };
    for (keystone, cause) in cases {
        let message = add(AWAY, keystone).await.refused(400, "badRequest");
        assert!(message.contains(cause) && !message.contains(PASSWORD), "{message}");
    }
    add("Pod1", good).await.expect(409);
    assert_eq!(away.accounts("domains").len(), 0);

    let top = top.restart(async |config| config.jobs.credential_key = None).await;
    let pod = json!({"pod": {"region_name": AWAY, "az_name": "az2", "keystone": login(&away)}});
    assert!(
        top.admin().post(PODS, pod).await.expect(409).to_string().contains("pods.credential_key")
    );
}

#[tokio::test]
async fn the_login_is_replaced_without_a_failed_request() {
    let both = Hybrid::start().await;
    let (admin, demo, path) = (both.top.admin(), both.top.demo(), both.path());
    admin.put(&path, by_credential(&both.away, "old")).await.expect(200);
    let (server, _) = both.boot(&demo, json!({})).await;

    let is_done = AtomicBool::new(false);
    let using = async {
        while !is_done.load(Ordering::Relaxed) {
            assert_eq!(demo.nova().server(&server).await["status"], "ACTIVE");
        }
    };
    let rotating = async {
        let other = Sim::start(1).await.unwrap();
        let refusal = admin.put(&path, by_credential(&other, "other")).await;
        assert!(refusal.refused(400, "badRequest").contains("another cloud"));
        admin.put(&path, by_credential(&both.away, "new")).await.expect(200);
        both.away.remove_application_credential("old");
        both.boot(&both.top.alt(), json!({})).await;
        is_done.store(true, Ordering::Relaxed);
    };
    tokio::join!(using, rotating);
}

#[tokio::test]
async fn the_database_holds_no_login_and_another_key_needs_only_the_login_again() {
    let both = Hybrid::start().await;
    let (server, _) = both.boot(&both.top.demo(), json!({})).await;
    let db = both.top.app().store.read();
    let rows = (
        pod::Entity::find().all(db).await.unwrap(),
        counterpart::Entity::find().all(db).await.unwrap(),
    );
    let stored = format!("{rows:?} {}", both.top.admin().get(&both.path()).await.expect(200));
    let users = both.away.accounts("users");
    for password in users.iter().map(|it| it["_password"].as_str().unwrap()).chain([PASSWORD]) {
        assert!(!stored.contains(password), "{password}");
    }

    let (path, key) = (both.path(), CredentialKey::parse(&CredentialKey::generate()).ok());
    let top = both.top.restart(async |config| config.jobs.credential_key = key).await;
    assert_eq!(top.demo().nova().server(&server).await["status"], "UNKNOWN");
    top.admin().put(&path, json!({"pod": {"keystone": login(&both.away)}})).await.expect(200);
    assert_eq!(top.demo().nova().server(&server).await["status"], "ACTIVE");
}

#[tokio::test]
async fn removing_the_pod_leaves_nothing_there() {
    let both = Hybrid::start().await;
    let (admin, demo, flavors) = (both.top.admin(), both.top.demo(), both.pod().list("flavors"));
    let flavor = json!({"id": "big", "name": "big", "vcpus": 1, "ram": 64, "disk": 1});
    admin.nova().post("flavors", json!({ "flavor": flavor })).await.expect(200);
    admin.cinder().create_type(json!({"name": "fast"})).await;
    let (server, _) = both.boot(&demo, json!({"flavorRef": "big"})).await;
    admin.delete(&both.path()).await.expect(409);
    demo.nova().destroy(&server).await;

    both.pod().nova().stop().await;
    eventually(async || admin.delete(&both.path()).await.body.to_string().contains("--force"))
        .await;
    both.pod().nova().start();
    admin.delete(&both.path()).await.expect(200);

    for kind in ["domains", "projects", "users"] {
        assert_eq!(both.away.accounts(kind), Vec::<Value>::new());
    }
    assert_eq!((both.away.images(), both.away.granted_roles()), (vec![], vec![]));
    assert_eq!((both.pod().list("flavors"), both.pod().list("types").len()), (flavors, 1));
}

#[tokio::test]
async fn a_pod_that_is_gone_is_removed_by_force() {
    let both = Hybrid::start().await;
    both.pod().stop().await;
    both.away.keystone().stop().await;

    both.top.admin().delete(&both.path()).await.expect(409);
    both.top.admin().delete(&format!("{}?force=true", both.path())).await.expect(200);
}

#[tokio::test]
async fn a_cloud_is_not_added_twice_nor_without_a_project() {
    let both = Hybrid::start().await;
    let mut unscoped = login(&both.away);
    unscoped["auth"].as_object_mut().unwrap().remove("scope");

    for (login, status, cause) in
        [(login(&both.away), 409, "is pod Away already"), (unscoped, 400, "must name a project")]
    {
        let pod = json!({"pod": {"region_name": "Twice", "az_name": "az3", "keystone": login}});
        let refusal = both.top.admin().post(PODS, pod).await.expect(status);
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}
