//! Transfers and attachments, and lists that a dead pod may have a part in.

use serde_json::json;

use crate::harness::{Cinder, Federation, inside, texts};

#[tokio::test]
async fn the_pods_transfers_are_listed() {
    let top = Federation::start(2).await;
    let (demo, cinder) = (top.demo(), top.demo().cinder());
    let mut volumes = Vec::new();
    for number in [1, 2] {
        let volume = cinder.create(inside(&format!("az{number}"))).await;
        let pod = Cinder::in_pod(&top, &demo, &format!("Pod{number}"));
        pod.offer(json!({"volume_id": volume})).await;
        volumes.push(volume);
    }

    let transfers = cinder.get("os-volume-transfer/detail?limit=5").await.expect(200);

    assert_eq!(texts(transfers["transfers"].as_array().unwrap(), "volume_id"), volumes);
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
    alt.get("groups").await.expect(200);
    // A message needs no volume.
    alt.get("messages").await.refused(503, "serviceUnavailable");
}
