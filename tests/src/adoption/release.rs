//! Giving a project back.

use serde_json::json;

use super::stack::attach;
use super::{HISTORY, Stack, answers, assert_same};
use crate::harness::{Federation, id, on};

#[tokio::test]
async fn an_untouched_project_leaves_without_a_write_and_can_come_back() {
    let top = Federation::start(1).await;
    let (demo, pod) = (top.demo(), top.direct(&top.demo(), "Pod1"));
    let stack = Stack::build(&top, &demo, "Pod1").await;
    let (before, writes) = (answers(&pod).await, top.calls_that_change());

    for _ in 0..2 {
        let adoption = top.adopt(&demo, "Pod1").await;
        assert_same(&before, &answers(&demo).await, &[]);
        assert_eq!(top.release(&adoption).await, None);
        top.assert_in_sync().await;
        demo.get(&demo.neutron(&format!("networks/{}", stack.network)))
            .await
            .refused(409, "ProjectNotAdopted");
    }
    assert_eq!(top.calls_that_change(), writes);
    assert_same(&before, &answers(&pod).await, &[]);
}

#[tokio::test]
async fn what_was_made_at_the_top_is_in_the_pod_afterwards() {
    let top =
        Federation::start_with(1, |it| it.jobs.orphan_grace = std::time::Duration::ZERO).await;
    let (demo, pod) = (top.demo(), top.direct(&top.demo(), "Pod1"));
    let stack = Stack::build(&top, &demo, "Pod1").await;
    let adoption = top.adopt(&demo, "Pod1").await;

    demo.update("ports", &stack.port, json!({"description": "Said at the top"})).await;
    let idle = demo.create("networks", json!({"name": "idle", "description": "In no pod"})).await;
    demo.put(&demo.neutron(&format!("networks/{}/tags", id(&idle))), json!({"tags": ["new"]}))
        .await
        .expect(200);
    let subnet = demo
        .create("subnets", json!({"network_id": id(&idle), "cidr": "10.5.0.0/24", "ip_version": 4}))
        .await;
    attach(&demo, id(&demo.create("routers", json!({"name": "inner"})).await), id(&subnet)).await;
    let group = demo.create("security-groups", json!({"name": "cache"})).await;
    let rule = json!({"security_group_id": id(&group), "direction": "ingress", "remote_group_id": stack.web});
    demo.create("security-group-rules", rule).await;
    demo.create("ports", json!({"network_id": stack.network, "name": "unplaced"})).await;
    let mut boot = on(&stack.network, "az1");
    boot["security_groups"] = json!([{"name": "cache"}]);
    let server = demo.nova().boot(boot).await;
    let key = json!({"keypair": {"name": "new", "public_key": "ssh-ed25519 AAAAnew"}});
    demo.nova().post("os-keypairs", key).await.expect(201);
    let before = answers(&demo).await;

    assert_eq!(top.release(&adoption).await, None);
    top.assert_in_sync().await;

    let after = answers(&pod).await;
    let kinds = |all: &serde_json::Map<_, _>| {
        Vec::from_iter(all.keys().map(|it: &String| it.split(' ').next().unwrap().to_owned()))
    };
    assert_eq!(kinds(&after), kinds(&before));
    let everything = json!([after, top.sim.pod("Pod1").get("servers", &server)]).to_string();
    assert!(!everything.contains("trefoil"), "{everything}");
    let idle = pod.list("networks?name=idle").await.remove(0);
    assert_eq!((&idle["description"], &idle["tags"]), (&json!("In no pod"), &json!(["new"])));
    assert_eq!(pod.show("ports", &stack.port).await["description"], "Said at the top");
    assert_eq!(
        pod.list(&format!("security-group-rules?remote_group_id={}", stack.web)).await.len(),
        2
    );
    // The pod hands out all of the new subnet's addresses.
    for _ in 0..3 {
        pod.create("ports", json!({"network_id": id(&idle)})).await;
    }
    assert_eq!(top.sim.pod("Pod1").list("os-keypairs").len(), 2);

    top.adopt(&demo, "Pod1").await;
    assert_same(&answers(&pod).await, &answers(&demo).await, HISTORY);
    top.assert_in_sync().await;
}

#[tokio::test]
async fn a_project_from_two_pods_can_leave_once_one_has_only_its_default_group() {
    let top = Federation::start(2).await;
    let (demo, home) = (top.demo(), top.direct(&top.demo(), "Pod1"));
    let other = top.direct(&demo, "Pod2");
    home.create("ports", json!({"network_id": home.network("10.0.0.0/24").await})).await;
    let spare = other.network("10.0.1.0/24").await;
    let before = (answers(&home).await, other.list("security-groups").await);
    top.adopt(&demo, "Pod2").await;
    let adoption = top.adopt(&demo, "Pod1").await;

    let refusal = top.release(&adoption).await.unwrap();
    assert!(refusal.contains("is adopted from Pod2 too, where it has"), "{refusal}");
    demo.remove("networks", &spare).await;
    top.settle().await;
    assert_eq!(top.release(&adoption).await, None);
    top.assert_in_sync().await;

    assert_eq!((answers(&home).await, other.list("security-groups").await), before);
    assert_eq!(top.admin().get("/admin/v1.0/adoptions").await.expect(200)["adoptions"], json!([]));
}

#[tokio::test]
async fn a_project_that_keystone_has_deleted_stays_in_sync_and_can_be_released() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    Stack::build(&top, &demo, "Pod1").await;
    let adoption = top.adopt(&demo, "Pod1").await;

    top.sim.delete_project(&demo.project_id);

    top.assert_in_sync().await;
    assert_eq!(top.release(&adoption).await, None);
}

#[tokio::test]
async fn a_backup_loses_its_marker_and_keeps_its_other_metadata() {
    let top = Federation::start(1).await;
    let (demo, cinder) = (top.demo(), top.demo().cinder());
    Stack::build(&top, &demo, "Pod1").await;
    let adoption = top.adopt(&demo, "Pod1").await;
    let volume = cinder.create(json!({})).await;
    let backup = cinder.back_up(json!({"volume_id": volume, "metadata": {"a": "b"}})).await;
    let metadata = || top.sim.pod("Pod1").get("backups", &backup).unwrap()["metadata"].take();
    assert_ne!(metadata(), json!({"a": "b"}));

    assert_eq!(top.release(&adoption).await, None);
    assert_eq!(metadata(), json!({"a": "b"}));
}
