//! A project's own limit in a pod is a cap there, and counts towards the top's.

use serde_json::json;
use trefoil_podsim::IMAGE_ID;
use trefoil_store::value::JobKind;

use super::{Operator, limit_at_the_top, stock_pods, top_limits};
use crate::harness::{Federation, eventually, id, inside, on, texts};

#[tokio::test]
async fn a_project_that_is_held_at_no_servers_in_a_pod_boots_only_elsewhere() {
    let top = stock_pods(2).await;
    let (operator, nova) = (Operator::of(&top, "Pod1"), top.demo().nova());
    operator.limit_nova(json!({"instances": 0})).await;
    let limits = operator.nova_limits().await;

    let refusal = nova.try_boot(inside("az1")).await.refused(403, "forbidden");

    assert!(
        refusal.contains("instances in zone az1: its operator limits this project to 0"),
        "{refusal}"
    );
    assert_eq!(operator.nova_limits().await, limits);
    assert_eq!(nova.usage().await, [0, 0, 0]);
    nova.boot(inside("az2")).await;
}

#[tokio::test]
async fn limits_that_were_raised_in_pods_add_up_until_the_top_has_its_own() {
    let top = stock_pods(2).await;
    let (first, second) = (Operator::of(&top, "Pod1"), Operator::of(&top, "Pod2"));
    first.limit_nova(json!({"instances": 50, "metadata_items": 200})).await;

    top.demo().nova().boot(json!({"min_count": 11, "availability_zone": "az1"})).await;

    second.limit_nova(json!({"instances": 30, "metadata_items": 150})).await;
    let shown = top_limits(&top).await;
    assert_eq!([&shown["instances"], &shown["metadata_items"], &shown["cores"]], [80, 200, 20]);
    limit_at_the_top(&top, json!({"instances": 11})).await;
    top.demo().nova().try_boot(inside("az1")).await.refused(403, "forbidden");
    assert_eq!(first.nova_limits().await["instances"], 50);
}

#[tokio::test]
async fn a_limit_that_the_operator_takes_back_stops_counting_at_the_next_resync() {
    let top = stock_pods(2).await;
    let (operator, nova) = (Operator::of(&top, "Pod1"), top.demo().nova());
    operator.limit_nova(json!({"instances": 50})).await;
    assert_eq!(top_limits(&top).await["instances"], 50);

    operator.nova.delete(&operator.nova_quotas()).await.expect(202);
    top.enqueue_pod_job(JobKind::Quotas, "Pod1").await;
    top.settle().await;

    let eleven = json!({"min_count": 11, "availability_zone": "az2"});
    assert!(nova.try_boot(eleven).await.refused(403, "forbidden").contains("of 10"));
}

#[tokio::test]
async fn a_limit_of_trefoils_does_not_count_and_becomes_a_cap_once_the_operator_changes_it() {
    let top = stock_pods(1).await;
    let (operator, nova) = (Operator::of(&top, "Pod1"), top.demo().nova());
    for (limit, more) in [(11, 11), (14, 1)] {
        limit_at_the_top(&top, json!({"instances": limit})).await;
        nova.boot(json!({"min_count": more})).await;
        assert_eq!(operator.nova_limits().await["instances"], limit);
    }
    let path = format!("os-quota-sets/{}", operator.project_id);
    top.admin().nova().delete(&path).await.expect(202);
    assert_eq!(top_limits(&top).await["instances"], 10);

    limit_at_the_top(&top, json!({"instances": 14})).await;
    operator.limit_nova(json!({"instances": 12})).await;

    nova.try_boot(json!({})).await.refused(403, "forbidden");
    assert_eq!(operator.nova_limits().await["instances"], 12);
}

