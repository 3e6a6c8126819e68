//! Volumes together with servers.

use serde_json::{Value, json};
use trefoil_podsim::IMAGE_ID;

use super::homes;
use crate::harness::{Federation, id, inside, merged, texts};

/// A boot from `device`.
pub(super) fn from(source_type: &str, uuid: &str, device: Value) -> Value {
    let root = json!({"source_type": source_type, "uuid": uuid, "destination_type": "volume"});
    let mut device = merged(&device, &root);
    device["boot_index"] = 0.into();
    json!({"imageRef": "", "block_device_mapping_v2": [device]})
}

#[tokio::test]
async fn a_boot_goes_to_the_pod_of_its_volume_or_snapshot() {
    let top = Federation::start(2).await;
    let (nova, cinder) = (top.demo().nova(), top.demo().cinder());
    nova.boot(inside("az1")).await;
    let volume = cinder.create(json!({"availability_zone": "az2", "size": 2})).await;
    let snapshot = cinder.snapshot(&volume).await;

    for mut boot in [from("volume", &volume, json!({})), from("snapshot", &snapshot, json!({}))] {
        boot["availability_zone"] = "az1".into();
        assert!(nova.try_boot(boot.clone()).await.refused(400, "badRequest").contains("zone az2"));
        boot["availability_zone"] = Value::Null;
        assert!(top.sim.pod("Pod2").get("servers", &nova.boot(boot).await).is_some());
    }
    assert_eq!(cinder.usage().await, [2, 1, 6]);
    top.alt().nova().try_boot(from("volume", &volume, json!({}))).await.refused(400, "badRequest");
}

#[tokio::test]
async fn cinders_own_attachment_across_pods_is_refused_with_the_reason() {
    let top = Federation::start(2).await;
    let (nova, cinder) = (top.demo().nova(), top.demo().cinder());
    let server = nova.boot(inside("az1")).await;
    let (near, far) = (cinder.create(inside("az1")).await, cinder.create(inside("az2")).await);
    let path = format!("servers/{server}/os-volume_attachments");

    for reply in [
        cinder
            .post(
                "attachments",
                json!({"attachment": {"volume_uuid": far, "instance_uuid": server}}),
            )
            .await,
        cinder
            .act(&far, json!({"os-attach": {"instance_uuid": server, "mountpoint": "/dev/vdb"}}))
            .await,
    ] {
        assert!(reply.refused(400, "badRequest").contains("zone az2 and the server in zone az1"));
    }
    nova.post(&path, json!({"volumeAttachment": {"volumeId": near}})).await.expect(200);
    assert_eq!(cinder.volume(&near).await["attachments"][0]["server_id"], server);
}

#[tokio::test]
async fn a_volume_that_nova_makes_is_listed_and_counted_until_nova_deletes_it() {
    let top = Federation::start(2).await;
    let (nova, cinder) = (top.demo().nova(), top.demo().cinder());
    let ssd = top.admin().cinder().create_type(json!({"name": "ssd"})).await;
    let device = json!({"volume_size": 3, "volume_type": ssd, "delete_on_termination": true});

    let server = nova.boot(from("image", IMAGE_ID, device)).await;

    let listed = cinder.list("volumes/detail").await;
    assert_eq!(texts(&listed, "volume_type_id"), [&ssd]);
    assert_eq!(cinder.volume(id(&listed[0])).await["status"], "in-use");
    assert_eq!(cinder.usage().await, [1, 0, 3]);
    nova.destroy(&server).await;
    assert_eq!((cinder.usage().await, homes(&top, id(&listed[0]))), ([0; 3], Vec::new()));
}

#[tokio::test]
async fn a_boot_holds_quota_for_the_volumes_that_nova_has_yet_to_make() {
    let top = Federation::start(1).await;
    let (nova, cinder, pod) = (top.demo().nova(), top.demo().cinder(), top.sim.pod("Pod1"));
    top.admin()
        .cinder()
        .set_quota(&top.demo().project_id, json!({"gigabytes": 5}))
        .await
        .expect(200);
    let boot = from("image", IMAGE_ID, json!({"volume_size": 3}));
    let request = pod.nova().hold_next("POST /servers");
    let meanwhile = async {
        request.reached().await;
        cinder.try_create(json!({"size": 3})).await.refused(413, "overLimit");
        assert!(nova.try_boot(boot.clone()).await.refused(403, "forbidden").contains("gigabytes"));
        request.release().await;
    };

    tokio::join!(nova.boot(boot.clone()), meanwhile);

    assert_eq!((cinder.usage().await, pod.list("servers").len()), ([1, 0, 3], 1));
    pod.nova().refuse_next("POST /servers", 400, "");
    nova.try_boot(from("image", IMAGE_ID, json!({"volume_size": 2})))
        .await
        .refused(400, "badRequest");
    cinder.create(json!({"size": 2})).await;
}
