//! What cannot be moved is refused beforehand, by name.

use serde_json::{Value, json};

use crate::harness::{Federation, id, inside, on, request};

async fn refused(top: &Federation, order: Value, cause: &str) {
    top.settle().await;
    let changes = top.calls_that_change();
    let message = top.try_move(order, "Pod2").await.refused(400, "badRequest");
    assert!(message.contains(cause), "{message}");
    assert_eq!((top.moves().await, top.calls_that_change()), (vec![], changes));
}

#[tokio::test]
async fn a_server_that_cannot_be_carried_whole_stays() {
    let top = Federation::for_moves(2).await;
    let (web, pod) = (top.web(json!({})).await, top.sim.pod("Pod1"));
    let flavor = pod.get("flavors", "1").unwrap();
    let with = |field: &str, value: Value| {
        let mut flavor = flavor.clone();
        flavor[field] = value;
        json!({"_flavor": flavor})
    };
    for (change, cause) in [
        (with("extra_specs", json!({"hw:tpm_version": "2.0"})), "vTPM"),
        (with("OS-FLV-EXT-DATA:ephemeral", json!(1)), "ephemeral disk"),
        (with("name", json!("m1.gone")), "m1.gone"),
        (json!({"status": "PAUSED"}), "PAUSED"),
    ] {
        pod.tamper("servers", &web.id, &change);
        refused(&top, web.order(), cause).await;
        pod.tamper("servers", &web.id, &json!({"_flavor": flavor, "status": "ACTIVE"}));
    }
    let volume = &web.volumes[0];
    refused(&top, json!({"volume_id": volume}), "moves with its server").await;
    let snapshot = top.demo().cinder().snapshot(volume).await;
    refused(
        &top,
        web.order(),
        &format!("volume {volume} has snapshots that would be stranded ({snapshot})"),
    )
    .await;
    pod.tamper("volumes", volume, &json!({"encrypted": true, "attachments": [{}, {}]}));
    refused(&top, web.order(), "is encrypted").await;
    refused(&top, web.order(), "several servers").await;
}

#[tokio::test]
async fn a_target_that_its_networks_or_its_group_rule_out_is_refused() {
    let top = Federation::for_moves(2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    for (attributes, cause) in [
        (json!({"availability_zone_hints": ["az1"]}), "hints"),
        (json!({"provider:network_type": "local", "project_id": demo.project_id}), "local"),
    ] {
        let owner = if attributes["project_id"].is_null() { top.demo() } else { top.admin() };
        let network = owner.create("networks", attributes).await;
        let subnet = json!({"network_id": id(&network), "cidr": "10.0.0.0/24", "ip_version": 4});
        demo.create("subnets", subnet).await;
        refused(&top, json!({"server_id": nova.boot(on(id(&network), "az1")).await}), cause).await;
    }

    let group = json!({"server_group": {"name": "near", "policy": "affinity"}});
    let group = nova.post("os-server-groups", group).await.expect(200)["server_group"].take();
    let mut boot = request(inside("az1"));
    boot["os:scheduler_hints"] = json!({"group": group["id"]});
    let first = nova.post("servers", boot.clone()).await.expect(202)["server"].take();
    let order = json!({"server_id": first["id"], "dry_run": true});
    assert_eq!(top.try_move(order.clone(), "Pod2").await.expect(200)["move"]["state"], "planned");
    top.try_move(order.clone(), "Pod1").await.expect(400);
    nova.post("servers", boot).await.expect(202);
    refused(&top, order, "affinity group").await;
}

#[tokio::test]
async fn a_vtpm_that_only_the_snapshot_shows_takes_the_move_back() {
    let top = Federation::for_moves(2).await;
    let server = top.demo().nova().boot(inside("az1")).await;
    let properties = json!({"_image_properties": {"hw_tpm_version": "2.0"}});
    top.sim.pod("Pod1").tamper("servers", &server, &properties);

    let done = top.carry(json!({"server_id": server, "confirm": true}), "Pod2").await;

    assert!(done["error"].as_str().unwrap().contains("vTPM"), "{done}");
    assert_eq!(top.running(), ["Pod1"]);
    top.assert_no_scaffolding();
}
