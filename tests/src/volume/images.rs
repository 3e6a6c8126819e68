//! Images that refer to snapshots or to a volume type.

use serde_json::{Value, json};

use super::homes;
use super::servers::from;
use crate::harness::{Federation, NOBODY, inside, merged, texts};

/// An image named `backup`, as Nova takes of a server with a volume for each of `snapshots`.
fn image_of(top: &Federation, snapshots: &[&str]) -> String {
    let mapping = |(index, (snapshot, letter)): (usize, (&&str, char))| {
        json!({
            "source_type": "snapshot",
            "destination_type": "volume",
            "snapshot_id": snapshot,
            "volume_id": null,
            "volume_size": null,
            "boot_index": (index == 0).then_some(0),
            "device_name": format!("/dev/vd{letter}"),
        })
    };
    let mappings: Value = snapshots.iter().zip('a'..).enumerate().map(mapping).collect();
    let mappings = mappings.to_string();
    top.sim
        .add_image(&json!({"name": "backup", "bdm_v2": "True", "block_device_mapping": mappings}))
}

/// A snapshot of 2 GB in `Pod2`, in a project whose first pod is `Pod1`.
async fn distant_snapshot(top: &Federation) -> String {
    let cinder = top.demo().cinder();
    top.demo().nova().boot(inside("az1")).await;
    cinder.snapshot(&cinder.create(json!({"availability_zone": "az2", "size": 2})).await).await
}

#[tokio::test]
async fn a_boot_goes_to_the_snapshots_of_its_image_and_needs_their_quota() {
    let top = Federation::start(2).await;
    let (nova, snapshot) = (top.demo().nova(), distant_snapshot(&top).await);
    let image = image_of(&top, &[&snapshot]);
    let boots = [json!({"imageRef": image}), from("image", &image, json!({"volume_size": 500}))];
    let quota = json!({"gigabytes": 8});
    top.admin().cinder().set_quota(&top.demo().project_id, quota).await.expect(200);

    for boot in &boots {
        let elsewhere = nova.try_boot(merged(boot, &inside("az1"))).await;
        assert!(elsewhere.refused(400, "badRequest").contains("zone az2"));
        assert!(top.sim.pod("Pod2").get("servers", &nova.boot(boot.clone()).await).is_some());
    }

    assert_eq!(top.demo().cinder().usage().await, [3, 1, 8]);
    for boot in boots {
        assert!(nova.try_boot(boot).await.refused(403, "forbidden").contains("gigabytes"));
    }
}

#[tokio::test]
async fn a_device_of_the_request_replaces_the_images() {
    let top = Federation::start(2).await;
    let (nova, snapshot) = (top.demo().nova(), distant_snapshot(&top).await);
    let mut boot = json!({"imageRef": image_of(&top, &[&snapshot, NOBODY])});
    assert!(nova.try_boot(boot.clone()).await.refused(400, "badRequest").contains(NOBODY));

    boot["block_device_mapping_v2"] = json!([
        {"device_name": "vdb", "source_type": "blank", "destination_type": "volume", "volume_size": 1},
    ]);

    assert!(top.sim.pod("Pod2").get("servers", &nova.boot(boot).await).is_some());
    assert_eq!(top.demo().cinder().usage().await, [3, 1, 7]);
}

#[tokio::test]
async fn a_volume_goes_to_the_root_snapshot_of_its_image() {
    let top = Federation::start(2).await;
    let (cinder, snapshot) = (top.demo().cinder(), distant_snapshot(&top).await);
    let image = image_of(&top, &[&snapshot]);

    for (minor, fields, source) in [
        (46, json!({"imageRef": image, "size": 2}), json!(snapshot)),
        (46, json!({"image_id": "backup", "size": 2}), json!(snapshot)),
        (45, json!({"imageRef": image, "size": 2}), Value::Null),
    ] {
        let volume = cinder.at(minor).create(fields).await;
        assert_eq!(homes(&top, &volume), ["Pod2"]);
        assert_eq!(cinder.volume(&volume).await["snapshot_id"], source);
    }
}

#[tokio::test]
async fn the_volume_type_of_an_image_counts_as_named() {
    let top = Federation::start(2).await;
    let (nova, cinder) = (top.demo().nova(), top.demo().cinder());
    let specs = json!({"RESKEY:availability_zones": "az2"});
    let ssd = top.admin().cinder().create_type(json!({"name": "ssd", "extra_specs": specs})).await;
    let image = top.sim.add_image(&json!({"cinder_img_volume_type": "ssd"}));
    top.settle().await;
    let plain = nova.boot(json!({"imageRef": image})).await;
    assert!(top.sim.pod("Pod1").get("servers", &plain).is_some());

    cinder.create(json!({"imageRef": image})).await;
    nova.boot(from("image", &image, json!({"volume_size": 1}))).await;

    assert_eq!(top.sim.pod("Pod2").list("volumes").len(), 2);
    assert_eq!(texts(&cinder.list("volumes/detail").await, "volume_type_id"), [&ssd, &ssd]);
}

#[tokio::test]
async fn an_image_that_the_top_cannot_read_is_left_to_the_pod() {
    let top = Federation::start(1).await;
    let nova = top.demo().nova();
    nova.boot(json!({"imageRef": top.sim.add_image(&json!({"block_device_mapping": "["}))})).await;
    assert!(
        nova.try_boot(json!({"imageRef": NOBODY}))
            .await
            .refused(400, "badRequest")
            .contains(NOBODY)
    );

    top.sim.glance().stop().await;
    nova.boot(json!({})).await;
}

#[tokio::test]
async fn a_volume_may_be_beside_any_of_several() {
    let top = Federation::start(2).await;
    let cinder = top.demo().cinder();
    let others = [cinder.create(inside("az1")).await, cinder.create(inside("az2")).await];
    let body = json!({
        "volume": {"size": 1, "availability_zone": "az2"},
        "OS-SCH-HNT:scheduler_hints": {"same_host": others},
    });

    cinder.post("volumes", body).await.expect(202);

    assert_eq!(top.sim.pod("Pod2").list("volumes").len(), 2);
}
