//! Pods that refuse, lose replies, hang or are down.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use trefoil_plugin::Caller;
use trefoil_plugin::compute::Allowance;
use trefoil_plugin::compute::{Nic, boot, flavor, server};
use trefoil_plugin::pod::scheduling::Health;

use super::{in_pod, ports};
use crate::harness::{Federation, eventually, id, inside, on, request, texts};

#[tokio::test]
async fn a_boot_that_a_pod_refuses_gives_everything_back() {
    let top = Federation::start(1).await;
    let (demo, nova, pod) = (top.demo(), top.demo().nova(), top.sim.pod("Pod1"));
    let network = demo.network("10.0.0.0/24").await;

    for (service, pattern) in [(pod.nova(), "POST /servers"), (pod.neutron(), "POST /ports")] {
        service.refuse_all(pattern, 409, "Conflict");
        assert!(nova.try_boot(on(&network, "az1")).await.status >= 400);
        service.heal();
        assert_eq!((ports(&demo).await.len(), nova.usage().await), (0, [0; 3]));
        top.settle().await;
        assert_eq!(top.sim.leftovers(), Vec::<String>::new());
    }
}

#[tokio::test]
async fn a_request_that_falls_short_of_its_min_count_is_undone() {
    let top = Federation::start(1).await;
    let (nova, pod) = (top.demo().nova(), top.sim.pod("Pod1"));
    let first = pod.nova().hold_next_reply("POST /servers");
    let refuse_second = async {
        first.reached().await;
        pod.nova().refuse_next("POST /servers", 400, "");
        first.release().await;
    };

    let (reply, ()) = tokio::join!(nova.try_boot(json!({"min_count": 3})), refuse_second);

    reply.refused(400, "badRequest");
    top.settle().await;
    assert_eq!((pod.list("servers").len(), nova.usage().await), (0, [0; 3]));
}

#[tokio::test]
async fn a_request_that_cannot_be_undone_is_not_answered_as_refused() {
    let top = Federation::start(1).await;
    let (nova, pod) = (top.demo().nova(), top.sim.pod("Pod1"));
    let first = pod.nova().hold_next_reply("POST /servers");
    let refuse_the_rest = async {
        first.reached().await;
        pod.nova().refuse_next("POST /servers", 400, "");
        pod.nova().refuse_all("DELETE", 503, "");
        first.release().await;
    };

    let (reply, ()) = tokio::join!(nova.try_boot(json!({"min_count": 2})), refuse_the_rest);

    assert!(reply.refused(502, "computeFault").contains("may have taken effect"));
    assert_eq!((pod.list("servers").len(), nova.usage().await[0]), (1, 1));
}

#[tokio::test]
async fn a_boot_and_an_attachment_may_take_longer_than_the_hold() {
    let hold = Duration::from_secs(8);
    let top = Federation::start_with(1, |config| config.compute.hold = hold).await;
    let (demo, nova, pod) = (top.demo(), top.demo().nova(), top.sim.pod("Pod1"));
    let network = demo.network("10.0.0.0/24").await;
    let server = nova.boot(inside("az1")).await;
    let creations = pod.neutron().hold_all("POST /ports");
    let dawdle = async {
        eventually(async || pod.neutron().count("POST /ports") == 2).await;
        tokio::time::sleep(hold * 5 / 4).await;
        creations.release().await;
    };
    let (path, body) = (
        format!("servers/{server}/os-interface"),
        json!({"interfaceAttachment": {"net_id": network}}),
    );

    let (second, attached, ()) =
        tokio::join!(nova.boot(on(&network, "az1")), nova.post(&path, body), dawdle);

    attached.expect(200);
    for server in [server, second] {
        assert_eq!(pod.find("ports", "device_id", &server).len(), 1);
    }
}

