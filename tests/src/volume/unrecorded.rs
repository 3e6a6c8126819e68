//! Backups, transfers and attachments, and lists that a dead pod may have a part in.

use serde_json::json;

use crate::harness::{Cinder, Federation, id, inside, texts};

#[tokio::test]
async fn the_pods_backups_and_transfers_are_listed() {
    let top = Federation::start(2).await;
    let (demo, cinder) = (top.demo(), top.demo().cinder());
    let mut volumes = Vec::new();
    for number in [1, 2] {
        let volume = cinder.create(inside(&format!("az{number}"))).await;
        let pod = Cinder::in_pod(&top, &demo, &format!("Pod{number}"));
        let backup = json!({"backup": {"volume_id": volume, "name": format!("b{number}")}});
        pod.post("backups", backup).await.expect(202);
        pod.post("os-volume-transfer", json!({"transfer": {"volume_id": volume}}))
            .await
            .expect(202);
        volumes.push(volume);
    }

    let backups = cinder.list("backups/detail?sort=name:asc").await;
    assert_eq!(texts(&backups, "availability_zone"), ["az1", "az2"]);
    assert_eq!(cinder.get("backups?limit=1&with_count=1").await.expect(200)["count"], 2);
    assert_eq!(texts(&cinder.list("backups?availability_zone=az2").await, "name"), ["b2"]);
    assert!(top.alt().cinder().list("backups").await.is_empty());
    let transfers = cinder.get("os-volume-transfer/detail?limit=5").await.expect(200);
    assert_eq!(texts(transfers["transfers"].as_array().unwrap(), "volume_id"), volumes);

    let second = format!("backups/{}", id(&backups[1]));
    assert_eq!(cinder.get(&second).await.expect(200)["backup"], backups[1]);
    top.alt().cinder().delete(&second).await.expect(404);
    cinder.delete(&second).await.expect(202);
    assert_eq!(texts(&cinder.list("backups").await, "name"), ["b1"]);
    cinder.post("backups", json!({"backup": {"volume_id": volumes[0]}})).await.expect(501);
}

#[tokio::test]
async fn a_list_fails_if_something_in_a_dead_pod_might_match() {
    let top = Federation::start(2).await;
    let (cinder, alt, nova) = (top.demo().cinder(), top.alt().cinder(), top.demo().nova());
    let near = cinder.create(json!({"availability_zone": "az1", "name": "near"})).await;
    let server = nova.boot(inside("az1")).await;
    let attachment = json!({"volumeAttachment": {"volumeId": near}});
    nova.post(&format!("servers/{server}/os-volume_attachments"), attachment).await.expect(200);
    cinder.snapshot(&cinder.create(inside("az2")).await).await;
    alt.create(inside("az1")).await;
    top.settle().await;
    top.sim.pod("Pod2").stop().await;

    for path in [
        "volumes?status=available",
        "volumes/summary",
        "snapshots/detail?status=available",
        "attachments",
        "os-volume-transfer",
        "messages",
    ] {
        let message = cinder.get(path).await.refused(503, "serviceUnavailable");
        assert!(message.contains("zone az2"), "{path}: {message}");
    }
    for (path, count) in [
        ("volumes?status=in-use&name=near".into(), 1),
        ("volumes?status=in-use&availability_zone=az1".into(), 1),
        (format!("attachments?volume_id={near}"), 1),
        (format!("attachments?instance_id={server}"), 1),
        (format!("backups?volume_id={near}"), 0),
    ] {
        assert_eq!(cinder.list(&path).await.len(), count, "{path}");
    }
    for path in ["volumes?status=available", "volumes/summary", "attachments", "os-volume-transfer"]
    {
        alt.get(path).await.expect(200);
    }
    // A backup needs no volume.
    alt.get("backups").await.refused(503, "serviceUnavailable");
}
