//! Makes the data plane follow the election.
//!
//! This does not queue behind requests and repairs, which may be waiting for a database. It changes
//! only entries in the kernel, and a repair that it crosses reads them again before it ends.
//!
//! A lost host turns all its networks at once, and reading one back takes the kernel a walk over
//! all. So a network that was whole is steered from memory, in a batch with others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::yield_now;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use trefoil_l2gw_protocol::{Held, Role, Wanted};
use uuid::Uuid;

use super::catalog::Catalog;
use super::data_plane::{DataPlane, Entry, Step};
use super::failover::{Arbiter, Condition, Standing};
use super::{Fault, plan};

/// Requests get a turn after so many.
const NETWORKS_AT_ONCE: usize = 64;
/// The pauses before each round of announcements. Any frame can be lost.
const ROUNDS: [u64; 4] = [0, 200, 800, 2000];
/// Open vSwitch and OVN drop what comes much faster.
const MACS_AT_ONCE: usize = 100;
const BETWEEN_BURSTS: Duration = Duration::from_millis(10);

/// What both the requests and the steering work with.
#[derive(Clone)]
pub(super) struct Helm {
    pub(super) catalog: Catalog,
    pub(super) data_plane: Arc<dyn DataPlane>,
    pub(super) arbiter: Arc<dyn Arbiter>,
    /// The steered entries of the networks that are whole, and that nothing else is changing.
    left: Arc<Mutex<BTreeMap<u32, BTreeSet<Entry>>>>,
    /// Whether each network could forward when it was last read back.
    ready: Arc<Mutex<BTreeMap<u32, bool>>>,
}

impl Helm {
    pub(super) fn new(
        catalog: Catalog,
        data_plane: Arc<dyn DataPlane>,
        arbiter: Arc<dyn Arbiter>,
    ) -> Self {
        Self { catalog, data_plane, arbiter, left: Arc::default(), ready: Arc::default() }
    }

    pub(super) fn report(&self, vni: u32, condition: Condition) {
        self.ready.lock().insert(vni, condition.ready);
        self.arbiter.report(vni, condition);
    }

    /// To be called once no network has the VNI.
    pub(super) fn release(&self, vni: u32) {
        self.ready.lock().remove(&vni);
        self.arbiter.forget(vni);
    }

    pub(super) fn waits_for_a_port(&self) -> bool {
        self.ready.lock().values().any(|&ready| !ready)
    }

    /// The networks whose ports the pod has wired or unwired since they were last read back.
    pub(super) async fn rewired(&self) -> Result<Vec<Uuid>, Fault> {
        let wired = self.data_plane.wired().await?;
        let mut changed = self.ready.lock().clone();
        changed.retain(|vni, ready| *ready != wired.contains(vni));
        Ok(changed.into_keys().filter_map(|vni| self.catalog.holder_of(vni)).collect())
    }

    /// To be called as soon as a network has been read back whole.
    pub(super) fn remember(&self, vni: u32, seen: &BTreeSet<Entry>) {
        self.left.lock().insert(vni, seen.iter().copied().filter(|it| it.is_steered()).collect());
    }

    /// To be called before anything else changes a network's steered entries.
    pub(super) fn forget(&self, vni: u32) {
        self.left.lock().remove(&vni);
    }

    pub(super) fn held(&self) -> Vec<Held> {
        self.catalog.each(|network, wanted @ &Wanted { generation, vni, .. }| {
            let role = self.arbiter.steering(vni).role.unwrap_or(Role::Standby);
            let Standing { is_detached, reachable, .. } = self.arbiter.standing(vni);
            let ready = self.ready.lock().get(&vni).map(|&ready| ready && !is_detached);
            let is_heard = |peer| wanted.pod_of(peer).any(|it| reachable.get(&it) == Some(&true));
            let unheard = wanted.peers.iter().copied().filter(|&peer| !is_heard(peer)).collect();
            Held { network, generation, vni, role, ready, unheard }
        })
    }

    pub(super) async fn keep_steering(&self) {
        let mut announcing = BTreeMap::<u32, AbortOnDropHandle<()>>::new();
        loop {
            let turned = self.arbiter.turned().await;
            for vnis in Vec::from_iter(turned.keys().copied()).chunks(NETWORKS_AT_ONCE) {
                self.steer_all(vnis);
                yield_now().await;
            }
            // Only now, or their repetitions would hold up the networks that have yet to turn.
            for (vni, _) in turned.into_iter().filter(|&(_, announce)| announce) {
                let task = tokio::spawn(self.clone().keep_announcing(vni));
                announcing.insert(vni, AbortOnDropHandle::new(task));
            }
            announcing.retain(|_, task| !task.is_finished());
        }
    }

    fn steer_all(&self, vnis: &[u32]) {
        let turns = Vec::from_iter(vnis.iter().filter_map(|&vni| Some((vni, self.recall(vni)?))));
        if let Err(error) = self.data_plane.turn(&turns) {
            tracing::debug!(%error, "steering one network at a time");
            vnis.iter().for_each(|&vni| self.forget(vni));
        }
        for &vni in vnis {
            let is_steered = self.left.lock().contains_key(&vni);
            // A network that is not built yet is steered as it is built.
            if !is_steered && let Err(error) = self.steer(vni) {
                tracing::debug!(vni, %error, "not steered");
            }
        }
    }

    /// The steps of a network's turn, which count as taken. `None` if it has to be read back.
    fn recall(&self, vni: u32) -> Option<Vec<Step>> {
        let (steering, mut all) = (self.arbiter.steering(vni), self.left.lock());
        let left = all.get_mut(&vni)?;
        // Since its last claim, a successor's announcement may have closed it.
        let is_new = |key| !left.contains(&Entry::Key(key));
        if steering.role == Some(Role::Active) && steering.key.is_some_and(is_new) {
            left.insert(Entry::Closed);
        }
        let steps = self.catalog.at(vni, |network| {
            plan::steer_unseen(&network.settings, &steering, left, network.macs_with_peers())
        })?;
        for step in &steps {
            match *step {
                Step::Add(entry) if entry.is_steered() => left.insert(entry),
                Step::Remove(entry) => left.remove(&entry),
                _ => continue,
            };
        }
        Some(steps)
    }

    fn steer(&self, vni: u32) -> Result<(), Fault> {
        let Some(settings) = self.catalog.at(vni, |network| network.settings.clone()) else {
            return Ok(());
        };
        let seen = self.data_plane.steered_entries(vni)?;
        let steps = plan::steer(&settings, &self.arbiter.steering(vni), &seen);
        self.data_plane.change_entries(vni, &steps)
    }

    async fn keep_announcing(self, vni: u32) {
        for pause in ROUNDS {
            if pause > 0 {
                sleep(Duration::from_millis(pause)).await;
            }
            if let Err(error) = self.announce(vni).await {
                tracing::warn!(vni, %error, "the pod was not told of the takeover");
            }
        }
    }

    async fn announce(&self, vni: u32) -> Result<(), Fault> {
        let Some(macs) = self.catalog.at(vni, |network| network.macs()) else { return Ok(()) };
        for burst in macs.chunks(MACS_AT_ONCE).chain(macs.is_empty().then_some(&[][..])) {
            let steering = self.arbiter.steering(vni);
            if steering.role != Some(Role::Active) {
                break;
            }
            self.data_plane.announce(vni, steering.replaced_key, burst)?;
            sleep(BETWEEN_BURSTS).await;
        }
        Ok(())
    }
}