#[tokio::test]
async fn a_boot_that_has_been_called_off_says_so() {
    let top = Federation::start(1).await;
    let (demo, pod, plugin) = (top.demo(), top.sim.pod("Pod1"), &top.app().plugin);
    let (nova, network) = (demo.nova(), demo.network("10.0.0.0/24").await);
    let creation = pod.neutron().hold_next("POST /ports");
    let expire = async {
        creation.reached().await;
        let boot = &server::of_project(plugin.db(), &demo.project_id).await.unwrap()[0];
        plugin.write(&Caller::system(), async |op| server::release(&op, boot).await).await.unwrap();
        creation.release().await;
    };

    let (reply, ()) = tokio::join!(nova.try_boot(on(&network, "az1")), expire);

    assert!(reply.refused(503, "serviceUnavailable").contains("called off"));
    assert_eq!(pod.nova().count("POST /servers"), 0);
}

#[tokio::test]
async fn attachments_whose_replies_were_lost_are_found() {
    let top = Federation::start(1).await;
    let (demo, nova, pod) = (top.demo(), top.demo().nova(), top.sim.pod("Pod1"));
    let (network, volume) =
        (demo.network("10.0.0.0/24").await, demo.cinder().create(json!({})).await);
    let server = nova.boot(inside("az1")).await;

    for (below, envelope, field, value) in [
        ("os-interface", "interfaceAttachment", "net_id", network),
        ("os-volume_attachments", "volumeAttachment", "volumeId", volume),
    ] {
        pod.nova().lose_next_reply("POST");
        let reply = nova
            .post(&format!("servers/{server}/{below}"), json!({envelope: {field: value}}))
            .await;
        assert_eq!(reply.expect(200)[envelope][field], value);
    }
}

#[tokio::test]
async fn a_server_whose_reply_was_lost_is_found_and_kept() {
    let top = Federation::start(1).await;
    let (demo, nova, pod) = (top.demo(), top.demo().nova(), top.sim.pod("Pod1"));
    let network = demo.network("10.0.0.0/24").await;
    pod.nova().lose_next_reply("POST /servers");

    let server = nova.boot(on(&network, "az1")).await;

    assert_eq!(texts(&pod.list("servers"), "id"), [&server]);
    assert_eq!(texts(&ports(&demo).await, "device_id"), [&server]);
    assert_eq!(nova.usage().await[0], 1);
}

#[tokio::test]
async fn a_boot_of_unknown_outcome_is_settled_by_its_job() {
    let top =
        Federation::start_with(1, |config| config.compute.hold = Duration::from_secs(3)).await;
    let (demo, nova, pod) = (top.demo(), top.demo().nova(), top.sim.pod("Pod1"));
    let network = demo.network("10.0.0.0/24").await;
    let kept = nova.boot(on(&network, "az1")).await;
    pod.nova().fail_next("POST /servers");

    nova.try_boot(on(&network, "az1")).await.refused(502, "computeFault");

    eventually(async || nova.usage().await[0] == 1).await;
    assert_eq!(texts(&ports(&demo).await, "device_id"), [kept]);
}

#[tokio::test]
async fn a_server_that_is_listed_before_its_boot_is_answered_is_counted_once() {
    let top = Federation::start(1).await;
    let (nova, pod) = (top.demo().nova(), top.sim.pod("Pod1"));
    let reply = pod.nova().hold_next_reply("POST /servers");
    let meanwhile = async {
        reply.reached().await;
        nova.server(id(&nova.servers("").await[0])).await;
        top.resync_and_settle("Pod1").await;
        reply.release().await;
    };

    tokio::join!(nova.boot(inside("az1")), meanwhile);

    assert_eq!(nova.usage().await[0], 1);
}

#[tokio::test]
async fn the_servers_of_a_dead_pod_are_unknown_and_not_missing() {
    let top = Federation::start(2).await;
    let nova = top.demo().nova();
    let lost = nova.boot(json!({"name": "lost", "availability_zone": "az1"})).await;
    let alive = nova.boot(json!({"name": "alive", "availability_zone": "az2"})).await;
    top.settle().await;
    top.sim.pod("Pod1").stop().await;

    let listed = nova.servers("/detail?sort_key=display_name&sort_dir=asc").await;
    assert_eq!(texts(&listed, "status"), ["ACTIVE", "UNKNOWN"]);
    assert_eq!(texts(&nova.servers("?name=lost").await, "id"), [&lost]);
    assert_eq!(nova.at(1).server(&lost).await["status"], "UNKNOWN");
    nova.delete(&format!("servers/{lost}")).await.refused(503, "serviceUnavailable");
    top.alt().nova().get(&format!("servers/{lost}")).await.refused(404, "itemNotFound");
    assert!(top.alt().nova().servers("").await.is_empty());

    nova.destroy(&alive).await;
    nova.get(&format!("servers/{alive}")).await.refused(404, "itemNotFound");
    nova.boot(inside("az2")).await;
    nova.try_boot(inside("az1")).await.refused(503, "serviceUnavailable");
    assert_eq!(nova.usage().await[0], 2);
}

