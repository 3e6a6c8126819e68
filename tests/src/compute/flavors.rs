//! One catalog, which every pod follows.

use serde_json::{Value, json};

use super::in_pod;
use crate::harness::{Federation, Nova, texts};

fn flavor(id: &str, name: &str, ram: i64) -> Value {
    json!({"flavor": {"id": id, "name": name, "ram": ram, "vcpus": 1, "disk": 1}})
}

async fn ids(nova: &Nova, query: &str) -> String {
    let listed = nova.get(&format!("flavors{query}")).await.expect(200);
    texts(listed["flavors"].as_array().unwrap(), "id").concat()
}

#[tokio::test]
async fn the_catalog_starts_as_what_the_pods_have_and_lists_as_nova_does() {
    let top = Federation::start(2).await;
    let nova = top.demo().nova();
    assert_eq!(ids(&nova, "").await, "12");
    top.admin().nova().post("flavors", flavor("3", "a", 99_999)).await.expect(200);

    assert_eq!(ids(&nova, "/detail?sort_key=name").await, "321");
    assert_eq!(ids(&nova, "?minRam=99999").await, "3");
    assert_eq!(ids(&nova, "?marker=1&limit=1").await, "2");
    for query in ["marker=9", "minRam=x", "sort_key=x", "sort_dir=x", "x=1"] {
        nova.get(&format!("flavors?{query}")).await.refused(400, "badRequest");
    }
    assert_eq!(nova.at(1).get("flavors/3").await.expect(200)["flavor"]["swap"], "");
}

#[tokio::test]
async fn an_admins_changes_reach_a_pod_that_was_down() {
    let top = Federation::start(2).await;
    let (admin, pod) = (top.admin().nova(), top.sim.pod("Pod2"));
    top.settle().await;
    pod.stop().await;

    admin.delete("flavors/1").await.expect(202);
    admin.delete("flavors/2").await.expect(202);
    admin.post("flavors", flavor("2", "m1.tiny", 77)).await.expect(200);
    admin
        .post("flavors/2/os-extra_specs", json!({"extra_specs": {"a": 1, "b": "2"}}))
        .await
        .expect(200);
    admin.delete("flavors/2/os-extra_specs/b").await.expect(200);
    admin.put("flavors/2", json!({"flavor": {"description": "new"}})).await.expect(200);
    pod.start();
    top.resync_and_settle("Pod2").await;

    for region in ["Pod1", "Pod2"] {
        let [seen] = &top.sim.pod(region).list("flavors")[..] else { panic!("not one flavor") };
        let seen = json!([seen["id"], seen["ram"], seen["extra_specs"], seen["description"]]);
        assert_eq!(seen, json!(["2", 77, {"a": "1"}, "new"]));
    }
    assert_eq!(ids(&admin, "").await, "2");
}

#[tokio::test]
async fn a_private_flavor_is_for_the_projects_that_have_access() {
    let top = Federation::start(1).await;
    let (admin, demo) = (top.admin().nova(), top.demo());
    let mut private = flavor("9", "private", 64);
    private["flavor"]["os-flavor-access:is_public"] = json!(false);
    admin.post("flavors", private).await.expect(200);
    let grant = json!({"addTenantAccess": {"tenant": demo.project_id}});
    admin.post("flavors/9/action", grant.clone()).await.expect(200);
    admin.post("flavors/9/action", grant).await.refused(409, "conflictingRequest");

    demo.nova().boot(json!({"flavorRef": "9"})).await;
    top.alt().nova().try_boot(json!({"flavorRef": "9"})).await.refused(400, "badRequest");
    assert_eq!(ids(&demo.nova(), "").await, "129");
    assert_eq!(ids(&top.alt().nova(), "?is_public=none").await, "12");
    assert_eq!(ids(&admin, "?is_public=false").await, "9");
}

#[tokio::test]
async fn a_pods_own_flavor_is_left_alone_and_the_pod_is_avoided() {
    let top = Federation::start(2).await;
    let (admin, nova) = (top.admin(), top.demo().nova());
    assert_eq!(ids(&nova, "").await, "12");
    top.settle().await;
    in_pod(&top, &admin, "Pod1")
        .post("/v2.1/flavors", flavor("7", "theirs", 1024))
        .await
        .expect(200);

    admin.nova().post("flavors", flavor("7", "ours", 64)).await.expect(200);
    top.settle().await;

    assert_eq!(top.sim.pod("Pod1").get("flavors", "7").unwrap()["name"], "theirs");
    let refusal = nova.try_boot(json!({"flavorRef": "7", "availability_zone": "az1"})).await;
    assert!(refusal.refused(400, "badRequest").contains("flavor 7"));
    let server = nova.boot(json!({"flavorRef": "7"})).await;
    assert_eq!(nova.server(&server).await["OS-EXT-AZ:availability_zone"], "az2");
}

#[tokio::test]
async fn bad_changes_are_refused() {
    let top = Federation::start(1).await;
    let admin = top.admin().nova();
    top.demo().nova().post("flavors", flavor("3", "a", 1)).await.refused(403, "forbidden");
    top.demo().nova().delete("flavors/1").await.refused(403, "forbidden");
    admin.post("flavors", flavor("1", "a", 1)).await.refused(409, "conflictingRequest");
    admin.post("flavors", flavor("3", "M1.Tiny", 1)).await.refused(409, "conflictingRequest");
    for body in
        [flavor("a/b", "a", 1), flavor("3", "", 1), flavor("3", "a", 0), json!({"flavor": {}})]
    {
        admin.post("flavors", body).await.refused(400, "badRequest");
    }
    for specs in [json!({"a/b": "1"}), json!({"a": []}), json!({"a": null})] {
        admin
            .post("flavors/1/os-extra_specs", json!({"extra_specs": specs}))
            .await
            .refused(400, "badRequest");
    }
    assert_eq!(ids(&admin, "").await, "12");
}

#[tokio::test]
async fn a_flavor_that_a_pod_refuses_holds_up_no_other() {
    let top = Federation::start(1).await;
    let nova = top.admin().nova();
    top.sim.pod("Pod1").nova().refuse_all("POST /flavors", 409, "");
    nova.post("flavors", flavor("0", "refused", 64)).await.expect(200);

    nova.boot(json!({"flavorRef": "1"})).await;
    nova.try_boot(json!({"flavorRef": "0"})).await.refused(400, "badRequest");

    top.sim.pod("Pod1").nova().heal();
    top.resync_and_settle("Pod1").await;
    nova.boot(json!({"flavorRef": "0"})).await;
}
