use serde_json::json;

use super::{Operator, at, pod_path, refused};
use crate::harness::{Federation, NOBODY};

#[tokio::test]
async fn a_project_has_one_active_binding_in_each_zone() {
    let top = Federation::start(3).await;
    let operator = Operator::of(&top);
    operator.update(&pod_path(&top, "Pod2"), json!({"az_name": "az1"})).await;
    let pair = |region| json!({"tenant_id": "ours", "pod_id": top.pod_id(region)});
    let active = async || {
        let bindings = operator.list("bindings?tenant_id=ours").await;
        let is_bound = |region: &&str| {
            let mut own = bindings.iter().filter(|binding| binding["pod_id"] == top.pod_id(region));
            own.any(|binding| binding["is_binding"] == true)
        };
        ["Pod1", "Pod2", "Pod3"].into_iter().filter(is_bound).collect::<Vec<_>>()
    };

    let first = operator.create("bindings", pair("Pod1")).await;
    assert_eq!(operator.show(&at("bindings", &first)).await, first);
    operator.create("bindings", pair("Pod3")).await;
    operator.create("bindings", json!({"tenant_id": "theirs", "pod_id": top.pod_id("Pod2")})).await;
    assert_eq!(active().await, ["Pod1", "Pod3"]);
    assert_eq!(
        operator.post("bindings", pair("Pod1")).await.expect(409),
        "Pod binding already exists"
    );

    operator.create("bindings", pair("Pod2")).await;
    assert_eq!(active().await, ["Pod2", "Pod3"]);
    assert_eq!(operator.create("bindings", pair("Pod1")).await["id"], first["id"]);

    operator.update(&pod_path(&top, "Pod3"), json!({"az_name": "az1"})).await;
    assert_eq!(active().await, ["Pod1"]);
    operator.delete(&at("bindings", &first)).await.expect(200);
    assert!(active().await.is_empty());
}

#[tokio::test]
async fn a_binding_needs_a_project_and_a_pod_that_hosts() {
    let top = Federation::start(1).await;
    let operator = Operator::of(&top);
    let top_region = operator.create("pods", json!({"region_name": "Central"})).await;
    for (binding, cause) in [
        (json!({"pod_id": top.pod_id("Pod1")}), "empty"),
        (json!({"tenant_id": "ours", "pod_id": " "}), "empty"),
        (json!({"tenant_id": "ours", "pod_id": NOBODY}), "no pod"),
        (json!({"tenant_id": "ours", "pod_id": top_region["pod_id"]}), "top region"),
    ] {
        refused(operator.post("bindings", binding).await, 422, cause);
    }
    assert!(operator.list("bindings").await.is_empty());
}
