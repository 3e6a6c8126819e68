//! What can be done with a server.

use serde_json::{Value, json};
use trefoil_podsim::IMAGE_ID;

use super::ports;
use crate::harness::{Federation, id, inside, on, texts};

const MARKER: &str = "trefoil:marker";

#[tokio::test]
async fn the_marker_can_be_neither_seen_nor_lost() {
    let top = Federation::start(1).await;
    let nova = top.demo().nova();
    let server = nova.boot(json!({"metadata": {"a": "1"}})).await;
    let in_pod = || top.sim.pod("Pod1").get("servers", &server).unwrap()["metadata"].take();
    let (marker, path) = (in_pod()[MARKER].take(), format!("servers/{server}/metadata"));
    assert!(marker.is_string());

    let items = |items: Value| json!({"metadata": items});
    assert_eq!(
        nova.post(&path, items(json!({"b": "2"}))).await.expect(200),
        items(json!({"a": "1", "b": "2"}))
    );
    assert_eq!(nova.put(&path, items(json!({}))).await.expect(200), items(json!({})));
    assert_eq!(nova.get(&path).await.expect(200), items(json!({})));
    nova.get(&format!("{path}/{MARKER}")).await.refused(404, "itemNotFound");
    nova.delete(&format!("{path}/{MARKER}")).await.refused(404, "itemNotFound");
    nova.put(&format!("{path}/{MARKER}"), json!({"meta": {MARKER: "x"}}))
        .await
        .refused(400, "badRequest");
    let rebuild = json!({"rebuild": {"imageRef": IMAGE_ID, "metadata": {"c": "3"}}});
    assert_eq!(
        nova.act(&server, rebuild).await.expect(202)["server"]["metadata"],
        json!({"c": "3"})
    );
    let renamed = nova.put(&format!("servers/{server}"), json!({"server": {"name": "new"}})).await;
    assert_eq!(renamed.expect(200)["server"]["metadata"], json!({"c": "3"}));
    assert_eq!(nova.servers("/detail").await[0]["metadata"], json!({"c": "3"}));

    assert_eq!(in_pod(), json!({"c": "3", MARKER: marker}));
}

#[tokio::test]
async fn actions_and_their_refusals_come_from_the_servers_pod() {
    let top = Federation::start(2).await;
    let nova = top.demo().nova();
    let server = nova.boot(inside("az2")).await;

    nova.act(&server, json!({"pause": null})).await.expect(202);
    nova.act(&server, json!({"pause": null})).await.refused(409, "conflictingRequest");
    nova.act(&server, json!({"dance": null})).await.refused(400, "badRequest");
    nova.act(&server, json!({"shelve": null})).await.expect(202);
    let unshelve = |zone| json!({"unshelve": {"availability_zone": zone}});
    nova.act(&server, unshelve("nowhere")).await.refused(400, "badRequest");
    nova.act(&server, unshelve("az2")).await.expect(202);
    nova.put(&format!("servers/{server}/tags/red"), Value::Null).await.expect(201);

    let shown = nova.server(&server).await;
    assert_eq!((&shown["status"], &shown["tags"]), (&json!("ACTIVE"), &json!(["red"])));
    let history = nova.get(&format!("servers/{server}/os-instance-actions")).await.expect(200);
    assert_eq!(history["instanceActions"][0]["action"], "unshelve");
    assert_eq!(top.sim.pod("Pod1").nova().count("POST"), 0);
}

#[tokio::test]
async fn a_migration_shows_in_the_tops_port() {
    let top = Federation::start(1).await;
    let (admin, nova) = (top.admin(), top.admin().nova());
    let server = nova.boot(on(&admin.network("10.0.0.0/24").await, "az1")).await;
    top.settle().await;
    let before = ports(&admin).await[0]["binding:host_id"].take();

    nova.act(&server, json!({"os-migrateLive": {"host": null, "block_migration": "auto"}}))
        .await
        .expect(202);
    top.settle().await;

    let after = nova.server(&server).await["OS-EXT-SRV-ATTR:host"].take();
    assert_ne!(before, after);
    assert_eq!(ports(&admin).await[0]["binding:host_id"], after);
}

#[tokio::test]
async fn security_groups_are_those_of_the_tops_ports() {
    let top = Federation::start(1).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let web = demo.create("security-groups", json!({"name": "web"})).await;
    let mut fields = on(&demo.network("10.0.0.0/24").await, "az1");
    fields["security_groups"] = json!([{"name": "web"}]);
    let server = nova.boot(fields).await;
    assert_eq!(ports(&demo).await[0]["security_groups"], json!([id(&web)]));

    nova.act(&server, json!({"addSecurityGroup": {"name": "default"}})).await.expect(202);
    let remove = json!({"removeSecurityGroup": {"name": id(&web)}});
    nova.act(&server, remove.clone()).await.expect(202);
    nova.act(&server, remove).await.refused(404, "itemNotFound");

    assert_eq!(nova.server(&server).await["security_groups"], json!([{"name": "default"}]));
    let listed = nova.get(&format!("servers/{server}/os-security-groups")).await.expect(200);
    let listed = listed["security_groups"].as_array().unwrap();
    assert_eq!(json!(texts(listed, "id")), ports(&demo).await[0]["security_groups"]);
}
