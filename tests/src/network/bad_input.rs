//! Whatever is sent, the answer is orderly, and a refusal changes nothing.

use reqwest::Method;
use serde_json::{Value, json};

use super::generated::samples::{self, COLLECTIONS};
use super::generated::{Generator, Player, Step};
use crate::harness::{Federation, envelope};

struct Run {
    top: Federation,
    player: Player,
    generator: Generator,
}

impl Run {
    /// Starts with one of everything.
    async fn start(seed: u64) -> Self {
        let top = Federation::start(1).await;
        let player = Player::new(top.admin(), top.demo(), top.alt());
        let mut run = Self { top, player, generator: Generator::new(seed) };
        for _ in COLLECTIONS {
            let step = run.generator.step();
            assert!(run.play(&step).await, "{step:?}");
        }
        run
    }

    /// Returns whether the step succeeded.
    async fn play(&mut self, step: &Step) -> bool {
        let answer = self.player.send(step).await;
        assert!(answer.status < 500, "{step:?}: {}", answer.body);
        let is_explained = answer.body["NeutronError"]["message"].is_string();
        assert!(answer.is_success() || is_explained, "{step:?}: {}", answer.body);
        for id in answer.created(step) {
            self.player.bind(&self.generator.label(step.collection()), &id);
        }
        answer.is_success()
    }

    async fn holdings(&self, collection: &str) -> Vec<Value> {
        self.top.admin().list(collection).await
    }
}

#[tokio::test]
async fn no_odd_value_of_any_attribute_is_a_server_error() {
    let mut run = Run::start(0).await;
    for (at, collection) in COLLECTIONS.into_iter().enumerate() {
        let member = format!("{collection}/@{collection}{at}@");
        for name in samples::attributes(collection).as_object().unwrap().keys() {
            for value in samples::odd_values() {
                let mut new = samples::bases(collection).remove(0);
                new[name] = value.clone();
                for (method, path, body) in [
                    (Method::POST, collection, new),
                    (Method::PUT, &member, json!({ name: value })),
                ] {
                    let body = Some(json!({ envelope(collection): body }));
                    let step = run.generator.resolve("admin", method, path, body);
                    run.play(&step).await;
                }
            }
        }
    }
}

#[tokio::test]
async fn a_refused_request_changes_nothing() {
    let mut run = Run::start(1).await;
    let mut refusals = 0;
    for _ in 0..300 {
        let step = run.generator.step();
        let before = run.holdings(step.collection()).await;
        if !run.play(&step).await && step.method != Method::GET {
            assert_eq!(run.holdings(step.collection()).await, before, "{step:?}");
            refusals += 1;
        }
    }
    assert!(refusals > 50);
}

#[tokio::test]
async fn a_malformed_body_is_refused_with_its_cause() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let (deep, large) = ("[".repeat(10_000), " ".repeat(2 << 20));
    for (body, status, cause) in [
        ("", 400, "invalid data"),
        ("{\"network\": {", 400, "line 1"),
        (&deep, 400, "nested more than 32"),
        (&large, 413, "larger than"),
        ("[]", 400, "Unable to find 'network'"),
        (r#"{"network": null}"#, 400, "'network'"),
        (r#"{"networks": []}"#, 400, "Resources required"),
        (r#"{"networks": [1]}"#, 400, "'network'"),
        (r#"{"network": {"name": "\u0000"}}"#, 400, "NUL"),
        (r#"{"network": {"name": "\ud800"}}"#, 400, "invalid data"),
        (r#"{"network": {"colour": "red"}}"#, 400, "Unrecognized attribute(s) 'colour'"),
        (r#"{"network": {"status": "DOWN"}}"#, 400, "'status' not allowed in POST"),
        (r#"{"network": {"mtu": "big"}}"#, 400, "mtu"),
        (r#"{"network": {"project_id": "a", "tenant_id": "b"}}"#, 400, "do not match"),
    ] {
        let reply = demo.request(Method::POST, &demo.neutron("networks")).text(body.into()).await;
        let message = reply.expect(status)["NeutronError"]["message"].to_string();
        assert!(message.contains(cause), "{body:.60}: {message}");
    }
    assert!(demo.list("networks").await.is_empty());
}
