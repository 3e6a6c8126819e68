//! One Keystone and the pods in its catalog.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use secrecy::SecretString;
use url::Url;

use crate::catalog::{Catalog, Endpoint};
use crate::error::PeerName;
use crate::keystone::Keystone;
use crate::metrics::CallMetrics;
use crate::tokens::Validator;
use crate::transport::{Http, Message, Peer};
use crate::{
    CatalogChange, CatalogEntry, Credentials, Error, Identity, Login, Options, PodClient, Service,
    SetupError, Standing, TokenError, registration, urls,
};

/// Clones are cheap, and share tokens, connections and circuit breakers.
#[derive(Clone)]
pub struct Cloud(Arc<Shared>, Option<Withheld>);

/// The calls that would have changed a pod.
type Withheld = Arc<Mutex<Vec<String>>>;

type Peers = HashMap<(String, Service), Arc<Peer>>;

struct Shared {
    options: Options,
    http: Http,
    keystone: Keystone,
    validator: Validator,
    catalog: Catalog,
    peers: Mutex<Peers>,
    metrics: CallMetrics,
}

impl Cloud {
    /// Calls nobody: the service user logs in when it is first needed.
    pub fn new(credentials: Credentials, options: Options) -> Result<Self, SetupError> {
        if !urls::is_http(&credentials.auth_url) {
            return Err(SetupError::AuthUrl);
        }
        let http = Http::new(&options)?;
        let metrics = CallMetrics::new();
        let peer = Peer::new(PeerName::new("Keystone", None), http.clone(), &options);
        let peer = peer.metered(metrics.meter("", "identity"));
        let shared = Shared {
            keystone: Keystone::new(credentials, peer, &options),
            validator: Validator::new(&options),
            catalog: Catalog::new(&options),
            peers: Mutex::default(),
            metrics,
            http,
            options,
        };
        Ok(Self(Arc::new(shared), None))
    }

    /// A clone that reads from the pods as usual, and fails any other call without sending it.
    #[must_use]
    pub fn withholding_changes(&self) -> Self {
        Self(self.0.clone(), Some(Withheld::default()))
    }

    pub fn is_withholding(&self) -> bool {
        self.1.is_some()
    }

    /// The calls that [`Self::withholding_changes`] has kept back: method, path and body.
    pub fn withheld(&self) -> Vec<String> {
        self.1.iter().flat_map(|calls| calls.lock().clone()).collect()
    }

    /// Whether `message` must not be sent. If so, it is noted.
    pub(crate) fn withholds(&self, message: &Message) -> bool {
        let Some(calls) =
            self.1.as_ref().filter(|_| crate::is_change(&message.method, message.url.path()))
        else {
            return false;
        };
        let body = String::from_utf8_lossy(message.json.as_deref().unwrap_or_default());
        calls
            .lock()
            .push(format!("{} {} {body}", message.method, message.url.path()).trim().into());
        true
    }

    /// Finds out whose token this is. Concurrent calls for one token ask Keystone once.
    pub async fn validate(&self, token: &str) -> Result<Arc<Identity>, TokenError> {
        self.0.validator.validate(self.keystone(), token).await
    }

    /// The same for a token that a service vouches for. Keystone still knows it for a while after
    /// it has expired, two days by default.
    pub async fn validate_even_expired(&self, token: &str) -> Result<Arc<Identity>, TokenError> {
        self.0.validator.validate_even_expired(self.keystone(), token).await
    }

    /// A new token for another account in the same Keystone.
    pub async fn log_in(&self, login: &Login) -> Result<(SecretString, Arc<Identity>), Error> {
        let session = self.keystone().log_in(login).await?;
        Ok((session.token, session.identity))
    }

    /// Other processes go on accepting the token for as long as they have cached it.
    pub async fn revoke(&self, token: &str) -> Result<(), Error> {
        self.0.validator.revoke(self.keystone(), token).await
    }

    /// How many validations the cache holds.
    pub async fn cached_tokens(&self) -> u64 {
        self.0.validator.cached().await
    }

    pub async fn service_identity(&self) -> Result<Arc<Identity>, Error> {
        Ok(self.keystone().session().await?.identity.clone())
    }

    /// A region of this Keystone's catalog.
    pub fn region(&self, name: &str) -> PodClient {
        PodClient::new(self.clone(), name)
    }

    /// The status with which `url` answers a `GET` that has no token.
    pub async fn knock(&self, url: Url) -> Result<reqwest::StatusCode, Error> {
        let peer =
            Peer::new(PeerName::new("The endpoint", None), self.0.http.clone(), self.options());
        let message = Message::new(reqwest::Method::GET, url);
        Ok(peer.send(&message, self.options().timeout).await?.status)
    }

    pub fn keystone_standing(&self) -> Option<Standing> {
        self.keystone().standing()
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.0.metrics.register(registry);
    }

    /// Makes the catalog list `entries` in `region` on all three interfaces, and returns what
    /// had to change.
    pub async fn register_catalog(
        &self,
        region: &str,
        entries: &[CatalogEntry],
    ) -> Result<Vec<CatalogChange>, Error> {
        let changes = registration::register(self.keystone(), region, entries).await;
        self.0.catalog.mark_changed().await;
        changes
    }

    pub(crate) fn keystone(&self) -> &Keystone {
        &self.0.keystone
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.options
    }

    pub(crate) async fn find(&self, region: &str, service: Service) -> Result<Endpoint, Error> {
        self.0.catalog.find(self.keystone(), region, service).await
    }

    pub(crate) fn peer(&self, region: &str, service: Service) -> Arc<Peer> {
        let mut peers = self.0.peers.lock();
        let new = || {
            self.new_peer(PeerName::new(service, Some(region)), service.as_str(), self.http())
                .into()
        };
        peers.entry((region.into(), service)).or_insert_with(new).clone()
    }

    /// `label` is the service's name in the metrics.
    pub(crate) fn new_peer(&self, name: Arc<PeerName>, label: &'static str, http: &Http) -> Peer {
        let meter = self.0.metrics.meter(name.region(), label);
        Peer::new(name, http.clone(), self.options()).metered(meter)
    }

    pub(crate) fn http(&self) -> &Http {
        &self.0.http
    }

    /// `None` if this process has never called the service.
    pub(crate) fn known_peer(&self, region: &str, service: Service) -> Option<Arc<Peer>> {
        self.0.peers.lock().get(&(region.into(), service)).cloned()
    }
}
