//! How the top talks to a gateway, whatever its kind.

mod linux;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use secrecy::SecretString;
use uuid::Uuid;

use crate::{Amendment, Held, Observed, Wanted};

/// One gateway. Every call has a deadline and can be repeated.
#[async_trait]
pub trait Driver: Send + Sync {
    /// Makes the gateway carry the network as wanted, and returns what it then sees.
    ///
    /// The generation must be at least that of the last `apply`, and above that of a `withdraw`.
    async fn apply(&self, network: Uuid, wanted: &Wanted) -> Result<Observed, Error>;

    /// Changes some remote MACs, at a cost that does not depend on how many others there are.
    ///
    /// False if the gateway cannot, or holds another generation than `after`: then `apply` the whole.
    async fn amend(&self, _network: Uuid, _amendment: &Amendment) -> Result<bool, Error> {
        Ok(false)
    }

    /// Removes all that the gateway has for the network, which may be nothing.
    async fn withdraw(&self, network: Uuid, generation: u64) -> Result<(), Error>;

    /// Reads the network back from the data plane. `None` if the gateway does not hold it.
    async fn observe(&self, network: Uuid) -> Result<Option<Observed>, Error>;

    async fn networks(&self) -> Result<Vec<Held>, Error>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The call may or may not have taken effect. Repeat it later.
    #[error("{0}")]
    Transient(String),
    /// Repeating the call will not help until the request or the gateway's settings change.
    #[error("{0}")]
    Permanent(String),
    /// A newer call got there first. Any generation above this one would be taken.
    #[error("the gateway has already seen generation {generation}")]
    Stale { generation: u64 },
    /// The VNI is not free at this gateway until that network is withdrawn.
    #[error("the gateway still uses the VNI for network {network}")]
    VniInUse { network: Uuid },
}

/// Makes drivers that share one pool of connections. Cheap to clone.
#[derive(Clone)]
pub struct Drivers {
    http: reqwest::Client,
}

impl Drivers {
    /// `deadline` bounds each call of each driver.
    pub fn new(deadline: Duration) -> Self {
        // This fails only if a provider is installed already, which is as good.
        #[allow(deprecated, reason = "ring is the one provider that the workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = || {
            reqwest::Client::builder()
                .timeout(deadline)
                .redirect(reqwest::redirect::Policy::none())
                .no_proxy()
        };
        // A machine without CA certificates can still use plain HTTP.
        let http = builder().build().or_else(|_| builder().tls_certs_only([]).build());
        Self { http: http.expect("a client without certificates needs nothing of the system") }
    }

    /// Checks a gateway's settings and returns its driver, without calling the gateway.
    pub fn connect(
        &self,
        kind: &str,
        url: &str,
        credential: &SecretString,
    ) -> Result<Arc<dyn Driver>, Error> {
        match kind {
            "linux" => Ok(Arc::new(linux::AgentClient::new(self.http.clone(), url, credential)?)),
            _ => Err(Error::Permanent(format!("unknown driver {kind:?}: expected \"linux\""))),
        }
    }
}
