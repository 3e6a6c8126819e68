//! The default rules of Neutron's API, beside the role checks that they stand in for.

use super::generated::{Generator, Player};
use super::script::play;
use crate::access::with;
use crate::harness::Federation;

fn player(top: &Federation) -> Player {
    Player::new(top.admin(), top.demo(), top.alt())
}

/// A request that the rules allow skips the role checks, so each of those needs a default.
#[tokio::test]
async fn an_empty_file_changes_no_answer_of_neutrons_api() {
    assert_eq!(play(player(&with(&[("network", "")]).await)).await, 0);

    let (plain, ruled) = tokio::join!(with(&[]), with(&[("network", "")]));
    let (mut players, mut generator) = ([&plain, &ruled].map(player), Generator::new(7));
    for _ in 0..500 {
        let step = generator.step();
        let (first, second) = tokio::join!(players[0].send(&step), players[1].send(&step));
        // A request that is both forbidden and invalid may be refused for either.
        assert_eq!(
            first.status < 400,
            second.status < 400,
            "{} {} {:?}",
            step.method,
            step.path,
            step.body
        );
        for (one, other) in first.created(&step).iter().zip(second.created(&step)) {
            let label = generator.label(step.collection());
            players[0].bind(&label, one);
            players[1].bind(&label, &other);
        }
    }
}
