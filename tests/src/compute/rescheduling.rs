//! What one pod has no room for goes to another. No request here names a zone unless it says so.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_podsim::{IMAGE_ID, Mishap};
use trefoil_store::value::NetworkType;

use super::{in_pod, ports};
use crate::harness::{Cinder, Federation, Nova, eventually, id, inside, merged, request, texts};

/// The first `small` of the pods have no host for the flavor `large`.
async fn with_small_pods(top: Federation, small: usize) -> Federation {
    top.sim.pods()[..small].iter().for_each(|pod| pod.set_host_vcpus(4));
    let flavor = json!({"id": "large", "name": "large", "vcpus": 8, "ram": 64, "disk": 1});
    top.admin().nova().post("flavors", json!({"flavor": flavor})).await.expect(200);
    top.settle().await;
    top
}

fn large(fields: Value) -> Value {
    merged(&json!({"flavorRef": "large"}), &fields)
}

/// The statuses of each pod's servers.
fn statuses(top: &Federation) -> Vec<String> {
    top.sim.pods().iter().map(|pod| texts(&pod.list("servers"), "status").join(" ")).collect()
}

async fn in_new_group(nova: &Nova, policy: Value, fields: Value) -> Value {
    let group = json!({"server_group": merged(&policy, &json!({"name": "group"}))});
    let group = nova.post("os-server-groups", group).await.expect(200);
    merged(&request(fields), &json!({"os:scheduler_hints": {"group": id(&group["server_group"])}}))
}

