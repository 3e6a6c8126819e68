//! Handing volumes to other projects.

use std::time::Duration;

use serde_json::{Value, json};
use trefoil_plugin::volume::record;

use super::homes;
use crate::harness::{Cinder, Federation, NOBODY, User, eventually, id, inside, merged, texts};

/// A project's volumes, snapshots and gigabytes by the records, without the look at the pods that a
/// request for its usage takes. The ledger must name the same owner.
async fn recorded(top: &Federation, user: &User) -> [i64; 3] {
    let (db, mut counts) = (top.app().plugin.db(), [0; 3]);
    for record in record::list(db, None, Some(&user.project_id)).await.unwrap() {
        let entry = record::key(&record).find(db).await.unwrap();
        assert!(entry.is_none_or(|entry| entry.project_id == user.project_id));
        counts[usize::from(record.volume_id.is_some())] += 1;
        counts[2] += record.size;
    }
    counts
}

/// Of a volume of 7 GiB with one snapshot, in `zone`.
async fn offer(top: &Federation, zone: &str, fields: Value) -> (String, Value) {
    let cinder = top.demo().cinder();
    let volume = cinder.create(json!({"size": 7, "availability_zone": zone})).await;
    cinder.snapshot(&volume).await;
    let offer = cinder.offer(merged(&json!({"volume_id": volume}), &fields)).await;
    (volume, offer)
}

#[tokio::test]
async fn a_volume_takes_its_snapshots_and_its_quota_along() {
    for (no_snapshots, left, given) in [(false, [0; 3], [1, 1, 14]), (true, [0, 1, 7], [1, 0, 7])] {
        let top = Federation::start(2).await;
        let (demo, alt) = (top.demo(), top.alt());
        alt.cinder().create(inside("az1")).await;
        let fields = json!({"name": "gift", "no_snapshots": no_snapshots});
        let (volume, offer) = offer(&top, "az2", fields).await;
        assert_eq!(demo.cinder().volume(&volume).await["status"], "awaiting-transfer");

        let accepted = alt.cinder().accept(&offer).await.expect(202)["transfer"].take();

        assert_eq!([&accepted["name"], &accepted["volume_id"]], ["gift", &volume]);
        assert_eq!(recorded(&top, &demo).await, left);
        assert_eq!(recorded(&top, &alt).await, [given[0] + 1, given[1], given[2] + 1]);
        assert_eq!(id(&alt.cinder().list("volumes?availability_zone=az2").await[0]), volume);
        assert_eq!(alt.cinder().list("snapshots").await.len() as i64, given[1]);
        assert_eq!(alt.cinder().volume(&volume).await["metadata"], json!({}));
        demo.cinder().get(&format!("volumes/{volume}")).await.expect(404);
        alt.cinder().accept(&offer).await.refused(404, "itemNotFound");
    }
}

#[tokio::test]
async fn only_its_project_sees_a_transfer_and_takes_it_back() {
    let top = Federation::start(2).await;
    let (cinder, alt) = (top.demo().cinder(), top.alt().cinder());
    for collection in ["os-volume-transfer", "volume-transfers"] {
        let volume = cinder.create(inside("az2")).await;
        let body = json!({"transfer": {"volume_id": volume}});
        alt.post(collection, body.clone()).await.refused(404, "itemNotFound");
        let offer = cinder.post(collection, body.clone()).await.expect(202)["transfer"].take();
        cinder.post(collection, body).await.refused(400, "badRequest");
        let path = format!("{collection}/{}", id(&offer));

        let shown = cinder.get(&path).await.expect(200)["transfer"].take();
        assert_eq!((&shown["volume_id"], shown.get("auth_key")), (&json!(volume), None));
        assert!(shown["links"][0]["href"].as_str().unwrap().starts_with(top.url()));
        let list = format!("{collection}/detail?all_tenants=1");
        assert_eq!(cinder.get(&list).await.expect(200)["transfers"], json!([shown]));
        assert_eq!(alt.get(&list).await.expect(200)["transfers"], json!([]));
        let unknown = alt.get(&format!("{collection}/{NOBODY}")).await.refused(404, "itemNotFound");
        for reply in [alt.get(&path).await, alt.delete(&path).await] {
            assert_eq!(reply.refused(404, "itemNotFound").replace(id(&offer), NOBODY), unknown);
        }

        cinder.delete(&path).await.expect(202);
        assert_eq!(cinder.volume(&volume).await["status"], "available");
        alt.accept(&offer).await.refused(404, "itemNotFound");
    }
}

