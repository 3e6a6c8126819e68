//! Never two, never none.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use trefoil_podsim::{Mishap, Service};

use super::{MOVES, Web, all_in};
use crate::harness::{Federation, eventually, id};

/// The server is whole in one pod, and the same to its owner.
async fn assert_whole(top: &Federation, web: &Web, before: &Value) -> Value {
    let done = top.await_moves().await;
    let region = if done["state"] == "moved" { "Pod2" } else { "Pod1" };
    assert_eq!((top.disks(), top.running()), (all_in(region).into(), vec![region]), "{done}");
    assert_eq!(web.as_seen(top).await, *before, "{done}");
    top.assert_no_scaffolding();
    done
}

fn services(top: &Federation) -> Vec<&Service> {
    let of_pods = top.sim.pods().iter().flat_map(|pod| [pod.nova(), pod.cinder(), pod.neutron()]);
    of_pods.chain([top.sim.glance()]).collect()
}

#[tokio::test]
async fn a_target_that_fails_gives_the_server_back() {
    let top = Federation::for_moves(2).await;
    let (web, target) = (top.web(json!({})).await, top.sim.pod("Pod2"));
    let before = web.as_seen(&top).await;
    let fails_with = async |cause: &str| {
        let done = assert_whole(&top, &web, &before).await;
        assert!(done["error"].as_str().unwrap().contains(cause), "{done}");
    };

    target.set_host_vcpus(0);
    top.try_move(web.order(), "Pod2").await.expect(200);
    fails_with("No valid host").await;

    target.set_host_vcpus(1000);
    top.sim.pod("Pod1").cinder().refuse_next("POST /volumes/*/action", 403, "");
    top.try_move(web.order(), "Pod2").await.expect(200);
    fails_with("403").await;

    // The source runs again while the target is still down.
    let held = top.sim.pod("Pod1").nova().hold_next("POST /servers/*/action");
    top.try_move(web.order(), "Pod2").await.expect(200);
    held.reached().await;
    target.stop().await;
    held.release().await;
    eventually(async || top.moves().await[0]["state"] == "reverted").await;
    assert_eq!(top.running(), ["Pod1"]);
    target.start();
    fails_with("Pod2").await;
}

#[tokio::test]
async fn the_source_stays_stopped_while_the_target_may_be_running() {
    for (lost, survivor) in [("Pod2", "Pod1"), ("Pod1", "Pod2")] {
        let top = Federation::for_moves(2).await;
        let (web, admin) = (top.web(json!({})).await, top.admin());
        let held = top.sim.pod("Pod2").nova().hold_next_reply("POST /servers");
        let started = top.try_move(web.order(), "Pod2").await.expect(200)["move"].take();
        held.reached().await;
        if lost == "Pod2" {
            admin.post(&format!("{MOVES}/{}/revert", id(&started)), json!({})).await.expect(200);
        }
        tokio::join!(top.sim.pod(lost).stop(), held.release());
        eventually(async || top.moves().await[0]["job_error"].is_string()).await;
        assert_eq!(top.running(), ["Pod2"]);

        let pod = format!("/admin/v1.0/pods/{}", top.pod_id(lost));
        admin.put(&pod, json!({"pod": {"maintenance": true}})).await.expect(200);
        let losses = admin.post(&format!("{pod}/abandon"), json!({})).await.expect(200);

        assert_eq!(losses["abandoned"]["servers"], json!([]));
        eventually(async || top.moves().await[0]["is_busy"] == false).await;
        let (shown, in_pod) = (top.demo().nova().server(&web.id).await, top.sim.pod(survivor));
        assert_eq!(shown["status"], "ACTIVE");
        assert_eq!(shown["addresses"].as_object().unwrap().len(), 2);
        assert_eq!(in_pod.data("servers", id(&in_pod.list("servers")[0])), "root");
    }
}

