//! Sends the same generated requests to trefoil and to a stock pod of the lab, and compares the
//! answers. `TREFOIL_TEST_SEEDS=7,8` chooses other sequences.

mod compare;
mod tenants;
mod types;

use reqwest::Method;

use super::generated::{Answer, Generator, Player, Step};
use crate::harness::Federation;
use tenants::Tenants;

const STEPS: usize = 150;

#[tokio::test]
#[ignore = "needs the lab"]
async fn trefoil_answers_as_a_stock_pod_does() {
    let seeds = std::env::var("TREFOIL_TEST_SEEDS").unwrap_or_else(|_| "1,2,3".into());
    let mut differences = 0;
    for seed in seeds.split(',').map(|seed| seed.parse().unwrap()) {
        differences += Tenants::lend(|stock| play(seed, stock)).await;
    }
    assert_eq!(differences, 0, "answers differ, as printed above");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_stock_pod_answers_as_the_script_says() {
    assert_eq!(Tenants::lend(super::script::play).await, 0);
}

/// Prints the differences, and returns how many there were.
async fn play(seed: u64, mut stock: Player) -> usize {
    let top = Federation::start_with(1, |config| {
        config.network.quotas.values_mut().for_each(|limit| *limit = -1);
        // That of the pod's networks, which are VLANs.
        (config.network.mtu, config.network.max_mtu) = (1500, 1500);
    })
    .await;
    let mut ours = Player::new(top.admin(), top.demo(), top.alt());
    let mut generator = Generator::new(seed);
    let mut differences = 0;

    for number in 0..STEPS {
        let step = generator.step();
        if compare::is_deliberate(&step) {
            continue;
        }
        let found = ours.send(&step).await;
        if compare::is_tagging_by_a_stranger(&step, &found) {
            continue;
        }
        let expected = stock.send(&step).await;
        for (stock_id, our_id) in expected.created(&step).iter().zip(found.created(&step)) {
            let label = generator.label(step.collection());
            stock.bind(&label, stock_id);
            ours.bind(&label, &our_id);
        }
        if let Some(difference) = compare::difference(&step, (&stock, &expected), (&ours, &found)) {
            let Step { user, method, path, body } = &step;
            let body = body.as_ref().map(ToString::to_string).unwrap_or_default();
            println!("seed {seed}, step {number}: {user} {method} {path} {body}\n  {difference}");
            differences += 1;
        }
        if expected.is_success() != found.is_success() {
            if matches!(step.method, Method::PUT | Method::DELETE) {
                println!("seed {seed} ends at step {number}: the clouds no longer hold the same");
                break;
            }
            undo(&stock, &step, &expected).await;
            undo(&ours, &step, &found).await;
        }
    }
    differences
}

async fn undo(cloud: &Player, step: &Step, answer: &Answer) {
    for id in answer.created(step) {
        cloud.admin().remove(step.collection(), &id).await;
    }
}
