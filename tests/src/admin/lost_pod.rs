//! A pod that dies with all that it holds.

use serde_json::json;

use super::{Operator, pod_path, refused};
use crate::harness::{Federation, id, on, texts};

#[tokio::test]
async fn a_dead_pod_is_given_up_with_its_servers_volumes_and_routers() {
    let hour = std::time::Duration::from_secs(3600);
    let top = Federation::start_with(2, |config| config.network.copy_grace = hour).await;
    let (operator, demo, pod) = (Operator::of(&top), top.demo(), pod_path(&top, "Pod2"));
    let network = demo.network("10.0.0.0/24").await;
    let (router, subnets) = (demo.create("routers", json!({})).await, demo.list("subnets").await);
    let attach = demo.neutron(&format!("routers/{}/add_router_interface", id(&router)));
    demo.put(&attach, json!({"subnet_id": id(&subnets[0])})).await.expect(200);
    let port = demo.create("ports", json!({"network_id": network})).await;
    let boot = json!({"networks": [{"port": id(&port)}], "availability_zone": "az2"});
    let lost = demo.nova().boot(boot).await;
    let volume = demo.cinder().create(json!({"availability_zone": "az2"})).await;
    let survivor = demo.nova().boot(on(&network, "az1")).await;
    top.settle().await;
    assert_eq!(top.sim.pod("Pod2").list("routers").len(), 1);

    let (admin, path) = (top.admin(), format!("/admin/v1.0/{pod}/abandon"));
    demo.post(&path, json!({})).await.expect(403);
    refused(admin.post(&path, json!({})).await, 409, "still answers");
    top.sim.pod("Pod2").nova().refuse_next("GET /servers", 403, "forbidden");
    refused(admin.post(&path, json!({})).await, 409, "still answers");
    top.sim.pod("Pod2").stop().await;
    refused(admin.post(&path, json!({})).await, 409, "must be in maintenance");
    operator.update(&pod, json!({"maintenance": true})).await;

    let losses = admin.post(&path, json!({})).await.expect(200);
    operator.delete(&pod).await.expect(200);
    top.settle().await;

    assert_eq!(
        losses["abandoned"],
        json!({"servers": [lost], "volumes": [volume], "snapshots": [], "backups": []})
    );
    assert_eq!(texts(&demo.nova().servers("").await, "id"), [&survivor]);
    assert!(demo.cinder().list("volumes").await.is_empty());
    let homes = operator.show(&format!("routers/{}", id(&router))).await;
    assert_eq!(homes["interfaces"][0]["home_pod_id"], top.pod_id("Pod1"));
    assert_eq!(homes["avoided_pods"], json!([]));
    assert_eq!(top.sim.pod("Pod1").list("routers").len(), 1);
    assert_eq!(top.agent("Pod1").driver().networks().await.unwrap(), []);
    demo.nova().boot(json!({"networks": [{"port": id(&port)}]})).await;
}
