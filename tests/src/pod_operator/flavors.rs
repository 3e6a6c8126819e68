//! A pod's own flavor gets only what was set through the top.

use serde_json::{Value, json};

use super::{Operator, stock_pods};
use crate::harness::{Federation, texts};

/// Private flavor `9`, which `demo` may use.
async fn make_gpu(operator: &Operator, ram: i64) {
    let flavor = json!({
        "id": "9", "name": "gpu", "ram": ram, "vcpus": 1, "disk": 1,
        "os-flavor-access:is_public": false,
    });
    operator.nova.post("/v2.1/flavors", json!({"flavor": flavor})).await.expect(200);
    operator.flavor_action("9", "addTenantAccess").await;
}

async fn set_specs(operator: &Operator, specs: Value) {
    let body = json!({"extra_specs": specs});
    operator.nova.post("/v2.1/flavors/9/os-extra_specs", body).await.expect(200);
}

fn specs(top: &Federation, region: &str) -> Value {
    top.sim.pod(region).get("flavors", "9").unwrap()["extra_specs"].take()
}

async fn access(operator: &Operator) -> Value {
    operator.nova.get("/v2.1/flavors/9/os-flavor-access").await.expect(200)["flavor_access"].take()
}

#[tokio::test]
async fn the_catalog_and_its_copies_follow_the_pod_that_a_flavor_came_from() {
    let top = stock_pods(2).await;
    let (home, other) = (Operator::of(&top, "Pod1"), Operator::of(&top, "Pod2"));
    make_gpu(&home, 64).await;
    set_specs(&home, json!({"a": "1"})).await;
    top.resync_and_settle("Pod1").await;
    top.demo().nova().boot(json!({"flavorRef": "9", "availability_zone": "az2"})).await;

    home.flavor_action("9", "removeTenantAccess").await;
    home.nova.delete("/v2.1/flavors/9/os-extra_specs/a").await.expect(200);
    set_specs(&home, json!({"b": "2"})).await;
    set_specs(&other, json!({"local": "3"})).await;
    top.resync_and_settle("Pod1").await;

    assert_eq!([access(&home).await, access(&other).await], [json!([]), json!([])]);
    assert_eq!(specs(&top, "Pod1"), json!({"b": "2"}));
    assert_eq!(specs(&top, "Pod2"), json!({"b": "2", "local": "3"}));
    top.demo().nova().get("flavors/9").await.refused(404, "itemNotFound");
    let shown = top.admin().nova().get("flavors/9/os-extra_specs").await.expect(200);
    assert_eq!(shown["extra_specs"], json!({"b": "2"}));
}

#[tokio::test]
async fn two_pods_own_flavors_differ_in_all_that_was_not_set_through_the_top() {
    let top = stock_pods(2).await;
    let operators = ["Pod1", "Pod2"].map(|region| Operator::of(&top, region));
    for (operator, name) in operators.iter().zip(["one", "two"]) {
        make_gpu(operator, 64).await;
        set_specs(operator, json!({"own": name, "tier": name})).await;
    }
    operators[0].flavor_action("9", "removeTenantAccess").await;
    top.resync_and_settle("Pod1").await;

    let tier = json!({"extra_specs": {"tier": "one"}});
    top.admin().nova().post("flavors/9/os-extra_specs", tier).await.expect(200);
    top.settle().await;

    assert_eq!(specs(&top, "Pod2"), json!({"own": "two", "tier": "one"}));
    assert_eq!(access(&operators[0]).await, json!([]));
    let nova = top.demo().nova();
    let server = nova.boot(json!({"flavorRef": "9"})).await;
    assert!(top.sim.pod("Pod2").get("servers", &server).is_some());
    let closed = nova.try_boot(json!({"flavorRef": "9", "availability_zone": "az1"})).await;
    assert!(closed.refused(400, "badRequest").contains("no access"));

    let revoke = json!({"removeTenantAccess": {"tenant": top.demo().project_id}});
    top.admin().nova().post("flavors/9/action", revoke).await.expect(200);
    top.settle().await;
    assert_eq!(access(&operators[1]).await, json!([]));
}

#[tokio::test]
async fn a_flavor_that_its_operator_deletes_is_not_made_again() {
    let top = stock_pods(2).await;
    let nova = top.demo().nova();
    let listed = async || {
        texts(nova.get("flavors").await.expect(200)["flavors"].as_array().unwrap(), "id").concat()
    };

    for (region, left) in [("Pod1", "12"), ("Pod2", "1")] {
        Operator::of(&top, region).nova.delete("/v2.1/flavors/2").await.expect(202);
        top.resync_and_settle(region).await;

        assert!(top.sim.pod("Pod1").get("flavors", "2").is_none());
        assert_eq!(listed().await, left);
    }
}

#[tokio::test]
async fn a_flavor_that_its_operator_replaces_is_replaced_everywhere() {
    let top = stock_pods(2).await;
    let home = Operator::of(&top, "Pod1");
    make_gpu(&home, 64).await;
    top.resync_and_settle("Pod1").await;

    home.nova.delete("/v2.1/flavors/9").await.expect(202);
    make_gpu(&home, 128).await;
    top.resync_and_settle("Pod1").await;

    for pod in top.sim.pods() {
        assert_eq!(pod.get("flavors", "9").unwrap()["ram"], 128);
    }
    assert_eq!(top.demo().nova().get("flavors/9").await.expect(200)["flavor"]["ram"], 128);
}

#[tokio::test]
async fn a_deletion_at_the_top_does_not_reach_a_flavor_that_is_made_afterwards() {
    let top = stock_pods(1).await;
    let operator = Operator::of(&top, "Pod1");
    make_gpu(&operator, 64).await;
    top.resync_and_settle("Pod1").await;
    top.admin().nova().delete("flavors/9").await.expect(202);
    top.settle().await;

    make_gpu(&operator, 64).await;
    top.resync_and_settle("Pod1").await;

    top.demo().nova().boot(json!({"flavorRef": "9"})).await;
}
