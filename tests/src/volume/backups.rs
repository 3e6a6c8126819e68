//! Making, listing and deleting backups.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Cinder, Federation, NOBODY, eventually, id, inside, merged, texts};

/// Backups and their gigabytes.
async fn usage(cinder: &Cinder) -> Value {
    let limits = cinder.get("limits").await.expect(200)["limits"]["absolute"].take();
    json!([limits["totalBackupsUsed"], limits["totalBackupGigabytesUsed"]])
}

async fn show(cinder: &Cinder, backup: &str) -> Value {
    cinder.get(&format!("backups/{backup}")).await.expect(200)["backup"].take()
}

/// The fields of a backup of a new volume.
async fn of_new(cinder: &Cinder, zone: &str, size: i64) -> Value {
    json!({"volume_id": cinder.create(json!({"availability_zone": zone, "size": size})).await})
}

#[tokio::test]
async fn a_backup_outlives_its_volume_and_is_its_projects_alone() {
    let top = Federation::start(2).await;
    let (cinder, alt) = (top.demo().cinder(), top.alt().cinder());
    let of = of_new(&cinder, "az2", 3).await;
    let fields = json!({"name": "old", "metadata": {"a": "b"}, "availability_zone": "az2"});
    let backup = cinder.back_up(merged(&of, &fields)).await;
    let path = format!("backups/{backup}");
    alt.try_back_up(of.clone()).await.refused(404, "itemNotFound");

    cinder.delete(&format!("volumes/{}", of["volume_id"].as_str().unwrap())).await.expect(202);
    top.settle().await;
    cinder.send(Method::PUT, &path, json!({"backup": {"name": "new"}})).await.expect(200);

    assert_eq!((cinder.usage().await, usage(&cinder).await), ([0; 3], json!([1, 3])));
    let shown = show(&cinder, &backup).await;
    assert_eq!(shown, merged(&shown, &merged(&fields, &json!({"name": "new"}))));
    assert_eq!(cinder.list("backups/detail").await, [shown]);
    assert!(alt.list("backups?all_tenants=1").await.is_empty());
    let restore = alt.post(&format!("{path}/restore"), json!({"restore": {}})).await;
    let clone = alt.try_create(json!({"backup_id": backup})).await;
    for reply in [alt.get(&path).await, alt.delete(&path).await, restore, clone] {
        reply.refused(404, "itemNotFound");
    }
    cinder.delete(&path).await.expect(202);
    assert_eq!(usage(&cinder).await, json!([0, 0]));
}

#[tokio::test]
async fn a_backup_may_be_incremental_forced_or_of_a_snapshot() {
    let top = Federation::start(1).await;
    let (cinder, nova) = (top.demo().cinder(), top.demo().nova());
    let volume = cinder.create(json!({})).await;
    let snapshot = cinder.snapshot(&volume).await;
    let with = |fields: Value| merged(&json!({"volume_id": volume}), &fields);
    cinder.try_back_up(with(json!({"incremental": true}))).await.refused(400, "badRequest");
    let path = format!("servers/{}/os-volume_attachments", nova.boot(json!({})).await);
    nova.post(&path, json!({"volumeAttachment": {"volumeId": volume}})).await.expect(200);
    cinder.try_back_up(with(json!({}))).await.refused(400, "badRequest");

    let full = cinder.back_up(with(json!({"snapshot_id": snapshot}))).await;
    let next = cinder.at(0).back_up(with(json!({"force": true, "incremental": true}))).await;

    assert_eq!(show(&cinder, &full).await["snapshot_id"], snapshot);
    top.sim.pod("Pod1").tamper("backups", &next, &json!({"availability_zone": null}));
    let shown = show(&cinder, &next).await;
    assert_eq!(json!([shown["is_incremental"], shown["availability_zone"]]), json!([true, "az1"]));
    cinder.delete(&format!("backups/{full}")).await.refused(400, "badRequest");
    assert_eq!(usage(&cinder).await, json!([2, 2]));
}

