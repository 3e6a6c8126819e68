//! Many trials side by side, and what came of them.

use std::fmt::{self, Display};
use std::iter::{from_fn, once};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::log::Tally;
use super::setting;
use super::trial::{self, Outcome, Plan};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);

struct Campaign {
    started: Instant,
    last_report: Instant,
    running: Vec<u64>,
    /// One above the highest that has begun.
    next_seed: u64,
    trials: usize,
    failed: Vec<u64>,
    tally: Tally,
}

/// Takes `plans` in the order of their seeds, and panics at the end if any has failed.
pub(super) fn run_all(
    plans: impl Iterator<Item = Plan> + Send,
    at_once: usize,
    per_world: usize,
) -> Tally {
    let (plans, campaign) = (Mutex::new(plans.fuse()), Mutex::new(Campaign::new()));
    let next = || {
        let mut plans = plans.lock().unwrap();
        plans.next().inspect(|plan| campaign.lock().unwrap().begin(plan))
    };
    let report = |plan: &Plan, outcome: Outcome| {
        if !outcome.findings.is_empty() {
            println!("{}", outcome.report(plan));
        } else if setting("TREFOIL_CHAOS_KEEP").is_some() {
            outcome.save(plan);
        }
        campaign.lock().unwrap().end(plan, &outcome);
    };
    let work = || {
        while let Some(first) = next() {
            trial::run_series(once(first).chain(from_fn(next)).take(per_world), report);
        }
    };
    std::thread::scope(|scope| (0..at_once).for_each(|_| drop(scope.spawn(work))));

    let campaign = campaign.into_inner().unwrap();
    println!("{}{campaign}", campaign.tally);
    assert!(campaign.failed.is_empty(), "these seeds failed: {:?}", campaign.failed);
    assert!(campaign.tally.of("request Acknowledged") > 0, "nothing was put to the test");
    campaign.tally
}

impl Campaign {
    fn new() -> Self {
        Self {
            started: Instant::now(),
            last_report: Instant::now(),
            running: Vec::new(),
            next_seed: 0,
            trials: 0,
            failed: Vec::new(),
            tally: Tally::default(),
        }
    }

    fn begin(&mut self, plan: &Plan) {
        self.running.push(plan.seed);
        self.next_seed = plan.seed + 1;
    }

    fn end(&mut self, plan: &Plan, outcome: &Outcome) {
        let at = self.running.iter().position(|&seed| seed == plan.seed);
        self.running.remove(at.expect("it has begun"));
        self.trials += 1;
        self.tally.merge(&outcome.tally);
        if !outcome.findings.is_empty() {
            self.failed.push(plan.seed);
        }
        if self.last_report.elapsed() >= PROGRESS_INTERVAL {
            self.last_report = Instant::now();
            println!("{self}");
        }
    }
}

impl Display for Campaign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} s: {} trials, {} requests, {} faults, {} failed; resume from seed {}",
            self.started.elapsed().as_secs(),
            self.trials,
            self.tally.all_of("request "),
            self.tally.all_of("fault "),
            self.failed.len(),
            self.running.first().unwrap_or(&self.next_seed),
        )
    }
}
