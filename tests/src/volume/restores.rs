//! Restoring backups, in their zone and in others.

use serde_json::{Value, json};

use super::homes;
use crate::harness::{Cinder, Federation, Reply, eventually, id, inside, texts};

/// Returns a volume in `az1`, and a backup from when that held "old".
async fn backed_up(top: &Federation) -> (String, String) {
    let (cinder, pod) = (top.demo().cinder(), top.sim.pod("Pod1"));
    let fields =
        json!({"size": 2, "name": "data", "availability_zone": "az1", "metadata": {"a": "b"}});
    let volume = cinder.create(fields).await;
    pod.tamper("volumes", &volume, &json!({"_data": "old"}));
    let backup = cinder.back_up(json!({"volume_id": volume})).await;
    pod.tamper("volumes", &volume, &json!({"_data": "new"}));
    (volume, backup)
}

async fn restore(cinder: &Cinder, backup: &str, fields: Value) -> Reply {
    cinder.post(&format!("backups/{backup}/restore"), json!({"restore": fields})).await
}

/// What the pod's volumes hold.
fn data(top: &Federation, region: &str) -> Vec<Value> {
    let pod = top.sim.pod(region);
    pod.list("volumes").iter().map(|it| pod.data("volumes", id(it))).collect()
}

#[tokio::test]
async fn a_backup_overwrites_a_volume_in_its_pod_only() {
    let top = Federation::start(2).await;
    let (cinder, (volume, backup)) = (top.demo().cinder(), backed_up(&top).await);
    let far = cinder.create(json!({"size": 2, "availability_zone": "az2"})).await;
    let others = top.alt().cinder().create(json!({"size": 2, "availability_zone": "az2"})).await;

    let refusal = restore(&cinder, &backup, json!({"volume_id": far})).await;
    assert!(refusal.refused(400, "badRequest").contains("backup_id"));
    for (fields, status) in [
        (json!({"volume_id": others}), 404),
        (json!({"volume_id": "x"}), 400),
        (json!({"size": 9}), 400),
        (json!(null), 400),
    ] {
        restore(&cinder, &backup, fields).await.expect(status);
    }
    assert_eq!(data(&top, "Pod1"), ["new"]);

    restore(&cinder, &backup, json!({"volume_id": volume})).await.expect(202);
    assert_eq!(data(&top, "Pod1"), ["old"]);
}

#[tokio::test]
async fn a_restore_makes_one_volume_although_it_replaces_the_marker() {
    for is_lost in [false, true] {
        let top = Federation::start(2).await;
        let (cinder, (_, backup)) = (top.demo().cinder(), backed_up(&top).await);
        if is_lost {
            top.sim.pod("Pod1").cinder().lose_next_reply("POST /volumes");
        }

        let answer = restore(&cinder.at(0), &backup, json!({})).await.expect(202)["restore"].take();

        let made = answer["volume_id"].as_str().unwrap();
        assert_eq!(answer["volume_name"], format!("restore_backup_{backup}"));
        assert_eq!(top.sim.pod("Pod1").data("volumes", made), "old");
        let shown = cinder.volume(made).await;
        assert_eq!(shown["name"], "data");
        assert_eq!(shown["metadata"], json!({"a": "b", "src_backup_id": backup}));
        assert_eq!(cinder.usage().await, [2, 0, 4]);
    }
}

#[tokio::test]
async fn a_restored_volume_needs_quota() {
    let top = Federation::start(1).await;
    let (cinder, (volume, backup)) = (top.demo().cinder(), backed_up(&top).await);
    let limits = json!({"gigabytes": 3});
    top.admin().cinder().set_quota(&top.demo().project_id, limits).await.expect(200);

    restore(&cinder, &backup, json!({})).await.refused(413, "overLimit");
    cinder.try_create(json!({"backup_id": backup, "size": null})).await.refused(413, "overLimit");
    cinder.try_create(json!({"backup_id": backup, "size": 1})).await.refused(400, "badRequest");
    let both = json!({"backup_id": backup, "source_volid": volume});
    cinder.try_create(both).await.refused(400, "badRequest");
    cinder.post(&format!("backups/{backup}/restore.xml"), json!({"restore": {}})).await.expect(404);

    assert_eq!(cinder.usage().await, [1, 0, 2]);
}

