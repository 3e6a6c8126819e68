//! An operator moves a server.

use serde_json::{Value, json};
use trefoil_podsim::IMAGE_ID;

use super::{MOVES, all_in};
use crate::harness::{Federation, eventually, id, inside, request, texts};

const ZONE: &str = "OS-EXT-AZ:availability_zone";

#[tokio::test]
async fn a_server_that_has_moved_twice_is_the_same_server() {
    let top = Federation::for_moves(3).await;
    let (web, nova) = (top.web(json!({})).await, top.demo().nova());
    let before = web.as_seen(&top).await;

    for (region, zone) in [("Pod2", "az2"), ("Pod3", "az3")] {
        let done = top.carry(web.order(), region).await;

        assert_eq!((&done["state"], &done["error"]), (&json!("moved"), &Value::Null));
        assert!(done["downtime_seconds"].is_f64());
        assert_eq!(web.as_seen(&top).await, before);
        assert_eq!(nova.server(&web.id).await[ZONE], zone);
        assert_eq!((top.disks(), top.running()), (all_in(region).into(), vec![region]));
        top.assert_no_scaffolding();
    }
    let in_pod = top.sim.pod("Pod3").list("servers").remove(0);
    assert_eq!(in_pod["OS-EXT-SRV-ATTR:user_data"], "ZWNobyBoaQ==");
    // The guest knows itself by the pod's id.
    assert_eq!(nova.server(id(&in_pod)).await["id"], *web.id);
    assert_eq!(top.demo().list(&format!("ports?device_id={}", id(&in_pod))).await.len(), 2);
    let actions = nova.get(&format!("servers/{}/os-instance-actions", web.id)).await.expect(200);
    let actions = actions["instanceActions"].as_array().unwrap();
    assert_eq!(texts(actions, "action"), ["migrate", "migrate", "create"]);
    assert_eq!(texts(actions, "instance_uuid"), [&*web.id; 3]);
    let path =
        format!("servers/{}/os-instance-actions/{}", web.id, texts(actions, "request_id")[0]);
    assert_eq!(nova.get(&path).await.expect(200)["instanceAction"]["action"], "migrate");

    nova.destroy(&web.id).await;
    top.demo().cinder().delete(&format!("volumes/{}", web.volumes[1])).await.expect(202);
    assert_eq!((top.disks(), nova.usage().await), (vec![], [0; 3]));
}

#[tokio::test]
async fn a_moved_server_takes_changes_and_leaves_users_text_alone() {
    let top = Federation::for_moves(2).await;
    let (web, demo, nova) = (top.web(json!({})).await, top.demo(), top.demo().nova());
    top.carry(web.order(), "Pod2").await;
    let in_pod = top.sim.pod("Pod2").list("servers").remove(0);
    let path = format!("servers/{}", web.id);

    let items = json!({"id": web.id, "uuid": in_pod["id"]});
    nova.put(&format!("{path}/metadata"), json!({"metadata": items})).await.expect(200);
    let nic = json!({"interfaceAttachment": {"net_id": demo.network("10.0.2.0/24").await}});
    let nic = nova.post(&format!("{path}/os-interface"), nic).await.expect(200);
    let detach = format!("{path}/os-volume_attachments/{}", web.volumes[1]);
    nova.delete(&detach).await.expect(202);
    let snapshot = demo.cinder().try_snapshot(&web.volumes[1]).await.expect(202);
    top.settle().await;

    assert_eq!(nova.server(&web.id).await["metadata"], items);
    let port = demo.show("ports", nic["interfaceAttachment"]["port_id"].as_str().unwrap()).await;
    assert_eq!(port["device_id"], *web.id);
    assert_eq!(snapshot["snapshot"]["volume_id"], *web.volumes[1]);
    assert_eq!(
        demo.cinder().list(&format!("snapshots?volume_id={}", web.volumes[1])).await.len(),
        1
    );
    assert!(nova.servers(&format!("?marker={}", web.id)).await.is_empty());
    let user = format!("user_id={}", nova.server(&web.id).await["user_id"].as_str().unwrap());
    for (filter, count) in [(&*format!("image={IMAGE_ID}&key_name=mi&{user}"), 1), ("image=x", 0)] {
        assert_eq!(nova.servers(&format!("?{filter}")).await.len(), count, "{filter}");
    }
    nova.act(&web.id, json!({"pause": null})).await.expect(202);
    let refusal =
        nova.act(&web.id, json!({"pause": null})).await.refused(409, "conflictingRequest");
    assert!(refusal.contains(&web.id), "{refusal}");
}

