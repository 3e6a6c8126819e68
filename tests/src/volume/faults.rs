//! Pods that refuse, lose replies or are down.

use std::time::Duration;

use serde_json::json;

use super::homes;
use crate::harness::{Federation, eventually, inside, texts};

#[tokio::test]
async fn what_was_made_despite_a_lost_reply_is_found_and_kept() {
    let top = Federation::start(1).await;
    let (cinder, pod) = (top.demo().cinder(), top.sim.pod("Pod1"));

    pod.cinder().lose_next_reply("POST /volumes");
    let volume = cinder.create(json!({})).await;
    pod.cinder().lose_next_reply("POST /snapshots");
    let snapshot = cinder.snapshot(&volume).await;

    assert_eq!(texts(&pod.list("volumes"), "id"), [&volume]);
    assert_eq!(texts(&pod.list("snapshots"), "id"), [&snapshot]);
    assert_eq!(cinder.usage().await, [1, 1, 2]);
}

#[tokio::test]
async fn a_survey_during_a_creation_counts_the_volume_once() {
    let top = Federation::start(1).await;
    let cinder = top.demo().cinder();
    let reply = top.sim.pod("Pod1").cinder().hold_next_reply("POST /volumes");
    let survey = async {
        reply.reached().await;
        top.resync_and_settle("Pod1").await;
        assert_eq!(cinder.usage().await, [1, 0, 1]);
        reply.release().await;
    };

    tokio::join!(cinder.create(json!({})), survey);

    assert_eq!(cinder.usage().await, [1, 0, 1]);
}

#[tokio::test]
async fn a_refusal_gives_the_quota_back_at_once() {
    let top = Federation::start(1).await;
    let (cinder, pod) = (top.demo().cinder(), top.sim.pod("Pod1"));
    let volume = cinder.create(json!({})).await;

    pod.cinder().refuse_all("POST", 400, "");
    cinder.try_create(json!({})).await.refused(400, "badRequest");
    cinder.try_snapshot(&volume).await.refused(400, "badRequest");
    cinder.act(&volume, json!({"os-extend": {"new_size": 9}})).await.refused(400, "badRequest");

    assert_eq!(cinder.usage().await, [1, 0, 1]);
}

#[tokio::test]
async fn quota_is_held_while_an_outcome_is_unknown() {
    for (hold, taken) in [(Duration::from_secs(3600), 1), (Duration::ZERO, 0)] {
        let top = Federation::start_with(1, |config| config.volume.terms.hold = hold).await;
        let cinder = top.demo().cinder();
        top.sim.pod("Pod1").cinder().fail_next("POST /volumes");

        assert_eq!(cinder.try_create(json!({})).await.status, 502);

        eventually(async || cinder.usage().await == [taken, 0, taken]).await;
    }
}

#[tokio::test]
async fn a_dead_pods_volumes_are_never_404_and_harm_no_others() {
    let top = Federation::start(2).await;
    let cinder = top.demo().cinder();
    let near = cinder.create(json!({"availability_zone": "az1", "name": "near"})).await;
    let far = cinder.create(json!({"availability_zone": "az2", "name": "far", "size": 5})).await;
    cinder.snapshot(&far).await;
    top.settle().await;
    top.sim.pod("Pod2").stop().await;

    assert!([502, 503].contains(&cinder.get(&format!("volumes/{far}")).await.status));
    let listed = cinder.list("volumes/detail?sort=name:asc").await;
    assert_eq!(texts(&listed, "status"), ["unknown", "available"]);
    assert_eq!(texts(&listed, "availability_zone"), ["az2", "az1"]);
    assert_eq!(texts(&cinder.list("snapshots").await, "volume_id"), [&far]);
    assert_eq!(cinder.get("volumes?with_count=1").await.expect(200)["count"], 2);
    assert_eq!(
        cinder.at(35).get("volumes/summary").await.expect(200)["volume-summary"]["total_size"],
        6
    );
    assert_eq!(cinder.usage().await, [2, 1, 11]);
    assert!(top.alt().cinder().list("volumes?all_tenants=1").await.is_empty());

    cinder.delete(&format!("volumes/{near}")).await.expect(202);
    for _ in 0..2 {
        cinder.get(&format!("volumes/{near}")).await.refused(404, "itemNotFound");
    }
    assert_eq!(homes(&top, &cinder.create(inside("az1")).await), ["Pod1"]);
}
