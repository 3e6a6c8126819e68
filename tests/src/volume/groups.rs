//! Groups of volumes, their snapshots and their types.

use serde_json::{Value, json};

use super::homes;
use crate::harness::{Cinder, Federation, Reply, id, inside};

/// With a group type `plain`, whose id is returned too.
async fn federation(pods: usize) -> (Federation, String) {
    let top = Federation::start(pods).await;
    let new = json!({"group_type": {"name": "plain", "group_specs": {"tier": "gold"}}});
    let made = top.admin().cinder().post("group_types", new).await.expect(202);
    (top, id(&made["group_type"]).into())
}

async fn try_group(cinder: &Cinder, zone: &str) -> Reply {
    let group =
        json!({"group_type": "plain", "volume_types": ["__DEFAULT__"], "availability_zone": zone});
    cinder.post("groups", json!({"group": group})).await
}

/// Has members of 1 and 2 GiB.
async fn filled_group(cinder: &Cinder, zone: &str) -> String {
    let group = id(&try_group(cinder, zone).await.expect(202)["group"]).to_owned();
    for size in [1, 2] {
        cinder.create(json!({"group_id": group, "volume_type": "__DEFAULT__", "size": size})).await;
    }
    group
}

async fn try_snapshot(cinder: &Cinder, group: &str) -> Reply {
    cinder.post("group_snapshots", json!({"group_snapshot": {"group_id": group}})).await
}

async fn try_copy(cinder: &Cinder, source: Value) -> Reply {
    cinder.post("groups/action", json!({"create-from-src": source})).await
}

#[tokio::test]
async fn a_group_keeps_its_members_in_its_pod_and_shows_the_tops_names() {
    let (top, group_type) = federation(2).await;
    let cinder = top.demo().cinder();
    let group = filled_group(&cinder, "az2").await;

    for volume in cinder.list("volumes").await {
        assert_eq!(homes(&top, id(&volume)), ["Pod2"]);
    }
    let shown = cinder.get(&format!("groups/{group}")).await.expect(200)["group"].take();
    assert_eq!(cinder.list("groups/detail").await, std::slice::from_ref(&shown));
    assert_eq!([&shown["availability_zone"], &shown["group_type"]], ["az2", &group_type]);
    assert_eq!(shown["volume_types"], json!([id(&cinder.list("types").await[0])]));
    assert_eq!(top.sim.pod("Pod2").list("group_types")[0]["group_specs"], json!({"tier": "gold"}));
    top.alt().cinder().get(&format!("groups/{group}")).await.expect(404);
}

#[tokio::test]
async fn a_volume_of_another_pod_cannot_join() {
    let (top, _) = federation(2).await;
    let cinder = top.demo().cinder();
    let group = filled_group(&cinder, "az2").await;
    let add = async |zone| {
        let change = json!({"group": {"add_volumes": cinder.create(inside(zone)).await}});
        cinder.put(&format!("groups/{group}"), change).await
    };

    add("az2").await.expect(202);
    assert!(add("az1").await.refused(400, "badRequest").contains("another pod"));
    let elsewhere = json!({"group_id": group, "availability_zone": "az1"});
    assert!(cinder.try_create(elsewhere).await.refused(400, "badRequest").contains("group"));
}

#[tokio::test]
async fn copies_of_a_group_take_quota_for_every_member_or_are_not_made() {
    let (top, _) = federation(1).await;
    let (admin, cinder, project) =
        (top.admin().cinder(), top.demo().cinder(), top.demo().project_id);
    let group = filled_group(&cinder, "az1").await;

    let snapshot = try_snapshot(&cinder, &group).await.expect(202)["group_snapshot"].take();
    assert_eq!(cinder.usage().await, [2, 2, 6]);
    try_copy(&cinder, json!({"group_snapshot_id": snapshot["id"]})).await.expect(202);
    try_copy(&cinder, json!({"source_group_id": group})).await.expect(202);
    assert_eq!(cinder.usage().await, [6, 2, 12]);

    admin.set_quota(&project, json!({"gigabytes": 14})).await.expect(200);
    try_snapshot(&cinder, &group).await.refused(413, "overLimit");
    try_copy(&cinder, json!({"source_group_id": group})).await.refused(413, "overLimit");
    let misplaced = json!({"create-from-src": {"source_group_id": group}});
    cinder.post(&format!("groups/{group}/action"), misplaced).await.expect(404);
    assert_eq!(cinder.usage().await, [6, 2, 12]);
}

#[tokio::test]
async fn the_quota_for_groups_holds_over_all_pods_and_a_used_type_stays() {
    let (top, group_type) = federation(2).await;
    let (admin, cinder) = (top.admin().cinder(), top.demo().cinder());
    admin.set_quota(&top.demo().project_id, json!({"groups": 1})).await.expect(200);
    let (group, type_path) =
        (filled_group(&cinder, "az1").await, format!("group_types/{group_type}"));

    assert!(try_group(&cinder, "az2").await.refused(413, "overLimit").contains("groups"));
    admin.delete(&type_path).await.refused(400, "badRequest");

    let delete = json!({"delete": {"delete-volumes": true}});
    cinder.post(&format!("groups/{group}/action"), delete).await.expect(202);
    assert_eq!(cinder.usage().await, [0, 0, 0]);
    admin.delete(&type_path).await.expect(202);
    top.settle().await;
    assert!(top.sim.pods().iter().all(|pod| pod.list("group_types").is_empty()));
}

#[tokio::test]
async fn a_group_whose_reply_is_lost_is_found_and_counted_once() {
    let (top, _) = federation(1).await;
    let (admin, cinder) = (top.admin().cinder(), top.demo().cinder());
    admin.set_quota(&top.demo().project_id, json!({"groups": 2})).await.expect(200);
    top.sim.pod("Pod1").cinder().lose_next_reply("POST /groups");

    for status in [202, 202, 413] {
        try_group(&cinder, "az1").await.expect(status);
    }

    assert_eq!(top.sim.pod("Pod1").list("groups").len(), 2);
}