#[tokio::test]
async fn novas_migrate_waits_for_a_verdict_and_shows_one_server_meanwhile() {
    let top = Federation::for_moves(2).await;
    let (web, nova, admin) = (top.web(json!({})).await, top.demo().nova(), top.admin().nova());
    let (before, migrate) = (web.as_seen(&top).await, json!({"migrate": {"host": "pod2-host2"}}));
    nova.act(&web.id, migrate.clone()).await.expect(403);

    for (verdict, status, region) in [("revertResize", 202, "Pod1"), ("confirmResize", 204, "Pod2")]
    {
        top.sim.pod("Pod2").pause_builds();
        admin.act(&web.id, migrate.clone()).await.expect(202);
        eventually(async || !top.sim.pod("Pod2").list("servers").is_empty()).await;
        top.resync_and_settle("Pod2").await;
        let meanwhile = web.as_seen(&top).await;
        assert_eq!(texts(meanwhile["servers"].as_array().unwrap(), "status"), ["MIGRATING"]);
        for unchanged in ["counted", "listed", "usage", "volumes"] {
            assert_eq!(meanwhile[unchanged], before[unchanged]);
        }
        assert_eq!(admin.servers("?all_tenants=1").await.len(), 1);
        nova.act(&web.id, json!({"os-start": null})).await.refused(409, "conflictingRequest");
        top.demo().cinder().try_snapshot(&web.volumes[0]).await.expect(409);
        top.sim.pod("Pod2").resume_builds();

        assert_eq!(top.await_moves().await["state"], "verifying");
        top.resync_and_settle("Pod1").await;
        let shown = admin.server(&web.id).await;
        assert_eq!(
            [&shown["status"], &shown["OS-EXT-SRV-ATTR:host"]],
            ["VERIFY_RESIZE", "pod2-host2"]
        );
        assert_eq!((top.disks().len(), top.running()), (6, vec!["Pod2"]));
        for (status, count) in [("verify_resize", 1), ("ACTIVE", 0), ("SHUTOFF", 0)] {
            assert_eq!(nova.servers(&format!("?status={status}")).await.len(), count, "{status}");
        }
        for unchanged in ["counted", "usage"] {
            assert_eq!(web.as_seen(&top).await[unchanged], before[unchanged]);
        }

        nova.act(&web.id, json!({ verdict: null })).await.expect(status);
        top.await_moves().await;
        assert_eq!(web.as_seen(&top).await, before);
        assert_eq!((top.disks(), top.running()), (all_in(region).into(), vec![region]));
        top.assert_no_scaffolding();
    }
    let history = nova.get(&format!("servers/{}/os-instance-actions", web.id)).await.expect(200);
    let moves = history["instanceActions"].as_array().unwrap().iter();
    let messages = moves.filter(|it| it["action"] == "migrate").map(|it| it["message"].clone());
    assert_eq!(Value::from_iter(messages), json!([null, "Reverted"]));
}

#[tokio::test]
async fn a_server_keeps_its_root_volume_its_group_its_power_state_and_its_lock() {
    let top = Federation::for_moves(2).await;
    let (nova, cinder) = (top.demo().nova(), top.demo().cinder());
    let group = json!({"server_group": {"name": "apart", "policy": "anti-affinity"}});
    let group = nova.post("os-server-groups", group).await.expect(200)["server_group"].take();
    let root = json!({"source_type": "image", "uuid": IMAGE_ID, "destination_type": "volume", "volume_size": 1, "boot_index": 0});
    let mut boot = request(
        json!({"imageRef": "", "block_device_mapping_v2": [root], "availability_zone": "az1"}),
    );
    boot["os:scheduler_hints"] = json!({"group": group["id"]});
    let server = nova.post("servers", boot).await.expect(202)["server"].take();
    let (server, pod) = (id(&server), top.sim.pod("Pod1"));
    let volume = id(&pod.list("volumes")[0]).to_owned();
    pod.tamper("volumes", &volume, &json!({"_data": "root"}));
    nova.act(server, json!({"os-stop": null})).await.expect(202);
    nova.act(server, json!({"lock": {"locked_reason": "mine"}})).await.expect(202);
    top.settle().await;
    let before = cinder.volume(&volume).await;

    let done = top.carry(json!({"server_id": server, "confirm": true}), "Pod2").await;

    assert_eq!([&done["error"], &done["downtime_seconds"]], [&Value::Null; 2]);
    let (shown, after) = (nova.server(server).await, cinder.volume(&volume).await);
    assert_eq!(
        [&shown["status"], &shown["locked_reason"], &shown["image"]],
        ["SHUTOFF", "mine", ""]
    );
    for field in ["attachments", "bootable", "volume_image_metadata"] {
        assert_eq!(after[field], before[field]);
    }
    let members = nova.get(&format!("os-server-groups/{}", id(&group))).await.expect(200);
    assert_eq!(members["server_group"]["members"], json!([server]));
    assert_eq!(
        top.sim.pod("Pod2").list("servers")[0]["server_groups"].as_array().unwrap().len(),
        1
    );
    assert_eq!(top.disks(), ["Pod2 root"]);
}

