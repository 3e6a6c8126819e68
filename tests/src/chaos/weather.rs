//! The faults of one trial. Each seed has its own choice of kinds, since one that is always
//! present would hide what another brings about.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use reqwest::Method;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use trefoil_podsim::{Call, Mishap, Service};

use super::client::ADMIN;
use super::world::{GATEWAYS, TENANTS, World, timeout};

#[derive(Clone, Debug, Default)]
pub(super) struct Weather {
    /// The share of changes that go wrong. Reads are many, and a third as unlucky.
    rate: f64,
    faults: Vec<Fault>,
    events: Vec<Event>,
    /// Whether single commits and reads of the database go wrong too.
    strikes_database: bool,
    strikes_agents: bool,
}

/// What befalls one call.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Dropped,
    ReplyLost,
    Refused,
    FailedAfterActing,
    Slow,
    /// A proxy gives up at once, and the pod acts a little later.
    Late,
    /// The pod acts after trefoil's deadline.
    Overdue,
    /// The pod acts, and a replica stops before the reply: the worst moment, if it is the caller.
    Fatal,
    /// The pod acts, and the database is down when the reply comes.
    Unrecorded,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    PodDown,
    ServiceDown,
    TokensExpire,
    ReplicaStops,
    DatabaseDown,
    /// For up to longer than a job's lease.
    DatabaseStalls,
    AgentReboots,
    /// An operator drains one of a pod's two gateways, or puts it back.
    Drain,
}

impl Weather {
    pub(super) fn choose(rng: &mut StdRng) -> Self {
        use {Event::*, Fault::*};
        let faults = [
            Dropped,
            ReplyLost,
            Refused,
            FailedAfterActing,
            Slow,
            Late,
            Overdue,
            Fatal,
            Unrecorded,
        ];
        let odds = |fault| if matches!(fault, Late | Overdue) { 0.25 } else { 0.6 };
        let events = [
            PodDown,
            ServiceDown,
            TokensExpire,
            ReplicaStops,
            DatabaseDown,
            DatabaseStalls,
            AgentReboots,
            Drain,
        ];
        Self {
            rate: rng.random_range(0.03..0.25),
            faults: faults.into_iter().filter(|&fault| rng.random_bool(odds(fault))).collect(),
            events: events.into_iter().filter(|_| rng.random_bool(0.6)).collect(),
            strikes_database: rng.random_bool(0.6),
            strikes_agents: rng.random_bool(0.6),
        }
    }

    /// Pods that take a moment over each call, so that a kill is likely to meet some.
    pub(super) fn slow() -> Self {
        Self { rate: 0.9, faults: vec![Fault::Slow], ..Self::default() }
    }

    /// What a pod does after trefoil has looked again, only the next resync can find.
    pub(super) fn needs_resync(&self) -> bool {
        self.faults.iter().any(|fault| matches!(fault, Fault::Late | Fault::Overdue))
    }

    /// Until `stop`. It leaves everything up, and no call unfinished.
    pub(super) async fn rage(&self, world: &World, mut rng: StdRng, stop: &CancellationToken) {
        for (_, service) in services(world) {
            service.keep_connections();
            service.forget_calls();
        }
        // Calls set events off, and not the clock, so that a slow machine does not get more.
        let (alarm, mut events) = mpsc::channel(1);
        self.afflict(world, &mut rng, &alarm);
        while let Some(Some(event)) = stop.run_until_cancelled(events.recv()).await {
            event.happen(world, &mut rng).await;
        }
        Self::default().afflict(world, &mut rng, &alarm);
        while !services(world).iter().all(|(_, service)| service.is_idle()) {
            sleep(Duration::from_millis(20)).await;
        }
        world.log.note("the faults have stopped");
    }

    fn afflict(&self, world: &World, rng: &mut StdRng, alarm: &mpsc::Sender<Event>) {
        self.afflict_calls(world, rng, alarm);
        self.afflict_database(world, StdRng::from_rng(rng));
        self.afflict_agents(world, rng);
    }

    /// A request takes about ten commits and a hundred reads, with those of its jobs.
    fn afflict_database(&self, world: &World, mut rng: StdRng) {
        use trefoil_store::faults::{Access, Mishap};

        let (rate, log) = (if self.strikes_database { self.rate } else { 0.0 }, world.log.clone());
        world.database_faults.set_fate(move |access| {
            let rate = if access == Access::Commit { rate / 4.0 } else { rate / 50.0 };
            let stall = Mishap::Stall(millis(&mut rng, 200));
            let kinds =
                [("outage", Mishap::Outage), ("lost reply", Mishap::LoseReply), ("stall", stall)];
            let &(name, mishap) = kinds.choose(&mut rng).filter(|_| rng.random_bool(rate))?;
            log.note(format!("    database {access:?} {mishap:?}"));
            log.count(format!("fault database {name}"));
            Some(mishap)
        });
    }

    fn afflict_agents(&self, world: &World, rng: &mut StdRng) {
        use super::agent::Mishap;

        let rate = if self.strikes_agents { self.rate } else { 0.0 };
        for (agent, (_, host, _)) in world.agents.iter().zip(GATEWAYS) {
            let (mut rng, log) = (StdRng::from_rng(rng), world.log.clone());
            agent.set_fate(move || {
                let kinds = [Mishap::Drop, Mishap::LoseReply, Mishap::Delay(millis(&mut rng, 200))];
                let &mishap = kinds.choose(&mut rng).filter(|_| rng.random_bool(rate))?;
                log.note(format!("    agent on {host} {mishap:?}"));
                log.count("fault agent's call");
                Some(mishap)
            });
        }
    }