#[tokio::test]
async fn a_volume_from_a_backup_may_name_another_zone() {
    let top = Federation::for_moves(2).await;
    let (cinder, (volume, backup)) = (top.demo().cinder(), backed_up(&top).await);
    cinder.delete(&format!("volumes/{volume}")).await.expect(202);
    top.sim.pod("Pod2").set_backup_service(None);
    let wanted = json!({"backup_id": backup, "size": 3, "availability_zone": "az2"});

    let held = top.sim.pod("Pod2").cinder().hold_next("POST /volumes");
    top.sim.pod("Pod1").cinder().lose_next_reply("POST /volumes");
    let made = cinder.create(wanted.clone()).await;
    let shown = cinder.volume(&made).await;
    assert_eq!([&shown["status"], &shown["availability_zone"]], ["creating", "az2"]);
    drop(held);
    top.await_moves().await;

    let shown = cinder.volume(&made).await;
    assert_eq!([&shown["status"], &shown["availability_zone"]], ["available", "az2"]);
    assert_eq!(shown["metadata"], json!({"a": "b", "src_backup_id": backup}));
    assert_eq!([data(&top, "Pod1"), data(&top, "Pod2")], [vec![], vec![json!("old")]]);
    assert_eq!(cinder.usage().await, [1, 0, 3]);

    top.sim.pod("Pod2").cinder().refuse_next("POST /volumes", 400, "");
    let failed = cinder.create(wanted).await;
    eventually(async || cinder.volume(&failed).await["status"] == "error").await;
}

#[tokio::test]
async fn a_volume_that_moves_keeps_its_backups_in_both_pods() {
    let top = Federation::for_moves(2).await;
    let (cinder, (volume, before)) = (top.demo().cinder(), backed_up(&top).await);
    cinder.back_up(json!({"volume_id": cinder.create(inside("az1")).await})).await;
    let named = json!({"volume_id": volume});

    let held = top.sim.pod("Pod2").cinder().hold_next("POST /volumes");
    top.try_move(named.clone(), "Pod2").await.expect(200);
    cinder.try_back_up(named.clone()).await.expect(409);
    restore(&cinder, &before, named.clone()).await.expect(409);
    drop(held);
    top.await_moves().await;
    assert!(homes(&top, &volume).is_empty());
    let after = cinder.back_up(named).await;

    let path = format!("backups/detail?volume_id={volume}&with_count=1");
    let mut listed = cinder.list(&path).await;
    listed.sort_by_key(|it| it["availability_zone"].to_string());
    assert_eq!(texts(&listed, "id"), [&before, &after]);
    assert_eq!(texts(&listed, "volume_id"), [&volume, &volume]);
    assert_eq!(cinder.get(&path).await.expect(200)["count"], 2);
}

#[tokio::test]
async fn a_pod_in_maintenance_makes_no_volume_of_its_backups() {
    let top = Federation::start(2).await;
    let (cinder, (volume, backup)) = (top.demo().cinder(), backed_up(&top).await);
    let pod = format!("/admin/v1.0/pods/{}", top.pod_id("Pod1"));
    top.admin().put(&pod, json!({"pod": {"maintenance": true}})).await.expect(200);

    let refusal = restore(&cinder, &backup, json!({})).await;

    assert!(refusal.status >= 400, "{}", refusal.body);
    restore(&cinder, &backup, json!({"volume_id": volume})).await.expect(202);
    assert_eq!(data(&top, "Pod1"), ["old"]);
}
