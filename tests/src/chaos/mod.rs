//! Random tenants against failing pods and dying replicas, and then a checker.
//!
//! `docs/resilience-tests.md` has the method and the commands.

mod check;
mod client;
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
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use log::Tally;
use trial::Plan;

#[test]
fn a_few_seeds_lose_and_leak_nothing() {
    run_all((1..4).map(Plan::simulated), 3);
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
    run_all(plans, number("TREFOIL_CHAOS_AT_ONCE", 4));
}

#[test]
#[ignore = "takes as long as it is told to"]
fn real_kills() {
    const PER_TRIAL: usize = 50;
    let kills = number("TREFOIL_CHAOS_KILLS", 5);
    let first = setting("TREFOIL_CHAOS_SEEDS").map_or(0, |text| range(&text).start);
    let shares = (0..kills).step_by(PER_TRIAL).map(|done| PER_TRIAL.min(kills - done));
    let tally = run_all((first..).zip(shares).map(|(seed, n)| Plan::with_processes(seed, n)), 1);
    assert_eq!(tally.of("kill -9"), kills);
}

fn run_all(plans: impl Iterator<Item = Plan> + Send, at_once: usize) -> Tally {
    let (plans, total) = (Mutex::new(plans), Mutex::new(Tally::default()));
    let (done, failed) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let next = || plans.lock().unwrap().next();
    let work = || {
        while let Some(plan) = next() {
            let outcome = trial::run(&plan);
            total.lock().unwrap().merge(&outcome.tally);
            if setting("TREFOIL_CHAOS_KEEP").is_some() {
                outcome.save(&plan);
            }
            if !outcome.findings.is_empty() {
                println!("{}", outcome.report(&plan));
                failed.lock().unwrap().push(plan.seed);
            }
            let done = done.fetch_add(1, Relaxed) + 1;
            if done.is_multiple_of(10) {
                println!("{done} trials, {} failed", failed.lock().unwrap().len());
            }
        }
    };
    std::thread::scope(|scope| (0..at_once).for_each(|_| drop(scope.spawn(work))));
    let (total, failed) = (total.into_inner().unwrap(), failed.into_inner().unwrap());
    println!("{} trials, {} failed\n{total}", done.into_inner(), failed.len());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert!(total.of("request Acknowledged") > 0, "nothing was put to the test");
    total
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
