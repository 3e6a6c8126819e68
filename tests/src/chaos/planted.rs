//! The checker catches bugs that are put there on purpose.

use super::check::Promise;
use super::trial::{self, Plan};
use super::weather::Weather;

/// A trigger changes what the product's own statements do, as a bug in them would.
#[track_caller]
fn is_caught(bug: &'static str, promise: Promise) {
    // A workload may never come across the bug.
    let is_found = (0..5).any(|seed| {
        let plan =
            Plan { seed, weather: Weather::default(), real_kills: None, planted_bug: Some(bug) };
        trial::run(&plan).findings.iter().any(|finding| finding.promise == promise)
    });
    assert!(is_found, "{promise:?} was never found broken");
}

#[test]
fn addresses_that_are_never_freed_are_caught() {
    let bug = "CREATE TRIGGER bug BEFORE DELETE ON mac_allocations BEGIN SELECT RAISE(IGNORE); END";
    is_caught(bug, Promise::PoolsExact);
}