/// Calls are lost, late or refused, trefoil restarts, and the operator may change their mind.
async fn storm(seed: u64) {
    let mut top = Federation::for_moves(2).await;
    let (web, mut rng) = (top.web(json!({})).await, StdRng::seed_from_u64(seed));
    let before = web.as_seen(&top).await;
    let started = top.try_move(web.order(), "Pod2").await.expect(200)["move"].take();
    let mishaps_left = Arc::new(AtomicUsize::new(6));
    for service in services(&top) {
        let (mut rng, left) = (StdRng::from_rng(&mut rng), mishaps_left.clone());
        service.set_fate(move |call| {
            let late = Mishap::ActLate(Duration::from_millis(300));
            let all = [
                Mishap::Drop,
                Mishap::LoseReply,
                Mishap::FailAfterActing,
                Mishap::Refuse(503),
                late,
            ];
            let is_struck = rng.random_bool(if call.method == "GET" { 0.02 } else { 0.25 })
                && left
                    .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| it.checked_sub(1))
                    .is_ok();
            all.choose(&mut rng).copied().filter(|_| is_struck)
        });
    }
    let change_of_mind = rng.random_range(0..60);
    for look in 0.. {
        assert!(top.running().len() < 2, "seed {seed} has two running");
        if top.moves().await[0]["is_busy"] == false {
            break;
        } else if look == change_of_mind {
            top.admin().post(&format!("{MOVES}/{}/revert", id(&started)), json!({})).await;
        } else if look < 40 && rng.random_bool(0.1) {
            top = top.restart(async |_| ()).await;
        }
        assert!(look < 3000, "seed {seed} never ends: {}", top.moves().await[0]);
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
    services(&top).into_iter().for_each(Service::heal);
    eventually(async || top.sim.images().len() == 1).await;
    assert_whole(&top, &web, &before).await;
}

#[tokio::test]
async fn whatever_befalls_a_move_one_server_runs_and_has_its_data() {
    let seeds = std::env::var("TREFOIL_MOVE_SEEDS").map_or(3, |text| text.parse().unwrap());
    for batch in Vec::from_iter(0..seeds).chunks(3) {
        futures::future::join_all(batch.iter().copied().map(storm)).await;
    }
}

#[tokio::test]
async fn work_that_a_pod_never_finishes_gives_the_server_back() {
    let stuck = async |region, status| {
        let top = Federation::for_moves(2).await;
        let (web, pod) = (top.web(json!({})).await, top.sim.pod(region));
        let before = web.as_seen(&top).await;
        let held = match status {
            // By then every upload has been asked for.
            "uploading" => top.sim.glance().hold_next("POST /images/*/members"),
            _ => pod.cinder().hold_next_reply("POST /volumes"),
        };
        top.try_move(web.order(), "Pod2").await.expect(200);
        held.reached().await;
        for volume in pod.list("volumes") {
            pod.tamper("volumes", id(&volume), &json!({"status": status}));
        }
        held.release().await;

        let done = assert_whole(&top, &web, &before).await;
        assert!(done["error"].as_str().unwrap().contains("not finished in time"), "{done}");
    };
    tokio::join!(stuck("Pod1", "uploading"), stuck("Pod2", "downloading"),);
}

#[tokio::test]
async fn volumes_that_a_dead_boot_has_reserved_do_not_stay_in_the_target() {
    let top = Federation::for_moves(2).await;
    let (web, target) = (top.web(json!({})).await, top.sim.pod("Pod2"));
    let before = web.as_seen(&top).await;
    let held = target.nova().hold_next("POST /servers");
    top.try_move(web.order(), "Pod2").await.expect(200);
    held.reached().await;
    for volume in target.list("volumes") {
        target.tamper("volumes", id(&volume), &json!({"status": "reserved"}));
    }
    held.release().await;

    assert_eq!(assert_whole(&top, &web, &before).await["state"], "reverted");
}

#[tokio::test]
async fn a_port_that_is_deleted_on_the_way_holds_up_neither_the_move_nor_its_revert() {
    for (vcpus, state, region) in [(1000, "moved", "Pod2"), (0, "reverted", "Pod1")] {
        let top = Federation::for_moves(2).await;
        let (web, demo) = (top.web(json!({})).await, top.demo());
        let ports = demo.list(&format!("ports?device_id={}", web.id)).await;
        top.sim.pod("Pod2").set_host_vcpus(vcpus);
        let held = top.sim.pod("Pod1").nova().hold_next("POST /servers/*/action");
        top.try_move(web.order(), "Pod2").await.expect(200);
        held.reached().await;

        demo.remove("ports", id(&ports[0])).await;
        held.release().await;

        assert_eq!(top.await_moves().await["state"], state);
        let shown = demo.nova().server(&web.id).await;
        assert_eq!((&shown["status"], top.running()), (&json!("ACTIVE"), vec![region]));
        assert_eq!(shown["addresses"].as_object().unwrap().len(), 1);
        top.assert_no_scaffolding();
    }
}
