use serde_json::json;

use super::{Operator, at, refused};
use crate::harness::{Federation, NOBODY, id, on};

#[tokio::test]
async fn an_operator_moves_a_subnets_home_out_of_a_pod() {
    let top = Federation::start(2).await;
    let (operator, demo) = (Operator::of(&top), top.demo());
    let network = demo.network("10.0.0.0/24").await;
    let router = demo.create("routers", json!({})).await;
    let (path, subnet) = (at("routers", &router), &demo.list("subnets").await[0]);
    let attach = demo.neutron(&format!("{path}/add_router_interface"));
    demo.put(&attach, json!({"subnet_id": id(subnet)})).await.expect(200);
    demo.nova().boot(on(&network, "az1")).await;
    top.settle().await;
    let home = async || operator.show(&path).await["interfaces"][0]["home_pod_id"].take();
    assert_eq!(home().await, top.pod_id("Pod1"));

    let copy = &operator.list("routings?all_projects=true&resource_type=router").await[0];
    refused(operator.delete(&at("routings", copy)).await, 409, "still needs");
    let resource = json!({"router_id": id(&router)});
    let job =
        json!({"type": "configure_route", "project_id": demo.project_id, "resource": resource});
    assert_eq!(operator.create("jobs", job).await["resource"], resource);

    demo.nova().boot(on(&network, "az2")).await;
    demo.get(&format!("/admin/v1.0/{path}")).await.expect(403);
    refused(operator.put(&path, json!({"avoided_pods": [NOBODY]})).await, 400, NOBODY);
    operator.update(&path, json!({"avoided_pods": [top.pod_id("Pod1")]})).await;
    top.settle().await;
    assert_eq!(home().await, top.pod_id("Pod2"));
}
