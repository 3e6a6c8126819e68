//! How the top talks to a gateway, whatever its kind.

pub mod ovsdb;

mod linux;
mod pin;
mod vtep;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
pub use pin::fingerprint;
use reqwest::{Certificate, Client, ClientBuilder};
use secrecy::{ExposeSecret, SecretString};
use trefoil_l2gw_protocol::{
    Amendment, Held, Observed, ObservedLinks, ProbeFrame, ProbePort, ProbeReport, Wanted,
    WantedLinks,
};
use url::Url;
use uuid::Uuid;
pub use vtep::{SWITCH_UDP_PORT, Switch};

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

    /// Gives an agent its links to the other gateways. A switch has none but clear ones.
    async fn set_links(&self, _wanted: &WantedLinks) -> Result<ObservedLinks, Error> {
        Err(no_wireguard())
    }

    async fn links(&self) -> Result<ObservedLinks, Error> {
        Err(no_wireguard())
    }

    /// Has the agent make a new key and use it at once. Its links are down until its peers know it.
    async fn rotate_key(&self) -> Result<ObservedLinks, Error> {
        Err(no_wireguard())
    }

    /// Probes the way from its own tunnel address to another gateway's, and changes nothing.
    async fn path_mtu(&self, _from: IpAddr, _to: IpAddr) -> Result<PathMtu, Error> {
        Ok(PathMtu::NotMeasured)
    }

    /// Plugs a probe into a network that it holds, until that is withdrawn. False if it cannot probe.
    async fn plug_probe(&self, _network: Uuid, _port: ProbePort) -> Result<bool, Error> {
        Ok(false)
    }

    /// Sends frames from the network's probe, and says which it has seen so far.
    async fn probe(&self, _network: Uuid, _frames: &[ProbeFrame]) -> Result<ProbeReport, Error> {
        Err(Error::Permanent("this kind of gateway has no probe".into()))
    }
}

fn no_wireguard() -> Error {
    Error::Permanent("a switch has no WireGuard".into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathMtu {
    /// The largest IP packet that was answered.
    Bytes(u32),
    /// No probe was answered.
    Silent,
    /// The gateway cannot send probes.
    NotMeasured,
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

/// Makes drivers that share pools of connections. Cheap to clone.
#[derive(Clone)]
pub struct Drivers {
    deadline: Duration,
    http: Client,
    /// A client for each certificate authority that gateways are registered with.
    trusting: Arc<Mutex<HashMap<String, Client>>>,
}

impl Drivers {
    /// `deadline` bounds each call to an agent. A switch has ten seconds for each transaction.
    pub fn new(deadline: Duration) -> Self {
        // This fails only if a provider is installed already, which is as good.
        #[allow(deprecated, reason = "ring is the one provider that the workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A machine without CA certificates can still reach agents on loopback.
        let http =
            client(deadline).build().or_else(|_| client(deadline).tls_certs_only([]).build());
        let http = http.expect("a client without certificates needs nothing of the system");
        Self { deadline, http, trusting: Arc::default() }
    }

    /// Checks a gateway's settings and returns its driver, without calling the gateway.
    pub fn connect(
        &self,
        kind: &str,
        url: &str,
        credential: &SecretString,
    ) -> Result<Arc<dyn Driver>, Error> {
        self.of_kind(kind, url, credential, None, Switch::default())
    }

    /// The same with what only one kind has: an agent's `ca`, or the place on a `switch`.
    pub fn of_kind(
        &self,
        kind: &str,
        url: &str,
        credential: &SecretString,
        ca: Option<&str>,
        switch: Switch,
    ) -> Result<Arc<dyn Driver>, Error> {
        match kind {
            "linux" => self.agent(url, credential, ca),
            "vtep" if ca.is_some() || !credential.expose_secret().is_empty() => {
                Err(Error::Permanent("a switch takes no credential and no ca_certificate".into()))
            }
            "vtep" => Ok(Arc::new(vtep::SwitchClient::new(url, switch)?)),
            _ => Err(Error::Permanent(format!(
                "unknown driver {kind:?}: expected \"linux\" or \"vtep\""
            ))),
        }
    }

    /// `ca` is trusted in place of the system's certificate authorities. It is PEM, or the
    /// fingerprint of the agent's own certificate.
    pub fn agent(
        &self,
        url: &str,
        credential: &SecretString,
        ca: Option<&str>,
    ) -> Result<Arc<dyn Driver>, Error> {
        let http = match ca {
            None => self.http.clone(),
            Some(ca) if Url::parse(url).is_ok_and(|url| url.scheme() == "https") => {
                self.trust(ca)?
            }
            Some(_) => return Err(Error::Permanent("a ca_certificate needs an https url".into())),
        };
        Ok(Arc::new(linux::AgentClient::new(http, url, credential)?))
    }

    fn trust(&self, ca: &str) -> Result<Client, Error> {
        let mut clients = self.trusting.lock();
        if let Some(known) = clients.get(ca) {
            return Ok(known.clone());
        }
        // It is shown to whoever lists the gateways.
        if ca.contains("PRIVATE KEY") {
            return Err(Error::Permanent("the ca_certificate must not hold a private key".into()));
        }
        let builder = client(self.deadline);
        let builder = match pin::client_config(ca) {
            Some(pinned) => Some(builder.tls_backend_preconfigured(pinned)),
            None => (Certificate::from_pem_bundle(ca.as_bytes()).ok())
                .filter(|roots| !roots.is_empty())
                .map(|roots| builder.tls_certs_only(roots)),
        };
        let new = builder.and_then(|builder| builder.build().ok());
        let invalid = || {
            let forms = format!("a PEM certificate, nor {} and 64 hexadecimal digits", pin::PREFIX);
            Error::Permanent(format!("the ca_certificate is not {forms}"))
        };
        Ok(clients.entry(ca.into()).or_insert(new.ok_or_else(invalid)?).clone())
    }
}

fn client(deadline: Duration) -> ClientBuilder {
    Client::builder().timeout(deadline).redirect(reqwest::redirect::Policy::none()).no_proxy()
}