#[tokio::test]
async fn bad_requests_make_nothing() {
    let top = Federation::start(2).await;
    let cinder = top.demo().cinder();
    let of = of_new(&cinder, "az1", 1).await;

    for (minor, fields, status) in [
        (70, json!({"volume_id": "x"}), 400),
        (70, json!({"volume_id": null}), 400),
        (70, json!({"volume_id": NOBODY}), 404),
        (70, json!({"snapshot_id": NOBODY}), 404),
        (70, json!({"name": "n".repeat(256)}), 400),
        (70, json!({"metadata": "x"}), 400),
        (70, json!({"metadata": {"trefoil:marker": "x"}}), 400),
        (70, json!({"availability_zone": "az2"}), 400),
        (70, json!({"availability_zone": "nowhere"}), 400),
        (70, json!({"novelty": 1}), 400),
        (42, json!({"metadata": {}}), 400),
        (50, json!({"availability_zone": "az1"}), 400),
    ] {
        let reply = cinder.at(minor).try_back_up(merged(&of, &fields)).await;
        assert_eq!(reply.status, status, "{fields}");
    }
    cinder.post("backups/import_record", json!({})).await.expect(501);

    assert_eq!(usage(&cinder).await, json!([0, 0]));
}

#[tokio::test]
async fn only_admins_reset_and_force() {
    let top = Federation::start(1).await;
    let (cinder, admin) = (top.demo().cinder(), top.admin().cinder());
    let backup = cinder.back_up(of_new(&cinder, "az1", 1).await).await;
    let (path, reset) = (format!("backups/{backup}/action"), json!({"status": "error"}));

    cinder.post(&path, json!({"os-reset_status": reset})).await.expect(403);
    admin.post(&path, json!({"os-reset_status": reset})).await.expect(202);
    assert_eq!(show(&cinder, &backup).await["status"], "error");
    admin.post(&path, json!({"os-force_delete": {}})).await.expect(202);

    assert_eq!(usage(&cinder).await, json!([0, 0]));
}

#[tokio::test]
async fn pages_span_the_pods_and_have_what_was_made_there() {
    let top = Federation::start(2).await;
    let cinder = top.demo().cinder();
    let volumes = [of_new(&cinder, "az1", 1).await, of_new(&cinder, "az2", 1).await];
    for (at, name) in ["a", "b", "c", "d"].into_iter().enumerate() {
        cinder.back_up(merged(&volumes[at % 2], &json!({"name": name}))).await;
    }
    let own = Cinder::in_pod(&top, &top.demo(), "Pod1");
    own.back_up(merged(&volumes[0], &json!({"name": "e"}))).await;

    let first = cinder.list("backups?sort=name:asc&limit=3").await;
    let rest = cinder.list(&format!("backups?sort=name:asc&marker={}", id(&first[2]))).await;

    assert_eq!([texts(&first, "name"), texts(&rest, "name")].concat(), ["a", "b", "c", "d", "e"]);
    assert_eq!(cinder.get("backups?limit=1&with_count=1").await.expect(200)["count"], 5);
    let far = cinder.list("backups?availability_zone=az2&sort=name:asc").await;
    assert_eq!(texts(&far, "name"), ["b", "d"]);
    assert_eq!(usage(&cinder).await, json!([5, 5]));
}

#[tokio::test]
async fn one_quota_holds_over_all_pods_and_raises_theirs() {
    let top = Federation::start(2).await;
    let (cinder, admin, project) =
        (top.demo().cinder(), top.admin().cinder(), top.demo().project_id);
    top.sim.pod("Pod1").use_stock_quotas();
    let limits = json!({"gigabytes": -1, "backups": 3, "backup_gigabytes": 2500});
    admin.set_quota(&project, limits).await.expect(200);
    let (large, small) = (of_new(&cinder, "az1", 2000).await, of_new(&cinder, "az2", 1).await);

    cinder.back_up(large.clone()).await;
    assert!(cinder.try_back_up(large).await.refused(413, "overLimit").contains("backup_gigabytes"));
    let racing = (0..4).map(|_| cinder.try_back_up(small.clone()));
    let mut statuses =
        Vec::from_iter(futures::future::join_all(racing).await.iter().map(|it| it.status));
    statuses.sort_unstable();

    assert_eq!(statuses, [202, 202, 413, 413]);
    assert_eq!((cinder.usage().await, usage(&cinder).await), ([2, 0, 2001], json!([3, 2002])));
}

