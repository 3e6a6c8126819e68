//! Calls to gateways, which do not wait long for one that is dead.

use std::sync::Arc;
use std::time::{Duration, Instant};

use moka::future::Cache;
use tokio::time::{sleep, timeout};
use trefoil_l2gw_drivers::{Driver, Drivers, Error, Switch};
use trefoil_l2gw_protocol::{Amendment, Wanted};
use trefoil_plugin::intent::{Bookmark, connection_to};
use trefoil_store::journal;
use trefoil_store::table::{Connection, Gateway};
use trefoil_store::value::NetworkId;
use uuid::Uuid;

use crate::error::Result;
use crate::{JobError, Vault};

const DEADLINE: Duration = Duration::from_secs(30);

/// A call that takes longer than this raises the question whether the gateway is alive.
const SLOW: Duration = Duration::from_secs(2);
const PROBE_DEADLINE: Duration = Duration::from_secs(5);
/// How long a gateway that has not answered is left alone. Otherwise its networks' retries would
/// take all of the pod's workers, and the gateway that has taken over would hear of no change.
const SILENCE: Duration = Duration::from_secs(10);
/// Of networks at gateways, which comes to a few megabytes.
const REMEMBERED: u64 = 10_000;

#[derive(Clone)]
pub(crate) struct Lines {
    pub(crate) vault: Vault,
    drivers: Drivers,
    /// By URL and network.
    last_sent: Cache<(String, NetworkId), Arc<Sent>>,
    silent: Cache<String, ()>,
}

/// What a gateway was last told of a network.
pub(crate) struct Sent {
    pub(crate) settings: Wanted,
    /// The job's at the time. A resync changes it when a gateway's port looks different in the pod.
    pub(crate) fingerprint: Option<i64>,
    pub(crate) bookmark: Bookmark,
}

/// To one gateway, about one network.
pub(crate) struct Line<'a> {
    lines: &'a Lines,
    pub(crate) driver: Arc<dyn Driver>,
    key: (String, NetworkId),
}

impl Lines {
    pub(crate) fn new(vault: Vault) -> Self {
        let last_sent = Cache::builder().max_capacity(REMEMBERED);
        Self {
            vault,
            drivers: Drivers::new(DEADLINE),
            last_sent: last_sent.time_to_live(journal::MEMORY).build(),
            silent: Cache::builder().time_to_live(SILENCE).build(),
        }
    }

    /// `switch` matters only if the gateway is one.
    pub(crate) fn to(&self, to: &Connection, switch: Switch) -> Result<Line<'_>, Error> {
        let (credential, ca) = (self.vault.open(&to.credential)?, to.ca_certificate.as_deref());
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
    /// It is forgotten until [`Self::remember`], since a call that fails may have had an effect.
    pub(crate) async fn take_last(&self) -> Option<Arc<Sent>> {
        self.lines.last_sent.remove(&self.key).await
    }

    pub(crate) async fn remember(&self, sent: Arc<Sent>) {
        self.lines.last_sent.insert(self.key.clone(), sent).await;
    }

    /// False if the gateway needs the whole.
    pub(crate) async fn amend(&self, amendment: &Amendment) -> Result<bool> {
        Ok(self.call(self.driver.amend(self.key.1.into(), amendment)).await?)
    }

    pub(crate) async fn apply(&self, wanted: &Wanted) -> Result<()> {
        let pending = self.call(self.driver.apply(self.key.1.into(), wanted)).await?.pending;
        if !pending.is_empty() {
            let (url, steps) = (&self.key.0, pending.join(", "));
            return Err(JobError::Failed(format!("gateway {url} has yet to {steps}")));
        }
        Ok(())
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