    fn afflict_calls(&self, world: &World, rng: &mut StdRng, alarm: &mpsc::Sender<Event>) {
        for (name, service) in services(world) {
            let (weather, log, alarm) = (self.clone(), world.log.clone(), alarm.clone());
            let mut rng = StdRng::from_rng(rng);
            service.set_fate(move |call: &Call| {
                let rng = &mut rng;
                let is_read = call.method == "GET";
                let rate = if is_read { weather.rate / 3.0 } else { weather.rate };
                let fault = weather.faults.choose(rng).filter(|_| rng.random_bool(rate));
                // These are costly, so they are kept for when something is at stake.
                let is_costly = |fault: &Fault| matches!(fault, Fault::Fatal | Fault::Unrecorded);
                let fault = fault.filter(|fault| !is_costly(fault) || !is_read);
                let event = match fault {
                    Some(Fault::Fatal) => Some(&Event::ReplicaStops),
                    Some(Fault::Unrecorded) => Some(&Event::DatabaseDown),
                    _ => weather.events.choose(rng).filter(|_| rng.random_bool(rate / 5.0)),
                };
                _ = event.map(|&event| alarm.try_send(event));
                let mishap = fault.map(|fault| fault.mishap(rng));
                fault.inspect(|fault| log.count(format!("fault {fault:?}")));
                if mishap.is_some() || !is_read {
                    let Call { method, path, body, .. } = call;
                    log.note(format!("    {name} {method} {path} {mishap:?} {body}"));
                }
                mishap
            });
        }
    }
}

impl Fault {
    fn mishap(self, rng: &mut StdRng) -> Mishap {
        match self {
            Self::Dropped => Mishap::Drop,
            Self::ReplyLost => Mishap::LoseReply,
            Self::Refused => Mishap::Refuse(*[409, 429, 500, 502, 503].choose(rng).unwrap()),
            Self::FailedAfterActing => Mishap::FailAfterActing,
            Self::Slow => Mishap::Delay { request: millis(rng, 60), reply: millis(rng, 60) },
            Self::Fatal | Self::Unrecorded => {
                Mishap::Delay { request: Duration::ZERO, reply: millis(rng, 60) }
            }
            Self::Late => Mishap::ActLate(millis(rng, 800)),
            Self::Overdue => {
                Mishap::Delay { request: timeout() + millis(rng, 500), reply: Duration::ZERO }
            }
        }
    }
}

impl Event {
    async fn happen(self, world: &World, rng: &mut StdRng) {
        match self {
            Self::PodDown => {
                let pod = world.sim.pods().choose(rng).unwrap();
                world.log.note(format!("{} goes down", pod.region()));
                world.log.count("fault pod down");
                pod.stop().await;
                sleep(millis(rng, 500)).await;
                pod.start();
            }
            Self::ServiceDown => {
                let services = services(world);
                let (name, service) = services.choose(rng).unwrap();
                world.log.note(format!("{name} goes down"));
                world.log.count("fault service down");
                service.stop().await;
                sleep(millis(rng, 500)).await;
                service.start();
            }
            Self::TokensExpire => {
                let user = *["trefoil", TENANTS[0], TENANTS[1]].choose(rng).unwrap();
                world.log.note(format!("{user}'s tokens expire"));
                world.log.count("fault tokens expired");
                world.sim.revoke_tokens(user);
            }
            Self::ReplicaStops => restart_a_replica(world, rng).await,
            Self::DatabaseDown => {
                world.log.note("the database goes down");
                world.log.count("fault database down");
                world.database_faults.go_down(millis(rng, 300)).await;
            }
            Self::DatabaseStalls => {
                let time = timeout().mul_f64(rng.random_range(0.2..1.3));
                world.log.note(format!("the database stalls for {time:?}"));
                world.log.count("fault database long stall");
                world.database_faults.stall(time).await;
            }
            Self::AgentReboots => {
                let index = rng.random_range(0..GATEWAYS.len());
                world.log.note(format!("the agent on {} reboots", GATEWAYS[index].1));
                world.log.count("fault agent rebooted");
                world.agents[index].reboot(millis(rng, 500)).await;
            }
            Self::Drain => {
                let gateway = &world.gateway_ids[*[0, GATEWAYS.len() - 1].choose(rng).unwrap()];
                let body = json!({"l2_gateway": {"drained": rng.random_bool(0.6)}});
                world.log.count("fault gateway drained or put back");
                world
                    .admin()
                    .send(Method::PUT, &format!("{ADMIN}/l2_gateways/{gateway}"), &body)
                    .await;
            }
        }
    }
}

/// Kills `times` replicas, one after another, and then stops the trial's load.
pub(super) async fn kill(world: &World, mut rng: StdRng, times: usize, stop: &CancellationToken) {
    let answered = || world.log.tally().of("request Acknowledged");
    for _ in 0..times {
        // However slow the machine, tenants get something done between two kills.
        let before = answered();
        while answered() < before + 2 {
            sleep(Duration::from_millis(20)).await;
        }
        sleep(millis(&mut rng, 200)).await;
        restart_a_replica(world, &mut rng).await;
    }
    stop.cancel();
}

async fn restart_a_replica(world: &World, rng: &mut StdRng) {
    let mut replica = world.replicas.choose(rng).unwrap().lock().await;
    replica.kill();
    replica.start().await;
}

fn services(world: &World) -> Vec<(String, &Service)> {
    let mut all = vec![("Keystone".to_owned(), world.sim.keystone())];
    for pod in world.sim.pods() {
        let own = [("Neutron", pod.neutron()), ("Nova", pod.nova()), ("Cinder", pod.cinder())];
        all.extend(own.map(|(name, service)| (format!("{} {name}", pod.region()), service)));
    }
    all
}

fn millis(rng: &mut StdRng, most: u64) -> Duration {
    Duration::from_millis(rng.random_range(0..most))
}
