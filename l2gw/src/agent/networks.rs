//! The networks that the agent holds: which calls it takes, and what it does about them.
//!
//! A network is recorded before any part of it is built, and stays recorded until the last part has
//! gone. So a crash leaves nothing that a repair would not finish, and a VNI passes to another
//! network only once it is clean.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use trefoil_l2gw_protocol::{
    Amendment, Observed, ProbeFrame, ProbePort, ProbeReport, Reason, Refusal, Role, Wanted,
};
use uuid::Uuid;

use super::Fault;
use super::data_plane::{DataPlane, Entry, Prober, Snapshot, Step};
use super::failover::{Arbiter, Condition, Standing};
use super::links::{Coverage, Links};
use super::plan::{self, Options, plan, teardown};
use super::state::Records;
use super::steering::Helm;

/// Far longer than any call can be in flight.
const REMEMBER_WITHDRAWALS: Duration = Duration::from_secs(3600);
/// A step can undo more than it says: the kernel drops a bridge's neighbours when its ports change.
/// And the election may turn between two rounds.
const MAX_ROUNDS: usize = 5;

pub(super) struct Networks {
    records: Records,
    pub(super) helm: Helm,
    pub(super) links: Links,
    options: Options,
    /// Those whose data plane was as wanted when it was last read.
    sound: BTreeSet<Uuid>,
    last_change: Option<Instant>,
}

impl Networks {
    pub(super) fn new(
        records: Records,
        data_plane: impl DataPlane + 'static,
        arbiter: Arc<dyn Arbiter>,
        links: Links,
        options: Options,
    ) -> Self {
        let catalog = records.catalog.clone();
        catalog.each(|_, settings| arbiter.configure(settings));
        let helm = Helm::new(catalog, Arc::new(data_plane), arbiter);
        Self { records, helm, links, options, sound: BTreeSet::new(), last_change: None }
    }

    /// Whether changes are coming in, and nothing is known to be wrong with the network.
    pub(super) fn can_wait(&self, network: Uuid, lull: Duration) -> bool {
        self.sound.contains(&network) && self.last_change.is_some_and(|at| at.elapsed() < lull)
    }

    pub(super) async fn observe(&self, network: Uuid) -> Result<Observed, Refusal> {
        let Some(wanted) = self.helm.catalog.with(network, |held| held.wanted()) else {
            return Err(not_held(network));
        };
        let seen = self.helm.data_plane.observe(wanted.vni).await?;
        Ok(self.report(&wanted, &seen, &self.plan(&wanted, &seen)).await)
    }

    pub(super) async fn apply(
        &mut self,
        network: Uuid,
        wanted: Wanted,
    ) -> Result<Observed, Refusal> {
        self.last_change = Some(Instant::now());
        wanted.validate().map_err(|why| Reason::Invalid.because(why))?;
        let before = self.settings(network);
        self.refuse_stale(network, before.as_ref(), wanted.generation)?;
        let holder = self.helm.catalog.holder_of(wanted.vni);
        if let Some(holder) = holder.filter(|&holder| holder != network) {
            let message = format!("VNI {} is in use by network {holder}", wanted.vni);
            return Err(Reason::VniInUse { network: holder }.because(message));
        }
        let former_vni = before.map(|before| before.vni).filter(|&vni| vni != wanted.vni);
        if let Some(vni) = former_vni {
            self.sound.remove(&network);
            self.clear(vni).await?;
        }
        // The heartbeats start as soon as the arbiter knows of the network.
        self.links.cover(&wanted).await?;
        self.records.hold(network, &wanted).await?;
        former_vni.into_iter().for_each(|vni| self.helm.release(vni));
        self.helm.arbiter.configure(&wanted);
        let seen = self.converge(network, &wanted).await?;
        Ok(self.report(&wanted, &seen, &[]).await)
    }

