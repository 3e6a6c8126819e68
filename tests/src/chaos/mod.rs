//! Random tenants against failing pods, agents and database, and dying replicas, and then a checker.
//!
//! `docs/resilience-tests.md` has the method and the commands.

mod agent;
mod campaign;
mod check;
mod client;
mod database;
mod journal;
mod log;
mod planted;
mod replica;
mod snapshot;
mod trial;
mod weather;
mod workload;
mod world;

use std::ops::Range;
use std::time::Instant;

use campaign::run_all;
use trial::Plan;

#[test]
fn a_few_seeds_lose_and_leak_nothing() {
    run_all((1..4).map(Plan::simulated), 2, 2);
}

#[test]
#[ignore = "takes as long as it is told to"]
fn seeds() {
    let seeds = setting("TREFOIL_CHAOS_SEEDS").map_or(4..8, |text| range(&text));
    let repeats = number("TREFOIL_CHAOS_REPEATS", 1);
    let plans = seeds.flat_map(|seed| (0..repeats).map(move |_| Plan::simulated(seed)));
    // Trials that have begun by then are finished.
    let minutes = number("TREFOIL_CHAOS_MINUTES", usize::MAX) as u64;
    let started = Instant::now();
    let plans = plans.take_while(|_| started.elapsed().as_secs() / 60 < minutes);
    run_all(plans, number("TREFOIL_CHAOS_AT_ONCE", 4), number("TREFOIL_CHAOS_PER_WORLD", 20));
}

#[test]
#[ignore = "takes as long as it is told to"]
fn real_kills() {
    const PER_TRIAL: usize = 50;
    let kills = number("TREFOIL_CHAOS_KILLS", 5);
    let first = setting("TREFOIL_CHAOS_SEEDS").map_or(0, |text| range(&text).start);
    let shares = (0..kills).step_by(PER_TRIAL).map(|done| PER_TRIAL.min(kills - done));
    let tally = run_all((first..).zip(shares).map(|(seed, n)| Plan::with_processes(seed, n)), 1, 1);
    assert_eq!(tally.of("fault kill -9"), kills);
}

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn number(name: &str, default: usize) -> usize {
    let parse = |text: String| text.parse().ok().filter(|&number| number > 0);
    setting(name).map_or(Some(default), parse).unwrap_or_else(|| panic!("{name} must be above 0"))
}

/// `7`, or `0..100`.
fn range(text: &str) -> Range<u64> {
    let seed = |text: &str| text.parse::<u64>().expect("seeds look like 7 or 0..100");
    let ends = text.split_once("..").map(|(first, end)| seed(first)..seed(end));
    let seeds = ends.unwrap_or_else(|| seed(text)..seed(text) + 1);
    assert!(!seeds.is_empty(), "{text} holds no seed");
    seeds
}
