//! Finding a pod's services in Keystone's catalog.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use reqwest::Method;
use serde::Deserialize;
use tokio::sync::Mutex;
use url::Url;

use crate::keystone::Keystone;
use crate::{Cloud, Error, Options, urls};

/// The service that only the top's region has.
const TOPS_TYPE: &str = "tricircle";
/// How long it may take to notice that an endpoint has moved.
const MAX_AGE: Duration = Duration::from_secs(300);
/// How long a caller whose endpoint is known waits for a newer catalog.
const ROUTINE_REFRESH_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Service {
    #[display("Neutron")]
    Network,
    #[display("Nova")]
    Compute,
    #[display("Cinder")]
    Volume,
    Placement,
    #[display("Glance")]
    Image,
}

impl Service {
    pub const ALL: [Self; 5] =
        [Self::Network, Self::Compute, Self::Volume, Self::Placement, Self::Image];

    /// Its name in metrics and in the Admin API.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    fn of_type(catalog_type: &str) -> Option<Self> {
        match catalog_type {
            "network" => Some(Self::Network),
            "compute" => Some(Self::Compute),
            "volumev3" | "block-storage" => Some(Self::Volume),
            "placement" => Some(Self::Placement),
            "image" => Some(Self::Image),
            _ => None,
        }
    }

    /// The version that paths start from, where catalogs customarily leave it out.
    fn unlisted_version(self) -> Option<&'static str> {
        match self {
            Self::Network => Some("v2.0"),
            Self::Image => Some("v2"),
            Self::Volume => Some("v3"),
            Self::Compute | Self::Placement => None,
        }
    }
}

/// A service's address, apart from the project id that some catalogs end it with.
#[derive(Clone)]
pub(crate) struct Endpoint {
    root: Url,
    service_project: Option<String>,
}

impl Endpoint {
    fn parse(url: &str, service: Service, service_project: &str) -> Option<Self> {
        let mut root = Url::parse(url).ok().filter(urls::is_http)?;
        let path = root.path().trim_end_matches('/').to_owned();
        let without_project = path.strip_suffix(&format!("/{service_project}"));
        root.set_path(without_project.unwrap_or(&path));
        if let Some(version) = service.unlisted_version() {
            root = urls::versioned(&root, version);
        }
        let service_project = without_project.map(|_| service_project.into());
        Some(Self { root, service_project })
    }

    /// The address for a user of `project`, which may be empty, or else for the service user.
    pub(crate) fn url(&self, project: Option<&str>) -> Result<Url, Error> {
        match &self.service_project {
            Some(own) if project != Some("") => urls::join(&self.root, &[project.unwrap_or(own)]),
            _ => Ok(self.root.clone()),
        }
    }

    /// Without the final slash, services answer with a redirect.
    pub(crate) fn version_url(&self) -> Url {
        let mut url = self.root.clone();
        url.set_path(&format!("{}/", self.root.path().trim_end_matches('/')));
        url
    }
}

type Endpoints = HashMap<(String, Service), Endpoint>;

pub(crate) struct Catalog {
    interface: String,
    refresh_gap: Duration,
    endpoints: RwLock<Endpoints>,
    /// Held while reading the catalog.
    last_reading: Mutex<Option<Reading>>,
}

struct Reading {
    ended: Instant,
    outcome: Result<(), Error>,
}

impl Catalog {
    pub(crate) fn new(options: &Options) -> Self {
        Self {
            interface: options.interface.clone(),
            refresh_gap: options.catalog_refresh_gap,
            endpoints: RwLock::default(),
            last_reading: Mutex::default(),
        }
    }

    pub(crate) async fn find(
        &self,
        keystone: &Keystone,
        region: &str,
        service: Service,
    ) -> Result<Endpoint, Error> {
        let key = (region.to_owned(), service);
        if let Some(endpoint) = self.known(&key) {
            self.refresh_if_old(keystone).await;
            return Ok(endpoint);
        }
        self.refresh(keystone).await?;
        self.known(&key).ok_or(Error::NoEndpoint { region: key.0, service })
    }

    /// Lets the next search for a missing endpoint read the catalog, however recent it is.
    pub(crate) async fn mark_changed(&self) {
        *self.last_reading.lock().await = None;
    }

    fn known(&self, key: &(String, Service)) -> Option<Endpoint> {
        let endpoints = self.endpoints.read();

        endpoints.get(key).cloned()
    }

    async fn refresh(&self, keystone: &Keystone) -> Result<(), Error> {
        let asked = Instant::now();
        let mut last = self.last_reading.lock().await;
        if let Some(Reading { ended, outcome }) = &*last
            && (*ended >= asked || outcome.is_ok() && ended.elapsed() < self.refresh_gap)
        {
            return outcome.clone();
        }
        let outcome = self.read(keystone).await;
        let ended = Instant::now();
        last.insert(Reading { ended, outcome }).outcome.clone()
    }

