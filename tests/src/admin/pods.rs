use futures::future::join_all;
use serde_json::json;

use super::{Operator, at, pod_path, refused};
use crate::harness::{Federation, NOBODY, merged};

#[tokio::test]
async fn a_pod_is_registered_changed_and_removed() {
    let top = Federation::start(0).await;
    let operator = Operator::of(&top);

    let pod = operator.create("pods", json!({"pod_name": " East ", "az_name": "az1"})).await;
    let expected = json!({
        "region_name": "East",
        "pod_name": "East",
        "az_name": "az1",
        "pod_az_name": "",
        "dc_name": "",
        "vlan_ranges": [],
        "service_addresses": 1,
        "maintenance": false,
        "capacity_threshold": 90,
    });
    assert_eq!(merged(&pod, &expected), pod);

    let change = json!({
        "region_name": "West",
        "az_name": "az2",
        "vlan_ranges": ["physnet1:2000:2999", "physnet2:100:899"],
        "vni_ranges": ["1:4000"],
        "service_addresses": 2,
        "asymmetric_routing": true,
    });
    operator.update(&at("pods", &pod), change.clone()).await;
    operator.update(&at("pods", &pod), json!({"dc_name": "Ghent"})).await;
    let changed = operator.show(&at("pods", &pod)).await;
    assert_eq!(merged(&changed, &change), changed);
    assert_eq!(operator.list("pods").await[0]["dc_name"], "Ghent");

    assert_eq!(operator.delete(&at("pods", &pod)).await.expect(200), json!({}));
    operator.get(&at("pods", &pod)).await.refused(404, "itemNotFound");
    operator.put(&format!("pods/{NOBODY}"), json!({})).await.refused(404, "itemNotFound");
}

#[tokio::test]
async fn clashes_are_refused_in_tricircles_words() {
    const TOP_NAME: &str = "Pod region name duplicated with the top region name";
    let top = Federation::start(1).await;
    let operator = Operator::of(&top);
    let check = async |region: &str, zone: &str, status, text: &str| {
        let reply = operator.post("pods", json!({"region_name": region, "az_name": zone})).await;
        assert_eq!(reply.expect(status), text);
    };

    check("", "az2", 422, "Valid region_name is required for pod").await;
    check(" ", "", 422, "Valid region_name is required for top region").await;
    check("Pod1", "az2", 409, "Record already exists").await;
    check("Pod1", "", 409, TOP_NAME).await;
    check("Central", "az2", 409, TOP_NAME).await;
    operator.create("pods", json!({"region_name": "Top"})).await;
    check("Top", "az2", 409, TOP_NAME).await;
    check("Central", "", 409, "Top region already exists").await;
}

#[tokio::test]
async fn of_parallel_registrations_of_the_top_one_wins() {
    let top = Federation::start(0).await;
    let operator = Operator::of(&top);
    let posts = (0..8).map(|n| operator.post("pods", json!({"region_name": format!("Top{n}")})));
    let mut statuses: Vec<_> = join_all(posts).await.iter().map(|reply| reply.status).collect();
    statuses.sort();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409, 409, 409]);
    assert!(operator.list("jobs").await.is_empty(), "the top region has nothing to resync");
}

#[tokio::test]
async fn bad_attributes_are_named_and_change_nothing() {
    let top = Federation::start(1).await;
    let operator = Operator::of(&top);
    top.settle().await;
    let before = operator.list("pods").await;

    for (bad, cause) in [
        (json!({"vlan_ranges": ["physnet1:899:950"]}), "overlaps the top's range physnet1:100:899"),
        (json!({"vni_ranges": ["1:10", "1:100000"]}), "overlaps the top's range 100000:199999"),
        (json!({"vlan_ranges": ["physnet1:9:1"]}), "vlan_ranges[0]"),
        (json!({"vni_ranges": "1:10"}), "vni_ranges"),
        (json!({"service_addresses": 0}), "service_addresses"),
        (json!({"capacity_threshold": 101}), "capacity_threshold"),
        (json!({"maintenance": "perhaps"}), "maintenance"),
        (json!({"az_name": "az1:host"}), "':'"),
        (json!({"dc_name": "x".repeat(256)}), "dc_name"),
        (json!({"region_name": 7}), "region_name"),
        (json!({"pod_id": NOBODY}), "pod_id"),
    ] {
        let new = merged(&json!({"region_name": "New", "az_name": "az2"}), &bad);
        refused(operator.post("pods", new).await, 400, cause);
        refused(operator.put(&pod_path(&top, "Pod1"), bad).await, 400, cause);
    }
    refused(operator.put(&pod_path(&top, "Pod1"), json!({"az_name": ""})).await, 400, "top region");
    assert_eq!(operator.list("pods").await, before);
}

#[tokio::test]
async fn an_empty_pod_takes_its_gateway_bindings_and_jobs_along() {
    let top = Federation::start(1).await;
    let operator = Operator::of(&top);
    operator.create("bindings", json!({"tenant_id": "p", "pod_id": top.pod_id("Pod1")})).await;
    top.settle().await;

    operator.delete(&pod_path(&top, "Pod1")).await.expect(200);

    for collection in ["pods", "l2_gateways", "bindings", "jobs?all_projects=true"] {
        assert!(operator.list(collection).await.is_empty(), "{collection}");
    }
}