#[tokio::test]
async fn a_large_server_takes_its_ports_and_quota_to_the_pod_that_has_a_host() {
    let top = with_small_pods(Federation::start(3).await, 2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;
    let port = demo.create("ports", json!({"network_id": network})).await;
    let quota = json!({"quota_set": {"instances": 1}});
    top.admin().nova().put(&format!("os-quota-sets/{}", demo.project_id), quota).await.expect(200);
    top.admin().cinder().set_quota(&demo.project_id, json!({"volumes": 1})).await.expect(200);

    let server = nova
        .boot(large(json!({
            "networks": [{"port": id(&port)}, {"uuid": network, "fixed_ip": "10.0.0.50"}],
            "imageRef": "",
            "block_device_mapping_v2": [{
                "source_type": "image", "uuid": IMAGE_ID, "boot_index": 0,
                "destination_type": "volume", "volume_size": 3,
            }],
        })))
        .await;

    assert_eq!(statuses(&top), ["", "", "ACTIVE"]);
    assert_eq!(texts(&nova.servers("").await, "id"), [&server]);
    assert_eq!(texts(&ports(&demo).await, "device_id"), [&server, &server]);
    assert_eq!((nova.usage().await, demo.cinder().usage().await), ([1, 8, 64], [1, 0, 3]));
    top.settle().await;
    assert_eq!(top.sim.pod("Pod1").leftovers(), [""; 0]);
}

#[tokio::test]
async fn an_unused_local_network_goes_along_with_its_first_server() {
    let top = Federation::start_with(2, |config| {
        config.network.tenant_network_type = NetworkType::Local;
        config.network.copy_grace = Duration::from_secs(300);
    });
    let top = with_small_pods(top.await, 1).await;
    let network = top.demo().network("10.0.0.0/24").await;

    top.demo().nova().boot(large(json!({"networks": [{"uuid": network}]}))).await;

    assert_eq!(statuses(&top), ["", "ACTIVE"]);
}

#[tokio::test]
async fn a_project_is_bound_where_its_first_server_runs_and_stays_there() {
    let top = with_small_pods(Federation::start(2).await, 1).await;
    top.demo().nova().boot(large(json!({}))).await;
    top.demo().cinder().create(json!({})).await;
    assert_eq!(top.sim.pod("Pod2").list("volumes").len(), 1);

    let nova = top.alt().nova();
    nova.boot(inside("az1")).await;
    nova.boot(large(json!({}))).await;
    nova.boot(json!({})).await;
    assert_eq!(statuses(&top), ["ACTIVE ACTIVE", "ACTIVE ACTIVE"]);
}

#[tokio::test]
async fn a_server_that_no_pod_has_a_host_for_ends_in_error_once() {
    let top = with_small_pods(Federation::start(2).await, 2).await;
    let nova = top.demo().nova();

    let server = nova.server(&nova.boot(large(json!({}))).await).await;

    assert!(server["fault"]["message"].as_str().unwrap().starts_with("No valid host"));
    assert_eq!(statuses(&top), ["", "ERROR"]);
    nova.boot(large(inside("az1"))).await;
    assert_eq!(statuses(&top), ["ERROR", "ERROR"], "a server stays in its zone");
}

#[tokio::test]
async fn an_anti_affinity_group_uses_the_hosts_of_all_pods() {
    let top = Federation::start(2).await;
    let nova = top.demo().nova();
    let member = in_new_group(&nova, json!({"policy": "anti-affinity"}), json!({})).await;

    for reply in join_all((0..4).map(|_| nova.post("servers", member.clone()))).await {
        reply.expect(202);
    }

    assert_eq!(statuses(&top), ["ACTIVE ACTIVE", "ACTIVE ACTIVE"]);
}

#[tokio::test]
async fn the_servers_of_one_request_are_split_and_keep_their_names() {
    let top = Federation::start(2).await;
    let nova = top.demo().nova();
    let policy = json!({"policy": "anti-affinity", "rules": {"max_server_per_host": 2}});
    let members = in_new_group(&nova, policy, json!({"min_count": 5})).await;

    let first = nova.post("servers", members).await.expect(202)["server"].take();

    assert_eq!(statuses(&top), ["ACTIVE ACTIVE ACTIVE ACTIVE", "ACTIVE"]);
    assert_eq!(texts(&top.sim.pod("Pod2").list("servers"), "name"), ["vm-5"]);
    let moved = top.sim.pod("Pod2").nova().calls("POST /servers").remove(0);
    assert_eq!(moved.body["server"]["adminPass"], first["adminPass"]);
    let all = top.admin().nova().servers("/detail?all_tenants=1").await;
    assert_eq!(BTreeSet::from_iter(texts(&all, "OS-EXT-SRV-ATTR:reservation_id")).len(), 1);
}

#[tokio::test]
async fn an_affinity_group_moves_only_as_a_whole() {
    let top = with_small_pods(Federation::start(2).await, 1).await;
    let (nova, policy) = (top.demo().nova(), json!({"policy": "affinity"}));
    let too_many = in_new_group(&nova, policy.clone(), json!({"min_count": 5})).await;
    nova.post("servers", too_many).await.expect(202);
    assert_eq!(statuses(&top), ["ACTIVE ACTIVE ACTIVE ACTIVE ERROR", ""]);

    let nova = top.alt().nova();
    nova.boot(inside("az1")).await;
    let too_large = in_new_group(&nova, policy, large(json!({"min_count": 2}))).await;
    nova.post("servers", too_large).await.expect(202);
    assert_eq!(statuses(&top)[1], "ACTIVE ACTIVE");
}

#[tokio::test]
async fn a_boot_waits_for_the_scheduler_only_if_another_pod_could_take_it() {
    let top = Federation::start_with(2, |config| config.compute.reschedule *= 20).await;
    let top = with_small_pods(top, 1).await;
    let (nova, pod) = (top.demo().nova(), top.sim.pod("Pod1"));
    pod.pause_builds();
    nova.boot(inside("az1")).await;
    let schedule = async {
        eventually(async || pod.list("servers").len() == 2).await;
        pod.resume_builds();
    };

    tokio::join!(nova.boot(large(json!({}))), schedule);

    assert_eq!(statuses(&top), ["ACTIVE", "ACTIVE"]);
}

#[tokio::test]
async fn a_scheduler_that_takes_too_long_keeps_the_server() {
    let wait = Duration::from_millis(50);
    let top = Federation::start_with(2, |config| config.compute.reschedule = wait).await;
    top.sim.pod("Pod1").pause_builds();

    top.demo().nova().boot(json!({})).await;

    assert_eq!(statuses(&top), ["BUILD", ""]);
}

#[tokio::test]
async fn a_lost_look_at_the_server_is_repeated() {
    let top = with_small_pods(Federation::start(2).await, 1).await;
    let mut is_lost = false;
    top.sim.pod("Pod1").nova().set_fate(move |call| {
        let is_first = call.user == "demo" && call.matches("GET /servers/*") && !is_lost;
        is_lost |= is_first;
        is_first.then_some(Mishap::LoseReply)
    });

    top.demo().nova().boot(large(json!({}))).await;

    assert_eq!(statuses(&top), ["", "ACTIVE"]);
}

#[tokio::test]
async fn a_failure_on_the_way_leaves_what_the_answer_says() {
    let top = with_small_pods(Federation::start(2).await, 1).await;
    let (nova, first, second) =
        (top.demo().nova(), top.sim.pod("Pod1").nova(), top.sim.pod("Pod2").nova());

    second.refuse_next("POST /servers", 400, "");
    nova.try_boot(large(json!({}))).await.expect(400);
    assert_eq!((statuses(&top).concat(), nova.usage().await), (String::new(), [0; 3]));

    let nova = top.alt().nova();
    first.lose_next_reply("DELETE /servers/*");
    nova.try_boot(large(json!({}))).await.expect(502);
    assert_eq!(statuses(&top), ["", ""]);
    // Boots avoid the pod until it has answered again, as it does the server's job.
    top.settle().await;

    first.refuse_next("DELETE /servers/*", 503, "");
    let kept = nova.boot(large(json!({}))).await;
    assert_eq!(nova.server(&kept).await["status"], "ERROR");
    assert_eq!(statuses(&top), ["ERROR", ""]);
}

#[tokio::test]
async fn a_large_volume_goes_to_the_pod_that_has_a_pool_for_it() {
    let top = Federation::start(2).await;
    let cinder = top.demo().cinder();
    top.sim.pod("Pod1").set_pool_gigabytes(10);
    top.sim.pod("Pod2").set_pool_gigabytes(700);
    let volumes = |region| texts(&top.sim.pod(region).list("volumes"), "status").join(" ");

    let volume = cinder.create(json!({"size": 600})).await;

    assert_eq!([volumes("Pod1"), volumes("Pod2")], ["", "available"]);
    assert_eq!(texts(&cinder.list("volumes").await, "id"), [&volume]);
    assert_eq!(cinder.usage().await, [1, 0, 600]);

    top.alt().cinder().create(json!({"size": 900})).await;
    assert_eq!((volumes("Pod1") + &volumes("Pod2")).matches("error").count(), 1);
}

#[tokio::test]
async fn what_a_pods_own_quota_refuses_goes_to_another() {
    let top = Federation::start_with(2, |config| config.jobs.raise_quotas = false).await;
    let (demo, admin) = (top.demo(), top.admin());
    let path = format!("os-quota-sets/{}", demo.project_id);
    let cap = json!({"quota_set": {"instances": 1}});
    in_pod(&top, &admin, "Pod1").put(&format!("/v2.1/{path}"), cap).await.expect(200);
    Cinder::in_pod(&top, &admin, "Pod1")
        .set_quota(&top.alt().project_id, json!({"volumes": 0}))
        .await
        .expect(200);

    demo.nova().boot(json!({"min_count": 2})).await;

    assert_eq!(statuses(&top), ["ACTIVE", "ACTIVE"]);
    demo.nova().try_boot(inside("az1")).await.refused(403, "forbidden");
    let cinder = top.alt().cinder();
    cinder.create(json!({})).await;
    assert_eq!(top.sim.pod("Pod2").list("volumes").len(), 1);
    cinder.try_create(inside("az1")).await.refused(413, "overLimit");
}
