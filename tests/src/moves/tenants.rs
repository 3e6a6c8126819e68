//! The stock requests by which tenants move things.

use serde_json::json;

use super::{MOVES, all_in};
use crate::harness::{Federation, eventually, id, inside};

#[tokio::test]
async fn unshelving_into_another_zone_moves_the_server() {
    let top = Federation::for_moves(2).await;
    let (web, nova) = (top.web(json!({})).await, top.demo().nova());
    let (before, unshelve) =
        (web.as_seen(&top).await, json!({"unshelve": {"availability_zone": "az2"}}));
    nova.act(&web.id, unshelve.clone()).await.refused(409, "conflictingRequest");
    nova.act(&web.id, json!({"shelve": null})).await.expect(202);
    let shelved = top.sim.images().pop().unwrap();
    let forged = json!({"name": "web-shelved", "instance_uuid": web.id, "owner": top.alt().project_id, "created_at": "2030", "_data": "forged"});
    let forged = top.sim.add_image(&forged);
    nova.act(&web.id, json!({"unshelve": {"availability_zone": "az9"}})).await.expect(400);

    // It stays shelved, with its ports, where the target has no room.
    top.sim.pod("Pod2").set_host_vcpus(0);
    nova.act(&web.id, unshelve.clone()).await.expect(202);
    assert_eq!(top.await_moves().await["state"], "reverted");
    let shown = nova.server(&web.id).await;
    assert_eq!(
        [&shown["status"], &shown["addresses"]],
        [&json!("SHELVED_OFFLOADED"), &before["server"]["addresses"]]
    );
    assert!(top.sim.images().contains(&shelved));

    top.sim.pod("Pod2").set_host_vcpus(1000);
    nova.act(&web.id, unshelve).await.expect(202);
    top.await_moves().await;

    assert_eq!(web.as_seen(&top).await, before);
    assert_eq!((top.disks(), top.running()), (all_in("Pod2").into(), vec!["Pod2"]));
    assert_eq!(Vec::from_iter(top.sim.images()[1..].iter().map(id)), [forged]);
}

#[tokio::test]
async fn attaching_a_volume_brings_it_to_its_server() {
    let top = Federation::for_moves(2).await;
    let (nova, cinder) = (top.demo().nova(), top.demo().cinder());
    let (server, volume) = (nova.boot(inside("az2")).await, cinder.create(inside("az1")).await);
    top.sim.pod("Pod1").tamper("volumes", &volume, &json!({"_data": "data"}));
    let path = format!("servers/{server}/os-volume_attachments");
    let body = json!({"volumeAttachment": {"volumeId": volume, "delete_on_termination": true}});
    top.alt().nova().post(&path, body.clone()).await.expect(404);
    let held = top.sim.pod("Pod2").cinder().hold_next("POST /volumes");

    let answer = nova.post(&path, body).await.expect(200);

    assert_eq!(
        [&answer["volumeAttachment"]["id"], &answer["volumeAttachment"]["serverId"]],
        [&*volume, &*server]
    );
    held.reached().await;
    assert_eq!(cinder.volume(&volume).await["status"], "attaching");
    held.release().await;
    top.await_moves().await;
    let shown = cinder.volume(&volume).await;
    assert_eq!(
        [&shown["status"], &shown["availability_zone"], &shown["bootable"]],
        ["in-use", "az2", "false"]
    );
    let attached = nova.get(&format!("{path}/{volume}")).await.expect(200);
    assert_eq!(attached["volumeAttachment"]["delete_on_termination"], true);
    assert_eq!((top.disks(), cinder.usage().await), (vec!["Pod2 data".into()], [1, 0, 1]));
    top.assert_no_scaffolding();
}

#[tokio::test]
async fn a_clone_or_a_restore_may_name_another_zone() {
    let top = Federation::for_moves(2).await;
    let cinder = top.demo().cinder();
    let source = cinder.create(inside("az1")).await;
    top.sim.pod("Pod1").tamper("volumes", &source, &json!({"_data": "data"}));
    let snapshot = cinder.snapshot(&source).await;

    for (field, from) in [("source_volid", &source), ("snapshot_id", &snapshot)] {
        let held = top.sim.pod("Pod2").cinder().hold_next("POST /volumes");
        let made = cinder.create(json!({field: from, "availability_zone": "az2"})).await;
        let shown = cinder.volume(&made).await;
        assert_eq!([&shown["status"], &shown["availability_zone"]], ["creating", "az2"]);
        drop(held);
        top.await_moves().await;
        let shown = cinder.volume(&made).await;
        assert_eq!(
            [&shown["status"], &shown["availability_zone"], &shown[field]],
            ["available", "az2", from]
        );
    }
    assert_eq!(top.disks(), ["Pod1 data", "Pod2 data", "Pod2 data"]);
    assert_eq!(cinder.usage().await, [3, 1, 4]);

    top.sim.pod("Pod2").cinder().refuse_next("POST /volumes", 400, "");
    let failed = cinder.create(json!({"source_volid": source, "availability_zone": "az2"})).await;
    eventually(async || cinder.volume(&failed).await["status"] == "error").await;
}

#[tokio::test]
async fn a_volume_that_comes_as_its_server_leaves_is_not_lost() {
    for (zone, region, step) in
        [("az1", "Pod1", "POST /servers/*/os-volume_attachments"), ("az2", "Pod2", "POST /volumes")]
    {
        let top = Federation::for_moves(2).await;
        let (nova, cinder, pod) = (top.demo().nova(), top.demo().cinder(), top.sim.pod("Pod1"));
        let (server, volume) = (nova.boot(inside("az1")).await, cinder.create(inside(zone)).await);
        top.sim.pod(region).tamper("volumes", &volume, &json!({"_data": "data"}));
        let held = if zone == "az1" { pod.nova() } else { pod.cinder() }.hold_next(step);
        let path = format!("servers/{server}/os-volume_attachments");
        let body = json!({"volumeAttachment": {"volumeId": volume, "delete_on_termination": true}});
        let overtake = async {
            held.reached().await;
            let started = top.try_move(json!({"server_id": server}), "Pod2").await.expect(200);
            let path = format!("{MOVES}/{}", id(&started["move"]));
            let state = async || top.admin().get(&path).await.expect(200)["move"]["state"].take();
            eventually(async || state().await == "verifying").await;
            held.release().await;
            path
        };
        let (_, moving) = tokio::join!(nova.post(&path, body), overtake);
        top.await_moves().await;

        top.admin().post(&format!("{moving}/confirm"), json!({})).await.expect(200);

        top.await_moves().await;
        assert_eq!(top.disks(), ["Pod1 data"]);
        assert_eq!(cinder.volume(&volume).await["status"], "available");
    }
}
