//! The networks that the agent holds: which calls it takes, and what it does about them.
//!
//! A network is recorded before any part of it is built, and stays recorded until the last part has
//! gone. So a crash leaves nothing that a repair would not finish, and a VNI passes to another
//! network only once it is clean.

use std::time::{Duration, SystemTime};

use uuid::Uuid;

use super::{
    Fault,
    data_plane::{DataPlane, Step},
    plan::{plan, teardown},
    state::{Record, Records},
};
use crate::{
    Held, Observed, Wanted,
    protocol::{Reason, Refusal},
};

/// Far longer than any call can be in flight.
const REMEMBER_WITHDRAWALS: Duration = Duration::from_secs(3600);
/// A step can undo more than it says: the kernel drops a bridge's neighbours when its ports change.
const MAX_ROUNDS: usize = 3;

pub(super) struct Networks {
    records: Records,
    data_plane: Box<dyn DataPlane>,
}

impl Networks {
    pub(super) fn new(records: Records, data_plane: impl DataPlane + 'static) -> Self {
        Self { records, data_plane: Box::new(data_plane) }
    }

    pub(super) fn held(&self) -> Vec<Held> {
        let summary = |(network, wanted): (Uuid, &Wanted)| Held {
            network,
            generation: wanted.generation,
            vni: wanted.vni,
            role: crate::Role::Active,
        };
        self.records.held().map(summary).collect()
    }

    pub(super) async fn observe(&self, network: Uuid) -> Result<Observed, Refusal> {
        let Some(wanted) = self.records.wanted(network) else {
            return Err(Reason::NotHeld.because(format!("network {network} is not held here")));
        };
        let seen = self.data_plane.observe(wanted.vni).await?;
        Ok(seen.report(wanted, &plan(wanted, &seen)))
    }

    pub(super) async fn apply(
        &mut self,
        network: Uuid,
        wanted: Wanted,
    ) -> Result<Observed, Refusal> {
        wanted.validate().map_err(|why| Reason::Invalid.because(why))?;
        match self.records.get(network) {
            Some(Record::Held(held)) if wanted.generation < held.generation => {
                return Err(stale(held.generation));
            }
            Some(&Record::Withdrawn { generation, .. }) if wanted.generation <= generation => {
                return Err(stale(generation));
            }
            _ => {}
        }
        if let Some(holder) = self.holder_of(wanted.vni).filter(|&holder| holder != network) {
            let message = format!("VNI {} is in use by network {holder}", wanted.vni);
            return Err(Reason::VniInUse { network: holder }.because(message));
        }
        if let Some(before) = self.records.wanted(network).filter(|held| held.vni != wanted.vni) {
            self.clear(before.vni).await?;
        }
        self.records.put(network, Record::Held(wanted.clone())).await?;
        Ok(self.converge(&wanted).await?)
    }

    pub(super) async fn withdraw(&mut self, network: Uuid, generation: u64) -> Result<(), Refusal> {
        match self.records.get(network) {
            Some(Record::Held(held)) if generation < held.generation => {
                return Err(stale(held.generation));
            }
            Some(Record::Held(held)) => self.clear(held.vni).await?,
            Some(&Record::Withdrawn { generation: last, .. }) if generation <= last => {
                return Ok(());
            }
            // Recorded even so: the call that would have built the network may be on its way.
            Some(Record::Withdrawn { .. }) | None => {}
        }
        let withdrawn = Record::Withdrawn { generation, at: SystemTime::now() };
        Ok(self.records.put(network, withdrawn).await?)
    }

    pub(super) async fn repair(&self, network: Uuid) -> Result<(), Fault> {
        match self.records.wanted(network) {
            Some(wanted) => self.converge(wanted).await.map(drop),
            None => Ok(()),
        }
    }

    /// Removes what belongs to no network, and forgets old withdrawals.
    pub(super) async fn sweep(&mut self) -> Result<(), Fault> {
        for vni in self.data_plane.survey().await? {
            if self.holder_of(vni).is_none() {
                self.clear(vni).await?;
            }
        }
        self.records.forget_withdrawals(REMEMBER_WITHDRAWALS)
    }

    fn holder_of(&self, vni: u32) -> Option<Uuid> {
        self.records.held().find(|(_, wanted)| wanted.vni == vni).map(|(network, _)| network)
    }

    async fn converge(&self, wanted: &Wanted) -> Result<Observed, Fault> {
        let mut rounds = 0;
        loop {
            let seen = self.data_plane.observe(wanted.vni).await?;
            let steps = plan(wanted, &seen);
            match steps.first() {
                None => return Ok(seen.report(wanted, &steps)),
                Some(step) if rounds == MAX_ROUNDS => {
                    return Err(Fault(format!("cannot {step}: something keeps undoing it")));
                }
                Some(_) => self.execute(wanted.vni, &steps).await?,
            }
            rounds += 1;
        }
    }

    async fn clear(&self, vni: u32) -> Result<(), Fault> {
        self.execute(vni, &teardown(&self.data_plane.observe(vni).await?)).await
    }

    async fn execute(&self, vni: u32, steps: &[Step]) -> Result<(), Fault> {
        let Some(first) = steps.first() else { return Ok(()) };
        tracing::info!(vni, steps = steps.len(), %first, "changing the data plane");
        self.data_plane.execute(vni, steps).await
    }
}

fn stale(generation: u64) -> Refusal {
    Reason::Stale { generation }.because(format!("generation {generation} has been seen already"))
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Reason::Unavailable.because(fault)
    }
}