#[tokio::test]
async fn a_list_does_without_a_pod_that_hangs() {
    let top =
        Federation::start_with(2, |it| it.compute.read_deadline = Duration::from_secs(3)).await;
    let nova = top.demo().nova();
    nova.boot(json!({"name": "a", "availability_zone": "az1"})).await;
    nova.boot(json!({"name": "b", "availability_zone": "az2"})).await;
    let _hanging = top.sim.pod("Pod1").nova().hold_all("*");

    let listed = nova.servers("/detail?sort_key=display_name&sort_dir=asc").await;

    assert_eq!(texts(&listed, "status"), ["UNKNOWN", "ACTIVE"]);
}

#[tokio::test]
async fn what_is_done_in_a_pod_itself_is_noticed() {
    let top = Federation::start(2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let direct = in_pod(&top, &demo, "Pod2");
    let doomed = nova.boot(on(&demo.network("10.0.0.0/24").await, "az2")).await;
    top.settle().await;

    direct.delete(&format!("/v2.1/servers/{doomed}")).await.expect(204);
    let mut native = Vec::new();
    for _ in 0..2 {
        let boot = direct.post("/v2.1/servers", request(json!({"flavorRef": "2"})));
        native.push(
            boot.header("OpenStack-API-Version", "compute 2.93").await.expect(202)["server"].take(),
        );
    }
    assert_eq!(nova.servers("").await.len(), 2);
    nova.act(id(&native[0]), json!({"os-stop": null})).await.expect(202);
    top.resync_and_settle("Pod2").await;

    assert_eq!((ports(&demo).await.len(), nova.usage().await[0]), (0, 2));
    assert_eq!(nova.server(id(&native[0])).await["status"], "SHUTOFF");
    nova.destroy(id(&native[1])).await;
    assert_eq!(nova.usage().await[0], 1);
}

#[tokio::test]
async fn a_boot_whose_gateway_died_before_asking_the_pod_is_given_back() {
    let top = Federation::start(1).await;
    let (app, demo, nova) = (top.app(), top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;
    nova.get("flavors/1").await.expect(200);
    let caller = Caller::new(&demo.project_id, "user", &["member"]);
    let request = boot::Request {
        name: "vm".into(),
        image_id: String::new(),
        flavor: flavor::show(app.plugin.db(), &caller, "1").await.unwrap(),
        zone: None,
        host: None,
        nics: vec![Nic::Network { id: network.parse().unwrap(), fixed_ip: None }],
        wants_first_network: false,
        security_groups: Vec::new(),
        group: None,
        constraints: Vec::new(),
        neighbours_zone: None,
        creates_volumes: false,
        min_count: 2,
        max_count: 2,
        tried: Default::default(),
        replaces: Vec::new(),
    };
    let (db, quotas) = (app.plugin.db(), &app.config.compute.quotas);
    let limits = &Allowance::read(db, quotas, &caller.project_id, &caller.user_id).await.unwrap();
    let health: Health = Arc::new(|_, _| true);

    let begun =
        boot::begin(&app.plugin, &caller, &request, limits, &health, Duration::from_secs(1));

    assert_eq!(begun.await.unwrap().servers.len(), 2);
    eventually(async || nova.usage().await == [0; 3]).await;
    top.settle().await;
    assert!(ports(&demo).await.is_empty());
    assert_eq!(top.sim.leftovers(), Vec::<String>::new());
}