    /// Trusts the data plane to be as it was last left, so nothing is read back.
    pub(super) async fn amend(&mut self, network: Uuid, change: Amendment) -> Result<(), Refusal> {
        self.last_change = Some(Instant::now());
        if change.generation <= change.after {
            return Err(Reason::Invalid.because("generation: it must be greater than `after`"));
        }
        let settings = self.settings(network);
        self.refuse_stale(network, settings.as_ref(), change.generation)?;
        let diverged = |why: &str| Reason::Diverged.because(format!("{why}; send the whole state"));
        let settings = match settings.filter(|_| self.sound.contains(&network)) {
            Some(held) if held.generation == change.generation => return Ok(()),
            Some(held) if held.generation == change.after => held,
            _ => return Err(diverged(&format!("generation {} is not in force", change.after))),
        };
        let displaced = self.helm.catalog.with(network, |held| held.displaced_by(&change));
        let displaced = displaced.transpose().map_err(|why| Reason::Invalid.because(why))?;
        let (remotes, locals) = displaced.unwrap_or_default();
        let steps = |helm: &Helm| {
            let steering = helm.arbiter.steering(settings.vni);
            plan::amend(&settings, &steering, (&remotes, &locals), (&change.set, &change.set_local))
        };
        let undecided = || diverged("a peer's active gateway is not known yet");
        steps(&self.helm).ok_or_else(undecided)?;
        self.records.amend(network, &change).await?;
        // Planned anew, since a peer may have failed over while the disk was written.
        self.sound.remove(&network);
        self.helm
            .data_plane
            .change_entries(settings.vni, &steps(&self.helm).ok_or_else(undecided)?)?;
        self.sound.insert(network);
        Ok(())
    }

    pub(super) async fn withdraw(&mut self, network: Uuid, generation: u64) -> Result<(), Refusal> {
        let held = self.settings(network);
        match &held {
            Some(held) if generation < held.generation => {
                return Err(Refusal::stale(held.generation));
            }
            Some(held) => {
                self.sound.remove(&network);
                self.clear(held.vni).await?;
            }
            None if self.records.withdrawn_at(network) >= Some(generation) => return Ok(()),
            // Recorded even so: the call that would have built the network may be on its way.
            None => {}
        }
        self.records.withdraw(network, generation).await?;
        held.into_iter().for_each(|held| self.helm.release(held.vni));
        Ok(())
    }

    pub(super) async fn plug_probe(&self, network: Uuid, port: ProbePort) -> Result<(), Refusal> {
        let wanted = self.settings(network).ok_or_else(|| not_held(network))?;
        if !port.port_mac.is_unicast() {
            let why = format!("port_mac: {} is not a unicast address", port.port_mac);
            return Err(Reason::Invalid.because(why));
        }
        if port.port_id == wanted.port_id {
            return Err(Reason::Invalid.because("port_id: it is the gateway's own port"));
        }
        Ok(self.prober()?.plug(wanted.vni, wanted.mtu, port).await?)
    }

    pub(super) async fn probe(
        &self,
        network: Uuid,
        frames: &[ProbeFrame],
    ) -> Result<ProbeReport, Refusal> {
        let Wanted { vni, mtu, .. } = self.settings(network).ok_or_else(|| not_held(network))?;
        let (least, most) = (ProbeFrame::SMALLEST, ProbeFrame::MOST);
        if frames.len() > most {
            return Err(Reason::Invalid.because(format!("a call takes at most {most} frames")));
        }
        if let Some(frame) = frames.iter().find(|it| it.size < least || u32::from(it.size) > mtu) {
            let why = format!("size: {} is not between {least} and {mtu}", frame.size);
            return Err(Reason::Invalid.because(why));
        }
        let report = self.prober()?.exchange(vni, frames).await?;
        report
            .ok_or_else(|| Reason::NotHeld.because(format!("network {network} has no probe here")))
    }

    pub(super) async fn repair(&mut self, network: Uuid) -> Result<(), Fault> {
        match self.helm.catalog.with(network, |held| held.wanted()) {
            Some(wanted) => self.converge(network, &wanted).await.map(drop),
            None => Ok(()),
        }
    }

    /// Removes what belongs to no network, and forgets old withdrawals.
    pub(super) async fn sweep(&mut self) -> Result<(), Fault> {
        for vni in self.helm.data_plane.survey().await? {
            if self.helm.catalog.holder_of(vni).is_none() {
                self.clear(vni).await?;
            }
        }
        if !self.helm.catalog.each(|id, _| self.sound.contains(&id)).contains(&false) {
            self.links.narrow(Coverage::of(&self.helm.catalog)).await?;
        }
        self.records.forget_withdrawals(REMEMBER_WITHDRAWALS)
    }

