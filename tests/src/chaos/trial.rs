//! One trial: load under faults, a check, the deletion of everything, and another check.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio_util::sync::CancellationToken;

use super::check::{self, Finding, Promise};
use super::journal::Journal;
use super::log::{Log, Tally};
use super::snapshot::Snapshot;
use super::weather::{self, Weather};
use super::workload::{self, Project, Tenant, Thing};
use super::world::{OpenJob, TENANTS, World, timeout};

/// A job that has run this often since the faults stopped is going round in circles.
const MOST_RUNS: usize = 150;
/// A job that has failed more often than this since another last ended will not recover.
const MOST_FAILURES: i64 = 2;
/// Only keeps a job that nobody runs from hanging the trial.
const PATIENCE: Duration = Duration::from_secs(300);
/// One finds what a pod did late, and the next whatever that was in the way of.
const RESYNCS: usize = 2;

pub(super) struct Plan {
    pub(super) seed: u64,
    pub(super) weather: Weather,
    pub(super) projects: usize,
    /// Those of one project race each other for its resources.
    pub(super) users_per_project: usize,
    pub(super) steps_per_user: usize,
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
    timeline: String,
}

impl Plan {
    pub(super) fn simulated(seed: u64) -> Self {
        let weather = Weather::choose(&mut StdRng::seed_from_u64(!seed));
        // Short trials end more often in the midst of something. Long ones fill pools and quotas.
        let steps = super::number("TREFOIL_CHAOS_STEPS", 10);
        let (projects, users_per_project, steps_per_user) = match seed % 20 {
            0 => (2, 2, steps * 5 / 2),
            // Two projects meet on the networks that they share.
            5 | 10 | 15 => (2, 1, steps),
            _ => (1, 2, steps),
        };
        let (real_kills, planted_bug) = (None, None);
        Self { seed, weather, projects, users_per_project, steps_per_user, real_kills, planted_bug }
    }

    /// Whether the external network is one that its pod had before.
    fn adopts(&self) -> bool {
        self.seed % 3 == 1
    }

    pub(super) fn with_processes(seed: u64, kills: usize) -> Self {
        let (weather, real_kills) = (Weather::slow(), Some(kills));
        Self {
            weather,
            projects: 2,
            users_per_project: 2,
            steps_per_user: usize::MAX,
            real_kills,
            ..Self::simulated(seed)
        }
    }
}

pub(super) fn run(plan: Plan) -> Outcome {
    let mut outcome = None;
    run_series([plan], |_, own| outcome = Some(own));
    outcome.expect("each plan has an outcome")
}

/// A trial that passes leaves its world empty, and the next is spared the start. A failure ends
/// the series.
pub(super) fn run_series(
    plans: impl IntoIterator<Item = Plan>,
    mut report: impl FnMut(&Plan, Outcome),
) {
    let series = async {
        let (log, mut world) = (Log::new(), None);
        for plan in plans {
            log.note(format!("seed {}: {:?}", plan.seed, plan.weather));
            let mut settled = None;
            let attempt = Box::pin(async {
                if world.is_none() {
                    world = Some(World::start(&plan, log.clone()).await);
                }
                trial(&plan, world.as_mut().expect("it has been started"), &mut settled).await
            });
            let findings = AssertUnwindSafe(attempt).catch_unwind().await.unwrap_or_else(|panic| {
                let message = panic.downcast_ref::<String>().map_or("a panic", String::as_str);
                vec![Promise::Answers.broken(message)]
            });
            let (has_failed, (timeline, tally)) = (!findings.is_empty(), log.take());
            report(&plan, Outcome { findings, tally, settled, timeline });
            if has_failed {
                break;
            }
        }
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(series);
}

async fn trial(plan: &Plan, world: &mut World, settled: &mut Option<Snapshot>) -> Vec<Finding> {
    world.journal = Journal::default();
    let world = &*world;
    load(plan, world, &world.external_network(plan.adopts()).await).await;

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
    let shared =
        Rc::new(RefCell::new(Vec::from_iter(plan.adopts().then(|| Thing::adopted(public)))));
    let projects = TENANTS.map(|name| Project::new(name, public, Rc::clone(&shared)));
    let steps = plan.steps_per_user;
    let users =
        projects[..plan.projects].iter().flat_map(|project| vec![project; plan.users_per_project]);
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
    let mut resyncs = 0;
    loop {
        let stuck = await_jobs(world).await;
        let snapshot = Snapshot::take(world).await;
        let mut findings: Vec<_> = stuck.iter().map(|job| Promise::JobsEnd.broken(job)).collect();
        findings.extend(check(&snapshot));
        if findings.is_empty() || resyncs == RESYNCS || !has_acted_late(plan, world) {
            return (snapshot, findings);
        }
        world.log.note(format!("a resync is needed: {findings:?}"));
        world.log.count("resync needed");
        world.resync().await;
        resyncs += 1;
    }
}

/// A machine that is short of CPU makes calls late all by itself.
fn has_acted_late(plan: &Plan, world: &World) -> bool {
    let (log, signs) = (world.log.text(), ["did not answer in time", "has taken the job over"]);
    plan.weather.needs_resync() || signs.iter().any(|sign| log.contains(sign))
}

/// Returns those that never end. That goes by their runs, since a machine may be of any speed.
async fn await_jobs(world: &World) -> Vec<String> {
    let (started, mut runs) = (Instant::now(), HashMap::<_, HashSet<_>>::new());
    let mut earlier_failures = HashMap::new();
    loop {
        let open = world.open_jobs().await;
        // A job that has ended may be the one that the others failed for.
        if earlier_failures.keys().any(|name| open.iter().all(|job| job.name != *name)) {
            earlier_failures.clear();
        }
        for job in &open {
            runs.entry(job.name.clone()).or_default().insert(job.fence);
            earlier_failures.entry(job.name.clone()).or_insert(job.failures);
        }
        let keeps_failing =
            |job: &OpenJob| job.failures > earlier_failures[&job.name] + MOST_FAILURES;
        let is_endless = open.iter().any(|job| runs[&job.name].len() > MOST_RUNS);
        if open.iter().all(keeps_failing) || is_endless || started.elapsed() > PATIENCE {
            return open.iter().map(|job| format!("{} {}", job.name, job.error)).collect();
        }
        // The longer it has taken, the more likely that all wait for a lease or a hold to end.
        tokio::time::sleep((started.elapsed() / 4).clamp(timeout() / 20, timeout() / 4)).await;
    }
}

impl Outcome {
    pub(super) fn report(&self, plan: &Plan) -> String {
        let findings: String = self.findings.iter().map(|it| format!("  {it}\n")).collect();
        format!("seed {} failed; see {}\n{findings}", plan.seed, self.save(plan).display())
    }

    /// Writes the timeline to a file, which it returns, and the state beside it.
    pub(super) fn save(&self, plan: &Plan) -> PathBuf {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let timeline = directory.join(format!("chaos-{}.log", plan.seed));
        std::fs::create_dir_all(directory).unwrap();
        std::fs::write(&timeline, &self.timeline).unwrap();
        let state = serde_json::to_vec(&self.settled).unwrap();
        std::fs::write(timeline.with_extension("json"), state).unwrap();
        timeline
    }
}
