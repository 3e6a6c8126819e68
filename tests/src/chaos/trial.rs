//! One trial: load under faults, a check, the deletion of everything, and another check.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio_util::sync::CancellationToken;

use super::check::{self, Finding, Promise};
use super::log::{Log, Tally};
use super::snapshot::Snapshot;
use super::weather::{self, Weather};
use super::workload::{self, Project, Tenant};
use super::world::{TENANTS, World};

/// Those of one project race each other for its resources.
const USERS_PER_PROJECT: usize = 2;
const STEPS_PER_USER: usize = 20;
/// Only keeps a job that can never succeed from hanging the trial.
const PATIENCE: Duration = Duration::from_secs(60);
const RESYNC_INTERVAL: Duration = Duration::from_secs(6);
/// One finds what a pod did late, and the next whatever that was in the way of.
const RESYNCS: usize = 2;

pub(super) struct Plan {
    pub(super) seed: u64,
    pub(super) weather: Weather,
    /// With a number, the replicas are processes, and the load lasts for that many kills.
    pub(super) real_kills: Option<usize>,
    /// SQL that makes the product misbehave.
    pub(super) planted_bug: Option<&'static str>,
}

pub(super) struct Outcome {
    pub(super) findings: Vec<Finding>,
    pub(super) tally: Tally,
    /// As it was when the faults had stopped and the jobs had ended.
    pub(super) settled: Option<Snapshot>,
    log: Log,
}

impl Plan {
    pub(super) fn simulated(seed: u64) -> Self {
        let weather = Weather::choose(&mut StdRng::seed_from_u64(!seed));
        Self { seed, weather, real_kills: None, planted_bug: None }
    }

    pub(super) fn with_processes(seed: u64, kills: usize) -> Self {
        Self { seed, weather: Weather::slow(), real_kills: Some(kills), planted_bug: None }
    }
}

pub(super) fn run(plan: &Plan) -> Outcome {
    let (log, mut settled) = (Log::new(), None);
    log.note(format!("seed {}: {:?}", plan.seed, plan.weather));
    let trial = AssertUnwindSafe(Box::pin(trial(plan, log.clone(), &mut settled))).catch_unwind();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let findings = runtime.block_on(trial).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map_or("a panic", String::as_str);
        vec![Promise::Answers.broken(message)]
    });
    Outcome { findings, tally: log.tally(), settled, log }
}

async fn trial(plan: &Plan, log: Log, settled: &mut Option<Snapshot>) -> Vec<Finding> {
    let world = &World::start(plan, log).await;
    let public = world.federate().await;
    load(plan, world, &public).await;

    let (snapshot, findings) = converge(plan, world, check::settled).await;
    *settled = Some(snapshot);
    if !findings.is_empty() {
        return findings;
    }
    world.log.note("everything is deleted");
    workload::delete_everything(world).await;
    converge(plan, world, check::empty).await.1
}

async fn load(plan: &Plan, world: &World, public: &str) {
    let (mut seeds, stop) = (StdRng::seed_from_u64(plan.seed), &CancellationToken::new());
    let mut rng = || StdRng::from_rng(&mut seeds);
    let projects = TENANTS.map(|name| Project::new(name, public));
    let steps = if plan.real_kills.is_some() { usize::MAX } else { STEPS_PER_USER };
    let users = projects.iter().flat_map(|project| [project; USERS_PER_PROJECT]);
    let users: Vec<_> = users.map(|own| Tenant::new(world, own, rng()).work(steps, stop)).collect();
    let users = async {
        join_all(users).await;
        stop.cancel();
    };
    let kills = join_all(plan.real_kills.map(|times| weather::kill(world, rng(), times, stop)));
    tokio::join!(users, kills, plan.weather.rage(world, rng(), stop));
}

/// Lets the jobs end, and checks. They get the help of a resync only if a pod has acted late.
async fn converge(
    plan: &Plan,
    world: &World,
    check: fn(&Snapshot) -> Vec<Finding>,
) -> (Snapshot, Vec<Finding>) {
    let may_resync = plan.weather.needs_resync();
    let mut resyncs = if may_resync { RESYNCS } else { 0 };
    loop {
        let stuck = await_jobs(world, may_resync).await;
        let snapshot = Snapshot::take(world).await;
        let mut findings: Vec<_> = stuck.iter().map(|job| Promise::JobsEnd.broken(job)).collect();
        findings.extend(check(&snapshot));
        if findings.is_empty() || resyncs == 0 || !stuck.is_empty() {
            return (snapshot, findings);
        }
        world.log.note(format!("a resync is needed: {findings:?}"));
        world.log.count("resync needed");
        world.resync().await;
        resyncs -= 1;
    }
}

/// Returns those that never end.
async fn await_jobs(world: &World, may_resync: bool) -> Vec<String> {
    let (started, mut resynced) = (Instant::now(), Instant::now());
    loop {
        let open = world.open_jobs().await;
        if open.is_empty() || started.elapsed() > PATIENCE {
            return open;
        }
        if may_resync && resynced.elapsed() > RESYNC_INTERVAL && started.elapsed() < PATIENCE / 2 {
            world.resync().await;
            resynced = Instant::now();
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

impl Outcome {
    /// Also writes the timeline and the state to files, which it names.
    pub(super) fn report(&self, plan: &Plan) -> String {
        let findings: String = self.findings.iter().map(|it| format!("  {it}\n")).collect();
        let stem = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("chaos-{}", plan.seed));
        let timeline = stem.with_extension("log");
        std::fs::create_dir_all(env!("CARGO_TARGET_TMPDIR")).unwrap();
        std::fs::write(&timeline, self.log.text() + &findings).unwrap();
        let state = serde_json::to_vec(&self.settled).unwrap();
        std::fs::write(stem.with_extension("json"), state).unwrap();
        format!("seed {} failed; see {}\n{findings}", plan.seed, timeline.display())
    }
}