#[tokio::test]
async fn only_so_many_move_at_once_and_a_queued_one_can_be_called_off() {
    let top = Federation::for_moves(2).await.restart(async |it| it.network.max_moves = 1).await;
    top.settle_after_start().await;
    let mut servers = Vec::new();
    for _ in 0..3 {
        servers.push(top.demo().nova().boot(inside("az1")).await);
    }
    top.sim.pod("Pod2").pause_builds();
    let mut moves = Vec::new();
    for server in &servers {
        let order = json!({"server_id": server, "confirm": true});
        moves.push(top.try_move(order, "Pod2").await.expect(200)["move"].take());
    }
    assert_eq!(texts(&moves, "state"), ["preparing", "queued", "queued"]);

    top.admin().post(&format!("{MOVES}/{}/revert", id(&moves[1])), json!({})).await.expect(200);
    top.sim.pod("Pod2").resume_builds();
    top.await_moves().await;

    assert_eq!(top.running(), ["Pod1", "Pod2", "Pod2"]);
}

#[tokio::test]
async fn a_server_can_be_deleted_on_its_way() {
    let top = Federation::for_moves(2).await;
    let (web, nova) = (top.web(json!({})).await, top.demo().nova());
    top.sim.pod("Pod2").pause_builds();
    top.try_move(web.order(), "Pod2").await.expect(200);
    eventually(async || !top.sim.pod("Pod2").list("servers").is_empty()).await;

    nova.delete(&format!("servers/{}", web.id)).await.expect(204);
    assert_eq!(top.await_moves().await["error"], "The server has been deleted.");

    nova.get(&format!("servers/{}", web.id)).await.expect(404);
    assert_eq!((top.disks(), nova.usage().await), (vec!["Pod1 data".into()], [0; 3]));
    top.assert_no_scaffolding();
}

#[tokio::test]
async fn an_images_properties_bring_no_other_volumes_along() {
    let top = Federation::for_moves(2).await;
    let server = top.demo().nova().boot(inside("az1")).await;
    let extra = json!([{"source_type": "blank", "destination_type": "volume", "volume_size": 1}]);
    let properties = json!({"block_device_mapping": extra.to_string(), "hw_disk_bus": "scsi"});
    top.sim.pod("Pod1").tamper("servers", &server, &json!({"_image_properties": properties}));

    let done = top.carry(json!({"server_id": server, "confirm": true}), "Pod2").await;

    assert_eq!(done["state"], "moved");
    assert!(top.sim.pod("Pod2").list("volumes").is_empty());
}

#[tokio::test]
async fn the_target_has_the_networks_before_the_server_stops_and_loses_them_after_a_revert() {
    let top = Federation::for_moves(2).await;
    let top = top.restart(async |it| it.network.copy_grace = std::time::Duration::ZERO).await;
    top.settle_after_start().await;
    let (web, target) = (top.web(json!({})).await, top.sim.pod("Pod2"));
    top.sim.pod("Pod1").nova().refuse_next("POST /servers/*/action", 409, "");

    let done = top.carry(web.order(), "Pod2").await;

    assert_eq!((&done["state"], top.running()), (&json!("reverted"), vec!["Pod1"]));
    assert_eq!(target.neutron().count("POST /networks"), 2);
    eventually(async || target.list("networks").is_empty()).await;
}