    fn prober(&self) -> Result<&dyn Prober, Refusal> {
        let prober = self.helm.data_plane.prober();
        prober.ok_or_else(|| Reason::NoSuchCall.because("a simulated agent sends no frames"))
    }

    fn settings(&self, network: Uuid) -> Option<Wanted> {
        self.helm.catalog.with(network, |held| held.settings.clone())
    }

    fn refuse_stale(
        &self,
        id: Uuid,
        held: Option<&Wanted>,
        generation: u64,
    ) -> Result<(), Refusal> {
        let newer = held.map(|held| held.generation).filter(|&last| generation < last);
        let withdrawn = self.records.withdrawn_at(id).filter(|&last| generation <= last);
        newer.or(withdrawn).map_or(Ok(()), |last| Err(Refusal::stale(last)))
    }

    async fn converge(&mut self, network: Uuid, wanted: &Wanted) -> Result<Snapshot, Fault> {
        let vni = wanted.vni;
        self.sound.remove(&network);
        self.helm.forget(vni);
        self.links.cover(wanted).await?;
        let mut rounds = 0;
        loop {
            let seen = self.helm.data_plane.observe(vni).await.inspect_err(|_| {
                // Frames flow without Open vSwitch's database, but not without the devices.
                if self.helm.data_plane.steered_entries(vni).is_err() {
                    let broken = Condition { ready: false, role: Role::Standby, key: None };
                    self.helm.report(vni, broken);
                }
            })?;
            let ready = seen.is_ready();
            self.helm.report(vni, Condition { ready, role: seen.role(), key: seen.key() });
            let steps = self.plan(wanted, &seen);
            match steps.first() {
                None => {
                    self.sound.insert(network);
                    self.helm.remember(vni, &seen.entries);
                    return Ok(seen);
                }
                Some(step) if rounds == MAX_ROUNDS => {
                    return Err(Fault(format!("cannot {step}: something keeps undoing it")));
                }
                Some(_) => self.execute(vni, &steps).await?,
            }
            if steps.contains(&Step::Remove(Entry::Closed)) {
                self.helm.arbiter.announce(vni);
            }
            rounds += 1;
        }
    }

    fn plan(&self, wanted: &Wanted, seen: &Snapshot) -> Vec<Step> {
        plan(wanted, self.options, &self.helm.arbiter.steering(wanted.vni), seen)
    }

    async fn report(&self, wanted: &Wanted, seen: &Snapshot, pending: &[Step]) -> Observed {
        let Standing { is_detached, claim, reachable } = self.helm.arbiter.standing(wanted.vni);
        Observed {
            claim,
            links: self.links.of(wanted).await,
            reachable,
            ready: seen.is_ready() && !is_detached,
            ..seen.report(wanted, pending)
        }
    }

    async fn clear(&self, vni: u32) -> Result<(), Fault> {
        self.helm.forget(vni);
        if let Some(prober) = self.helm.data_plane.prober() {
            prober.unplug(vni).await?;
        }
        self.execute(vni, &teardown(&self.helm.data_plane.observe(vni).await?)).await
    }

    async fn execute(&self, vni: u32, steps: &[Step]) -> Result<(), Fault> {
        let Some(first) = steps.first() else { return Ok(()) };
        tracing::info!(vni, steps = steps.len(), %first, "changing the data plane");
        let on_entry = |step: &Step| matches!(step, Step::Add(_) | Step::Remove(_));
        for run in steps.chunk_by(|one, next| on_entry(one) && on_entry(next)) {
            match *run {
                [step] if !on_entry(&step) => self.helm.data_plane.take(vni, step).await?,
                _ => self.helm.data_plane.change_entries(vni, run)?,
            }
        }
        Ok(())
    }
}

fn not_held(network: Uuid) -> Refusal {
    Reason::NotHeld.because(format!("network {network} is not held here"))
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Reason::Unavailable.because(fault)
    }
}
