//! Attaching and detaching ports.

use serde_json::{Value, json};
use trefoil_plugin::compute::{nic, server};

use super::{in_pod, ports};
use crate::harness::{Federation, eventually, id, inside, on, texts};

fn attachment(fields: Value) -> Value {
    json!({"interfaceAttachment": fields})
}

#[tokio::test]
async fn interfaces_are_the_tops_ports() {
    let top = Federation::start(2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;
    let own = demo.create("ports", json!({"network_id": network})).await;
    let path = format!("servers/{}/os-interface", nova.boot(inside("az2")).await);

    nova.post(&path, attachment(json!({"port_id": id(&own)}))).await.expect(200);
    let by_network = json!({"net_id": network, "fixed_ips": [{"ip_address": "10.0.0.9"}]});
    let made =
        nova.post(&path, attachment(by_network)).await.expect(200)["interfaceAttachment"].take();
    let made_id = made["port_id"].as_str().unwrap();
    assert_eq!(made["net_id"], network);
    assert_eq!(made["fixed_ips"], demo.show("ports", made_id).await["fixed_ips"]);
    let listed = nova.get(&path).await.expect(200);
    assert_eq!(
        texts(listed["interfaceAttachments"].as_array().unwrap(), "port_id"),
        [id(&own), made_id]
    );

    for port in [id(&own), made_id] {
        nova.delete(&format!("{path}/{port}")).await.expect(202);
        nova.get(&format!("{path}/{port}")).await.refused(404, "itemNotFound");
    }
    let left = ports(&demo).await;
    assert_eq!((texts(&left, "id"), texts(&left, "device_id")), (vec![id(&own)], vec![""]));
}

#[tokio::test]
async fn a_refused_attachment_leaves_no_port() {
    let top = Federation::start(2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let (network, path) = (demo.network("10.0.0.0/24").await, nova.boot(inside("az2")).await);
    let path = format!("servers/{path}/os-interface");
    let far = demo.create("networks", json!({"availability_zone_hints": ["az1"]})).await;
    demo.create("subnets", json!({"network_id": id(&far), "cidr": "10.1.0.0/24", "ip_version": 4}))
        .await;

    let refusal = nova.post(&path, attachment(json!({"net_id": id(&far)}))).await;
    assert!(refusal.refused(400, "badRequest").contains("hints"));
    nova.post(&path, attachment(json!({}))).await.refused(400, "badRequest");
    nova.post(&path, attachment(json!({"port_id": network}))).await.refused(404, "itemNotFound");
    top.sim.pod("Pod2").nova().refuse_next("POST /servers/*/os-interface", 409, "");
    nova.post(&path, attachment(json!({"net_id": network})))
        .await
        .refused(409, "conflictingRequest");

    top.settle().await;
    assert!(ports(&demo).await.is_empty());
    assert!(top.sim.pod("Pod2").list("networks").is_empty());
}

#[tokio::test]
async fn a_reader_cannot_detach_a_port() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    demo.network("10.0.0.0/24").await;
    let server = demo.nova().boot(json!({"networks": "auto"})).await;
    let path = format!("servers/{server}/os-interface/{}", id(&ports(&demo).await[0]));
    top.sim.pod("Pod1").nova().forget_calls();

    top.reader().nova().delete(&path).await.refused(403, "forbidden");

    assert_eq!(top.sim.pod("Pod1").nova().count("DELETE"), 0);
}

#[tokio::test]
async fn a_port_is_freed_though_the_request_that_detached_it_never_ends() {
    let top = Federation::start(1).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let server = nova.boot(on(&demo.network("10.0.0.0/24").await, "az1")).await;
    let interfaces = format!("servers/{server}/os-interface");
    let path = format!("{interfaces}/{}", id(&ports(&demo).await[0]));
    top.settle().await;
    let _reply = top.sim.pod("Pod1").nova().hold_next_reply("DELETE /servers/*/os-interface/*");

    let is_freed =
        async || nova.get(&interfaces).await.status == 200 && ports(&demo).await.is_empty();
    tokio::select! {
        reply = nova.delete(&path) => panic!("the port outlasted the request: {reply:?}"),
        () = eventually(is_freed) => {}
    }
}

#[tokio::test]
async fn a_port_that_its_pod_has_detached_unasked_is_freed_by_the_resync() {
    let top = Federation::start(1).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let server = nova.boot(on(&demo.network("10.0.0.0/24").await, "az1")).await;
    top.settle().await;
    let copy = top.sim.pod("Pod1").find("ports", "device_id", &server).remove(0);
    let path = format!("/v2.1/servers/{server}/os-interface/{}", id(&copy));
    in_pod(&top, &demo, "Pod1").delete(&path).await.expect(202);

    top.resync_and_settle("Pod1").await;

    assert!(ports(&demo).await.is_empty());
}

#[tokio::test]
async fn an_attachment_whose_port_has_been_given_back_is_not_acknowledged() {
    let top = Federation::start(1).await;
    let (demo, nova, pod) = (top.demo(), top.demo().nova(), top.sim.pod("Pod1"));
    let port = demo.create("ports", json!({"network_id": demo.network("10.0.0.0/24").await})).await;
    let path = format!("servers/{}/os-interface", nova.boot(inside("az1")).await);
    let reply = pod.neutron().hold_next_reply("POST /ports");
    pod.neutron().refuse_all("DELETE /ports/*", 503, "Unavailable");
    // As the server's job does if the database has kept the request from renewing its hold.
    let give_back = async {
        reply.reached().await;
        let plugin = &top.app().plugin;
        let boot = &server::of_project(plugin.db(), &demo.project_id).await.unwrap()[0];
        nic::end_attach(plugin, boot, id(&port).parse().unwrap(), false).await.unwrap();
        reply.release().await;
    };

    let attach = nova.post(&path, attachment(json!({"port_id": id(&port)})));
    let (answer, ()) = tokio::join!(attach, give_back);

    assert!(answer.refused(503, "serviceUnavailable").contains("called off"));
    assert_eq!(pod.nova().count("POST /servers/*/os-interface"), 0);
}

#[tokio::test]
async fn a_port_names_its_server_though_the_reply_to_its_attachment_was_lost() {
    let hold = std::time::Duration::from_secs(3);
    let top = Federation::start_with(1, |config| config.compute.hold = hold).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    // A port that is to come up would be watched until it does.
    let disabled =
        json!({"network_id": demo.network("10.0.0.0/24").await, "admin_state_up": false});
    let port = demo.create("ports", disabled).await;
    let server = nova.boot(inside("az1")).await;
    top.settle().await;
    top.sim.pod("Pod1").nova().lose_next_reply("POST /servers/*/os-interface");

    let path = format!("servers/{server}/os-interface");
    nova.post(&path, attachment(json!({"port_id": id(&port)}))).await.refused(502, "computeFault");

    eventually(async || demo.show("ports", id(&port)).await["device_id"] == server).await;
}