#[tokio::test]
async fn bad_requests_change_nothing() {
    let top = Federation::start(1).await;
    let (alt, (volume, offer)) = (top.alt().cinder(), offer(&top, "az1", json!({})).await);
    let accept = &format!("volume-transfers/{}/accept", id(&offer))[..];
    let key = &offer["auth_key"];

    for (path, body, status) in [
        (accept, json!({"accept": {"auth_key": "wrong"}}), 400),
        (accept, json!({"accept": {"auth_key": [key]}}), 400),
        (accept, json!({"accept": {"auth_key": key, "other": 1}}), 400),
        (accept, json!({"accept": {}}), 400),
        (accept, json!({}), 400),
        (&format!("{accept}.xml"), json!({"accept": {"auth_key": key}}), 404),
        ("volume-transfers/x/accept", json!({"accept": {"auth_key": key}}), 404),
        ("volume-transfers", json!({"transfer": {"volume_id": "x"}}), 400),
        ("volume-transfers", json!({"transfer": {}}), 400),
    ] {
        let refusal = alt.post(path, body).await.expect(status).to_string();
        assert!(!refusal.contains(key.as_str().unwrap()) && !refusal.contains(&volume));
    }
    top.reader().cinder().accept(&offer).await.expect(403);

    assert_eq!(recorded(&top, &top.alt()).await, [0; 3]);
    assert_eq!(recorded(&top, &top.demo()).await, [1, 1, 14]);
}

#[tokio::test]
async fn the_receivers_quota_is_checked_before_the_pod_is_asked() {
    let top = Federation::start(2).await;
    let (admin, alt, pod) = (top.admin().cinder(), top.alt(), top.sim.pod("Pod2"));
    alt.cinder().create(inside("az1")).await;
    let (_, offer) = offer(&top, "az2", json!({})).await;
    let quotas = format!("os-quota-sets/{}", alt.project_id);

    for limit in [
        json!({"volumes": 1}),
        json!({"snapshots": 0}),
        json!({"gigabytes": 14}),
        json!({"per_volume_gigabytes": 6}),
    ] {
        admin.set_quota(&alt.project_id, limit).await.expect(200);
        let message = alt.cinder().accept(&offer).await.refused(413, "overLimit");
        assert!(!message.contains(char::is_numeric), "it tells a size: {message}");
        admin.delete(&quotas).await.expect(200);
    }

    assert_eq!(pod.cinder().count("POST /volume-transfers/*/accept"), 0);
    assert_eq!(recorded(&top, &alt).await, [1, 0, 1]);
}

#[tokio::test]
async fn the_pods_quota_is_raised_for_the_receiver() {
    let top = Federation::start(1).await;
    let (cinder, alt) = (top.demo().cinder(), top.alt());
    top.sim.pod("Pod1").use_stock_quotas();
    for project in [&top.demo().project_id, &alt.project_id] {
        top.admin().cinder().set_quota(project, json!({"gigabytes": -1})).await.expect(200);
    }
    let offer =
        cinder.offer(json!({"volume_id": cinder.create(json!({"size": 2000})).await})).await;

    alt.cinder().accept(&offer).await.expect(202);

    assert_eq!(alt.cinder().usage().await, [1, 0, 2000]);
}