#[tokio::test]
async fn a_raise_that_the_operator_sets_back_to_the_default_is_not_repeated() {
    let top = stock_pods(1).await;
    let (operator, nova) = (Operator::of(&top, "Pod1"), top.demo().nova());
    limit_at_the_top(&top, json!({"instances": 14})).await;
    nova.boot(json!({"min_count": 11})).await;

    operator.limit_nova(json!({"instances": 10})).await;

    for _ in 0..2 {
        assert!(nova.try_boot(json!({})).await.refused(403, "forbidden").contains("project to 10"));
    }
    assert_eq!(operator.nova_limits().await["instances"], 10);
    operator.limit_nova(json!({"instances": 12})).await;
    nova.boot(json!({})).await;
}

#[tokio::test]
async fn a_cap_that_is_set_to_the_default_holds_until_the_quota_is_deleted() {
    let top = stock_pods(1).await;
    let (operator, nova) = (Operator::of(&top, "Pod1"), top.demo().nova());
    operator.limit_nova(json!({"instances": 50, "cores": 60})).await;
    assert_eq!(top_limits(&top).await["instances"], 50);
    limit_at_the_top(&top, json!({"instances": 14})).await;

    operator.limit_nova(json!({"instances": 10})).await;
    nova.try_boot(json!({"min_count": 11})).await.refused(403, "forbidden");

    operator.nova.delete(&operator.nova_quotas()).await.expect(202);
    nova.boot(json!({"min_count": 11})).await;
}

#[tokio::test]
async fn a_raise_whose_reply_was_lost_is_still_trefoils() {
    let top = stock_pods(1).await;
    let nova = top.demo().nova();
    limit_at_the_top(&top, json!({"instances": 11})).await;
    top.sim.pod("Pod1").nova().lose_next_reply("PUT /os-quota-sets/*");
    nova.try_boot(json!({"min_count": 11})).await;
    top.settle().await;
    assert_eq!(Operator::of(&top, "Pod1").nova_limits().await["instances"], 11);

    limit_at_the_top(&top, json!({"instances": -1, "cores": -1})).await;

    nova.boot(json!({"min_count": 12})).await;
}

#[tokio::test]
async fn neutrons_caps_hold() {
    let top = stock_pods(1).await;
    let (operator, admin, demo) = (Operator::of(&top, "Pod1"), top.admin(), top.demo());
    let public = json!({"router:external": true, "availability_zone_hints": ["az1"]});
    let public = admin.create("networks", public).await;
    let subnet = json!({"network_id": id(&public), "ip_version": 4, "cidr": "203.0.113.0/24"});
    admin.create("subnets", subnet).await;
    operator.limit_neutron(json!({"floatingip": 1, "network": 0})).await;
    let limits = operator.neutron_limits().await;

    let floating = json!({"floating_network_id": id(&public)});
    demo.create("floatingips", floating.clone()).await;
    demo.try_create("floatingips", floating).await.refused(409, "OverQuota");
    let boot = demo.nova().try_boot(on(&demo.network("10.0.0.0/24").await, "az1")).await;

    assert!(boot.refused(403, "forbidden").contains("network"));
    assert_eq!(demo.list("floatingips").await.len(), 1);
    assert_eq!(operator.neutron_limits().await, limits);
}

#[tokio::test]
async fn a_cap_counts_when_an_admin_creates_for_the_project() {
    let top = stock_pods(1).await;
    Operator::of(&top, "Pod1").limit_neutron(json!({"router": 50})).await;
    let routers = vec![json!({"project_id": top.demo().project_id}); 11];

    top.admin()
        .post(&top.admin().neutron("routers"), json!({"routers": routers}))
        .await
        .expect(201);
}

#[tokio::test]
async fn a_router_that_a_pods_cap_keeps_out_is_in_error() {
    let top = stock_pods(1).await;
    let (operator, demo) = (Operator::of(&top, "Pod1"), top.demo());
    operator.limit_neutron(json!({"router": 0})).await;
    let (idle, router) =
        (demo.create("routers", json!({})).await, demo.create("routers", json!({})).await);
    let network = demo.network("10.0.0.0/24").await;
    let subnet = demo.show("networks", &network).await["subnets"][0].take();
    let path = demo.neutron(&format!("routers/{}/add_router_interface", id(&router)));
    demo.put(&path, json!({"subnet_id": subnet})).await.expect(200);

    demo.nova().boot(on(&network, "az1")).await;

    eventually(async || demo.show("routers", id(&router)).await["status"] == "ERROR").await;
    assert_eq!(texts(&demo.list("routers?status=ERROR").await, "id"), [id(&router)]);
    assert_eq!(texts(&demo.list("routers?status=ACTIVE").await, "id"), [id(&idle)]);
}