    /// The known endpoints stay in use if Keystone is away.
    async fn refresh_if_old(&self, keystone: &Keystone) {
        let Ok(mut last) = self.last_reading.try_lock() else {
            return;
        };
        if last.as_ref().is_none_or(|it| it.ended.elapsed() >= MAX_AGE) {
            let reading = tokio::time::timeout(ROUTINE_REFRESH_DEADLINE, self.read(keystone));
            let outcome = reading.await.unwrap_or(Ok(()));
            let ended = Instant::now();
            *last = Some(Reading { ended, outcome });
        }
    }

    async fn read(&self, keystone: &Keystone) -> Result<(), Error> {
        let listing = Box::pin(Listing::read(keystone))
            .await
            .map_err(|error| error.before_sending("the service user cannot read the catalog"))?;
        let session = keystone.session().await?;
        let endpoints = listing.endpoints(&self.interface, &session.identity.project_id);
        *self.endpoints.write() = endpoints;
        Ok(())
    }
}

#[derive(Deserialize)]
struct Listing {
    catalog: Vec<ListedService>,
}

#[derive(Deserialize)]
struct ListedService {
    r#type: String,
    endpoints: Vec<ListedEndpoint>,
}

#[derive(Deserialize)]
struct ListedEndpoint {
    interface: String,
    region_id: Option<String>,
    url: String,
}

impl Cloud {
    /// The public URL of each type of service in `region`, as the catalog has them now.
    pub async fn public_urls(&self, region: &str) -> Result<HashMap<String, String>, Error> {
        let is_wanted = |it: &ListedEndpoint| {
            it.interface == "public" && it.region_id.as_deref() == Some(region)
        };
        let services = Listing::read(self.keystone()).await?.catalog.into_iter();
        let urls = services.filter_map(|service| {
            Some((service.r#type, service.endpoints.into_iter().find(is_wanted)?.url))
        });
        Ok(urls.collect())
    }
}

/// The regions in which a Keystone's catalog has a Neutron.
pub(crate) async fn regions(
    keystone: &Keystone,
    interface: &str,
) -> Result<BTreeSet<String>, Error> {
    let endpoints = Listing::read(keystone).await?.endpoints(interface, "").into_keys();
    Ok(endpoints.filter(|(_, service)| *service == Service::Network).map(|it| it.0).collect())
}

impl Listing {
    async fn read(keystone: &Keystone) -> Result<Self, Error> {
        let message = keystone.message(Method::GET, &["auth", "catalog"])?;
        keystone.call(message).await?.checked()?.json()
    }

    fn endpoints(self, interface: &str, service_project: &str) -> Endpoints {
        let of_type = |kind| self.catalog.iter().filter(move |it| it.r#type == kind);
        let tops: HashSet<_> =
            of_type(TOPS_TYPE).flat_map(|it| &it.endpoints).map(|it| &it.region_id).collect();
        let all = self.catalog.iter().flat_map(|it| &it.endpoints);
        let tops_urls: HashSet<_> =
            all.filter(|it| tops.contains(&it.region_id)).map(|it| &it.url).collect();

        let mut endpoints = Endpoints::new();
        for listed in &self.catalog {
            let Some(service) = Service::of_type(&listed.r#type) else {
                continue;
            };
            for candidate in listed.endpoints.iter().filter(|it| it.interface == interface) {
                // The top has taken this endpoint over, and would be calling itself. Glance is shared.
                let is_taken = service != Service::Image
                    && tops_urls.contains(&candidate.url)
                    && !tops.contains(&candidate.region_id);
                let mut beside =
                    listed.endpoints.iter().filter(|it| it.region_id == candidate.region_id);
                let own = if is_taken {
                    beside.find(|it| it.interface == "internal")
                } else {
                    Some(candidate)
                };
                if let Some(ListedEndpoint { region_id: Some(region), url, .. }) = own
                    && let Some(found) = Endpoint::parse(url, service, service_project)
                {
                    endpoints.entry((region.clone(), service)).or_insert(found);
                }
            }
        }
        endpoints
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_get_their_version_and_the_callers_project() {
        for (service, listed, for_user) in [
            (Service::Network, "http://h:1", "http://h:1/v2.0"),
            (Service::Network, "http://h/n/v2.0/", "http://h/n/v2.0"),
            (Service::Compute, "http://h/v2.1/", "http://h/v2.1"),
            (Service::Compute, "http://h/v2.1/svc", "http://h/v2.1/user"),
            (Service::Volume, "http://svc/v3/svc/", "http://svc/v3/user"),
        ] {
            let endpoint = Endpoint::parse(listed, service, "svc").unwrap();
            assert_eq!(endpoint.url(Some("user")).unwrap().as_str(), for_user);
        }
    }
}
