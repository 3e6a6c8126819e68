//! Generated sequences of requests, which can be sent to any Neutron.

mod player;
pub(super) mod samples;

use rand::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::envelope;
pub(super) use player::{Answer, Player};
use samples::COLLECTIONS;

/// A request in which `@ports3@` stands for the id of the port that got that label.
#[derive(Clone, Debug)]
pub(super) struct Step {
    pub(super) user: &'static str,
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) body: Option<Value>,
}

impl Step {
    pub(super) fn collection(&self) -> &str {
        let mut segments = self.path.trim_start_matches("qos/").split(['/', '?']);
        let first = segments.next().unwrap();
        let is_part = |it: &&str| it.ends_with("_rules") || *it == "port_forwardings";
        segments.nth(1).filter(is_part).unwrap_or(first)
    }
}

pub(super) struct Generator {
    rng: StdRng,
    /// The label of everything created so far, whether or not it still exists.
    labels: Vec<String>,
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), labels: Vec::new() }
    }

    /// Labels a resource that a step has created, so that later steps can refer to it.
    pub(super) fn label(&mut self, collection: &str) -> String {
        let label = format!("@{collection}{}@", self.labels.len());
        self.labels.push(label.clone());
        label
    }

    pub(super) fn step(&mut self) -> Step {
        // One of everything comes first, since most requests refer to something.
        if let Some(collection) = COLLECTIONS.get(self.labels.len()) {
            let body = json!({ envelope(collection): samples::bases(collection)[0] });
            return self.resolve("demo", Method::POST, collection, Some(body));
        }
        let user = self.pick(&["demo", "demo", "demo", "demo", "alt", "admin"]);
        let collection =
            self.pick(&[&COLLECTIONS[..], &["subnets", "subnets", "ports", "ports"]].concat());
        let member = format!("{collection}/${collection}");
        let (method, path, body) = match self.rng.random_range(0..20) {
            0..=7 => (Method::POST, collection.into(), Some(self.creation(collection))),
            8..=12 if collection != "security-group-rules" => {
                (Method::PUT, member, Some(self.change(collection)))
            }
            13 => (Method::DELETE, member, None),
            14 => (Method::GET, member, None),
            15..=16 if samples::TAGGED.contains(&collection) => self.tagging(&member),
            _ => (Method::GET, self.listing(collection), None),
        };
        self.resolve(user, method, &path, body)
    }

    fn creation(&mut self, collection: &str) -> Value {
        let mut item = || {
            let base = self.pick(&samples::bases(collection));
            let most = if collection == "security-group-rules" { 4 } else { 2 };
            self.vary(collection, base, most)
        };
        let (first, second, name) = (item(), item(), envelope(collection));
        if self.rng.random_ratio(1, 12) {
            json!({ collection.replace('-', "_"): [first, second] })
        } else {
            json!({ name: first })
        }
    }

    fn change(&mut self, collection: &str) -> Value {
        json!({ envelope(collection): self.vary(collection, json!({}), 1) })
    }

    /// Sets from one to `most` attributes.
    fn vary(&mut self, collection: &str, mut body: Value, most: usize) -> Value {
        let attributes = samples::attributes(collection);
        let attributes: Vec<_> = attributes.as_object().unwrap().iter().collect();
        let count = self.rng.random_range(1..=most);
        for _ in 0..count {
            let (name, values) = self.pick(&attributes);
            // With two faults, either refusal would be right.
            body[name] = if count == 1 && self.rng.random_ratio(1, 4) {
                self.pick(&samples::odd_values())
            } else {
                self.pick(values.as_array().unwrap())
            };
        }
        body
    }

    /// Lists keep to one project, since a real pod has other users, and leave out the pod's own
    /// ports.
    fn listing(&mut self, collection: &str) -> String {
        let ports = self.labels.iter().filter(|label| label.starts_with("@ports"));
        let ports = ports.filter(|_| collection == "ports");
        let ports: String = ports.map(|label| format!("id={label}&")).collect();
        format!("{collection}?project_id=$demo&{ports}{}", self.pick(&samples::queries(collection)))
    }

    fn tagging(&mut self, member: &str) -> (Method, String, Option<Value>) {
        let method = self.pick(&[Method::GET, Method::PUT, Method::PUT, Method::DELETE]);
        let tag = self.pick(&["", "/x", "/y"]);
        let tags = self.pick(&[json!(["x", "y"]), json!(["z"]), json!(["x", "x"]), json!([1])]);
        let body = (method == Method::PUT && tag.is_empty()).then(|| json!({ "tags": tags }));
        (method, format!("{member}/tags{tag}"), body)
    }

    /// Replaces each `$collection` by the label of one of its members.
    pub(super) fn resolve(
        &mut self,
        user: &'static str,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Step {
        let mut resolve = |mut text: String| {
            for collection in COLLECTIONS {
                let (wanted, prefix) = (format!("${collection}"), format!("@{collection}"));
                while text.contains(&wanted) {
                    let labels = self.labels.iter().filter(|label| label.starts_with(&prefix));
                    text = text.replacen(&wanted, labels.choose(&mut self.rng).unwrap(), 1);
                }
            }
            text
        };
        let body = body.map(|body| resolve(body.to_string()).parse().unwrap());
        Step { user, method, path: resolve(path.into()), body }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).unwrap().clone()
    }
}
