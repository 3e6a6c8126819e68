use serde_json::{Value, json};

use super::{Operator, at, pod_path, refused};
use crate::harness::{Federation, NOBODY, merged, on};

fn routing(top: &Federation, top_id: &str) -> Value {
    json!({
        "resource_type": "router",
        "top_id": top_id,
        "bottom_id": "bottom",
        "pod_id": top.pod_id("Pod1"),
        "project_id": top.admin().project_id,
    })
}

#[tokio::test]
async fn an_operators_routing_is_written_changed_and_deleted() {
    let top = Federation::start(2).await;
    let operator = Operator::of(&top);

    let created = operator.create("routings", routing(&top, "top")).await;
    assert_eq!(merged(&created, &routing(&top, "top")), created);
    assert!(created["id"].is_i64() && created["managed"] == false);
    refused(operator.delete(&pod_path(&top, "Pod1")).await, 409, "holds 1 routing.");

    let (path, change) = (at("routings", &created), json!({"pod_id": top.pod_id("Pod2")}));
    let changed = operator.update(&path, change).await;
    assert_eq!(changed["pod_id"], top.pod_id("Pod2"));
    assert_eq!(changed["bottom_id"], "bottom");
    assert_eq!(operator.show(&path).await, changed);

    assert_eq!(operator.delete(&path).await.expect(200), Value::Null);
    operator.get(&path).await.refused(404, "itemNotFound");
    assert_ne!(operator.create("routings", routing(&top, "top")).await["id"], created["id"]);
}

#[tokio::test]
async fn bad_routings_are_refused() {
    let top = Federation::start(1).await;
    let operator = Operator::of(&top);
    let good = routing(&top, "first");
    let first = operator.create("routings", good.clone()).await;
    operator.create("routings", routing(&top, "second")).await;

    let mut cases = vec![
        (json!({"resource_type": "l2_gateway_port"}), 400, "resource_type"),
        (json!({"pod_id": NOBODY}), 400, "no pod"),
        (json!({"top_id": "x".repeat(256)}), 400, "top_id"),
        (json!({"top_id": "second"}), 409, "already exists"),
    ];
    for name in good.as_object().unwrap().keys() {
        cases.push((json!({name: " "}), 400, name.trim_end_matches("_id")));
        let without = merged(&good, &json!({name: null}));
        refused(operator.post("routings", without).await, 400, &format!("{name} is required"));
    }
    for (bad, status, cause) in cases {
        refused(operator.post("routings", merged(&good, &bad)).await, status, cause);
        refused(operator.put(&at("routings", &first), bad).await, status, cause);
    }
    assert_eq!(operator.show(&at("routings", &first)).await, first);

    for query in ["limit=x", "marker=x", "marker=7", "id=x", "created_at=today", "all_projects=x"] {
        operator.get(&format!("routings?{query}")).await.refused(400, "badRequest");
    }
}

#[tokio::test]
async fn lists_are_scoped_filtered_and_paged_over_both_kinds() {
    let top = Federation::start(1).await;
    let (operator, demo) = (Operator::of(&top), top.demo());
    let network = demo.network("10.0.0.0/24").await;
    demo.nova().boot(on(&network, "az1")).await;
    top.settle().await;
    let own = operator.create("routings", routing(&top, "own")).await;
    let in_demo = json!({"project_id": demo.project_id});
    operator.create("routings", merged(&routing(&top, "demo's"), &in_demo)).await;

    assert_eq!(operator.list("routings").await, std::slice::from_ref(&own));
    let all = operator.list("routings?all_projects=true&limit=0").await;
    assert!(all.len() >= 6 && all.is_sorted_by(|a, b| a["id"].as_i64() > b["id"].as_i64()));
    let demos = format!("routings?project_id={}", demo.project_id);
    assert_eq!(
        operator.list(&demos).await,
        all[..].iter().filter(|row| **row != own).cloned().collect::<Vec<_>>()
    );
    for limit in 1..=3 {
        let paged = operator.walk(&format!("{demos}&limit={limit}")).await;
        assert_eq!(paged, operator.list(&demos).await);
    }

    for row in &all {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        for (name, value) in row.as_object().unwrap().iter().filter(|(name, _)| *name != "managed")
        {
            query.append_pair(name, value.to_string().trim_matches('"'));
        }
        let path = format!("routings?{}", query.finish());
        assert_eq!(operator.list(&path).await, std::slice::from_ref(row));
    }
    let copy = &operator.list(&format!("{demos}&top_id={network}&resource_type=network")).await[0];
    assert_eq!(copy["bottom_id"], top.sim.pod("Pod1").list("networks")[0]["id"]);
}

#[tokio::test]
async fn no_routing_makes_trefoil_touch_what_is_not_its_own() {
    let top = Federation::start(1).await;
    let (operator, demo, pod) = (Operator::of(&top), top.demo(), top.sim.pod("Pod1"));
    let in_pod = demo.at(pod.neutron().url());
    let foreign = in_pod.create("networks", json!({"name": "not trefoil's"})).await;
    let (used, unused) = (demo.network("10.0.0.0/24").await, demo.network("10.0.1.0/24").await);
    let server = demo.nova().boot(on(&used, "az1")).await;
    let to_foreign = |top_id: &str| {
        let target = json!({"resource_type": "network", "bottom_id": foreign["id"]});
        merged(&routing(&top, top_id), &target)
    };

    let managed = format!("routings?all_projects=true&top_id={used}&resource_type=network");
    let managed = at("routings", &operator.list(&managed).await[0]);
    refused(operator.put(&managed, json!({"bottom_id": foreign["id"]})).await, 409, "managed");
    refused(operator.post("routings", to_foreign(&used)).await, 409, "already exists");
    refused(operator.post("routings", to_foreign(&unused)).await, 409, "manages");
    // To a job, this would look like the copy of a deleted network.
    let orphan = operator.create("routings", to_foreign(NOBODY)).await;

    demo.nova().destroy(&server).await;
    operator.resync().await;
    top.settle().await;
    operator.delete(&at("routings", &orphan)).await.expect(200);
    top.settle().await;
    assert_eq!(in_pod.list("networks").await, [foreign]);
}
