//! Calls to gateways: sending no more than has changed, and not waiting long for one that is dead.
//!
//! What is remembered here only saves time. Another process may have called the gateway meanwhile,
//! which then refuses an amendment and is sent the whole.

use std::sync::Arc;
use std::time::{Duration, Instant};

use moka::future::Cache;
use tokio::time::{sleep, timeout};
use trefoil_l2gw_drivers::{Driver, Drivers, Error, Switch};
use trefoil_l2gw_protocol::{Amendment, Wanted};
use trefoil_plugin::intent::connection_to;
use trefoil_store::table::{Connection, Gateway, JobRecord};
use trefoil_store::value::NetworkId;
use uuid::Uuid;

use crate::JobError;
use crate::error::Result;

const DEADLINE: Duration = Duration::from_secs(30);

/// A call that takes longer than this raises the question whether the gateway is alive.
const SLOW: Duration = Duration::from_secs(2);
const PROBE_DEADLINE: Duration = Duration::from_secs(5);
/// How long a gateway that has not answered is left alone. Otherwise its networks' retries would
/// take all of the pod's workers, and the gateway that has taken over would hear of no change.
const SILENCE: Duration = Duration::from_secs(10);
/// Some tens of megabytes.
const REMEMBERED_MACS: u64 = 250_000;
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(crate) struct Lines {
    drivers: Drivers,
    /// By URL and network.
    last_sent: Cache<(String, NetworkId), Arc<Sent>>,
    silent: Cache<String, ()>,
}

struct Sent {
    wanted: Wanted,
    /// The job's at the time. A resync changes it when a gateway's port looks different in the pod.
    fingerprint: Option<i64>,
}

/// To one gateway, about one network.
pub(crate) struct Line<'a> {
    lines: &'a Lines,
    pub(crate) driver: Arc<dyn Driver>,
    key: (String, NetworkId),
}

impl Lines {
    pub(crate) fn new() -> Self {
        let size = |_: &_, sent: &Arc<Sent>| {
            let Wanted { remote_macs, local_macs, .. } = &sent.wanted;
            u32::try_from(remote_macs.len() + local_macs.len() + 4).unwrap_or(u32::MAX)
        };
        let last_sent = Cache::builder().weigher(size).max_capacity(REMEMBERED_MACS);
        Self {
            drivers: Drivers::new(DEADLINE),
            last_sent: last_sent.time_to_live(REMEMBERED_FOR).build(),
            silent: Cache::builder().time_to_live(SILENCE).build(),
        }
    }

    /// `switch` matters only if the gateway is one.
    pub(crate) fn to(&self, to: &Connection, switch: Switch) -> Result<Line<'_>, Error> {
        let (credential, ca) = (to.credential.expose().into(), to.ca_certificate.as_deref());
        let switch = Switch { name: to.host.clone(), ..switch };
        let driver = self.drivers.of_kind(&to.driver, &to.url, &credential, ca, switch)?;
        Ok(Line { lines: self, driver, key: (to.url.clone(), to.network_id) })
    }

    /// For calls that are about no network.
    pub(crate) fn to_gateway(&self, gateway: &Gateway) -> Result<Line<'_>, Error> {
        self.to(&connection_to(gateway, Uuid::nil().into(), None), Switch::default())
    }
}

impl Line<'_> {
    /// True if an amendment was enough, which only the first try at a change may send. On a resync
    /// or a retry the gateway is sent everything and checks everything.
    pub(crate) async fn send(&self, wanted: Wanted, job: Option<JobRecord>) -> Result<bool> {
        let (network, fingerprint) =
            (self.key.1.into(), job.as_ref().and_then(|it| it.fingerprint));
        let is_change = job.is_some_and(|job| job.is_under_way());
        let last = self.lines.last_sent.remove(&self.key).await;
        let last = last.filter(|last| is_change && last.fingerprint == fingerprint);
        let is_amended = match last.and_then(|last| amendment(&last.wanted, &wanted)) {
            Some(amendment) => self.call(self.driver.amend(network, &amendment)).await?,
            None => false,
        };
        if !is_amended {
            let pending = self.call(self.driver.apply(network, &wanted)).await?.pending;
            if !pending.is_empty() {
                let (url, steps) = (&self.key.0, pending.join(", "));
                return Err(JobError::Failed(format!("gateway {url} has yet to {steps}")));
            }
        }
        self.lines.last_sent.insert(self.key.clone(), Arc::new(Sent { wanted, fingerprint })).await;
        Ok(is_amended)
    }

    pub(crate) async fn withdraw(&self, generation: u64) -> Result<()> {
        self.lines.last_sent.invalidate(&self.key).await;
        Ok(self.call(self.driver.withdraw(self.key.1.into(), generation)).await?)
    }

    /// A gateway that is busy gets the whole deadline, and one that answers nothing does not.
    pub(crate) async fn call<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let url = &self.key.0;
        let silence = || Error::Transient(format!("gateway {url} does not answer"));
        if self.lines.silent.contains_key(url) {
            return Err(silence());
        }
        let started = Instant::now();
        let (outcome, is_silent) = tokio::select! {
            outcome = call => {
                let is_suspect = outcome.is_err() && started.elapsed() >= SLOW;
                (outcome, is_suspect && self.is_dead(Duration::ZERO).await)
            }
            true = self.is_dead(SLOW) => (Err(silence()), true),
        };
        if is_silent {
            self.lines.silent.insert(url.clone(), ()).await;
        }
        outcome
    }

    async fn is_dead(&self, after: Duration) -> bool {
        sleep(after).await;
        !matches!(timeout(PROBE_DEADLINE, self.driver.networks()).await, Ok(Ok(_)))
    }
}

/// It is empty if nothing differs, and then shows that the gateway still has what it was sent.
fn amendment(last: &Wanted, wanted: &Wanted) -> Option<Amendment> {
    wanted.amendment_of(last).or_else(|| {
        let (after, generation) = (last.generation, wanted.generation);
        let is_same = after < generation && Wanted { generation, ..last.clone() } == *wanted;
        is_same.then_some(Amendment { after, generation, ..Amendment::default() })
    })
}