#[tokio::test]
async fn a_rule_that_a_pods_cap_keeps_out_is_refused() {
    let top = stock_pods(1).await;
    let (operator, demo) = (Operator::of(&top, "Pod1"), top.demo());
    demo.nova().boot(on(&demo.network("10.0.0.0/24").await, "az1")).await;
    let (group, rules) =
        (demo.list("security-groups").await.remove(0), demo.list("security-group-rules").await);
    operator.limit_neutron(json!({"security_group_rule": 0})).await;

    let rule = json!({"security_group_id": id(&group), "direction": "ingress", "protocol": "icmp"});
    demo.try_create("security-group-rules", rule).await.refused(409, "OverQuota");

    assert_eq!(demo.list("security-group-rules").await, rules);
    top.settle().await;
}

#[tokio::test]
async fn neutrons_and_cinders_raised_limits_count_at_the_top() {
    let top = stock_pods(1).await;
    let (operator, demo) = (Operator::of(&top, "Pod1"), top.demo());
    operator.limit_neutron(json!({"router": 11})).await;
    operator.limit_cinder(json!({"gigabytes": 3000})).await;

    for _ in 0..11 {
        demo.create("routers", json!({})).await;
    }
    demo.cinder().create(json!({"size": 3000})).await;

    demo.try_create("routers", json!({})).await.refused(409, "OverQuota");
    demo.cinder().try_create(json!({})).await.refused(413, "overLimit");
    assert_eq!(demo.show("quotas", &demo.project_id).await["router"], 11);
}

#[tokio::test]
async fn cinders_cap_holds_for_a_volume_and_before_a_boot_is_sent() {
    let top = stock_pods(1).await;
    let (operator, demo) = (Operator::of(&top, "Pod1"), top.demo());
    operator.limit_cinder(json!({"volumes": 1})).await;
    let root = json!({
        "boot_index": 0,
        "source_type": "image",
        "uuid": IMAGE_ID,
        "destination_type": "volume",
        "volume_size": 1,
    });
    let from_volume = json!({"imageRef": null, "block_device_mapping_v2": [root]});
    demo.nova().boot(from_volume.clone()).await;
    top.settle().await;

    let volume = demo.cinder().try_create(json!({})).await.refused(413, "overLimit");
    let boot = demo.nova().try_boot(from_volume).await.refused(403, "forbidden");

    assert!(volume.contains("zone az1") && boot.contains("volumes in zone az1"), "{volume} {boot}");
    assert_eq!(operator.cinder_limits().await["volumes"], 1);
    assert_eq!(top.sim.pod("Pod1").nova().count("POST /servers"), 1);
}

#[tokio::test]
async fn under_unified_limits_only_the_operators_limit_counts_at_the_top() {
    let top = Federation::start(1).await;
    top.sim.use_unified_limits("Pod1");
    let limit = json!({
        "service_id": "nova",
        "region_id": "Pod1",
        "project_id": top.demo().project_id,
        "resource_name": "servers",
        "resource_limit": 50,
    });
    let keystone = top.admin().at(&top.sim.auth_url());
    keystone.post("/limits", json!({"limits": [limit]})).await.expect(201);
    limit_at_the_top(&top, json!({"cores": 30})).await;

    top.demo().nova().boot(json!({"min_count": 21})).await;

    let path = format!("os-quota-sets/{}", top.demo().project_id);
    top.admin().nova().delete(&path).await.expect(202);
    let shown = top_limits(&top).await;
    assert_eq!([&shown["instances"], &shown["cores"]], [50, 20]);
}
