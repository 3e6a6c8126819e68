//! Compares the JSON type of every attribute of every resource, which typed clients depend on.

use std::collections::BTreeSet;
use std::mem::discriminant;

use reqwest::Method;
use serde_json::Value;

use super::compare::is_compared;
use super::{Player, Step, Tenants};
use crate::harness::Federation;
use crate::network::script::step;

#[tokio::test]
#[ignore = "needs the lab"]
async fn every_attribute_has_the_type_that_it_has_in_a_stock_pod() {
    let top = Federation::start_with(1, |config| {
        config.network.default_external_pod = Some("Pod1".into());
    })
    .await;
    let found = answers(Player::new(top.admin(), top.demo(), top.alt())).await;
    let expected = Tenants::lend(answers).await;

    let mut differences = BTreeSet::new();
    for (expected, found) in expected.iter().zip(&found) {
        compare("", expected, found, &mut differences);
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

/// Plays `types.txt`, and has an admin show and list each resource that it creates.
async fn answers(mut player: Player) -> Vec<Value> {
    let lines = include_str!("types.txt").lines();
    let mut answers = Vec::new();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (request, label) = line.split_once(" as ").unwrap_or((line, "@@"));
        let step = step(request);
        let answer = player.send(&step).await;
        assert!(answer.is_success(), "{line}: {}", answer.body);
        for id in answer.created(&step) {
            player.bind(label, &id);
            for path in [format!("{}/{id}", step.path), format!("{}?id={id}", step.path)] {
                let read = Step { user: "admin", method: Method::GET, path, body: None };
                answers.push(player.send(&read).await.body);
            }
        }
        answers.push(answer.body);
    }
    answers
}

fn compare(path: &str, expected: &Value, found: &Value, differences: &mut BTreeSet<String>) {
    match (expected, found) {
        (Value::Object(expected), Value::Object(found)) => {
            let parent = path.rsplit('.').next().unwrap_or_default();
            for (name, value) in expected {
                let path = format!("{path}.{name}");
                match found.get(name) {
                    Some(ours) => compare(&path, value, ours, differences),
                    None if is_compared(parent, name, value) => {
                        differences.insert(format!("{path} is missing"));
                    }
                    None => {}
                }
            }
        }
        (Value::Array(expected), Value::Array(found)) => {
            if let Some((expected, found)) = expected.first().zip(found.first()) {
                compare(path, expected, found, differences);
            }
        }
        // The pod's networks are VLANs, and the rules that it makes by itself have no description.
        (_, Value::Null) if path.ends_with("provider:physical_network") => {}
        (Value::Null, _) if path.ends_with("security_group_rules.description") => {}
        _ if discriminant(expected) == discriminant(found) => {}
        _ => {
            differences.insert(format!("{path}: stock {expected}, ours {found}"));
        }
    }
}
