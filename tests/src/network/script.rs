//! Plays `script.txt`, which holds answers of a stock Neutron. The lab's test checks that it does.

use serde_json::{Value, json};

use super::generated::{Player, Step};
use crate::harness::{Federation, envelope};

#[tokio::test]
async fn trefoil_answers_as_the_script_says() {
    let top = Federation::start_with(1, |config| {
        config.network.default_external_pod = Some("Pod1".into());
    })
    .await;
    assert_eq!(play(Player::new(top.admin(), top.demo(), top.alt())).await, 0);
}

/// Prints the lines that got another answer, and returns how many there were.
pub(super) async fn play(mut player: Player) -> usize {
    let lines = include_str!("script.txt").lines();
    let mut mismatches = 0;
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (request, expected) = line.split_once(" -> ").unwrap();
        let (expected, label) = expected.split_once(" as ").unwrap_or((expected, "@@"));
        let (status, detail) = expected.split_once(' ').unwrap_or((expected, "{}"));
        let step = step(request);

        let answer = player.send(&step).await;

        answer.created(&step).iter().for_each(|id| player.bind(label, id));
        let body = player.with_labels(&answer.body);
        let has_detail = match detail.parse() {
            Ok(Value::Object(attributes)) => {
                let resource = &body[envelope(step.collection())];
                attributes.iter().all(|(name, value)| resource[name] == *value)
            }
            _ => answer.error_type == detail,
        };
        if answer.status.to_string() != status || !has_detail {
            println!("{line}\n  got {} {body}", answer.status);
            mismatches += 1;
        }
    }
    mismatches
}

pub(super) fn step(request: &'static str) -> Step {
    let mut words = request.splitn(4, ' ');
    let [user, method, path] = [(); 3].map(|()| words.next().unwrap());
    let mut step = Step { user, method: method.parse().unwrap(), path: path.into(), body: None };
    let attributes = words.next().map(|text| text.parse::<Value>().unwrap());
    let is_bare = path.ends_with("_router_interface") || path.ends_with("_subports");
    step.body = attributes
        .map(|body| if is_bare { body } else { json!({ envelope(step.collection()): body }) });
    step
}
