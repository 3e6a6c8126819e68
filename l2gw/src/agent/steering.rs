//! Makes the data plane follow the election.
//!
//! This does not queue behind requests and repairs, which may be waiting for a database. It changes
//! only entries in the kernel, and a repair that it crosses reads them again before it ends.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{task::yield_now, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Fault, catalog::Catalog, data_plane::DataPlane, failover::Arbiter, plan};
use crate::{Held, Role, Wanted};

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
}

impl Helm {
    pub(super) fn held(&self) -> Vec<Held> {
        self.catalog.each(|network, &Wanted { generation, vni, .. }| {
            let role = self.arbiter.steering(vni).role.unwrap_or(Role::Standby);
            Held { network, generation, vni, role }
        })
    }

    pub(super) async fn keep_steering(&self) {
        let mut announcing = BTreeMap::<u32, AbortOnDropHandle<()>>::new();
        loop {
            for (vni, announce) in self.arbiter.turned().await {
                // A network that is not built yet is steered as it is built.
                if let Err(error) = self.steer(vni) {
                    tracing::debug!(vni, %error, "not steered");
                }
                if announce {
                    let task = tokio::spawn(self.clone().keep_announcing(vni));
                    announcing.insert(vni, AbortOnDropHandle::new(task));
                }
                yield_now().await;
            }
            announcing.retain(|_, task| !task.is_finished());
        }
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
            if let Err(error) = self.announce(vni, pause > 0).await {
                tracing::warn!(vni, %error, "the pod was not told of the takeover");
            }
        }
    }

    async fn announce(&self, vni: u32, again: bool) -> Result<(), Fault> {
        let Some(macs) = self.catalog.at(vni, |network| network.macs()) else { return Ok(()) };
        if again {
            // A rival's last announcement may have shut the gate since.
            self.steer(vni)?;
        }
        for burst in macs.chunks(MACS_AT_ONCE).chain(macs.is_empty().then_some(&[][..])) {
            if self.arbiter.steering(vni).role != Some(Role::Active) {
                break;
            }
            self.data_plane.announce(vni, burst)?;
            sleep(BETWEEN_BURSTS).await;
        }
        Ok(())
    }
}
