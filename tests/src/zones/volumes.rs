//! Cinder's zones, which need not be Nova's.

use serde_json::json;

use super::listed;
use crate::harness::{Federation, inside, merged, texts};

#[tokio::test]
async fn a_volume_names_one_of_cinders_zones_or_that_of_its_servers() {
    let top = Federation::with_zones(&[["a", "b"], ["c", "c"]]).await;
    let cinder = top.demo().cinder();
    top.sim.pod("Pod1").set_volume_zones(&["a", "cold"]);
    assert_eq!(listed(cinder.get("os-availability-zone").await), ["a", "cold", "nova"]);
    top.demo().nova().try_boot(inside("cold")).await.refused(400, "badRequest");

    for (zone, place) in
        [("cold", "Pod1 cold"), ("b", "Pod1 a"), ("c", "Pod2 nova"), ("a", "Pod1 a")]
    {
        let volume = cinder.create(inside(zone)).await;
        let snapshot = cinder.snapshot(&volume).await;
        let restored = cinder.create(json!({"snapshot_id": snapshot})).await;
        top.resync_and_settle("Pod1").await;
        for id in [&volume, &restored] {
            assert_eq!(top.place_of(id), place);
            assert_eq!(cinder.volume(id).await["availability_zone"], zone);
        }
        let query = format!("availability_zone={zone}&with_count=true&limit=1");
        let page = cinder.get(&format!("volumes/detail?{query}")).await.expect(200);
        assert_eq!(
            (&page["volumes"][0]["availability_zone"], &page["count"]),
            (&json!(zone), &json!(2))
        );
        assert_eq!(texts(&cinder.list(&format!("snapshots?{query}")).await, "id"), [&*snapshot]);
    }

    top.sim.pod("Pod1").stop().await;
    let stubs = cinder.list("volumes/detail?availability_zone=b").await;
    assert_eq!(texts(&stubs, "status"), ["unknown", "unknown"]);
}

#[tokio::test]
async fn a_type_is_limited_to_some_of_a_pods_zones() {
    let top = Federation::with_zones(&[["a", "b"]]).await;
    let cinder = top.demo().cinder();
    top.sim.pod("Pod1").set_volume_zones(&["a", "b"]);
    top.resync_and_settle("Pod1").await;
    let limited = json!({"name": "far", "extra_specs": {"RESKEY:availability_zones": "b"}});
    top.admin().cinder().create_type(limited).await;
    let typed = json!({"volume_type": "far"});

    assert_eq!(top.place_of(&cinder.create(typed.clone()).await), "Pod1 b");
    let refused = cinder.try_create(merged(&typed, &inside("a"))).await;
    assert!(refused.refused(400, "badRequest").contains("limited to b"));
}

#[tokio::test]
async fn storage_is_full_zone_by_zone() {
    let top = Federation::with_zones(&[["a", "b"], ["a", "b"]]).await;
    let cinder = top.demo().cinder();
    for pod in top.sim.pods() {
        pod.set_volume_zones(&["a", "b"]);
        pod.set_pool_gigabytes(10);
        top.resync_and_settle(pod.region()).await;
    }
    let large = cinder.create(json!({"availability_zone": "a", "size": 9})).await;
    assert_eq!(top.place_of(&large), "Pod1 a");
    top.resync_and_settle("Pod1").await;

    assert_eq!(top.place_of(&cinder.create(inside("a")).await), "Pod2 a");
    assert_eq!(top.place_of(&cinder.create(inside("b")).await), "Pod1 b");
}