#[tokio::test]
async fn a_lost_reply_makes_one_backup_at_any_microversion() {
    let top = Federation::start(1).await;
    let (cinder, pod) = (top.demo().cinder().at(0), top.sim.pod("Pod1"));
    let of = of_new(&cinder, "az1", 1).await;
    let usual = cinder.try_back_up(of.clone()).await.expect(202)["backup"].take();
    pod.cinder().lose_next_reply("POST /backups");

    let found = cinder.try_back_up(of).await.expect(202)["backup"].take();

    assert_eq!(found.to_string().replace(id(&found), id(&usual)), usual.to_string());
    assert_eq!((pod.list("backups").len(), usage(&cinder).await), (2, json!([2, 2])));
}

#[tokio::test]
async fn a_missing_backup_service_is_named() {
    let top = Federation::start(1).await;
    let (cinder, pod) = (top.demo().cinder(), top.sim.pod("Pod1"));
    let of = of_new(&cinder, "az1", 1).await;
    let backup = cinder.back_up(of.clone()).await;

    for (service, status) in [(None, 400), (Some(false), 503)] {
        pod.set_backup_service(service);
        for (reply, status) in [
            (cinder.try_back_up(of.clone()).await, status),
            (cinder.try_create(json!({"backup_id": backup})).await, status),
            (cinder.delete(&format!("backups/{backup}")).await, 503),
        ] {
            let message = reply.expect(status).to_string();
            assert!(message.contains("backup service") && message.contains("az1"), "{message}");
        }
    }
    assert_eq!((pod.list("backups").len(), pod.list("volumes").len()), (1, 1));
}

#[tokio::test]
async fn backups_keep_their_pod_registered_and_are_lost_with_it() {
    let top = Federation::start(2).await;
    let (cinder, admin) = (top.demo().cinder(), top.admin());
    let of = of_new(&cinder, "az2", 4).await;
    let backup = cinder.back_up(of.clone()).await;
    cinder.delete(&format!("volumes/{}", of["volume_id"].as_str().unwrap())).await.expect(202);
    top.settle().await;
    let pod = format!("/admin/v1.0/pods/{}", top.pod_id("Pod2"));
    assert!(admin.delete(&pod).await.expect(409).to_string().contains("holds 1 backup."));

    top.sim.pod("Pod2").stop().await;
    let listed = cinder.list("backups/detail").await;
    assert_eq!([&listed[0]["status"], &listed[0]["availability_zone"]], ["unknown", "az2"]);
    assert!([502, 503].contains(&cinder.get(&format!("backups/{backup}")).await.status));
    assert!(top.alt().cinder().list("backups").await.is_empty());

    admin.put(&pod, json!({"pod": {"maintenance": true}})).await.expect(200);
    let losses = admin.post(&format!("{pod}/abandon"), json!({})).await.expect(200);
    assert_eq!(losses["abandoned"]["backups"], json!([backup]));
    assert_eq!(usage(&cinder).await, json!([0, 0]));
}

#[tokio::test]
async fn a_backup_in_another_pod_keeps_its_project_from_being_released() {
    let top = Federation::start(2).await;
    let (demo, cinder) = (top.demo(), top.demo().cinder());
    Cinder::in_pod(&top, &demo, "Pod1").create(json!({})).await;
    let new = json!({"adoption": {"pod_id": top.pod_id("Pod1"), "project_id": demo.project_id}});
    let adoption = top.admin().post("/admin/v1.0/adoptions", new).await.expect(200);
    let path = format!("/admin/v1.0/adoptions/{}", id(&adoption["adoption"]));
    let shown = async || top.admin().get(&path).await.expect(200)["adoption"].take();
    eventually(async || shown().await["is_busy"] == false).await;
    let volume = cinder.create(inside("az2")).await;
    let backup = cinder.back_up(json!({"volume_id": volume})).await;
    cinder.delete(&format!("volumes/{volume}")).await.expect(202);
    top.settle().await;

    let kept = top.admin().delete(&path).await.expect(200).to_string();

    assert!(kept.contains(&format!("backup {backup}")) && kept.contains("another pod"), "{kept}");
}
