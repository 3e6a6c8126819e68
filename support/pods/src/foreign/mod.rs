//! Pods that have a Keystone of their own, which are called *foreign*.
//!
//! A project has a *counterpart* there, and each of its users a *stand-in* with one role in that
//! project and no other. The service user has both too, so the operator's credential only makes
//! and deletes accounts. Every call crosses the [`Border`], which signs it as a stand-in and
//! translates ids both ways. So callers deal in the top's ids, as with any pod.
//!
//! Invariants:
//!
//! - The pod sees only tokens of its own Keystone.
//! - An answer holds no id of the pod's projects and users, and none of what the top knows to be in
//!   another pod.

mod accounts;
mod border;
mod directory;
mod enrolment;
mod inbound;
mod key;
mod outbound;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use border::Border;
use border::StandIn;
pub use directory::{Account, Directory, MappedFlavor, Unread};
pub use enrolment::Applicant;
pub use inbound::is_outsider;
pub use key::CredentialKey;
use moka::future::Cache;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;
use uuid::Uuid;

use crate::catalog::Catalog;
use crate::error::PeerName;
use crate::keystone::Keystone;
use crate::transport::{Http, Peer};
use crate::{Cloud, Error, Options, PodClient, Service, urls};

/// About 50,000 ports in one list.
const MOST_REPLY_BYTES: usize = 64 << 20;
const SESSIONS_KEPT: u64 = 10_000;
const SESSION_IDLE: Duration = Duration::from_secs(3600);

/// Where a pod's Keystone is.
#[derive(Clone, Debug)]
pub struct Site {
    pub auth_url: String,
    /// The pod's region in its own catalog.
    pub region: String,
    pub interface: String,
    /// In PEM. They are trusted for this pod alone.
    pub authorities: Option<String>,
}

/// What a process keeps of a foreign pod between calls.
pub struct Foreign {
    region: String,
    /// The one that holds trefoil's projects and users.
    domain_id: String,
    /// Without the key, nothing can be asked of the pod.
    access: Result<Access, Error>,
    catalog: Catalog,
    peers: HashMap<Service, Arc<Peer>>,
    service_user: OnceCell<Arc<StandIn>>,
    stand_ins: Cache<Uuid, Arc<StandIn>>,
}

struct Access {
    key: CredentialKey,
    /// With the operator's credential.
    admin: Keystone,
}

impl Foreign {
    /// Calls nobody. `sealed_login` is from [`Applicant::seal`].
    pub fn new(
        cloud: &Cloud,
        name: &str,
        site: &Site,
        (domain_id, sealed_login): (&str, &str),
        key: Option<&CredentialKey>,
    ) -> Self {
        let http = site.http(cloud);
        let usable = http.as_ref().unwrap_or(cloud.http());
        let peer = |service: Service| {
            let peer = cloud.new_peer(PeerName::new(service, Some(name)), service.as_str(), usable);
            (service, peer.reading_at_most(MOST_REPLY_BYTES).into())
        };
        let peers = Service::ALL.map(peer).into();
        let access = http.and_then(|http| {
            let locked = |why| Error::unprepared("its credential cannot be read", why);
            let key = key.ok_or_else(|| locked("pods.credential_key is not set"))?.clone();
            let login = key.open(&site.auth_url, sealed_login);
            let login =
                login.ok_or_else(|| locked("it was stored with another pods.credential_key"))?;
            Ok(Access { key, admin: site.keystone(cloud, name, &http, login)? })
        });
        let options = Options { interface: site.interface.clone(), ..cloud.options().clone() };
        Self {
            region: site.region.clone(),
            domain_id: domain_id.into(),
            access,
            catalog: Catalog::new(&options),
            peers,
            service_user: OnceCell::new(),
            stand_ins: Cache::builder()
                .max_capacity(SESSIONS_KEPT)
                .time_to_idle(SESSION_IDLE)
                .build(),
        }
    }

    pub fn client(self: Arc<Self>, cloud: &Cloud, directory: Arc<dyn Directory>) -> PodClient {
        let pod = cloud.region(&self.region);
        let border = Border { cloud: cloud.clone(), foreign: self, directory, translates: true };
        PodClient { border: Some(border), ..pod }
    }

    fn access(&self) -> Result<&Access, Error> {
        self.access.as_ref().map_err(Error::clone)
    }
}

impl Site {
    fn http(&self, cloud: &Cloud) -> Result<Http, Error> {
        let Some(pem) = &self.authorities else { return Ok(cloud.http().clone()) };
        let unusable = || Error::bad_request("The pod's CA certificates are not in PEM.");
        let own = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
        let mut options = cloud.options().clone();
        options.authorities.extend(own.ok().filter(|all| !all.is_empty()).ok_or_else(unusable)?);
        Http::new(&options).map_err(|_| unusable())
    }

    fn keystone(
        &self,
        cloud: &Cloud,
        name: &str,
        http: &Http,
        login: Value,
    ) -> Result<Keystone, Error> {
        let url = Url::parse(&self.auth_url).ok().filter(urls::is_http);
        let url =
            url.ok_or(Error::bad_request("The pod's auth_url must be an http or https URL."))?;
        let peer =
            cloud.new_peer(PeerName::new("The pod's Keystone", Some(name)), "identity", http);
        let peer = peer.reading_at_most(MOST_REPLY_BYTES).into();
        Ok(Keystone::at(&url, login, peer, cloud.options().timeout))
    }
}