#[tokio::test]
async fn a_lost_reply_or_a_survey_meanwhile_leaves_each_counted_once() {
    for is_lost in [true, false] {
        let top = Federation::start(1).await;
        let (alt, pod) = (top.alt(), top.sim.pod("Pod1").cinder());
        let (_, offer) = offer(&top, "az1", json!({})).await;
        let (cinder, call) = (alt.cinder(), "POST /volume-transfers/*/accept");

        let reply = if is_lost {
            pod.lose_next_reply(call);
            cinder.accept(&offer).await
        } else {
            let held = pod.hold_next_reply(call);
            let survey = async {
                held.reached().await;
                assert_eq!(cinder.usage().await, [1, 1, 14]);
                held.release().await;
            };
            tokio::join!(cinder.accept(&offer), survey).0
        };

        reply.expect(202);
        assert_eq!(recorded(&top, &top.demo()).await, [0; 3]);
        assert_eq!(recorded(&top, &alt).await, [1, 1, 14]);
    }
}

#[tokio::test]
async fn quota_comes_back_from_a_request_that_never_arrived() {
    let top = Federation::start_with(1, |it| it.volume.terms.hold = Duration::from_secs(1)).await;
    let (_, offer) = offer(&top, "az1", json!({})).await;
    top.sim.pod("Pod1").cinder().fail_next("POST /volume-transfers/*/accept");

    top.alt().cinder().accept(&offer).await.expect(502);

    eventually(async || recorded(&top, &top.alt()).await == [0; 3]).await;
    assert_eq!(recorded(&top, &top.demo()).await, [1, 1, 14]);
}

#[tokio::test]
async fn the_records_follow_a_transfer_in_the_pods_own_region() {
    let top = Federation::start(1).await;
    let (_, offer) = offer(&top, "az1", json!({})).await;

    Cinder::in_pod(&top, &top.alt(), "Pod1").accept(&offer).await.expect(202);
    top.resync_and_settle("Pod1").await;

    assert_eq!(recorded(&top, &top.demo()).await, [0; 3]);
    assert_eq!(recorded(&top, &top.alt()).await, [1, 1, 14]);
}

#[tokio::test]
async fn a_dead_pod_keeps_only_its_own_transfers_from_being_accepted() {
    let top = Federation::start(2).await;
    let (near, far) = (offer(&top, "az1", json!({})).await, offer(&top, "az2", json!({})).await);
    top.settle().await;
    top.sim.pod("Pod2").stop().await;

    top.alt().cinder().accept(&far.1).await.refused(503, "serviceUnavailable");
    top.alt().cinder().accept(&near.1).await.expect(202);
}

#[tokio::test]
async fn a_volume_is_either_moved_or_offered_and_keeps_its_id() {
    let top = Federation::for_moves(2).await;
    let (cinder, alt) = (top.demo().cinder(), top.alt().cinder());
    let volume = cinder.create(inside("az1")).await;
    let named = json!({"volume_id": volume});

    let held = top.sim.pod("Pod2").cinder().hold_next("POST /volumes");
    top.try_move(named.clone(), "Pod2").await.expect(200);
    cinder.post("volume-transfers", json!({"transfer": named})).await.expect(409);
    drop(held);
    top.await_moves().await;
    assert!(homes(&top, &volume).is_empty());

    let offer = cinder.offer(named.clone()).await;
    let refusal = top.try_move(named.clone(), "Pod1").await.expect(400).to_string();
    assert!(refusal.contains("awaiting-transfer"), "{refusal}");
    let accepted = alt.accept(&offer).await.expect(202);
    assert_eq!([&offer["volume_id"], &accepted["transfer"]["volume_id"]], [&volume, &volume]);

    top.settle().await;
    top.try_move(named, "Pod1").await.expect(200);
    top.await_moves().await;
    assert_eq!(texts(&alt.list("volumes/detail?availability_zone=az1").await, "id"), [&volume]);
    assert_eq!((cinder.usage().await, alt.usage().await), ([0; 3], [1, 0, 1]));
}
