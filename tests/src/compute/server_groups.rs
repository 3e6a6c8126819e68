//! Server groups live at the top.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::harness::{Federation, Nova, Reply, id, inside, request};

async fn create(nova: &Nova, policy: &str) -> String {
    let body = json!({"server_group": {"name": "group", "policy": policy}});
    id(&nova.post("os-server-groups", body).await.expect(200)["server_group"]).into()
}

async fn join(nova: &Nova, group: &str, fields: Value) -> Reply {
    let mut body = request(fields);
    body["os:scheduler_hints"] = json!({"group": group});
    nova.post("servers", body).await
}

#[tokio::test]
async fn affinity_keeps_a_group_in_one_pod() {
    let top = Federation::start(2).await;
    let nova = top.demo().nova();
    let group = create(&nova, "affinity").await;
    nova.boot(inside("az1")).await;
    join(&nova, &group, inside("az2")).await.expect(202);

    assert!(
        join(&nova, &group, inside("az1")).await.refused(400, "badRequest").contains("affinity")
    );
    let second = join(&nova, &group, json!({})).await.expect(202)["server"].take();

    let shown = nova.server(id(&second)).await;
    assert_eq!(shown["OS-EXT-AZ:availability_zone"], "az2");
    assert_eq!(shown["server_groups"], json!([group]));
    join(&top.alt().nova(), &group, json!({})).await.refused(400, "badRequest");
}

#[tokio::test]
async fn each_pod_has_one_copy_which_goes_with_the_group() {
    let top = Federation::start(2).await;
    let nova = top.demo().nova();
    let group = create(&nova, "soft-anti-affinity").await;
    top.sim.pod("Pod2").nova().lose_next_reply("POST /os-server-groups");
    join(&nova, &group, inside("az2")).await.expect(503);

    for reply in
        join_all(["az1", "az1", "az1", "az2"].map(|it| join(&nova, &group, inside(it)))).await
    {
        reply.expect(202);
    }

    assert_eq!(top.sim.pod("Pod1").list("os-server-groups").len(), 1);
    let path = format!("os-server-groups/{group}");
    assert_eq!(
        nova.get(&path).await.expect(200)["server_group"]["members"].as_array().unwrap().len(),
        4
    );
    top.alt().nova().delete(&path).await.refused(404, "itemNotFound");
    nova.delete(&path).await.expect(204);
    top.settle().await;
    for region in ["Pod1", "Pod2"] {
        assert!(top.sim.pod(region).list("os-server-groups").is_empty());
    }
}

#[tokio::test]
async fn a_group_is_checked_by_the_rules_of_its_microversion() {
    let top = Federation::start(1).await;
    let nova = top.demo().nova();
    let rules = json!({"max_server_per_host": 2});
    for (minor, fields, status) in [
        (1, json!({"name": "a", "policies": ["affinity"]}), 200),
        (1, json!({"name": "a", "policies": ["soft-affinity"]}), 400),
        (1, json!({"name": "a", "policies": []}), 400),
        (63, json!({"name": "a", "policy": "affinity"}), 400),
        (64, json!({"name": "a", "policy": "anti-affinity", "rules": rules}), 200),
        (64, json!({"name": "a", "policy": "affinity", "rules": rules}), 400),
        (64, json!({"policy": "affinity"}), 400),
    ] {
        nova.at(minor)
            .post("os-server-groups", json!({"server_group": fields}))
            .await
            .expect(status);
    }
    assert_eq!(
        nova.get("os-server-groups").await.expect(200)["server_groups"].as_array().unwrap().len(),
        2
    );
}
