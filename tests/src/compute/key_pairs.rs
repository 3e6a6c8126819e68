//! Key pairs live at the top.

use serde_json::{Value, json};

use super::in_pod;
use crate::harness::{Federation, Nova};

/// Has a key pair generated, and returns its public key.
async fn generate(nova: &Nova, name: &str) -> Value {
    let made = nova.at(2).post("os-keypairs", json!({"keypair": {"name": name}})).await;
    let mut made = made.expect(201)["keypair"].take();
    assert!(made["name"] == name && made["private_key"].is_string(), "{made}");
    made["public_key"].take()
}

fn with_key(zone: &str) -> Value {
    json!({"key_name": "key", "availability_zone": zone})
}

#[tokio::test]
async fn a_pod_has_a_key_pair_from_its_first_use_until_its_deletion() {
    let top = Federation::start(2).await;
    let nova = top.demo().nova();
    let public_key = generate(&nova, "key").await;
    assert_eq!(top.sim.leftovers(), Vec::<String>::new());

    let server = nova.boot(with_key("az2")).await;
    assert_eq!(nova.server(&server).await["key_name"], "key");
    assert_eq!(top.sim.pod("Pod2").list("os-keypairs")[0]["public_key"], public_key);
    assert!(top.sim.pod("Pod1").list("os-keypairs").is_empty());

    nova.destroy(&server).await;
    nova.delete("os-keypairs/key").await.expect(204);
    top.settle().await;
    assert_eq!(top.sim.leftovers(), Vec::<String>::new());
}

#[tokio::test]
async fn a_key_that_was_replaced_while_its_pod_was_down_is_never_used() {
    let top = Federation::start(2).await;
    let (nova, pod) = (top.demo().nova(), top.sim.pod("Pod1"));
    generate(&nova, "key").await;
    nova.boot(with_key("az1")).await;
    pod.stop().await;

    nova.delete("os-keypairs/key").await.expect(204);
    let new = generate(&nova, "key").await;
    pod.start();
    nova.boot(with_key("az1")).await;

    assert_eq!(pod.find("os-keypairs", "name", "key")[0]["public_key"], new);
}

#[tokio::test]
async fn a_pods_own_key_pair_is_neither_used_nor_replaced() {
    let top = Federation::start(1).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    in_pod(&top, &demo, "Pod1")
        .post("/v2.1/os-keypairs", json!({"keypair": {"name": "key"}}))
        .await
        .expect(200);
    generate(&nova, "key").await;

    nova.try_boot(with_key("az1")).await.refused(409, "conflictingRequest");
    nova.delete("os-keypairs/key").await.expect(204);

    top.settle().await;
    assert_eq!(top.sim.pod("Pod1").list("os-keypairs").len(), 1);
}

#[tokio::test]
async fn key_pairs_belong_to_their_user() {
    let top = Federation::start(1).await;
    let (nova, alt) = (top.demo().nova(), top.alt().nova());
    let public_key = generate(&nova, "key").await;
    let import = |name: &str, key: &Value| json!({"keypair": {"name": name, "public_key": key}});

    nova.post("os-keypairs", import("key", &public_key)).await.refused(409, "conflictingRequest");
    nova.post("os-keypairs", import("a/b", &public_key)).await.refused(400, "badRequest");
    nova.post("os-keypairs", import("bad", &json!("no key"))).await.refused(400, "badRequest");
    nova.post("os-keypairs", import("me@home", &public_key)).await.expect(201);
    let page = nova.get("os-keypairs?marker=key").await.expect(200);
    assert_eq!(page["keypairs"][0]["keypair"]["name"], "me@home");

    let theirs = format!("os-keypairs/key?user_id={}", top.sim.user_id("demo"));
    alt.get("os-keypairs/key").await.refused(404, "itemNotFound");
    alt.delete(&theirs).await.refused(403, "forbidden");
    assert_eq!(
        top.admin().nova().get(&theirs).await.expect(200)["keypair"]["public_key"],
        public_key
    );
}
